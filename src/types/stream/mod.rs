//! Streams: a log of entries, its consumer groups, and its idempotent producers.

mod entries;
mod group;
mod id;
mod node;
mod producers;
mod shared_map;
#[cfg(test)]
mod tests;

pub use entries::{Entries, NodeLimits, Threshold, Trim};
pub use group::{ConsumerId, Group, Groups, Pending};
pub use id::StreamId;
pub use node::{Entry, Node};
pub use producers::{Producers, Retention};

use super::stored::{Form, Stored};
use crate::collections::movable::movable;
use crate::config::Config;

/// The parts are separate so that a group can change while entries are being read.
#[derive(Clone, Default)]
pub struct Stream {
    pub entries: Entries,
    pub groups: Groups,
    pub producers: Producers,
}

/// How deleting an entry treats the groups that refer to it.
#[derive(Clone, Copy, Default, PartialEq, Eq, Debug)]
pub enum References {
    /// `KEEPREF`: pending lists keep the ID.
    #[default]
    Keep,
    /// `DELREF`: pending lists lose the ID.
    Delete,
    /// `ACKED`: the entry stays while any group still needs it.
    Respect,
}

pub struct Trimmed {
    pub count: u64,
    /// The last entry deleted, if they were chosen one by one for the sake of the groups.
    pub last_chosen: Option<StreamId>,
}

impl Stream {
    /// Deletes old entries.
    pub fn trim(&mut self, trim: Trim, references: References) -> Trimmed {
        let Self { entries, groups, .. } = self;
        if references == References::Keep {
            return Trimmed { count: entries.trim(trim, None), last_chosen: None };
        }
        let mut last_chosen = None;
        let mut consent = |id| {
            if references == References::Delete {
                groups.forget(id);
            } else if groups.still_need(id) {
                return false;
            }
            last_chosen = Some(id);
            true
        };
        Trimmed { count: entries.trim(trim, Some(&mut consent)), last_chosen }
    }

    /// What `XCFGSET` gave, or else the server's default.
    pub fn retention(&self, config: &Config) -> Retention {
        self.producers.retention.unwrap_or(Retention::configured(config))
    }
}

impl Stored for Stream {
    fn packed(&self) -> Option<(Form, &[u8])> {
        None
    }

    fn unpack(_: Form, _: Vec<u8>) -> Self {
        unreachable!("a stream is never packed")
    }

    fn is_vacant(&self) -> bool {
        false
    }

    fn heap_bytes(&self) -> usize {
        self.entries.heap_bytes() + self.groups.heap_bytes() + self.producers.heap_bytes()
    }

    fn encoding(&self) -> &'static str {
        "stream"
    }
}

movable!(for Stream: entries);
