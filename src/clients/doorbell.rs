//! How any thread gets a worker's attention.

use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::SeqCst;

use crossbeam::queue::SegQueue;

pub struct Doorbell {
    /// The slots of clients that have mail.
    slots: SegQueue<usize>,
    rung: AtomicBool,
    /// Whether the worker may be waiting in the kernel. Only then does ringing cost a system call.
    asleep: AtomicBool,
    interrupt: Box<dyn Fn() + Send + Sync>,
}

impl Doorbell {
    /// `interrupt` must end the worker's present wait, or else its next one.
    pub fn new(interrupt: impl Fn() + Send + Sync + 'static) -> Self {
        Self {
            slots: SegQueue::new(),
            rung: false.into(),
            asleep: false.into(),
            interrupt: Box::new(interrupt),
        }
    }

    pub fn wake(&self) {
        self.rung.store(true, SeqCst);
        if self.asleep.load(SeqCst) && self.asleep.swap(false, SeqCst) {
            (self.interrupt)();
        }
    }

    pub(super) fn ring_for(&self, slot: usize) {
        self.slots.push(slot);
        self.wake();
    }

    /// Runs the worker's `wait`, telling it whether it may sleep or must only look.
    pub fn wait<R>(&self, wait: impl FnOnce(bool) -> R) -> R {
        self.asleep.store(true, SeqCst);
        let result = wait(!self.rung.load(SeqCst));
        self.asleep.store(false, SeqCst);
        self.rung.store(false, SeqCst);
        result
    }

    /// The slots rung for so far. Later rings are left for the next turn.
    pub fn rung_slots(&self) -> impl Iterator<Item = usize> {
        (0..self.slots.len()).map_while(|_| self.slots.pop())
    }
}
