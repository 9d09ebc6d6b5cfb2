//! Steering mimalloc, which the `larder` program runs on.

use std::alloc::{GlobalAlloc, Layout};
use std::mem::DropGuard;
use std::ptr::NonNull;

use larder::system::{self, Allocator, FreshPages};
use libmimalloc_sys as mi;
use mimalloc::MiMalloc;

#[global_allocator]
static ALLOCATOR: Mimalloc = Mimalloc;

/// How long mimalloc keeps a free page for reuse. Its default keeps a finished load's scraps for
/// seconds.
const PURGE_DELAY_MILLIS: std::ffi::c_long = 50;

/// Call it before any other thread starts.
pub fn set_up() {
    // SAFETY: no other thread is running yet to read the option.
    unsafe { mi::mi_option_set_default(mi::mi_option_purge_delay, PURGE_DELAY_MILLIS) };
    // mimalloc has forbidden huge pages to this process and its children. The server picks its own.
    system::allow_huge_pages(true);
    system::offer_allocator(&Mimalloc);
}

struct Mimalloc;

// SAFETY: each call is mimalloc's own, under the same contract.
unsafe impl GlobalAlloc for Mimalloc {
    #[inline]
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        // SAFETY: the caller's promise.
        unsafe { MiMalloc.alloc(layout) }
    }

    #[inline]
    unsafe fn alloc_zeroed(&self, layout: Layout) -> *mut u8 {
        // SAFETY: the caller's promise.
        unsafe { MiMalloc.alloc_zeroed(layout) }
    }

    #[inline]
    unsafe fn dealloc(&self, block: *mut u8, layout: Layout) {
        // SAFETY: the caller's promise.
        unsafe { MiMalloc.dealloc(block, layout) }
    }

    /// mimalloc refuses to resize a block of another heap, as one that compaction has moved is.
    #[inline]
    unsafe fn realloc(&self, block: *mut u8, layout: Layout, size: usize) -> *mut u8 {
        // SAFETY: the caller promises a live block and a valid new layout. A refusal leaves the
        // block as it was, and the copy stays within both.
        unsafe {
            let resized = MiMalloc.realloc(block, layout, size);
            if !resized.is_null() {
                return resized;
            }
            let moved = self.alloc(Layout::from_size_align_unchecked(size, layout.align()));
            if !moved.is_null() {
                moved.copy_from_nonoverlapping(block, size.min(layout.size()));
                self.dealloc(block, layout);
            }
            moved
        }
    }
}

impl Allocator for Mimalloc {
    fn release_free_memory(&self, is_thorough: bool) {
        // SAFETY: it takes no pointer, and may be called on any thread at any time.
        unsafe { mi::mi_collect(is_thorough) }
    }

    fn fresh_pages(&self) -> Option<Box<dyn FreshPages>> {
        // SAFETY: it takes no pointer.
        Some(Box::new(Heap(NonNull::new(unsafe { mi::mi_heap_new() })?)))
    }
}

struct Heap(NonNull<mi::mi_heap_t>);

impl FreshPages for Heap {
    fn receive(&self, work: &mut dyn FnMut()) {
        // SAFETY: the heap is alive, and stops being the default before it can be dropped.
        let usual = unsafe { mi::mi_theap_set_default(mi::mi_heap_get_theap(self.0.as_ptr())) };
        let _restore = DropGuard::new(usual, |usual| {
            // SAFETY: this was the thread's default a moment ago, and nothing has deleted it.
            unsafe { mi::mi_theap_set_default(usual) };
        });
        work();
    }
}

impl Drop for Heap {
    fn drop(&mut self) {
        // SAFETY: nothing allocates in the heap any more. Its live blocks pass to the main heap.
        unsafe { mi::mi_heap_delete(self.0.as_ptr()) }
    }
}

#[test]
fn a_block_can_grow_whichever_heap_it_is_in() {
    let (fresh, mut inside, mut outside) =
        (Mimalloc.fresh_pages().unwrap(), Vec::new(), vec![1; 8]);
    fresh.receive(&mut || {
        inside = vec![1u8; 8];
        outside.resize(1000, 1u8);
    });
    inside.resize(1000, 1);
    drop(fresh);
    outside.resize(5000, 1);
    assert_eq!([inside, outside].concat(), [1; 6000]);
}
