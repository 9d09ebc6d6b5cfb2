//! A program that embeds the server has an allocator of its own, which is left alone.

pub fn release_free_memory(_: bool) {}

pub enum FreshPages {}

impl FreshPages {
    pub fn new() -> Option<Self> {
        None
    }

    pub fn receive<R>(&self, _: impl FnOnce() -> R) -> R {
        match *self {}
    }
}
