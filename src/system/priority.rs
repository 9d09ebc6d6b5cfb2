//! Background threads give way to workers, where they must share a core.

use std::thread;
use std::time::{Duration, Instant};

/// Lets a long job offer its core at points where it holds no lock. Left to the scheduler, a
/// worker can wait a whole time slice for it.
#[derive(Default)]
pub struct Courtesy {
    next_offer: Option<Instant>,
}

impl Courtesy {
    /// Does nothing until the job has run for a quarter of the time that the last offer cost it,
    /// so that a core which is never idle does not starve it.
    pub fn offer_core(&mut self) {
        const MIN_INTERVAL: Duration = Duration::from_micros(50);
        let offered = Instant::now();
        if self.next_offer.is_none_or(|next| offered >= next) {
            thread::yield_now();
            let now = Instant::now();
            self.next_offer = Some(now + MIN_INTERVAL.max((now - offered) / 4));
        }
    }
}

/// Takes the calling thread `steps` of niceness down. Five steps leave it a quarter of a core that
/// a worker wants too, and ten a tenth.
///
/// Since Linux 6.12 a thread that wakes takes the core at once only from one with a longer time
/// slice, so the thread also asks for one longer than any default.
#[cfg(target_os = "linux")]
pub fn give_way(steps: i32) {
    const SLICE_NANOS: u64 = 3_500_000;
    const SIZE: usize = size_of::<libc::sched_attr>();
    // SAFETY: the struct is plain numbers, and the kernel is told its true size. Thread 0 is this
    // one. A refusal leaves the thread as it was.
    unsafe {
        let mut attributes: libc::sched_attr = std::mem::zeroed();
        if libc::syscall(libc::SYS_sched_getattr, 0, &raw mut attributes, SIZE, 0) == 0 {
            attributes.sched_nice = (attributes.sched_nice + steps).min(19);
            attributes.sched_runtime = SLICE_NANOS;
            libc::syscall(libc::SYS_sched_setattr, 0, &raw const attributes, 0);
        }
    }
}

#[cfg(not(target_os = "linux"))]
pub fn give_way(_: i32) {}
