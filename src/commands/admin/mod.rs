//! Looking at and running the server.

pub mod config;
pub mod debug;
mod digest;
pub mod hotkeys;
pub mod info;
pub mod introspection;
mod key_sizes;
pub mod latency;
pub mod lifecycle;
pub mod memory;
mod metrics;
pub mod modules;
pub mod monitor;
mod observatory;
mod redaction;
mod round;
pub mod slowlog;
mod syntax;

pub use observatory::Observatory;

use super::prelude::*;

/// The flags of most administrative commands.
const ANY_TIME: Flags = ADMIN | NO_SCRIPT | LOADING | STALE;

const fn family(commands: &'static [Command]) -> Family {
    Family { group: "server", categories: 0, commands }
}
