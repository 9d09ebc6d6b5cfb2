//! Moving a value's blocks of memory to new addresses, which changes nothing else about it.

use std::collections::VecDeque;
use std::mem;
use std::sync::Arc;

use super::{ARC_HEADER, allocated};

/// Gets a block's address and size, and tells whether it should move.
pub type Mover<'m> = dyn FnMut(usize, usize) -> bool + 'm;

pub trait Movable {
    /// Shows `mover` each block that the value alone owns, and moves those that it picks.
    fn offer_blocks(&mut self, mover: &mut Mover);
}

/// Implements [`Movable`] for a struct, given its fields that own memory.
macro_rules! movable {
    ($([$($generics:tt)*])? for $name:ty: $($field:tt),*) => {
        impl<$($($generics)*)?> $crate::collections::movable::Movable for $name {
            fn offer_blocks(&mut self, _mover: &mut $crate::collections::movable::Mover) {
                $(self.$field.offer_blocks(_mover);)*
            }
        }
    };
}

pub(crate) use movable;

movable!(for u8:);
movable!(for u32:);

fn offer_each<'i, T: Movable + 'i>(items: impl IntoIterator<Item = &'i mut T>, mover: &mut Mover) {
    if mem::needs_drop::<T>() {
        items.into_iter().for_each(|item| item.offer_blocks(mover));
    }
}

fn picks<T: ?Sized>(mover: &mut Mover, start: *const T, bytes: usize) -> bool {
    bytes > 0 && mover(start.addr(), allocated(bytes))
}

impl<T: Movable> Movable for Option<T> {
    fn offer_blocks(&mut self, mover: &mut Mover) {
        offer_each(self, mover);
    }
}

/// A key and a value, of which only the value owns memory.
impl<K: Copy, V: Movable> Movable for (K, V) {
    fn offer_blocks(&mut self, mover: &mut Mover) {
        self.1.offer_blocks(mover);
    }
}

impl<T: Movable> Movable for Vec<T> {
    fn offer_blocks(&mut self, mover: &mut Mover) {
        if picks(mover, self.as_ptr(), self.capacity() * size_of::<T>()) {
            let mut old = mem::replace(self, Vec::with_capacity(self.capacity()));
            self.append(&mut old);
        }
        offer_each(self, mover);
    }
}

impl<T: Movable> Movable for VecDeque<T> {
    fn offer_blocks(&mut self, mover: &mut Mover) {
        let mut items = Vec::from(mem::take(self));
        items.offer_blocks(mover);
        *self = items.into();
    }
}

impl<T: Movable> Movable for Box<[T]> {
    fn offer_blocks(&mut self, mover: &mut Mover) {
        let mut items = mem::take(self).into_vec();
        items.offer_blocks(mover);
        *self = items.into();
    }
}

// In these three a clone only holds the new block open. It is swapped for the original, since
// cloning drops spare capacity, which the counts of memory include.

impl<T: Movable + Clone> Movable for Box<T> {
    fn offer_blocks(&mut self, mover: &mut Mover) {
        T::offer_blocks(self, mover);
        if picks(mover, &raw const **self, size_of::<T>()) {
            let mut old = mem::replace(self, self.clone());
            mem::swap(&mut *old, &mut **self);
        }
    }
}

impl<T: Movable + Clone> Movable for Arc<T> {
    fn offer_blocks(&mut self, mover: &mut Mover) {
        let Some(value) = Arc::get_mut(self) else { return };
        value.offer_blocks(mover);
        if picks(mover, &raw const *value, ARC_HEADER + size_of::<T>()) {
            let stand_in = value.clone();
            *self = Arc::new(mem::replace(value, stand_in));
        }
    }
}

impl<T: Movable + Clone> Movable for Arc<[T]> {
    fn offer_blocks(&mut self, mover: &mut Mover) {
        let Some(items) = Arc::get_mut(self) else { return };
        offer_each(&mut *items, mover);
        if picks(mover, items.as_ptr(), ARC_HEADER + size_of_val(items)) {
            let mut moved = Arc::<[T]>::from(&*items);
            Arc::make_mut(&mut moved).swap_with_slice(items);
            *self = moved;
        }
    }
}
