//! A stored key, read as one of Redis's types.

use std::borrow::Cow;

use bytes::Bytes;

use crate::collections::allocated;
use crate::collections::entry::{Content, EntryRef};
use crate::types::{Form, Hash, Type, Typed, Value};

/// The key holds another type than the command works on.
#[derive(Debug)]
pub struct WrongType;

/// The entry kind that stands for a packed value.
#[inline]
pub(super) fn kind_of(of: Type, form: Form) -> u8 {
    (of as u8) << 2 | form
}

#[inline]
fn split_kind(kind: u8) -> (Type, Form) {
    (Type::ALL[usize::from(kind >> 2)], kind & 3)
}

#[derive(Clone, Copy)]
pub struct Item<'a>(pub(super) EntryRef<'a, Value>);

impl<'a> Item<'a> {
    #[inline]
    pub fn key(self) -> &'a [u8] {
        self.0.key()
    }

    /// The last Unix millisecond in which the key is alive.
    #[inline]
    pub fn deadline(self) -> Option<u64> {
        self.0.deadline()
    }

    /// What the eviction policy remembers of the key's use.
    #[inline]
    pub fn use_stamp(self) -> u32 {
        self.0.access()
    }

    #[inline]
    pub fn type_of(self) -> Type {
        match self.0.content() {
            Content::Inline { kind, .. } => split_kind(kind).0,
            Content::Boxed(value) => value.type_of(),
        }
    }

    /// The value's packed form, if it has one, without copying it.
    #[inline]
    pub fn packed(self) -> Option<(Form, &'a [u8])> {
        match self.0.content() {
            Content::Inline { kind, bytes } => Some((split_kind(kind).1, bytes)),
            Content::Boxed(value) => value.packed(),
        }
    }

    #[inline(always)]
    pub fn string(self) -> Result<&'a [u8], WrongType> {
        match self.0.content() {
            Content::Inline { kind, bytes } if kind >> 2 == Type::String as u8 => Ok(bytes),
            Content::Boxed(Value::String(string)) => Ok(string),
            _ => Err(WrongType),
        }
    }

    /// A long string, by a reference that outlives the lock.
    #[inline]
    pub fn shared_string(self) -> Option<Bytes> {
        match self.0.content() {
            Content::Boxed(Value::String(string)) => string.share(),
            _ => None,
        }
    }

    /// The value as a `T`. One that lives inside the entry is short, and is copied out.
    #[inline]
    pub fn typed<T: Typed>(self) -> Result<Cow<'a, T>, WrongType> {
        match self.0.content() {
            Content::Inline { kind, bytes } if kind >> 2 == T::TYPE as u8 => {
                Ok(Cow::Owned(T::unpack(split_kind(kind).1, bytes.to_vec())))
            }
            Content::Inline { .. } => Err(WrongType),
            Content::Boxed(value) => T::of(value).map(Cow::Borrowed).ok_or(WrongType),
        }
    }

    pub fn value(self) -> Cow<'a, Value> {
        match self.0.content() {
            Content::Inline { kind, bytes } => {
                let (of, form) = split_kind(kind);
                Cow::Owned(Value::unpack(of, form, bytes.to_vec()))
            }
            Content::Boxed(value) => Cow::Borrowed(value),
        }
    }

    /// For a hash, a time before which none of its fields falls due.
    #[inline(always)]
    pub fn field_deadline(self) -> Option<u64> {
        match self.0.content() {
            Content::Inline { kind, bytes } if kind >> 2 == Type::Hash as u8 => {
                Hash::packed_earliest_deadline(split_kind(kind).1, bytes)
            }
            Content::Boxed(Value::Hash(hash)) => hash.earliest_deadline(),
            _ => None,
        }
    }

    /// The memory of the key and its value, without its slot in the table.
    #[inline]
    pub fn used_bytes(self) -> usize {
        self.0.allocated_bytes()
            + match self.0.content() {
                Content::Inline { .. } => 0,
                Content::Boxed(value) => allocated(size_of::<Value>()) + value.heap_bytes(),
            }
    }
}
