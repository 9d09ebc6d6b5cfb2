//! Background threads give way to workers, where they must share a core.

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
