//! Huge pages make lookups in a large keyspace about a sixth faster. Taking them on first touch
//! would leave megabytes resident and unused, so ranges get them only once they are full.

const HUGE_PAGE: usize = 2 << 20;

/// Smaller mappings are stacks and the like, and not the allocator's.
const MIN_MAPPING: usize = 32 << 20;

/// Makes one pass over the process's heap. A virtual machine can take tens of milliseconds to
/// supply each huge page, so it needs a thread of its own. Does nothing on a system without Linux's /proc.
pub fn gather_huge_pages() {
    super::give_way(10);
    let heap_range = |line: &str| {
        let (range, _) = line.trim_end().split_once(" rw-p 00000000 00:00 0")?;
        let (start, end) = range.split_once('-')?;
        let [start, end] =
            [start, end].map(|address| usize::from_str_radix(address, 16).unwrap_or(0));
        Some(start.next_multiple_of(HUGE_PAGE)..end / HUGE_PAGE * HUGE_PAGE)
            .filter(|range| range.len() >= MIN_MAPPING)
    };
    let maps = std::fs::read_to_string("/proc/self/maps").unwrap_or_default();
    let ranges = maps.lines().filter_map(heap_range);
    ranges.flat_map(|range| range.step_by(HUGE_PAGE)).for_each(collapse_if_full);
}

#[cfg(target_os = "linux")]
fn collapse_if_full(start: usize) {
    /// From Linux 6.1 on. An older kernel refuses it, which costs only the speed.
    const MADV_COLLAPSE: libc::c_int = 25;
    let mut residency = [0u8; HUGE_PAGE / 4096];
    let pages = HUGE_PAGE / super::page_bytes();
    // SAFETY: the kernel checks the range, and writes one byte for each of its pages, which are
    // 4 KB or larger. Collapsing changes no content, whatever the range has come to hold.
    unsafe {
        if libc::mincore(start as _, HUGE_PAGE, residency.as_mut_ptr()) == 0
            && residency.iter().filter(|&&page| page & 1 == 1).count() >= pages - pages / 16
        {
            libc::madvise(start as _, HUGE_PAGE, MADV_COLLAPSE);
        }
    }
}

#[cfg(not(target_os = "linux"))]
fn collapse_if_full(_: usize) {}
