//! Commands on keys of any type.

pub mod expiry;
pub mod general;
pub mod object;
pub mod scan;

use super::prelude::*;

/// Ends a command that has come upon keys by chance. Those that it found expired have nothing to
/// do with each other, and a cluster would refuse them in one transaction.
fn end_walk(cx: &mut Context) -> Outcome {
    if cx.caller == Caller::Client {
        cx.db.log_separately();
    }
    Ok(())
}

pub const fn family(commands: &'static [Command]) -> Family {
    Family { group: "generic", categories: category::KEYSPACE, commands }
}
