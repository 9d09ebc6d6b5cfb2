//! Server-wide conditions under which commands are refused or held back.

use std::sync::atomic::AtomicU32;
use std::sync::atomic::Ordering::SeqCst;

bitflags::bitflags! {
    #[derive(Clone, Copy, PartialEq, Eq)]
    pub struct Gate: u32 {
        const LOADING = 1;
        /// A script has run past `busy-reply-threshold`.
        const BUSY = 1 << 1;
        const WRITES_PAUSED = 1 << 2;
        const ALL_PAUSED = 1 << 3;
        /// Some client runs `MONITOR`.
        const MONITORED = 1 << 4;
        /// `HOTKEYS` is measuring.
        const SURVEYED = 1 << 20;
        /// A test has added faults.
        const FAULTS = 1 << 24;
        /// The server is shutting down, and runs nothing more.
        const STOPPING = 1 << 5;
        /// The append-only file cannot be written.
        const LOG_FAILED = 1 << 6;
        /// The last background save failed, and writes are to stop for that.
        const SAVE_FAILED = 1 << 7;
        /// A snapshot has fallen too far behind the writes.
        const BACKLOG = 1 << 8;
        /// A cluster is emulated, so each request must keep to one slot.
        const CLUSTER = 1 << 9;
        /// The server follows a master, which alone deletes what expires.
        const REPLICA = 1 << 10;
        /// The link to that master is down.
        const STALE = 1 << 11;
        /// A master has fewer prompt replicas than `min-replicas-to-write`.
        const FEW_REPLICAS = 1 << 12;
        const FAILING_OVER = 1 << 13;
        /// A shutdown waits for replicas to catch up.
        const DRAINING = 1 << 14;
        /// A thread has panicked, so the server stops without saving.
        const PANICKED = 1 << 25;
        /// Any of these makes writes wait.
        const NO_WRITES_YET =
            Self::WRITES_PAUSED.bits() | Self::ALL_PAUSED.bits() | Self::FAILING_OVER.bits() | Self::DRAINING.bits();
    }
}

/// One word, so that a command pays one load when no gate is closed.
#[derive(Default)]
pub struct Gates(AtomicU32);

impl Gates {
    #[inline]
    pub fn closed(&self) -> Gate {
        Gate::from_bits_retain(self.0.load(SeqCst))
    }

    pub fn set(&self, gate: Gate, closed: bool) {
        if closed {
            self.0.fetch_or(gate.bits(), SeqCst);
        } else {
            self.0.fetch_and(!gate.bits(), SeqCst);
        }
    }
}
