//! The memory that the kernel receives into.
//!
//! The buffers are *incremental*: the kernel fills one from front to back, with bytes of any
//! socket, before it takes the next. Short requests thus lie side by side and stay in the cache.

use std::io;
use std::ptr::NonNull;
use std::sync::atomic::AtomicU16;
use std::sync::atomic::Ordering::Release;

use io_uring::types::{BufRingEntry, IOU_PBUF_RING_INC};
use io_uring::{Submitter, cqueue};

pub const GROUP: u16 = 0;
const COUNT: u16 = 4;
const BUFFER_BYTES: usize = 64 * 1024;

/// The kernel wants its queue of free buffers at the start of a page.
#[repr(C, align(4096))]
struct Shared {
    queue: [BufRingEntry; COUNT as usize],
    buffers: [[u8; BUFFER_BYTES]; COUNT as usize],
}

/// Leaks its memory unless it is [`released`](Self::release), as the kernel may still write there.
pub struct Buffers {
    shared: NonNull<Shared>,
    /// How many buffers have ever been offered.
    tail: u16,
    /// How much of the buffer in use has been read.
    consumed: usize,
}

impl Buffers {
    pub fn register(ring: &Submitter) -> io::Result<Self> {
        // SAFETY: the type holds only integers.
        let shared = Box::into_non_null(unsafe { Box::<Shared>::new_zeroed().assume_init() });
        let (address, flags) = (shared.as_ptr() as u64, IOU_PBUF_RING_INC as u16);
        // SAFETY: the memory is freed only once the kernel has let go of it.
        let outcome = unsafe { ring.register_buf_ring_with_flags(address, COUNT, GROUP, flags) };
        if let Err(error) = outcome {
            // SAFETY: it came from a box, and the kernel has not taken it.
            drop(unsafe { Box::from_non_null(shared) });
            return Err(error);
        }
        let mut buffers = Self { shared, tail: 0, consumed: 0 };
        (0..COUNT).for_each(|id| buffers.offer(id));
        Ok(buffers)
    }

    fn offer(&mut self, id: u16) {
        let shared = self.shared.as_ptr();
        // SAFETY: the kernel touches this memory only while this thread is in a call on the ring,
        // which defers all its work until then. The tail is an aligned `u16` in the first entry.
        unsafe {
            let entry = &mut (*shared).queue[usize::from(self.tail % COUNT)];
            entry.set_addr(&raw mut (*shared).buffers[usize::from(id)] as u64);
            entry.set_len(BUFFER_BYTES as u32);
            entry.set_bid(id);
            self.tail = self.tail.wrapping_add(1);
            let tail = BufRingEntry::tail((&raw mut (*shared).queue).cast()).cast_mut();
            AtomicU16::from_ptr(tail).store(self.tail, Release);
        }
    }

    /// Shows `read` the bytes of a completion, if it has any. Completions must come in order.
    #[inline]
    pub fn consume(&mut self, completion: &cqueue::Entry, read: impl FnOnce(&[u8])) {
        let Some(id) = cqueue::buffer_select(completion.flags()) else { return };
        let len = completion.result().max(0) as usize;
        // SAFETY: as in `offer`; `read` cannot reach the ring, which the caller has borrowed.
        let buffer = unsafe { &(*self.shared.as_ptr()).buffers[usize::from(id)] };
        read(&buffer[self.consumed..][..len]);
        self.consumed += len;
        if !cqueue::buffer_more(completion.flags()) {
            self.consumed = 0;
            self.offer(id);
        }
    }

    /// Takes the memory back from the ring that it was registered with, and frees it.
    ///
    /// # Safety
    ///
    /// Nothing may use `self` afterwards.
    pub unsafe fn release(&mut self, ring: &Submitter) {
        if ring.unregister_buf_ring(GROUP).is_ok() {
            // SAFETY: it came from a box, and neither the kernel nor the caller will use it again.
            drop(unsafe { Box::from_non_null(self.shared) });
        }
    }
}
