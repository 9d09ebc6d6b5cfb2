//! Loading what a command will read of a collection, ahead of the command.

use super::{Hash, Set, SortedSet, Value};
use crate::collections::listpack::Element;
use crate::collections::{Lines, WORTH_PREFETCHING};

/// How far a chain of dependent loads has been followed.
#[derive(Clone, Copy, Default)]
pub struct Lookahead {
    step: u8,
    member_hash: u64,
}

impl Lookahead {
    /// What to load next on the way to `member`, and whether another load follows. The value is
    /// one of about `keys`.
    #[inline]
    pub fn advance(&mut self, value: &Value, member: Option<&[u8]>, keys: usize) -> (Lines, bool) {
        self.step += 1;
        let Some(step) = self.step.checked_sub(2) else { return (Lines::of(value), true) };
        let hash = &mut self.member_hash;
        match (value, member) {
            (Value::Hash(Hash::Large(table)), Some(name)) => {
                table.lookahead(Element::new(name), step, hash)
            }
            (Value::Set(Set::Large(table)), Some(member)) => {
                table.lookahead(Element::new(member), step, hash)
            }
            (Value::SortedSet(SortedSet::Large(tree)), Some(member)) => {
                tree.lookahead(member, step, hash)
            }
            (Value::Stream(stream), _) if keys >= WORTH_PREFETCHING => {
                stream.entries.lookahead(step)
            }
            _ => (value.packed().map_or(Lines::NONE, |(_, bytes)| Lines::of(bytes)), false),
        }
    }
}
