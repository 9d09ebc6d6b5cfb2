//! What happened to a key, as keyspace notifications name it.

use crate::config::EventClasses;

#[derive(Clone, Copy)]
pub struct Event {
    pub class: EventClasses,
    pub name: &'static str,
}

macro_rules! constructors {
    ($($function:ident: $class:ident,)*) => {$(
        pub const fn $function(name: &'static str) -> Self {
            Self { class: EventClasses::$class, name }
        }
    )*};
}

impl Event {
    pub const DEL: Self = Self::generic("del");
    pub const EXPIRE: Self = Self::generic("expire");
    pub const PERSIST: Self = Self::generic("persist");
    /// A change that subscribers do not hear of.
    pub const NONE: Self = Self { class: EventClasses::empty(), name: "" };

    pub(super) const NEW: Self = Self { class: EventClasses::NEW, name: "new" };
    pub(super) const OVERWRITTEN: Self =
        Self { class: EventClasses::OVERWRITTEN, name: "overwritten" };
    pub(super) const TYPE_CHANGED: Self =
        Self { class: EventClasses::TYPE_CHANGED, name: "type_changed" };
    pub(super) const EXPIRED: Self = Self { class: EventClasses::EXPIRED, name: "expired" };
    pub(super) const EVICTED: Self = Self { class: EventClasses::EVICTED, name: "evicted" };
    pub(super) const MISS: Self = Self { class: EventClasses::KEY_MISS, name: "keymiss" };

    constructors! {
        generic: GENERIC,
        string: STRING,
        list: LIST,
        set: SET,
        hash: HASH,
        sorted_set: ZSET,
        stream: STREAM,
    }
}
