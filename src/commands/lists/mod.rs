//! List commands.

pub mod ends;
pub mod inside;

use super::prelude::*;

const fn family(commands: &'static [Command]) -> Family {
    Family { group: "list", categories: category::LIST, commands }
}
