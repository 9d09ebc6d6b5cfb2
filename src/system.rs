//! What the operating system knows about this process.

use std::time::Duration;

fn configured(name: libc::c_int) -> usize {
    // SAFETY: `sysconf` only reads its argument.
    usize::try_from(unsafe { libc::sysconf(name) }).unwrap_or(0)
}

pub fn physical_bytes() -> usize {
    configured(libc::_SC_PHYS_PAGES) * configured(libc::_SC_PAGESIZE)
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
    statm.split(' ').nth(1).and_then(|pages| pages.parse().ok()).unwrap_or(0usize)
        * configured(libc::_SC_PAGESIZE)
}

/// The peak, which macOS gives in bytes.
#[cfg(not(target_os = "linux"))]
pub fn resident_bytes() -> usize {
    usage().ru_maxrss as usize
}
