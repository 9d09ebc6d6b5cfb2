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

impl Stream {
    /// Deletes old entries, and gives their number.
    pub fn trim(&mut self, trim: Trim, references: References) -> u64 {
        let Self { entries, groups, .. } = self;
        match references {
            References::Keep => entries.trim(trim, None),
            References::Respect => entries.trim(trim, Some(&mut |id| !groups.still_need(id))),
            References::Delete => {
                let mut forget = |id| {
                    groups.forget(id);
                    true
                };
                entries.trim(trim, Some(&mut forget))
            }
        }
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
