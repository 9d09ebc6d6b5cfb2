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
            bytes.shrink_to(allocated(new_len));
        }
    }
    &mut bytes[range.start..range.start + size]
}
