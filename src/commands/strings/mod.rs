//! String commands.

mod condition;
pub mod counters;
mod jitter;
pub mod lcs;
pub mod plain;
pub mod set;

pub use jitter::Jitter;
use larder_resp::Reply;

use super::prelude::*;
use crate::keyspace::Item;

/// Replies with a string, or null if there is none. A long one is not copied.
#[inline(always)]
pub fn reply_string(reply: &mut Reply, item: Option<Item>) -> Outcome {
    match item.map(|item| (item, item.shared_string())) {
        Some((_, Some(bytes))) => reply.shared_bulk(bytes),
        Some((item, None)) => reply.bulk(item.string()?),
        None => reply.null(),
    }
    Ok(())
}

const fn family(commands: &'static [Command]) -> Family {
    Family { group: "string", categories: category::STRING, commands }
}
