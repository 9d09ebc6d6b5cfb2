//! Hash slots, and the rule that one request keeps to one of them.

use crc_fast::CrcAlgorithm;

use crate::commands::prelude::*;
use crate::commands::table::Locking;

pub const SLOT_COUNT: u16 = 16_384;

const CROSS_SLOT: CommandError = error("CROSSSLOT Keys in request don't hash to the same slot");

/// What lies between a key's first `{` and the next `}`, unless that is nothing.
fn hash_tag(key: &[u8]) -> Option<&[u8]> {
    let rest = &key[memchr::memchr(b'{', key)? + 1..];
    Some(&rest[..memchr::memchr(b'}', rest)?]).filter(|tag| !tag.is_empty())
}

pub fn slot_of(key: &[u8]) -> u16 {
    crc_fast::checksum(CrcAlgorithm::Crc16Xmodem, hash_tag(key).unwrap_or(key)) as u16 % SLOT_COUNT
}

/// Whether every key that a `SORT` pattern can form is in the slot of `key`.
pub fn pattern_stays_with(pattern: &[u8], key: &[u8]) -> bool {
    let fixed = pattern.split(|byte| b"*?[\\".contains(byte)).next().unwrap_or_default();
    (fixed == pattern || hash_tag(fixed).is_some()) && slot_of(fixed) == slot_of(key)
}

/// Tells whether a request's keys are all in `slot`, which the first key sets if nothing has.
pub fn keeps_to(slot: &mut Option<u16>, args: &Args) -> bool {
    let mut agrees = true;
    args.command().visit_keys(args, |index, _| {
        let own = slot_of(args.get(index));
        agrees &= *slot.get_or_insert(own) == own;
    });
    agrees
}

impl Context<'_> {
    /// Refuses a request, or the transaction that it runs, whose keys a cluster could part.
    pub(in crate::commands) fn check_slots(&self, args: &Args) -> Outcome {
        let mut slot = None;
        let agrees = match &self.client.modes.transaction {
            Some(transaction) if args.command().locking == Locking::Transaction => {
                transaction.requests(self.server).all(|args| keeps_to(&mut slot, &args))
            }
            _ => keeps_to(&mut slot, args),
        };
        if agrees { Ok(()) } else { Err(CROSS_SLOT) }
    }

    /// Refuses a command that makes no sense in a cluster.
    pub(in crate::commands) fn forbid_in_cluster(&self, name: &str) -> Outcome {
        match self.config.cluster_enabled {
            true => Err(format!("ERR {name} is not allowed in cluster mode").into()),
            false => Ok(()),
        }
    }
}
