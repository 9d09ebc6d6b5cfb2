//! The process's allocator, if the program has offered it. The `larder` program does; one that
//! embeds the server has an allocator of its own, which is left alone.

use std::sync::OnceLock;

pub trait Allocator: Sync {
    /// Gives back this thread's free pages: all if `is_thorough`, or else those free for a while.
    fn release_free_memory(&self, is_thorough: bool);

    fn fresh_pages(&self) -> Option<Box<dyn FreshPages>>;
}

/// A heap with no partly used page. What is allocated in it outlives it, and is freed as usual.
pub trait FreshPages {
    /// Runs `work`, whose allocations on this thread go into these pages.
    fn receive(&self, work: &mut dyn FnMut());
}

static ALLOCATOR: OnceLock<&'static dyn Allocator> = OnceLock::new();

/// `allocator` must steer the global allocator.
pub fn offer_allocator(allocator: &'static dyn Allocator) {
    ALLOCATOR.get_or_init(|| allocator);
}

pub fn release_free_memory(is_thorough: bool) {
    ALLOCATOR.get().inspect(|allocator| allocator.release_free_memory(is_thorough));
}

pub fn fresh_pages() -> Option<Box<dyn FreshPages>> {
    ALLOCATOR.get()?.fresh_pages()
}
