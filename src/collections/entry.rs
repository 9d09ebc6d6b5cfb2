//! A key, its deadline and its value in one allocation.
//!
//! ```text
//! narrow: flags:1 access:4 key_len:1 value_len:1 [deadline:5] key value
//! wide:   flags:1 access:4 key_len:4 value_len:4 [deadline:8] key value
//! ```
//!
//! The value is either bytes with a small `kind` that the caller gives meaning to, or the pointer
//! of a `Box<V>`. Every `unsafe` here rests on one invariant: an entry's pointer leads to
//! `Shape::allocation` bytes that `Entry::new` laid out as above, and only `reshape` changes the
//! shape, never the size of the allocation.

use std::alloc::{self, Layout};
use std::marker::PhantomData;
use std::mem::ManuallyDrop;
use std::ptr::{self, NonNull};
use std::slice;

use super::allocated;
use super::movable::{Movable, Mover};

const KIND: u8 = 0x1f;
/// The kind that marks a boxed value.
const BOXED: u8 = KIND;
const HAS_DEADLINE: u8 = 0x20;
const WIDE: u8 = 0x40;
const EPOCH: u8 = 0x80;

const ACCESS_AT: usize = 1;
const LENGTHS_AT: usize = 5;

/// Narrow deadlines are 40 bits of milliseconds from 2026 on, which reach into 2060.
const NARROW_DEADLINE_BASE: u64 = 1_767_225_600_000;

/// The longest key.
pub const MAX_KEY: usize = u32::MAX as usize;

/// An entry's value, with `Boxed` an owned or a borrowed `V`.
pub enum Content<'a, Boxed> {
    /// `kind` is below 31.
    Inline {
        kind: u8,
        bytes: &'a [u8],
    },
    Boxed(Boxed),
}

/// Where the parts of an entry lie.
#[derive(Clone, Copy)]
struct Shape {
    flags: u8,
    key_len: usize,
    value_len: usize,
}

impl Shape {
    #[inline]
    fn new(kind: u8, key_len: usize, value_len: usize, deadline: Option<u64>) -> Self {
        assert!(kind <= KIND && key_len | value_len <= MAX_KEY);
        let far =
            deadline.is_some_and(|deadline| deadline.wrapping_sub(NARROW_DEADLINE_BASE) >> 40 != 0);
        let wide = far || key_len | value_len > u8::MAX.into();
        let flags = kind | (u8::from(deadline.is_some()) * HAS_DEADLINE) | (u8::from(wide) * WIDE);
        Self { flags, key_len, value_len }
    }

    #[inline]
    fn key_at(self) -> usize {
        // 7, 12, 13 or 21, from a constant that stays in a register.
        (0x150d_0c07 >> (self.flags >> 2 & 0x18)) & 0xff
    }

    #[inline]
    fn value_at(self) -> usize {
        self.key_at() + self.key_len
    }

    #[inline]
    fn allocation(self) -> Layout {
        // The table keeps a flag in the low bit of the address.
        Layout::from_size_align(allocated(self.value_at() + self.value_len), 2)
            .expect("lengths fit in 32 bits")
    }

    /// Writes everything but the access stamp and the key.
    ///
    /// # Safety
    /// `start` must be writable for `self.allocation()`, and `self` made for `deadline` and `value`.
    #[inline]
    unsafe fn write(self, start: *mut u8, epoch: bool, deadline: Option<u64>, value: &[u8]) {
        // SAFETY: every offset is below `value_at() + value_len`, which the allocation covers.
        unsafe {
            start.write(self.flags | (u8::from(epoch) * EPOCH));
            let lengths = start.add(LENGTHS_AT);
            if self.flags & WIDE == 0 {
                lengths.cast::<[u8; 2]>().write([self.key_len as u8, self.value_len as u8]);
                if let Some(deadline) = deadline {
                    lengths.add(2).copy_from_nonoverlapping(
                        (deadline - NARROW_DEADLINE_BASE).to_le_bytes().as_ptr(),
                        5,
                    );
                }
            } else {
                lengths
                    .cast::<[u32; 2]>()
                    .write_unaligned([self.key_len as u32, self.value_len as u32]);
                if let Some(deadline) = deadline {
                    lengths.add(8).cast::<u64>().write_unaligned(deadline);
                }
            }
            start.add(self.value_at()).copy_from_nonoverlapping(value.as_ptr(), value.len());
        }
    }
}

/// Owns an entry.
pub struct Entry<V> {
    start: NonNull<u8>,
    value: PhantomData<Box<V>>,
}

// SAFETY: an entry owns its allocation and its `V`. It is not `Sync`, as `EntryRef` writes stamps.
unsafe impl<V: Send> Send for Entry<V> {}

impl<V> Entry<V> {
    /// The access stamp starts at 0 and the epoch at `false`.
    #[inline]
    pub fn new(key: &[u8], content: Content<Box<V>>, deadline: Option<u64>) -> Self {
        let address;
        let (kind, value) = match content {
            Content::Inline { kind, bytes } => {
                assert_ne!(kind, BOXED);
                (kind, bytes)
            }
            Content::Boxed(value) => {
                address = Box::into_raw(value).expose_provenance().to_ne_bytes();
                (BOXED, &address[..])
            }
        };
        let shape = Shape::new(kind, key.len(), value.len(), deadline);
        let layout = shape.allocation();
        // SAFETY: the layout is never empty, and the writes fill the shape that it was made for.
        unsafe {
            let Some(start) = NonNull::new(alloc::alloc(layout)) else {
                alloc::handle_alloc_error(layout)
            };
            shape.write(start.as_ptr(), false, deadline, value);
            start.add(ACCESS_AT).cast::<u32>().write_unaligned(0);
            start.add(shape.key_at()).as_ptr().copy_from_nonoverlapping(key.as_ptr(), key.len());
            Self::from_raw(start)
        }
    }

    #[inline]
    pub fn view(&self) -> EntryRef<'_, V> {
        EntryRef { start: self.start, entry: PhantomData }
    }

    /// Frees the entry and keeps its boxed value, if it has one.
    #[inline]
    pub fn into_boxed(self) -> Option<Box<V>> {
        // SAFETY: `ManuallyDrop` keeps this the only release.
        unsafe { ManuallyDrop::new(self).release() }
    }

    /// Replaces an inline value and the deadline, if the new ones suit the same allocation.
    #[inline(always)]
    pub fn overwrite(&mut self, kind: u8, value: &[u8], deadline: Option<u64>) -> bool {
        let (shape, old_deadline) = (self.view().shape(), self.view().deadline());
        let keeps_shape =
            (shape.flags & KIND, shape.value_len, old_deadline) == (kind, value.len(), deadline);
        if !keeps_shape || kind == BOXED {
            return self.reshape(kind, value, deadline);
        }
        // SAFETY: an inline value of this length lies there, and the entry is borrowed exclusively.
        unsafe {
            let old_value = self.start.add(shape.value_at()).as_ptr();
            old_value.copy_from_nonoverlapping(value.as_ptr(), value.len());
        }
        true
    }

    #[inline(never)]
    fn reshape(&mut self, kind: u8, value: &[u8], deadline: Option<u64>) -> bool {
        let old = self.view().shape();
        let new = Shape::new(kind, old.key_len, value.len(), deadline);
        if old.flags & KIND == BOXED || kind == BOXED || old.allocation() != new.allocation() {
            return false;
        }
        let start = self.start.as_ptr();
        // SAFETY: both shapes fit the allocation, and the key moves before anything covers it.
        unsafe {
            if old.key_at() != new.key_at() {
                start.add(new.key_at()).copy_from(start.add(old.key_at()), old.key_len);
            }
            new.write(start, old.flags & EPOCH != 0, deadline, value);
        }
        true
    }

    /// The same entry under another deadline.
    pub fn with_deadline(self, deadline: Option<u64>) -> Self {
        let old = self.view();
        let shape = old.shape();
        let new = Shape::new(shape.flags & KIND, shape.key_len, shape.value_len, deadline);
        let layout = new.allocation();
        // SAFETY: as in `new`. A boxed value's pointer is copied with the value bytes, so the old
        // allocation is freed without dropping it.
        unsafe {
            let Some(start) = NonNull::new(alloc::alloc(layout)) else {
                alloc::handle_alloc_error(layout)
            };
            new.write(start.as_ptr(), old.epoch(), deadline, old.value_bytes());
            start.add(ACCESS_AT).cast::<u32>().write_unaligned(old.access());
            start
                .add(new.key_at())
                .as_ptr()
                .copy_from_nonoverlapping(old.key().as_ptr(), new.key_len);
            alloc::dealloc(self.into_raw().as_ptr(), shape.allocation());
            Self::from_raw(start)
        }
    }

    #[inline]
    pub(super) fn into_raw(self) -> NonNull<u8> {
        ManuallyDrop::new(self).start
    }

    /// # Safety
    /// `start` must come from `into_raw`, and the result be dropped at most once among its copies.
    #[inline]
    pub(super) unsafe fn from_raw(start: NonNull<u8>) -> Self {
        Self { start, value: PhantomData }
    }

    /// # Safety
    /// The entry must not be used again.
    #[inline]
    unsafe fn release(&mut self) -> Option<Box<V>> {
        let (value, layout) = (self.view().boxed_pointer(), self.view().shape().allocation());
        // SAFETY: the allocation was made with this layout, and the pointer by `Box::into_raw`.
        unsafe {
            alloc::dealloc(self.start.as_ptr(), layout);
            value.map(|value| Box::from_raw(value))
        }
    }
}

impl<V> Drop for Entry<V> {
    fn drop(&mut self) {
        // SAFETY: nothing uses an entry after its drop.
        drop(unsafe { self.release() });
    }
}

/// Borrows an entry. The access stamp and the epoch change through it, as in a `Cell`.
pub struct EntryRef<'a, V> {
    start: NonNull<u8>,
    entry: PhantomData<&'a Entry<V>>,
}

impl<V> Clone for EntryRef<'_, V> {
    fn clone(&self) -> Self {
        *self
    }
}

impl<V> Copy for EntryRef<'_, V> {}

impl<'a, V> EntryRef<'a, V> {
    /// # Safety
    /// `start` must come from `Entry::into_raw`, and that entry stay as it is for `'a`.
    #[inline]
    pub(super) unsafe fn from_raw(start: NonNull<u8>) -> Self {
        Self { start, entry: PhantomData }
    }

    /// # Safety
    /// A `T` at `offset` must lie within the entry's header.
    #[inline(always)]
    unsafe fn read<T>(self, offset: usize) -> T {
        // SAFETY: the caller's promise; the header is initialised.
        unsafe { self.start.add(offset).cast().read_unaligned() }
    }

    #[inline(always)]
    fn flags(self) -> u8 {
        // SAFETY: every header starts with the flags.
        unsafe { self.read(0) }
    }

    #[inline(always)]
    fn shape(self) -> Shape {
        let flags = self.flags();
        // SAFETY: the flag tells how wide the lengths are.
        let [key_len, value_len] = unsafe {
            if flags & WIDE == 0 {
                self.read::<[u8; 2]>(LENGTHS_AT).map(usize::from)
            } else {
                self.read::<[u32; 2]>(LENGTHS_AT).map(|len| len as usize)
            }
        };
        Shape { flags, key_len, value_len }
    }

    #[inline]
    pub fn key(self) -> &'a [u8] {
        let shape = self.shape();
        // SAFETY: the key lies there, and only `&mut Entry` changes it.
        unsafe { slice::from_raw_parts(self.start.add(shape.key_at()).as_ptr(), shape.key_len) }
    }

    #[inline]
    fn value_bytes(self) -> &'a [u8] {
        let shape = self.shape();
        // SAFETY: the value lies there, and only `&mut Entry` changes it.
        unsafe { slice::from_raw_parts(self.start.add(shape.value_at()).as_ptr(), shape.value_len) }
    }

    #[inline]
    pub(super) fn boxed_pointer(self) -> Option<*mut V> {
        if self.flags() & KIND != BOXED {
            return None;
        }
        Some(ptr::with_exposed_provenance_mut(usize::from_ne_bytes(
            *self.value_bytes().first_chunk()?,
        )))
    }

    #[inline]
    pub fn content(self) -> Content<'a, &'a V> {
        match self.boxed_pointer() {
            // SAFETY: the entry owns the box, and is borrowed for `'a`.
            Some(value) => Content::Boxed(unsafe { &*value }),
            None => Content::Inline { kind: self.flags() & KIND, bytes: self.value_bytes() },
        }
    }

    #[inline]
    pub fn deadline(self) -> Option<u64> {
        let flags = self.flags();
        // SAFETY: the flags tell that there is a deadline, and how wide. The narrow read takes the
        // eight header bytes that end with it.
        (flags & HAS_DEADLINE != 0).then(|| unsafe {
            if flags & WIDE == 0 {
                NARROW_DEADLINE_BASE + (u64::from_le_bytes(self.read(4)) >> 24)
            } else {
                self.read(LENGTHS_AT + 8)
            }
        })
    }

    /// The size of the entry's own allocation.
    #[inline]
    pub fn allocated_bytes(self) -> usize {
        self.shape().allocation().size()
    }

    /// What the eviction policy remembers of the entry's use.
    #[inline]
    pub fn access(self) -> u32 {
        // SAFETY: every header has the stamp.
        unsafe { self.read(ACCESS_AT) }
    }

    #[inline]
    pub fn set_access(self, stamp: u32) {
        // SAFETY: no reference covers the header, and entries are not `Sync`.
        unsafe { self.start.add(ACCESS_AT).cast::<u32>().write_unaligned(stamp) }
    }

    /// A bit by which a snapshot tells the entries that it has saved.
    #[inline]
    pub fn epoch(self) -> bool {
        self.flags() & EPOCH != 0
    }

    #[inline]
    pub fn set_epoch(self, epoch: bool) {
        // SAFETY: no reference covers the header, and entries are not `Sync`.
        unsafe { self.start.write(self.flags() & !EPOCH | (u8::from(epoch) * EPOCH)) }
    }
}

impl<V: Movable + Clone> Entry<V> {
    /// Offers the boxed value, if there is one, and its box.
    pub(super) fn offer_value(&mut self, mover: &mut Mover) {
        let Some(pointer) = self.view().boxed_pointer() else { return };
        let field = self.start.as_ptr().wrapping_add(self.view().shape().value_at());
        // SAFETY: the entry owns the box, whose address lies unaligned at `field`. Nothing can
        // panic between freeing the old box and writing the new address, as the box moves last.
        unsafe {
            let mut value = ManuallyDrop::new(Box::from_raw(pointer));
            value.offer_blocks(mover);
            let address = Box::into_raw(ManuallyDrop::into_inner(value)).expose_provenance();
            field.cast::<usize>().write_unaligned(address);
        }
    }
}

#[cfg(test)]
mod tests {
    use std::rc::Rc;

    use super::*;

    const DEADLINES: [Option<u64>; 6] = [
        None,
        Some(0),
        Some(NARROW_DEADLINE_BASE),
        Some(NARROW_DEADLINE_BASE + (1 << 40) - 1),
        Some(NARROW_DEADLINE_BASE + (1 << 40)),
        Some(i64::MAX as u64),
    ];

    fn assert_holds(entry: &Entry<()>, key: &[u8], value: &[u8], deadline: Option<u64>) {
        let entry = entry.view();
        assert!(matches!(entry.content(), Content::Inline { kind: 3, bytes } if bytes == value));
        assert_eq!(
            (entry.key(), entry.deadline(), entry.access(), entry.epoch()),
            (key, deadline, 77, true)
        );
    }

    #[test]
    fn every_shape_turns_into_every_other() {
        let bytes: Vec<u8> = (0..300).map(|index| index as u8).collect();
        let shapes = || {
            [0, 9, 255, 256]
                .into_iter()
                .flat_map(|len| DEADLINES.map(|deadline| (&bytes[1..][..len], deadline)))
        };
        for key in [&bytes[..0], &bytes[..13], &bytes[..256]] {
            for (value, deadline) in shapes() {
                for (new_value, new_deadline) in shapes() {
                    let mut entry =
                        Entry::new(key, Content::Inline { kind: 3, bytes: value }, deadline);
                    entry.view().set_access(77);
                    entry.view().set_epoch(true);
                    assert_holds(&entry, key, value, deadline);
                    if entry.overwrite(3, new_value, new_deadline) {
                        assert_holds(&entry, key, new_value, new_deadline);
                    } else {
                        assert_holds(&entry.with_deadline(new_deadline), key, value, new_deadline);
                    }
                }
            }
        }
    }

    #[test]
    fn a_boxed_value_is_dropped_once() {
        let value = Rc::new(());
        let mut entry = Entry::new(b"key", Content::Boxed(Box::new(value.clone())), None)
            .with_deadline(Some(5));
        assert!(!entry.overwrite(0, b"12345678", Some(5)));
        assert_eq!(Rc::strong_count(&value), 2);
        drop(entry);
        assert_eq!(Rc::strong_count(&value), 1);
    }
}
