//! Strings, which bitmaps and HyperLogLogs also are.

use std::ops::{Deref, Range};
use std::sync::Arc;

use bytes::Bytes;

use super::{Form, Stored};
use crate::collections::allocated;
use crate::collections::movable::{Movable, Mover};

/// Set whole, as opposed to [`EDITED`]. Redis names their encodings differently.
pub const WHOLE: Form = 0;
const EDITED: Form = 1;

/// A longer string is shared with replies and snapshots instead of being copied for them.
/// With its key, the longest that is not fills one of the allocator's sizes.
pub const MAX_COPIED: usize = 16 * 1024 - 256;

/// A longer one may keep the buffer that it was received in. For a shorter one, that would often
/// take the allocator's next size.
pub const MIN_RECEIVED: usize = 64 * 1024;

/// A string that is edited in place is shared from this length on, as the keyspace would otherwise
/// copy it for every edit.
const MAX_COPIED_FOR_EDITS: usize = super::MAX_INLINE;

#[derive(Clone)]
pub enum Str {
    Short {
        form: Form,
        bytes: Vec<u8>,
    },
    Shared(Arc<Vec<u8>>),
    /// Most of the buffer that its request was read into.
    Received(Arc<Vec<u8>>, Range<usize>),
}

impl Default for Str {
    fn default() -> Self {
        Self::Short { form: EDITED, bytes: Vec::new() }
    }
}

impl From<Vec<u8>> for Str {
    fn from(bytes: Vec<u8>) -> Self {
        Self::unpack(WHOLE, bytes)
    }
}

impl Deref for Str {
    type Target = [u8];

    #[inline]
    fn deref(&self) -> &[u8] {
        match self {
            Self::Short { bytes, .. } => bytes,
            Self::Shared(bytes) => bytes,
            Self::Received(buffer, range) => &buffer[range.clone()],
        }
    }
}

impl AsRef<[u8]> for Str {
    #[inline]
    fn as_ref(&self) -> &[u8] {
        self
    }
}

impl Str {
    /// A string that was built byte by byte, which Redis never calls `int` or `embstr`.
    pub fn edited(bytes: Vec<u8>) -> Self {
        Self::unpack(EDITED, bytes)
    }

    /// A long string that keeps `buffer`, if `bytes` lie in it and nearly fill it.
    pub fn within(buffer: &Arc<Vec<u8>>, bytes: &[u8]) -> Option<Self> {
        let start = buffer.element_offset(bytes.first()?)?;
        let is_most =
            bytes.len() > MIN_RECEIVED && buffer.capacity() - bytes.len() <= bytes.len() / 32;
        is_most.then(|| Self::Received(buffer.clone(), start..start + bytes.len()))
    }

    /// The bytes for editing, with room for `len` of them. Growing past `len` wastes memory.
    pub fn edit(&mut self, len: usize) -> &mut Vec<u8> {
        if let Self::Short { form, bytes } = self {
            *form = EDITED;
            if len.max(bytes.len()) > MAX_COPIED_FOR_EDITS {
                *self = Self::Shared(Arc::new(std::mem::take(bytes)));
            }
        }
        let bytes = match self {
            Self::Short { bytes, .. } => bytes,
            Self::Shared(bytes) => Arc::make_mut(bytes),
            Self::Received(..) => {
                *self = Self::Shared(Arc::new(self.to_vec()));
                return self.edit(len);
            }
        };
        if len > bytes.capacity() {
            bytes.reserve_exact(allocated(len.max(bytes.len() + bytes.len() / 4)) - bytes.len());
        }
        bytes
    }

    /// The bytes for editing, padded with zeros to at least `len`.
    pub fn padded_to(&mut self, len: usize) -> &mut [u8] {
        let bytes = self.edit(len);
        if len > bytes.len() {
            bytes.resize(len, 0);
        }
        bytes
    }

    /// The bytes by reference, if they are long enough to be worth it.
    pub fn share(&self) -> Option<Bytes> {
        let is_long = !matches!(self, Self::Short { .. }) && self.len() > MAX_COPIED;
        is_long.then(|| Bytes::from_owner(self.clone()))
    }

    /// The name that Redis gives the encoding, which depends on the length of the key as well.
    pub fn encoding_under(&self, key: &[u8]) -> &'static str {
        match self.encoding() {
            "embstr" if key.len() + self.len() > 41 => "raw",
            encoding => encoding,
        }
    }
}

impl Stored for Str {
    fn packed(&self) -> Option<(Form, &[u8])> {
        match self {
            Self::Short { form, bytes } => Some((*form, bytes)),
            Self::Shared(_) | Self::Received(..) => None,
        }
    }

    fn unpack(form: Form, bytes: Vec<u8>) -> Self {
        if bytes.len() > MAX_COPIED {
            Self::Shared(Arc::new(bytes))
        } else {
            Self::Short { form, bytes }
        }
    }

    fn is_vacant(&self) -> bool {
        false
    }

    fn heap_bytes(&self) -> usize {
        match self {
            Self::Short { bytes, .. } => allocated(bytes.capacity()),
            Self::Shared(bytes) | Self::Received(bytes, _) => {
                allocated(bytes.capacity()) + allocated(size_of::<(usize, usize, Vec<u8>)>())
            }
        }
    }

    fn encoding(&self) -> &'static str {
        match self {
            Self::Short { form: WHOLE, bytes } if larder_resp::parse_int(bytes).is_some() => "int",
            Self::Short { form: WHOLE, .. } => "embstr",
            _ => "raw",
        }
    }
}

impl Movable for Str {
    fn offer_blocks(&mut self, mover: &mut Mover) {
        match self {
            Self::Short { bytes, .. } => bytes.offer_blocks(mover),
            Self::Shared(bytes) | Self::Received(bytes, _) => bytes.offer_blocks(mover),
        }
    }
}
