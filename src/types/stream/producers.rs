//! What idempotent producers added lately, so that a repeated XADD adds nothing.

use std::collections::{HashMap, VecDeque};
use std::sync::Arc;

use super::{StreamId, shared_map::SharedMap};
use crate::collections::allocated;
use crate::config::Config;

/// How much is remembered of each producer.
#[derive(Clone, Copy, PartialEq, Eq, Debug)]
pub struct Retention {
    pub seconds: u64,
    pub max_messages: u64,
}

impl Retention {
    /// What a stream has until `XCFGSET` says otherwise.
    pub fn configured(config: &Config) -> Self {
        Self {
            seconds: config.stream_idmp_duration,
            max_messages: config.stream_idmp_maxsize as u64,
        }
    }

    /// Messages whose entries are this old or older are forgotten.
    pub fn cutoff(self, now: u64) -> u64 {
        now.saturating_sub(self.seconds.saturating_mul(1000))
    }
}

#[derive(Clone, Default)]
pub struct Producer {
    /// Oldest first.
    messages: VecDeque<(Arc<[u8]>, StreamId)>,
    by_name: HashMap<Arc<[u8]>, StreamId>,
}

impl Producer {
    /// Each message's name and entry, oldest first.
    pub fn messages(&self) -> impl ExactSizeIterator<Item = (&[u8], StreamId)> {
        self.messages.iter().map(|(name, id)| (&**name, *id))
    }

    /// Gives the memory freed.
    fn forget_oldest(&mut self) -> usize {
        self.messages.pop_front().map_or(0, |(name, _)| {
            self.by_name.remove(&name);
            record_bytes(&name)
        })
    }
}

fn record_bytes(name: &[u8]) -> usize {
    allocated(name.len() + 16) + 96
}

#[derive(Clone, Default)]
pub struct Producers {
    /// What XCFGSET gave, if it differs from the server's default.
    pub retention: Option<Retention>,
    /// Messages ever recorded.
    pub added: u64,
    /// Repeats ever caught.
    pub duplicates: u64,
    by_name: SharedMap<Arc<[u8]>, Arc<Producer>>,
    bytes: usize,
}

impl Producers {
    pub fn len(&self) -> usize {
        self.by_name.len()
    }

    pub fn heap_bytes(&self) -> usize {
        self.bytes + self.by_name.heap_bytes()
    }

    /// In order of name.
    pub fn iter(&self) -> impl Iterator<Item = (&[u8], &Producer)> {
        self.by_name.iter().map(|(name, producer)| (&**name, &**producer))
    }

    /// The entry that this message became.
    pub fn find(&self, producer: &[u8], message: &[u8]) -> Option<StreamId> {
        self.by_name.get(producer)?.by_name.get(message).copied()
    }

    /// Remembers a message that [`find`](Self::find) does not know, in place of the oldest if need
    /// be.
    pub fn record(&mut self, name: &[u8], message: &[u8], id: StreamId, max_messages: u64) {
        if self.by_name.get(name).is_none() {
            self.by_name.insert(name.into(), Arc::default());
            self.bytes += record_bytes(name);
        }
        let Some(producer) = self.by_name.get_mut(name).map(Arc::make_mut) else { return };
        while producer.messages.len() as u64 >= max_messages.max(1) {
            self.bytes -= producer.forget_oldest();
        }
        self.bytes += record_bytes(message);
        self.added = self.added.wrapping_add(1);
        let message = Arc::<[u8]>::from(message);
        producer.by_name.insert(message.clone(), id);
        producer.messages.push_back((message, id));
    }

    /// Forgets the messages whose entry's time is `cutoff_ms` or earlier, and producers left empty.
    pub fn expire(&mut self, cutoff_ms: u64) {
        let is_due = |producer: &Producer| {
            producer.messages.front().is_some_and(|(_, id)| id.ms <= cutoff_ms)
        };
        let due = self.by_name.iter().filter(|(_, producer)| is_due(producer));
        for name in due.map(|(name, _)| name.clone()).collect::<Vec<_>>() {
            let Some(producer) = self.by_name.get_mut(&name).map(Arc::make_mut) else { continue };
            while is_due(producer) {
                self.bytes -= producer.forget_oldest();
            }
            if producer.messages.is_empty() {
                self.by_name.remove(&name);
                self.bytes -= record_bytes(&name);
            }
        }
    }

    /// Forgets every message, and keeps the counters.
    pub fn clear(&mut self) {
        (self.by_name, self.bytes) = Default::default();
    }
}
