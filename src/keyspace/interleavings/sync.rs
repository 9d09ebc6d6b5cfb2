//! The locks and atomics of `sync.rs`, with a point at each step where shuttle may switch threads.
//! Outside an exploration they act as the real ones do.

use std::cell::Cell;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::{Duration, Instant};

use parking_lot::lock_api::{self, GuardNoSend, RawMutex, RawMutexTimed};

pub type Mutex<T> = lock_api::Mutex<Raw, T>;
pub type MutexGuard<'a, T> = lock_api::MutexGuard<'a, Raw, T>;

thread_local! {
    /// Shuttle runs all of its threads on the one that starts it.
    pub static IS_EXPLORING: Cell<bool> = const { Cell::new(false) };
}

fn step<R>(operation: impl FnOnce() -> R) -> R {
    if IS_EXPLORING.get() && !std::thread::panicking() {
        shuttle::thread::sleep(Duration::ZERO);
    }
    operation()
}

pub struct Raw(parking_lot::RawMutex);

// SAFETY: the inner mutex does all of the excluding.
unsafe impl RawMutex for Raw {
    const INIT: Self = Self(parking_lot::RawMutex::INIT);
    type Guard = GuardNoSend;

    fn lock(&self) -> GuardNoSend {
        std::iter::repeat_with(|| self.try_lock_for(Duration::from_secs(1)))
            .flatten()
            .next()
            .unwrap()
    }

    fn try_lock(&self) -> Option<GuardNoSend> {
        step(|| self.0.try_lock())
    }

    unsafe fn unlock(&self, guard: GuardNoSend) {
        // SAFETY: the caller holds the lock.
        step(|| unsafe { self.0.unlock(guard) });
    }

    fn is_locked(&self) -> bool {
        self.0.is_locked()
    }
}

// SAFETY: as above.
unsafe impl RawMutexTimed for Raw {
    type Duration = Duration;
    type Instant = Instant;

    fn try_lock_for(&self, timeout: Duration) -> Option<GuardNoSend> {
        self.try_lock_until(Instant::now() + timeout)
    }

    /// A wait that is explored times out at once, so a deadlock shows as too many steps.
    fn try_lock_until(&self, deadline: Instant) -> Option<GuardNoSend> {
        if !IS_EXPLORING.get() {
            return self.0.try_lock_until(deadline);
        }
        self.try_lock().or_else(|| {
            shuttle::thread::yield_now();
            None
        })
    }
}

pub struct Time(AtomicU64);

impl From<u64> for Time {
    fn from(millis: u64) -> Self {
        Self(millis.into())
    }
}

impl Time {
    pub fn load(&self, order: Ordering) -> u64 {
        step(|| self.0.load(order))
    }

    pub fn store(&self, millis: u64, order: Ordering) {
        step(|| self.0.store(millis, order));
    }

    pub fn fetch_max(&self, millis: u64, order: Ordering) -> u64 {
        step(|| self.0.fetch_max(millis, order))
    }
}
