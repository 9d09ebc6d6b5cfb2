//! Steering mimalloc, which the `larder` program runs on.

use std::ptr::NonNull;

use larder::system::{self, Allocator, FreshPages};
use libmimalloc_sys as mi;

#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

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
        struct Restore(*mut mi::mi_theap_t);

        impl Drop for Restore {
            fn drop(&mut self) {
                // SAFETY: this was the thread's default a moment ago, and nothing has deleted it.
                unsafe { mi::mi_theap_set_default(self.0) };
            }
        }

        // SAFETY: the heap is alive, and stops being the default before it can be dropped.
        let _restore =
            Restore(unsafe { mi::mi_theap_set_default(mi::mi_heap_get_theap(self.0.as_ptr())) });
        work();
    }
}

impl Drop for Heap {
    fn drop(&mut self) {
        // SAFETY: nothing allocates in the heap any more. Its live blocks pass to the main heap.
        unsafe { mi::mi_heap_delete(self.0.as_ptr()) }
    }
}
