//! What the operating system knows about this process.

mod allocator;
mod huge_pages;
mod priority;

use std::time::Duration;

pub use allocator::{Allocator, FreshPages, fresh_pages, offer_allocator, release_free_memory};
pub use huge_pages::gather_huge_pages;
pub use priority::{Courtesy, give_way};

fn configured(name: libc::c_int) -> usize {
    // SAFETY: `sysconf` only reads its argument.
    usize::try_from(unsafe { libc::sysconf(name) }).unwrap_or(0)
}

fn page_bytes() -> usize {
    configured(libc::_SC_PAGESIZE)
}

pub fn physical_bytes() -> usize {
    configured(libc::_SC_PHYS_PAGES) * page_bytes()
}

/// How many clients the limit on open files has room for, beside listeners, logs, data files and
/// what each worker needs.
pub fn room_for_clients(workers: usize) -> usize {
    let limit = configured(libc::_SC_OPEN_MAX);
    limit.saturating_sub(32 + 3 * workers).max(1)
}

fn usage() -> libc::rusage {
    // SAFETY: `rusage` is plain numbers, so zero is valid, and `getrusage` writes only to it.
    unsafe {
        let mut usage = std::mem::zeroed();
        libc::getrusage(libc::RUSAGE_SELF, &mut usage);
        usage
    }
}

/// The time spent in user code, and in the kernel.
pub fn cpu_time() -> (Duration, Duration) {
    let duration =
        |time: libc::timeval| Duration::new(time.tv_sec as u64, time.tv_usec as u32 * 1000);
    let usage = usage();
    (duration(usage.ru_utime), duration(usage.ru_stime))
}

#[cfg(target_os = "linux")]
pub fn resident_bytes() -> usize {
    let statm = std::fs::read_to_string("/proc/self/statm").unwrap_or_default();
    statm.split(' ').nth(1).and_then(|pages| pages.parse().ok()).unwrap_or(0usize) * page_bytes()
}

/// The peak, which macOS gives in bytes.
#[cfg(not(target_os = "linux"))]
pub fn resident_bytes() -> usize {
    usage().ru_maxrss as usize
}

/// Keeps the whole process from taking new huge pages, until it is dropped.
pub struct SmallPages;

impl SmallPages {
    /// Gives `None` if they are off already, or cannot be turned off.
    pub fn enforce() -> Option<Self> {
        allow_huge_pages(false).then(|| Self)
    }
}

impl Drop for SmallPages {
    fn drop(&mut self) {
        allow_huge_pages(true);
    }
}

/// Tells whether that was a change.
#[cfg(target_os = "linux")]
pub fn allow_huge_pages(allowed: bool) -> bool {
    let (disabled, unused) = (libc::c_ulong::from(!allowed), 0 as libc::c_ulong);
    // SAFETY: neither option takes a pointer.
    unsafe {
        libc::prctl(libc::PR_GET_THP_DISABLE, unused, unused, unused, unused)
            == libc::c_int::from(allowed)
            && libc::prctl(libc::PR_SET_THP_DISABLE, disabled, unused, unused, unused) == 0
    }
}

#[cfg(not(target_os = "linux"))]
pub fn allow_huge_pages(_: bool) -> bool {
    false
}
