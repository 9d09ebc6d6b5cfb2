//! Edits of byte buffers that keep their capacity at the allocator's next size step.

use std::ops::Range;

use super::allocated;

/// Makes `range` of `bytes` `size` bytes long, and returns it for the caller to fill.
#[inline]
pub fn resize_range(bytes: &mut Vec<u8>, range: Range<usize>, size: usize) -> &mut [u8] {
    let old_len = bytes.len();
    let new_len = old_len - range.len() + size;
    if new_len > old_len {
        if new_len > bytes.capacity() {
            bytes.reserve_exact(allocated(new_len) - old_len);
        }
        bytes.resize(new_len, 0);
        bytes.copy_within(range.end..old_len, range.start + size);
    } else if new_len < old_len {
        bytes.copy_within(range.end..old_len, range.start + size);
        bytes.truncate(new_len);
        if bytes.capacity() > new_len * 3 / 2 + 256 {
            shrink(bytes);
        }
    }
    &mut bytes[range.start..range.start + size]
}

/// Gives back spare room. It copies, because allocators keep a block that shrinks by less than half.
pub fn shrink(bytes: &mut Vec<u8>) {
    if allocated(bytes.len()) < bytes.capacity() {
        let mut smaller = Vec::with_capacity(allocated(bytes.len()));
        smaller.extend_from_slice(bytes);
        *bytes = smaller;
    }
}
