//! Consumer groups and their pending entries.

use std::ops::{Deref, DerefMut};
use std::sync::Arc;

use super::{Entries, StreamId, shared_map::SharedMap};
use crate::collections::allocated;

/// Names a consumer within its group.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Debug)]
pub struct ConsumerId(u64);

#[derive(Clone)]
pub struct Consumer {
    pub name: Arc<[u8]>,
    /// When it last tried to read or claim, in Unix milliseconds.
    pub seen_at: i64,
    /// When it last got something, or -1.
    pub active_at: i64,
    pending: SharedMap<StreamId, ()>,
}

impl Consumer {
    pub fn pending_count(&self) -> usize {
        self.pending.len()
    }

    pub fn pending_from(&self, start: StreamId) -> impl Iterator<Item = StreamId> {
        self.pending.starting_at(start).map(|(id, ())| *id)
    }
}

/// An entry that was delivered and not yet acknowledged.
#[derive(Clone, Copy, PartialEq, Eq, Debug)]
pub struct Pending {
    /// `None` once XNACK has released it.
    pub owner: Option<ConsumerId>,
    pub delivered_at: i64,
    pub deliveries: u64,
}

/// A place in the order of redelivery: released entries first, then by time, then by turn.
type Rank = (i64, u64);

impl Pending {
    /// The same entry, delivered once more.
    pub fn redelivered(self, owner: ConsumerId, now: i64) -> Self {
        let deliveries = self.deliveries.saturating_add(1).min(i64::MAX as u64);
        Self { owner: Some(owner), delivered_at: now, deliveries }
    }

    fn rank(&self, turn: u64) -> Rank {
        (if self.owner.is_some() { self.delivered_at } else { i64::MIN }, turn)
    }
}

#[derive(Clone, Default)]
pub struct Group {
    pub last_delivered: StreamId,
    /// How many entries were ever added up to `last_delivered`, if that is known.
    pub entries_read: Option<u64>,
    pending: SharedMap<StreamId, (Pending, u64)>,
    by_rank: SharedMap<Rank, StreamId>,
    released: usize,
    consumers: SharedMap<ConsumerId, Consumer>,
    by_name: SharedMap<Arc<[u8]>, ConsumerId>,
    name_bytes: usize,
    /// Numbers consumers and deliveries.
    turns: u64,
}

fn name_bytes(name: &[u8]) -> usize {
    allocated(name.len() + 16)
}

impl Group {
    fn heap_bytes(&self) -> usize {
        let pending = self.pending.heap_bytes() + self.by_rank.heap_bytes();
        let consumers = self.consumers.heap_bytes() + self.by_name.heap_bytes() + self.name_bytes;
        size_of::<Self>() + pending + self.pending.len() * size_of::<StreamId>() + consumers
    }

    /// Moves the group on to `id`, the next entry after `last_delivered`.
    pub fn advance(&mut self, id: StreamId, entries: &Entries) {
        let last = std::mem::replace(&mut self.last_delivered, id);
        self.entries_read = match self.entries_read {
            Some(read) if last >= entries.first_id() && !entries.has_gap_from(last) => {
                Some(read + 1)
            }
            _ => entries.added_through(id),
        };
    }

    /// How many entries wait to be delivered, where that can be known.
    pub fn lag(&self, entries: &Entries) -> Option<i64> {
        let (first, last) = (entries.first_id(), self.last_delivered);
        if entries.is_empty() || (last < first && entries.max_deleted_id < first) {
            return Some(entries.len() as i64);
        }
        let read = self.entries_read.filter(|_| !entries.has_gap_from(last));
        read.or_else(|| entries.added_through(last))
            .map(|read| entries.added.wrapping_sub(read) as i64)
    }

    pub fn consumer_count(&self) -> usize {
        self.consumers.len()
    }

    /// In order of name.
    pub fn consumers(&self) -> impl Iterator<Item = &Consumer> {
        self.by_name.iter().map(|(_, id)| self.consumer(*id))
    }

    pub fn find_consumer(&self, name: &[u8]) -> Option<ConsumerId> {
        self.by_name.get(name).copied()
    }

    pub fn consumer(&self, id: ConsumerId) -> &Consumer {
        self.consumers.get(&id).expect("the ID came from this group")
    }

    pub fn consumer_mut(&mut self, id: ConsumerId) -> &mut Consumer {
        self.consumers.get_mut(&id).expect("the ID came from this group")
    }

    /// Finds or creates a consumer, and tells whether it is new.
    pub fn add_consumer(&mut self, name: &[u8], now_ms: i64) -> (ConsumerId, bool) {
        if let Some(id) = self.find_consumer(name) {
            return (id, false);
        }
        self.turns += 1;
        self.name_bytes += name_bytes(name);
        let (id, name) = (ConsumerId(self.turns), Arc::<[u8]>::from(name));
        self.by_name.insert(name.clone(), id);
        let pending = SharedMap::default();
        self.consumers.insert(id, Consumer { name, seen_at: now_ms, active_at: -1, pending });
        (id, true)
    }

    /// Removes a consumer with its pending entries, and gives their number.
    pub fn remove_consumer(&mut self, name: &[u8]) -> Option<usize> {
        let consumer = self.consumers.remove(&self.by_name.remove(name)?)?;
        self.name_bytes -= name_bytes(name);
        for id in consumer.pending_from(StreamId::MIN) {
            if let Some((pending, turn)) = self.pending.remove(&id) {
                self.by_rank.remove(&pending.rank(turn));
            }
        }
        Some(consumer.pending_count())
    }

    pub fn pending_count(&self) -> usize {
        self.pending.len()
    }

    /// How many pending entries have no owner.
    pub fn released_count(&self) -> usize {
        self.released
    }

    pub fn pending(&self, id: StreamId) -> Option<Pending> {
        self.pending.get(&id).map(|(pending, _)| *pending)
    }

    pub fn pending_from(&self, start: StreamId) -> impl Iterator<Item = (StreamId, Pending)> {
        self.pending.starting_at(start).map(|(id, (pending, _))| (*id, *pending))
    }

    pub fn last_pending_id(&self) -> Option<StreamId> {
        self.pending.iter().next_back().map(|(id, _)| *id)
    }

    /// Pending entries as `XREADGROUP CLAIM` takes them: the released ones in the order of their
    /// release, then the others from the longest idle.
    pub fn pending_by_idleness(&self) -> impl Iterator<Item = (StreamId, Pending)> {
        self.by_rank.iter().filter_map(|(_, id)| Some((*id, self.pending(*id)?)))
    }

    /// Records a delivery, a claim or a release, in place of any earlier one.
    pub fn set_pending(&mut self, id: StreamId, pending: Pending) {
        self.turns += 1;
        if let Some((old, turn)) = self.pending.insert(id, (pending, self.turns)) {
            self.unlink(id, old, turn);
        }
        self.by_rank.insert(pending.rank(self.turns), id);
        match pending.owner {
            Some(owner) => _ = self.consumer_mut(owner).pending.insert(id, ()),
            None => self.released += 1,
        }
    }

    /// Returns whether the entry was pending.
    pub fn acknowledge(&mut self, id: StreamId) -> bool {
        self.pending.remove(&id).map(|(pending, turn)| self.unlink(id, pending, turn)).is_some()
    }

    fn unlink(&mut self, id: StreamId, pending: Pending, turn: u64) {
        self.by_rank.remove(&pending.rank(turn));
        match pending.owner {
            Some(owner) => _ = self.consumer_mut(owner).pending.remove(&id),
            None => self.released -= 1,
        }
    }
}

#[derive(Clone, Default)]
pub struct Groups {
    by_name: SharedMap<Arc<[u8]>, Arc<Group>>,
    bytes: usize,
}

/// A group being changed. Dropping it brings the count of memory up to date.
pub struct GroupMut<'a> {
    group: &'a mut Group,
    bytes: &'a mut usize,
}

impl Groups {
    pub fn len(&self) -> usize {
        self.by_name.len()
    }

    pub fn heap_bytes(&self) -> usize {
        self.bytes + self.by_name.heap_bytes()
    }

    /// In order of name.
    pub fn iter(&self) -> impl Iterator<Item = (&[u8], &Group)> {
        self.by_name.iter().map(|(name, group)| (&**name, &**group))
    }

    pub fn get(&self, name: &[u8]) -> Option<&Group> {
        self.by_name.get(name).map(|group| &**group)
    }

    pub fn get_mut(&mut self, name: &[u8]) -> Option<GroupMut<'_>> {
        let group = Arc::make_mut(self.by_name.get_mut(name)?);
        self.bytes -= group.heap_bytes();
        Some(GroupMut { group, bytes: &mut self.bytes })
    }

    /// Gives the new group, or `None` if the name is taken.
    pub fn create(&mut self, name: &[u8]) -> Option<GroupMut<'_>> {
        if self.get(name).is_some() {
            return None;
        }
        let group = Group::default();
        self.bytes += name_bytes(name) + group.heap_bytes();
        self.by_name.insert(name.into(), Arc::new(group));
        self.get_mut(name)
    }

    /// Returns whether the group was there.
    pub fn remove(&mut self, name: &[u8]) -> bool {
        let removed = self.by_name.remove(name);
        removed.map(|group| self.bytes -= name_bytes(name) + group.heap_bytes()).is_some()
    }

    /// Whether some group has yet to read or to acknowledge the entry.
    pub fn still_need(&self, id: StreamId) -> bool {
        self.iter().any(|(_, group)| id > group.last_delivered || group.pending(id).is_some())
    }

    /// Takes the entry off every pending list, and returns whether it was on any.
    pub fn forget(&mut self, id: StreamId) -> bool {
        let holders = self.by_name.iter().filter(|(_, group)| group.pending(id).is_some());
        let names: Vec<_> = holders.map(|(name, _)| name.clone()).collect();
        for name in &names {
            self.get_mut(name).map(|mut group| group.acknowledge(id));
        }
        !names.is_empty()
    }
}

impl Deref for GroupMut<'_> {
    type Target = Group;

    fn deref(&self) -> &Group {
        self.group
    }
}

impl DerefMut for GroupMut<'_> {
    fn deref_mut(&mut self) -> &mut Group {
        self.group
    }
}

impl Drop for GroupMut<'_> {
    fn drop(&mut self) {
        *self.bytes += self.group.heap_bytes();
    }
}
