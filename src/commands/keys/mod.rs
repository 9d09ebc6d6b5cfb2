//! Commands on keys of any type.

pub mod expiry;
pub mod general;
pub mod object;
pub mod scan;

use super::prelude::*;

pub const fn family(commands: &'static [Command]) -> Family {
    Family { group: "generic", categories: category::KEYSPACE, commands }
}
