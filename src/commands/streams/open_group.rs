//! Changing a consumer group, and logging the changes in a form that replays at any time.

use super::no_such_key_or_group;
use crate::commands::prelude::*;
use crate::keyspace::{Guard, Unit};
use crate::types::Stream;
use crate::types::stream::{ConsumerId, Entries, Group, Pending, StreamId};

/// A stream that is open for changes to one of its groups.
pub(super) struct OpenGroup<'u, 'k> {
    pub stream: Guard<'u, 'k, Stream>,
    key: Key<'u>,
    name: &'u [u8],
}

impl<'u, 'k> OpenGroup<'u, 'k> {
    /// `None` if the stream has no such group.
    pub fn of(stream: Guard<'u, 'k, Stream>, key: Key<'u>, name: &'u [u8]) -> Option<Self> {
        stream.groups.get(name).is_some().then_some(Self { stream, key, name })
    }

    pub fn new(db: &'u mut Unit<'k>, key: Key<'u>, name: &'u [u8]) -> Outcome<Self> {
        let open = db.get_mut::<Stream>(key)?.and_then(|stream| Self::of(stream, key, name));
        open.ok_or_else(|| no_such_key_or_group(key, name, ""))
    }

    pub fn group(&self) -> &Group {
        self.stream.groups.get(self.name).expect("the group was checked")
    }

    pub fn edit<R>(&mut self, edit: impl FnOnce(&mut Group, &Entries) -> R) -> R {
        let Stream { entries, groups, .. } = self.stream.edit();
        edit(&mut groups.get_mut(self.name).expect("the group was checked"), entries)
    }

    /// Finds or creates a consumer, which is seen at `now`.
    pub fn consumer(&mut self, consumer: &[u8], now: i64) -> ConsumerId {
        let (id, is_new) = self.edit(|group, _| {
            let (id, is_new) = group.add_consumer(consumer, now);
            group.consumer_mut(id).seen_at = now;
            (id, is_new)
        });
        if is_new {
            self.stream.changed_quietly(Event::stream("xgroup-createconsumer"));
            self.stream.log(&[b"XGROUP", b"CREATECONSUMER", self.key.bytes, self.name, consumer]);
        }
        id
    }

    /// Records that `ids` have become pending as the group now has them.
    pub fn log_claims(&mut self, consumer: &[u8], ids: &[StreamId]) {
        if !ids.is_empty() {
            self.stream.changed_quietly(Event::NONE);
        }
        if !self.stream.is_logging() {
            return;
        }
        let claims: Vec<(String, Pending)> = ids
            .iter()
            .filter_map(|&id| Some((id.to_string(), self.group().pending(id)?)))
            .collect();
        for alike in claims.chunk_by(|a, b| a.1 == b.1) {
            let (time, count) =
                (alike[0].1.delivered_at.to_string(), alike[0].1.deliveries.to_string());
            let mut words = vec![b"XCLAIM", self.key.bytes, self.name, consumer, b"0"];
            words.extend(alike.iter().map(|(id, _)| id.as_bytes()));
            words.extend([
                b"TIME",
                time.as_bytes(),
                b"RETRYCOUNT",
                count.as_bytes(),
                b"FORCE",
                b"JUSTID",
            ]);
            self.stream.log(&words);
        }
    }

    /// Records that `ids` have left the pending list.
    pub fn log_dropped(&mut self, ids: &[StreamId]) {
        for id in ids {
            self.stream.changed_quietly(Event::NONE);
            id.with_text(|id| self.stream.log(&[b"XACK", self.key.bytes, self.name, id]));
        }
    }

    /// Records the group's place in the stream.
    pub fn log_position(&mut self) {
        self.stream.changed_quietly(Event::NONE);
        if self.stream.is_logging() {
            let (id, read) = (
                self.group().last_delivered.to_string(),
                self.group().entries_read.map_or(-1, |read| read as i64).to_string(),
            );
            self.stream.log(&[
                b"XGROUP",
                b"SETID",
                self.key.bytes,
                self.name,
                id.as_bytes(),
                b"ENTRIESREAD",
                read.as_bytes(),
            ]);
        }
    }
}
