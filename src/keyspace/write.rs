//! The one write path. Every change to an entry that a snapshot or the sums must know of passes
//! through `before_change` and `after_change`, and every change that a client could notice passes through `signal`.

use std::sync::Arc;

use super::item::kind_of;
use super::shard::Footprint;
use super::{Event, Item, Key, Lookup, Unit};
use crate::clients::stats::Stat;
use crate::collections::entry::{Content, Entry};
use crate::collections::table::Position;
use crate::config::EventClasses;
use crate::types::{Form, Hash, MAX_INLINE, Str, Type, Value, string};

/// What a write does to the key's deadline.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Expiry {
    Keep,
    Clear,
    /// Unix milliseconds.
    At(u64),
}

impl From<Option<u64>> for Expiry {
    fn from(deadline: Option<u64>) -> Self {
        deadline.map_or(Self::Clear, Self::At)
    }
}

/// A value on its way into an entry.
pub(super) enum Payload<'a> {
    Packed(Type, Form, &'a [u8]),
    Boxed(Value),
}

impl<'a> Payload<'a> {
    #[inline(always)]
    fn string(bytes: &'a [u8], lent_input: &Option<Arc<Vec<u8>>>) -> Self {
        if bytes.len() <= string::MAX_COPIED {
            Self::Packed(Type::String, string::WHOLE, bytes)
        } else {
            Self::Boxed(long_string(bytes, lent_input))
        }
    }

    /// The value's packed form, if that is short enough to live inside an entry.
    #[inline]
    pub fn inline(of: Type, packed: Option<(Form, &'a [u8])>) -> Option<Self> {
        packed
            .filter(|(_, bytes)| bytes.len() <= MAX_INLINE)
            .map(|(form, bytes)| Self::Packed(of, form, bytes))
    }

    fn type_of(&self) -> Type {
        match self {
            Self::Packed(of, ..) => *of,
            Self::Boxed(value) => value.type_of(),
        }
    }

    #[inline]
    fn into_entry(self, key: Key, deadline: Option<u64>) -> Entry<Value> {
        let content = match self {
            Self::Packed(of, form, bytes) => Content::Inline { kind: kind_of(of, form), bytes },
            Self::Boxed(value) => Content::Boxed(Box::new(value)),
        };
        Entry::new(key.bytes, content, deadline)
    }
}

#[cold]
fn long_string(bytes: &[u8], lent_input: &Option<Arc<Vec<u8>>>) -> Value {
    let in_place = lent_input.as_ref().and_then(|input| Str::within(input, bytes));
    in_place.unwrap_or_else(|| bytes.to_vec().into()).into()
}

impl Unit<'_> {
    /// Stores a string, in place of whatever the key held.
    #[inline]
    pub fn set_string(&mut self, key: Key, bytes: &[u8], expiry: Expiry, event: Event) {
        self.set(key, Payload::string(bytes, &self.lent_input), expiry, event);
    }

    /// Stores a value, in place of whatever the key held.
    pub fn set_value(&mut self, key: Key, value: impl Into<Value>, expiry: Expiry, event: Event) {
        let value = value.into();
        match Payload::inline(value.type_of(), value.packed()) {
            Some(payload) => self.set(key, payload, expiry, event),
            None => self.set(key, Payload::Boxed(value), expiry, event),
        }
    }

    #[inline(always)]
    fn set(&mut self, key: Key, payload: Payload, expiry: Expiry, event: Event) {
        let found = self.find(key, Lookup::Write);
        if let Some(position) = found
            && self
                .config
                .notify_keyspace_events
                .intersects(EventClasses::OVERWRITTEN | EventClasses::TYPE_CHANGED)
        {
            self.notify(key, Event::OVERWRITTEN);
            if self.item_at(key, position).type_of() != payload.type_of() {
                self.notify(key, Event::TYPE_CHANGED);
            }
        }
        if found.is_none() {
            self.notify(key, Event::NEW);
        }
        self.put(key, found, payload, expiry);
        self.changed(key, event, 1);
    }

    /// Replaces a string with what `update` makes of it, and keeps its deadline.
    #[inline]
    pub fn update_string<Text: AsRef<[u8]>, E: From<super::WrongType>>(
        &mut self,
        key: Key,
        event: Event,
        update: impl FnOnce(Option<&[u8]>) -> Result<Text, E>,
    ) -> Result<(), E> {
        let found = self.find(key, Lookup::Write);
        let old = found.map(|position| self.item_at(key, position).string()).transpose()?;
        let new = update(old)?;
        if found.is_none() {
            self.notify(key, Event::NEW);
        }
        self.put(key, found, Payload::string(new.as_ref(), &None), Expiry::Keep);
        self.changed(key, event, 1);
        Ok(())
    }

    /// Sets or clears the deadline of a key, and tells whether the key exists.
    pub fn set_deadline(&mut self, key: Key, deadline: Option<u64>) -> bool {
        let Some(position) = self.find(key, Lookup::Write) else { return false };
        self.before_change(key, position);
        self.db(key.hash).data.table.set_deadline(position, deadline);
        self.after_change(key, position);
        self.changed(key, if deadline.is_some() { Event::EXPIRE } else { Event::PERSIST }, 1);
        true
    }

    /// Deletes a key, and tells whether it existed.
    #[inline]
    pub fn remove(&mut self, key: Key, event: Event) -> bool {
        let Some(position) = self.find(key, Lookup::Silent) else {
            self.void_lease(key);
            return false;
        };
        self.unlink(key, position);
        self.changed(key, event, 1);
        true
    }

    /// Moves a key, with its deadline and its record of use, over whatever `to` holds in database
    /// `to_db`. The events are for the old place and the new one.
    pub fn relocate(&mut self, from: Key, to_db: usize, to: Key, events: [Event; 2]) {
        let Some(position) = self.find(from, Lookup::Write) else { return };
        let entry = self.detach(from, position);
        let item = Item(entry.view());
        let (access, expiry) = (item.0.access(), item.deadline().into());
        self.changed(from, events[0], 1);
        self.in_db(to_db, |unit| {
            let item = Item(entry.view());
            if let (Content::Inline { .. }, Some((form, bytes))) = (item.0.content(), item.packed())
            {
                unit.set(to, Payload::Packed(item.type_of(), form, bytes), expiry, events[1]);
            } else if let Some(value) = entry.into_boxed() {
                unit.set(to, Payload::Boxed(*value), expiry, events[1]);
            }
            unit.lookup(to, Lookup::Silent).inspect(|item| item.0.set_access(access));
        });
    }

    /// Writes an entry, over the one at `found` if there is one, and tells nobody.
    #[inline(always)]
    pub(super) fn put(
        &mut self,
        key: Key,
        found: Option<Position>,
        payload: Payload,
        expiry: Expiry,
    ) {
        if let (Some(position), Payload::Packed(of, form, bytes)) = (found, &payload)
            && self.overwrite_in_place(key.hash, position, (*of, *form), bytes, expiry)
        {
            return;
        }
        self.put_anew(key, found, payload, expiry);
    }

    /// The common write, which keeps the entry's allocation and deadline and so changes no sum.
    #[inline(always)]
    fn overwrite_in_place(
        &mut self,
        hash: u64,
        position: Position,
        (of, form): (Type, Form),
        bytes: &[u8],
        expiry: Expiry,
    ) -> bool {
        let data = &mut self.db(hash).data;
        let deadline = data.table.entry(position).deadline();
        let may_have_field_deadlines = data.totals.with_expiring_fields > 0
            || (of == Type::Hash && Hash::packed_earliest_deadline(form, bytes).is_some());
        data.owed_as.is_none()
            && !may_have_field_deadlines
            && (expiry == Expiry::Keep || expiry == deadline.into())
            && data.table.overwrite(position, kind_of(of, form), bytes, deadline)
    }

    fn put_anew(&mut self, key: Key, found: Option<Position>, payload: Payload, expiry: Expiry) {
        let old = found.map(|position| (position, self.before_change(key, position)));
        let deadline = match expiry {
            Expiry::Keep => old.and_then(|(_, footprint)| footprint.deadline),
            Expiry::Clear => None,
            Expiry::At(deadline) => Some(deadline),
        };
        let position = match (old, payload) {
            (Some((position, _)), Payload::Packed(of, form, bytes))
                if self.db(key.hash).data.table.overwrite(
                    position,
                    kind_of(of, form),
                    bytes,
                    deadline,
                ) =>
            {
                position
            }
            (Some((position, _)), payload) => {
                self.replace(key, position, payload.into_entry(key, deadline))
            }
            (None, payload) => self.insert(key, payload.into_entry(key, deadline)),
        };
        self.after_change(key, position);
    }

    fn replace(&mut self, key: Key, position: Position, entry: Entry<Value>) -> Position {
        let old = self.item_at(key, position).0;
        entry.view().set_access(old.access());
        entry.view().set_epoch(old.epoch());
        let old = self.db(key.hash).data.table.replace(position, entry);
        self.keyspace.reclaimer.discard(old);
        position
    }

    fn insert(&mut self, key: Key, entry: Entry<Value>) -> Position {
        let keyspace = self.keyspace;
        entry.view().set_access(self.first_stamp(key));
        entry.view().set_epoch(self.shard(key.hash).epoch);
        let table = &mut self.db(key.hash).data.table;
        let before = table.heap_bytes();
        let position = table.insert(keyspace.table_hash(key.hash), entry, |key| {
            keyspace.table_hash(keyspace.key(key).hash)
        });
        self.unreported_bytes += table.heap_bytes() as isize - before as isize;
        position
    }

    /// Takes an entry out of its table, and tells nobody.
    #[inline]
    fn detach(&mut self, key: Key, position: Position) -> Entry<Value> {
        self.before_change(key, position);
        let table = &mut self.db(key.hash).data.table;
        let before = table.heap_bytes();
        let entry = table.remove(position);
        self.unreported_bytes += table.heap_bytes() as isize - before as isize;
        entry
    }

    #[inline]
    pub(super) fn unlink(&mut self, key: Key, position: Position) {
        self.keyspace.reclaimer.discard(self.detach(key, position));
    }

    /// Takes the entry at `position` out of the sums, as it is about to change or go.
    #[inline]
    pub(super) fn before_change(&mut self, key: Key, position: Position) -> Footprint {
        if let Some(db) = self.db(key.hash).data.owed_as {
            self.keep_pre_image(key, position, db);
        }
        let data = &mut self.db(key.hash).data;
        let footprint = Footprint::of(Item(data.table.entry(position)));
        data.totals.subtract(footprint);
        self.unreported_bytes -= footprint.bytes as isize;
        footprint
    }

    /// Adds the entry at `position` to the sums, and makes its deadlines known to expiry.
    #[inline]
    pub(super) fn after_change(&mut self, key: Key, position: Position) {
        let data = &mut self.db(key.hash).data;
        let footprint = Footprint::of(Item(data.table.entry(position)));
        data.totals.add(footprint);
        if let Some(deadline) = footprint.next_deadline() {
            data.table.note_deadline(position, deadline);
            self.note_shard_deadline(self.keyspace.shard_of(key.hash), deadline);
        }
        self.unreported_bytes += footprint.bytes as isize;
    }

    /// Records `count` changes that a command made to a key, and tells all who care.
    #[inline(always)]
    pub(super) fn changed(&mut self, key: Key, event: Event, count: usize) {
        self.count_changes(count);
        self.signal(key, self.client);
        self.notify(key, event);
    }

    /// Records changes, which gets the running command into the journal.
    #[inline]
    pub fn count_changes(&mut self, count: usize) {
        self.changes += count as u64;
        self.stats.add(Stat::Changes, count as u64);
    }

    /// Tells watchers, blocked clients and caching clients that the client `by` changed a key.
    #[inline(always)]
    pub(super) fn signal(&mut self, key: Key, by: crate::clients::ClientId) {
        if self.db(key.hash).is_observed() {
            self.signal_observers(key);
        }
        self.signal_caching_clients(key, by);
    }

    /// As `signal`, for a key that expired or was evicted. That says nothing of the data behind a
    /// cached value, so its lease stays.
    pub(super) fn signal_loss(&mut self, key: Key) {
        self.signal_watchers_and_waiters(key);
        self.signal_caching_clients(key, 0);
    }

    #[inline(always)]
    fn signal_caching_clients(&mut self, key: Key, by: crate::clients::ClientId) {
        if self.keyspace.clients.tracking.is_in_use() {
            self.outbox.invalidate(key.bytes, by);
        }
    }

    pub(super) fn signal_observers(&mut self, key: Key) {
        self.void_lease(key);
        self.signal_watchers_and_waiters(key);
    }

    fn signal_watchers_and_waiters(&mut self, key: Key) {
        if let Some(observers) = self.db(key.hash).observers_mut(key.bytes) {
            observers.watched.void();
            self.wake_waiters(key);
        }
    }
}
