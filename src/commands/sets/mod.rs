//! Set commands.

pub mod algebra;
pub mod members;

use super::prelude::*;

const fn family(commands: &'static [Command]) -> Family {
    Family { group: "set", categories: category::SET, commands }
}
