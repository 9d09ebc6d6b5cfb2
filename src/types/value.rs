//! A value of any type.

use super::{Form, Hash, List, Set, SortedSet, Stored, Str, Stream};
use crate::collections::movable::{Movable, Mover};

/// A packed value of up to this many bytes lives inside its key's allocation.
pub const MAX_INLINE: usize = 1024;

/// A larger value has most of its pages to itself, and moving it would hold its shard too long.
const MAX_MOVED_BYTES: usize = 4 << 20;

/// One of the types in [`Value`].
pub trait Typed: Stored + Into<Value> {
    const TYPE: Type;

    fn of(value: &Value) -> Option<&Self>;
    fn of_mut(value: &mut Value) -> Option<&mut Self>;
}

macro_rules! values {
    ($($variant:ident($held:ty) = $inner:ty, $name:literal;)*) => {
        #[derive(Clone)]
        pub enum Value {
            $($variant($held),)*
        }

        #[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
        pub enum Type {
            $($variant,)*
        }

        impl Type {
            pub const ALL: &[Self] = &[$(Self::$variant,)*];

            /// The name that `TYPE` gives.
            pub fn name(self) -> &'static str {
                match self {
                    $(Self::$variant => $name,)*
                }
            }
        }

        impl Value {
            /// See [`Stored::unpack`].
            pub fn unpack(of: Type, form: Form, bytes: Vec<u8>) -> Self {
                match of {
                    $(Type::$variant => <$inner>::unpack(form, bytes).into(),)*
                }
            }

            #[inline]
            pub fn type_of(&self) -> Type {
                match self {
                    $(Self::$variant(_) => Type::$variant,)*
                }
            }

            pub fn packed(&self) -> Option<(Form, &[u8])> {
                match self {
                    $(Self::$variant(value) => value.packed(),)*
                }
            }

            #[inline]
            pub fn heap_bytes(&self) -> usize {
                match self {
                    $(Self::$variant(value) => {
                        let is_boxed = size_of::<$held>() != size_of::<$inner>();
                        value.heap_bytes() + if is_boxed { size_of::<$inner>() } else { 0 }
                    })*
                }
            }

            pub fn is_vacant(&self) -> bool {
                match self {
                    $(Self::$variant(value) => value.is_vacant(),)*
                }
            }

            pub fn encoding(&self) -> &'static str {
                match self {
                    $(Self::$variant(value) => value.encoding(),)*
                }
            }
        }

        impl Movable for Value {
            fn offer_blocks(&mut self, mover: &mut Mover) {
                match self {
                    _ if self.heap_bytes() > MAX_MOVED_BYTES => {}
                    $(Self::$variant(value) => value.offer_blocks(mover),)*
                }
            }
        }

        $(
            impl From<$inner> for Value {
                fn from(value: $inner) -> Self {
                    Self::$variant(value.into())
                }
            }

            impl Typed for $inner {
                const TYPE: Type = Type::$variant;

                #[inline]
                fn of(value: &Value) -> Option<&Self> {
                    if let Value::$variant(value) = value { Some(value) } else { None }
                }

                #[inline]
                fn of_mut(value: &mut Value) -> Option<&mut Self> {
                    if let Value::$variant(value) = value { Some(value) } else { None }
                }
            }
        )*
    };
}

values! {
    String(Str) = Str, "string";
    List(List) = List, "list";
    Set(Set) = Set, "set";
    SortedSet(SortedSet) = SortedSet, "zset";
    Hash(Hash) = Hash, "hash";
    Stream(Box<Stream>) = Stream, "stream";
}
