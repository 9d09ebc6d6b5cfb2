//! Steering mimalloc, which the `larder` program runs on.

use std::ptr::NonNull;

use libmimalloc_sys as mi;

/// Gives back this thread's free pages: all if `is_thorough`, or else those free for a while.
pub fn release_free_memory(is_thorough: bool) {
    // SAFETY: it takes no pointer, and may be called on any thread at any time.
    unsafe { mi::mi_collect(is_thorough) }
}

/// A heap with no partly used page. What is allocated in it outlives it, and is freed as usual.
pub struct FreshPages(NonNull<mi::mi_heap_t>);

impl FreshPages {
    pub fn new() -> Option<Self> {
        // SAFETY: it takes no pointer.
        NonNull::new(unsafe { mi::mi_heap_new() }).map(Self)
    }

    /// Runs `work`, whose allocations on this thread go into these pages.
    pub fn receive<R>(&self, work: impl FnOnce() -> R) -> R {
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
        work()
    }
}

impl Drop for FreshPages {
    fn drop(&mut self) {
        // SAFETY: nothing allocates in the heap any more. Its live blocks pass to the main heap.
        unsafe { mi::mi_heap_delete(self.0.as_ptr()) }
    }
}
