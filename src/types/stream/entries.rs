//! A stream's entries, and the counters that outlive them.

use std::ops::ControlFlow::{Break, Continue};
use std::sync::Arc;

use super::node::{Entry, Node};
use super::{StreamId, shared_map::SharedMap};
use crate::collections::Lines;
use crate::collections::listpack::{Element, Listpack};
use crate::collections::movable::movable;

/// `stream-node-max-bytes` and `stream-node-max-entries`. Zero sets no limit.
#[derive(Clone, Copy, Debug)]
pub struct NodeLimits {
    pub max_bytes: usize,
    pub max_entries: usize,
}

#[derive(Clone, Copy, Debug)]
pub enum Threshold {
    MaxLen(u64),
    MinId(StreamId),
}

#[derive(Clone, Copy, Debug)]
pub struct Trim {
    pub threshold: Threshold,
    /// Whether to stop at a node that cannot go whole.
    pub approximate: bool,
    /// The most entries to delete. Zero sets no limit.
    pub limit: u64,
}

/// No node is empty.
#[derive(Clone, Default)]
pub struct Entries {
    nodes: SharedMap<StreamId, Arc<Node>>,
    node_bytes: usize,
    len: u64,
    /// The highest ID ever added, or the one that XSETID gave.
    pub last_id: StreamId,
    /// The highest ID deleted by name. Trimming leaves it alone.
    pub max_deleted_id: StreamId,
    pub added: u64,
}

impl Entries {
    /// The most bytes that one entry's fields and values may add up to.
    pub const MAX_ENTRY_SIZE: usize = Listpack::SAFE_SIZE;

    pub fn len(&self) -> u64 {
        self.len
    }

    pub fn is_empty(&self) -> bool {
        self.len == 0
    }

    pub fn heap_bytes(&self) -> usize {
        self.node_bytes + self.nodes.heap_bytes()
    }

    pub fn node_count(&self) -> usize {
        self.nodes.len()
    }

    pub fn nodes(&self) -> impl Iterator<Item = &Node> {
        self.nodes.iter().map(|(_, node)| &**node)
    }

    /// One step toward the newest entries, and whether another follows.
    #[inline]
    pub fn lookahead(&self, step: u8) -> (Lines, bool) {
        let Some(step) = step.checked_sub(1) else { return (Lines::of(self), true) };
        match (self.nodes.toward_last(step), step) {
            (Some(Continue(lines)), _) => (lines, true),
            (Some(Break(node)), 3) => (Lines::of(&**node), true),
            (Some(Break(node)), 4) => (node.name_lines(), true),
            (Some(Break(node)), _) => (node.newest_lines(), false),
            (None, _) => (Lines::NONE, false),
        }
    }

    /// Adds a saved node whose IDs are above `last_id`, and gives its number of entries.
    pub fn push_node(&mut self, mut node: Node) -> usize {
        node.seal();
        let live = u64::from(node.live);
        (self.last_id, self.len, self.added) = (node.last_id(), self.len + live, self.added + live);
        self.node_bytes += node.heap_bytes();
        self.nodes.insert(node.base, Arc::new(node));
        live as usize
    }

    /// The first entry's ID, or 0-0.
    pub fn first_id(&self) -> StreamId {
        self.nodes()
            .next()
            .and_then(|node| node.starting_at(StreamId::MIN).next())
            .map_or(StreamId::MIN, |first| first.id)
    }

    /// The ID that `XADD *` gives at this time, unless every ID is used up.
    pub fn next_id(&self, now_ms: u64) -> Option<StreamId> {
        if now_ms > self.last_id.ms {
            Some(StreamId { ms: now_ms, seq: 0 })
        } else {
            self.last_id.next()
        }
    }

    /// Adds an entry of alternating fields and values. Its ID must be above `last_id`.
    pub fn append(&mut self, id: StreamId, fields: &[impl AsRef<[u8]>], limits: NodeLimits) {
        let size: usize = fields.iter().map(|string| string.as_ref().len()).sum();
        let max_bytes = limits.max_bytes.wrapping_sub(1).min(Listpack::SAFE_SIZE - 1);
        let is_full = |node: &Node| {
            node.listpack_size() + size > max_bytes
                || node.added as usize > limits.max_entries.wrapping_sub(1)
        };
        let pairs = fields.as_chunks().0.iter();
        let pairs =
            pairs.map(|[name, value]| (Element::new(name.as_ref()), Element::new(value.as_ref())));
        self.append_unless_full(id, pairs, is_full);
    }

    /// Adds an entry to the last node, or to a new one if `is_full` says so.
    #[inline]
    fn append_unless_full<'a>(
        &mut self,
        id: StreamId,
        fields: impl ExactSizeIterator<Item = (Element<'a>, Element<'a>)> + Clone,
        is_full: impl FnOnce(&Node) -> bool,
    ) {
        (self.last_id, self.len, self.added) = (id, self.len + 1, self.added.wrapping_add(1));
        let mut room = 0;
        if let Some(shared) = self.nodes.last_mut() {
            self.node_bytes -= shared.heap_bytes();
            let node = Arc::make_mut(shared);
            // XSETID can move `last_id` below deleted entries, and a node's IDs only rise.
            let fits = !is_full(node) && id > node.last_id();
            if fits {
                node.push(id, fields.clone())
            } else {
                room = node.seal().min(4096)
            }
            self.node_bytes += node.heap_bytes();
            if fits {
                return;
            }
        }
        let mut node = Node::new(id, fields.clone().map(|(name, _)| name), room);
        node.push(id, fields);
        self.node_bytes += node.heap_bytes();
        self.nodes.insert(id, Arc::new(node));
    }

    /// The key of the node that would hold `id`.
    fn node_of(&self, id: StreamId) -> StreamId {
        self.nodes.back_from(id).next().map_or(StreamId::MIN, |(base, _)| *base)
    }

    /// The entries from `start` to `end`, both included, in rising order.
    pub fn range(&self, start: StreamId, end: StreamId) -> impl Iterator<Item = Entry<'_>> {
        let nodes = self.nodes.starting_at(self.node_of(start));
        nodes
            .flat_map(move |(_, node)| node.starting_at(start))
            .take_while(move |entry| entry.id <= end)
    }

    /// The entries from `end` down to `start`, both included.
    pub fn range_back(&self, start: StreamId, end: StreamId) -> impl Iterator<Item = Entry<'_>> {
        let nodes = self.nodes.back_from(end);
        nodes
            .flat_map(move |(_, node)| node.back_from(end))
            .take_while(move |entry| entry.id >= start)
    }

    pub fn get(&self, id: StreamId) -> Option<Entry<'_>> {
        let (_, node) = self.nodes.back_from(id).next()?;
        node.starting_at(id).next().filter(|entry| entry.id == id)
    }

    /// Returns whether the entry was there.
    pub fn delete(&mut self, id: StreamId) -> bool {
        let found =
            self.delete_in(self.node_of(id), |other| (other <= id).then_some(other == id)) > 0;
        if found {
            self.max_deleted_id = self.max_deleted_id.max(id);
        }
        found
    }

    fn delete_in(&mut self, base: StreamId, verdict: impl FnMut(StreamId) -> Option<bool>) -> u64 {
        let Some(shared) = self.nodes.get_mut(&base) else { return 0 };
        self.node_bytes -= shared.heap_bytes();
        let node = Arc::make_mut(shared);
        let before = node.live;
        node.delete_where(verdict);
        let deleted = u64::from(before - node.live);
        (self.len, self.node_bytes) = (self.len - deleted, self.node_bytes + node.heap_bytes());
        if node.live == 0 {
            self.remove_node(base);
        }
        deleted
    }

    fn remove_node(&mut self, base: StreamId) {
        if let Some(node) = self.nodes.remove(&base) {
            self.len -= u64::from(node.live);
            self.node_bytes -= node.heap_bytes();
        }
    }

    /// Deletes old entries, and gives their number. If there is a `consent`, it is asked about
    /// each.
    pub(super) fn trim(
        &mut self,
        trim: Trim,
        mut consent: Option<&mut dyn FnMut(StreamId) -> bool>,
    ) -> u64 {
        let (before, mut from) = (self.len, Some(StreamId::MIN));
        while let Some((base, node)) = from.and_then(|from| self.nodes.starting_at(from).next()) {
            let (base, live, mut len) = (*base, u64::from(node.live), self.len);
            let goes_whole = match trim.threshold {
                Threshold::MaxLen(max) if len <= max => break,
                Threshold::MaxLen(max) => len - live >= max,
                Threshold::MinId(min) => node.last_id() < min,
            };
            if (trim.limit > 0 && before - len + live > trim.limit)
                || (trim.approximate && !goes_whole && consent.is_none())
            {
                break;
            }
            if goes_whole && consent.is_none() {
                self.remove_node(base);
                continue;
            }
            self.delete_in(base, |id| {
                let is_due = match trim.threshold {
                    Threshold::MaxLen(max) => len > max,
                    Threshold::MinId(min) => id < min,
                };
                let goes = is_due && consent.as_mut().is_none_or(|consent| consent(id));
                len -= u64::from(goes);
                is_due.then_some(goes)
            });
            from = base.next().filter(|_| goes_whole);
        }
        before - self.len
    }

    /// Whether an entry with this ID or a higher one may have been deleted.
    pub(super) fn has_gap_from(&self, id: StreamId) -> bool {
        !self.is_empty() && self.max_deleted_id != StreamId::MIN && id <= self.max_deleted_id
    }

    /// How many entries were ever added up to and including `id`, where that can be known.
    pub fn added_through(&self, id: StreamId) -> Option<u64> {
        if self.added == 0 || (self.is_empty() && id <= self.last_id) {
            return Some(self.added);
        } else if id != StreamId::MIN && id < self.max_deleted_id {
            return None;
        } else if id >= self.last_id {
            return (id == self.last_id).then_some(self.added);
        }
        let first = self.first_id();
        let is_gapless = self.max_deleted_id == StreamId::MIN || self.max_deleted_id < first;
        (is_gapless && id <= first)
            .then(|| self.added.wrapping_sub(self.len) + u64::from(id == first))
    }
}

movable!(for Entries: nodes);
