//! Keys on their way to or from a file.

use std::borrow::Cow;

use super::write::Payload;
use super::{Expiry, Gate, Item, Key, Unit};
use crate::collections::entry::Content;
use crate::config::EvictionPolicy;
use crate::types::{Form, Str, Type, Value, string};

/// How many keys are prefetched together while loading.
const WINDOW: usize = 32;
/// A value that is larger than this shares the rest with its original.
const MAX_COPIED_BYTES: usize = 16 << 10;

/// What the eviction policy knows of a key.
#[derive(Clone, Copy, Default)]
pub enum Usage {
    #[default]
    Unknown,
    IdleSeconds(u32),
    Frequency(u8),
}

/// All that is saved of a key besides its name and value.
#[derive(Clone, Copy, Default)]
pub struct Label {
    pub db: usize,
    pub deadline: Option<u64>,
    pub usage: Usage,
}

pub enum Body<'a> {
    String(&'a [u8]),
    Value(Cow<'a, Value>),
}

pub struct Record<'a> {
    pub label: Label,
    pub key: &'a [u8],
    pub body: Body<'a>,
}

enum Held {
    /// The bytes follow the key.
    Packed(Type, Form),
    Boxed(Box<Value>),
}

struct Slot {
    label: Label,
    /// Where the key starts, where it ends, and where a packed value ends.
    offsets: [usize; 3],
    held: Held,
}

/// A batch of keys. Short ones are copied into one buffer, and large values share their nodes.
#[derive(Default)]
pub struct Records {
    bytes: Vec<u8>,
    slots: Vec<Slot>,
    boxed_bytes: usize,
}

impl Records {
    #[inline]
    pub fn len(&self) -> usize {
        self.slots.len()
    }

    /// About how much memory the batch adds to the keyspace's.
    #[inline]
    pub fn weight(&self) -> usize {
        self.bytes.len() + self.slots.len() * size_of::<Slot>() + self.boxed_bytes
    }

    pub fn clear(&mut self) {
        self.bytes.clear();
        self.bytes.shrink_to(1 << 20);
        self.slots.clear();
        self.slots.shrink_to(1 << 14);
        self.boxed_bytes = 0;
    }

    #[inline]
    fn push(&mut self, label: Label, key: &[u8], packed: &[u8], held: Held) {
        let start = self.bytes.len();
        self.bytes.extend_from_slice(key);
        self.bytes.extend_from_slice(packed);
        self.slots.push(Slot {
            label,
            offsets: [start, start + key.len(), self.bytes.len()],
            held,
        });
    }

    pub fn push_value(&mut self, label: Label, key: &[u8], value: Value) {
        if let Some(Payload::Packed(of, form, bytes)) =
            Payload::inline(value.type_of(), value.packed())
        {
            return self.push(label, key, bytes, Held::Packed(of, form));
        }
        self.boxed_bytes += value.heap_bytes().min(MAX_COPIED_BYTES);
        self.push(label, key, &[], Held::Boxed(Box::new(value)));
    }

    #[inline]
    pub(super) fn push_item(&mut self, label: Label, item: Item) {
        match (item.0.content(), item.packed()) {
            (Content::Inline { .. }, Some((form, bytes))) => {
                self.push(label, item.key(), bytes, Held::Packed(item.type_of(), form));
            }
            _ => self.push_value(label, item.key(), item.value().into_owned()),
        }
    }

    /// Adds a string. `append` is called for its key, and again for its value.
    #[inline]
    pub fn read_string<E>(
        &mut self,
        label: Label,
        mut append: impl FnMut(&mut Vec<u8>) -> Result<(), E>,
    ) -> Result<(), E> {
        let start = self.bytes.len();
        append(&mut self.bytes)?;
        let key_end = self.bytes.len();
        append(&mut self.bytes)?;
        let held = if self.bytes.len() - key_end <= string::MAX_COPIED {
            Held::Packed(Type::String, string::WHOLE)
        } else {
            Held::Boxed(Box::new(Str::from(self.bytes.split_off(key_end)).into()))
        };
        self.slots.push(Slot { label, offsets: [start, key_end, self.bytes.len()], held });
        Ok(())
    }

    #[inline]
    pub fn iter(&self) -> impl Iterator<Item = Record<'_>> {
        self.slots.iter().map(|&Slot { label, offsets: [start, key_end, end], ref held }| {
            let packed = &self.bytes[key_end..end];
            let body = match *held {
                Held::Packed(Type::String, _) => Body::String(packed),
                Held::Packed(of, form) => {
                    Body::Value(Cow::Owned(Value::unpack(of, form, packed.to_vec())))
                }
                Held::Boxed(ref value) => Body::Value(Cow::Borrowed(&**value)),
            };
            Record { label, key: &self.bytes[start..key_end], body }
        })
    }
}

impl Unit<'_> {
    #[inline]
    pub(super) fn label(&self, db: usize, item: Item) -> Label {
        use EvictionPolicy::*;
        let usage = match self.config.maxmemory_policy {
            AllkeysLfu | VolatileLfu => Usage::Frequency(self.frequency(item.use_stamp())),
            AllkeysLru | VolatileLru | AllkeysLrm | VolatileLrm => {
                Usage::IdleSeconds((self.idle_millis(item.use_stamp()) / 1000) as u32)
            }
            _ => Usage::Unknown,
        };
        Label { db, deadline: item.deadline(), usage }
    }

    /// Readies a database for about so many keys. The unit must be roaming.
    pub fn reserve(&mut self, db: usize, keys: usize) {
        let share = keys / self.shard_count();
        for shard in (0..self.shard_count()).filter(|_| share > 0) {
            let table = &mut self.locks.shard(shard).db_mut(db).data.table;
            let before = table.heap_bytes();
            table.reserve(share);
            self.unreported_bytes += table.heap_bytes() as isize - before as isize;
        }
    }

    /// Stores a batch, tells nobody, and empties it. The unit must be roaming.
    pub fn load(&mut self, batch: &mut Records, counts: &mut LoadCounts) {
        let (keyspace, selected) = (self.keyspace, self.selected);
        let mut slots = batch.slots.drain(..);
        while slots.len() > 0 {
            let (window, mut hashes) = (&slots.as_slice()[..slots.len().min(WINDOW)], [0; WINDOW]);
            for (Slot { offsets: [start, key_end, _], .. }, hash) in window.iter().zip(&mut hashes)
            {
                *hash = self.key(&batch.bytes[*start..*key_end]).hash;
            }
            self.prefetch_while_roaming(
                window.iter().map(|slot| slot.label.db).zip(hashes.iter().copied()),
            );
            for (hash, Slot { label, offsets: [start, key_end, end], held }) in
                hashes.into_iter().zip(&mut slots)
            {
                if label
                    .deadline
                    .is_some_and(|deadline| self.has_passed((deadline as i64).saturating_add(1)))
                {
                    counts.expired += 1;
                    self.drop_at_start(label.db, &batch.bytes[start..key_end]);
                    continue;
                }
                let payload = match held {
                    Held::Packed(of, form) => Payload::Packed(of, form, &batch.bytes[key_end..end]),
                    Held::Boxed(value) => Payload::Boxed(*value),
                };
                let key = Key { bytes: &batch.bytes[start..key_end], hash };
                self.selected = label.db;
                let found = self
                    .db(hash)
                    .data
                    .table
                    .find(keyspace.table_hash(hash), key.bytes)
                    .map(|(at, _)| at);
                counts.stored += 1;
                counts.replaced += u64::from(found.is_some());
                self.put(key, found, payload, Expiry::from(label.deadline));
                match label.usage {
                    Usage::Unknown => {}
                    Usage::IdleSeconds(seconds) => {
                        self.restore_use(key, Some(seconds.into()), None)
                    }
                    Usage::Frequency(frequency) => self.restore_use(key, None, Some(frequency)),
                }
            }
        }
        drop(slots);
        batch.clear();
        self.selected = selected;
    }

    /// Tells the replicas that resume from a restarted master of a key that expired meanwhile.
    fn drop_at_start(&mut self, db: usize, key: &[u8]) {
        if self.keyspace.gates.closed().contains(Gate::LOADING) {
            self.in_db(db, |unit| unit.log_aside(&[b"DEL", key]));
            self.commit();
        }
    }
}

#[derive(Clone, Copy, Default)]
pub struct LoadCounts {
    pub stored: u64,
    /// How many of those took the place of a key of the same name.
    pub replaced: u64,
    pub expired: u64,
}
