//! Frees large values and flushed tables away from the workers.

use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, OnceLock};
use std::thread::{self, JoinHandle};

use crossbeam::channel::{self, Sender};

use crate::collections::entry::Entry;
use crate::types::Value;

/// Less than this is freed faster than it is handed over.
const MIN_DEFERRED_BYTES: usize = 128 * 1024;

/// Something to drop, and how many objects it counts as.
type Garbage = (Box<dyn Send>, usize);

#[derive(Default)]
pub struct Reclaimer {
    /// Started on first use. `None` if the system gave no thread.
    thread: OnceLock<Option<(Sender<Garbage>, JoinHandle<()>)>>,
    counts: Arc<Counts>,
}

#[derive(Default)]
pub struct Counts {
    pub pending: AtomicUsize,
    pub freed: AtomicUsize,
}

impl Reclaimer {
    pub fn counts(&self) -> &Counts {
        &self.counts
    }

    #[inline]
    pub(super) fn discard(&self, entry: Entry<Value>) {
        if let Some(value) = entry.into_boxed() {
            // A string is one allocation, which is quick to free unless it spans many pages.
            let scale = if matches!(*value, Value::String(_)) { 128 } else { 1 };
            self.dispose(value.heap_bytes() / scale, 1, value);
        }
    }

    /// Drops `garbage`, which holds `bytes` in `objects` values, here or later.
    pub(super) fn dispose(&self, bytes: usize, objects: usize, garbage: Box<dyn Send>) {
        if bytes >= MIN_DEFERRED_BYTES
            && let Some((sender, _)) = self.thread.get_or_init(|| self.start())
        {
            self.counts.pending.fetch_add(objects, Relaxed);
            sender.send((garbage, objects)).expect("the reclaiming thread has not panicked");
        }
    }

    fn start(&self) -> Option<(Sender<Garbage>, JoinHandle<()>)> {
        let (sender, receiver) = channel::unbounded::<Garbage>();
        let counts = self.counts.clone();
        let reclaim = move || {
            crate::system::give_way(0);
            for (garbage, objects) in receiver {
                drop(garbage);
                // Giving back gigabytes takes milliseconds, which no worker should spend.
                crate::system::release_free_memory(true);
                counts.freed.fetch_add(objects, Relaxed);
                counts.pending.fetch_sub(objects, Relaxed);
            }
        };
        Some((sender, thread::Builder::new().name("larder-reclaim".into()).spawn(reclaim).ok()?))
    }
}

impl Drop for Reclaimer {
    fn drop(&mut self) {
        if let Some((sender, thread)) = self.thread.take().flatten() {
            drop(sender);
            let _ = thread.join();
        }
    }
}
