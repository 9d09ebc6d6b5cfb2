//! What the benchmarks ask of the operating system. Only Linux can pin and measure processes.

pub use system::{allowed_cores, cpu_time, pin_to};

/// Which cores the server and the client get.
pub struct Cores {
    pub server: Vec<usize>,
    pub client: Vec<usize>,
}

impl Cores {
    /// Gives the server the first `count` cores, and the client the last one.
    pub fn divide(count: usize) -> Cores {
        let all = allowed_cores();
        let client = all.last().copied().into_iter().collect();
        Cores { server: all.into_iter().take(count).collect(), client }
    }

    pub fn warn_of_handicaps(&self) {
        if cfg!(debug_assertions) {
            eprintln!("warning: this is a debug build; measure one made with --release");
        }
        if !self.are_separate() {
            eprintln!("warning: the client has no core of its own, which lowers every figure");
        }
    }

    pub fn are_separate(&self) -> bool {
        self.client.first().is_some_and(|core| !self.server.contains(core))
    }
}

pub fn resident_bytes(pid: u32) -> Option<u64> {
    proc_size(&format!("/proc/{pid}/status"), "VmRSS:")
}

/// The memory of a process and its children, with the pages that they share counted once.
pub fn family_bytes(pid: u32) -> Option<u64> {
    let children = std::fs::read_to_string(format!("/proc/{pid}/task/{pid}/children")).ok()?;
    let share = |pid: &str| proc_size(&format!("/proc/{pid}/smaps_rollup"), "Pss:");
    let of_children: u64 = children.split_whitespace().map(share).sum::<Option<_>>()?;
    Some(share(&pid.to_string())? + of_children)
}

fn proc_size(path: &str, label: &str) -> Option<u64> {
    let text = std::fs::read_to_string(path).ok()?;
    let kilobytes = text.lines().find_map(|line| line.strip_prefix(label)?.strip_suffix("kB"))?;
    Some(kilobytes.trim().parse::<u64>().ok()? * 1024)
}

#[cfg(target_os = "linux")]
mod system {
    use std::mem;
    use std::time::Duration;

    pub fn allowed_cores() -> Vec<usize> {
        // SAFETY: a zeroed set is valid, its true size is passed, and every index is inside it.
        unsafe {
            let mut set = mem::zeroed();
            libc::sched_getaffinity(0, size_of_val(&set), &mut set);
            (0..libc::CPU_SETSIZE as usize).filter(|&core| libc::CPU_ISSET(core, &set)).collect()
        }
    }

    /// Confines this thread, and the processes that it starts.
    pub fn pin_to(cores: &[usize]) {
        // SAFETY: a zeroed set is valid, its true size is passed, and `CPU_SET` checks its index.
        unsafe {
            let mut set = mem::zeroed();
            cores.iter().for_each(|&core| libc::CPU_SET(core, &mut set));
            libc::sched_setaffinity(0, size_of_val(&set), &set);
        }
    }

    /// User and system time of all the process's threads.
    pub fn cpu_time(pid: u32) -> Option<Duration> {
        let (mut clock, mut time) = (0, libc::timespec { tv_sec: 0, tv_nsec: 0 });
        // SAFETY: both pointers are valid for writing.
        let is_known = unsafe {
            libc::clock_getcpuclockid(pid.cast_signed(), &mut clock) == 0
                && libc::clock_gettime(clock, &mut time) == 0
        };
        is_known.then(|| Duration::new(time.tv_sec as u64, time.tv_nsec as u32))
    }
}

#[cfg(not(target_os = "linux"))]
mod system {
    pub fn allowed_cores() -> Vec<usize> {
        Vec::new()
    }

    pub fn pin_to(_: &[usize]) {}

    pub fn cpu_time(_: u32) -> Option<std::time::Duration> {
        None
    }
}
