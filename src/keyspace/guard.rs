//! The only way to a mutable value.

use std::borrow::Cow;
use std::mem;
use std::ops::Deref;

use super::write::Payload;
use super::{Event, Expiry, Key, Lookup, Unit, WrongType};
use crate::collections::entry::Content;
use crate::collections::table::Position;
use crate::config::Config;
use crate::types::Typed;

/// A key opened for writing. Dropping it stores the value, or deletes the key if that is vacant.
pub struct Guard<'u, 'k, T: Typed> {
    unit: &'u mut Unit<'k>,
    key: Key<'u>,
    /// `None` for a key that does not exist yet.
    position: Option<Position>,
    /// The value, unless it is boxed in its entry and changed there.
    local: Option<T>,
    is_edited: bool,
    is_changed: bool,
}

impl<'k> Unit<'k> {
    /// Opens an existing key for writing.
    #[inline]
    pub fn get_mut<'u, T: Typed>(
        &'u mut self,
        key: Key<'u>,
    ) -> Result<Option<Guard<'u, 'k, T>>, WrongType> {
        self.find(key, Lookup::Write).map(|position| self.open(key, position)).transpose()
    }

    /// Opens a key for writing. A missing one comes into being only if the value is changed.
    #[inline]
    pub fn get_or_create<'u, T: Typed>(
        &'u mut self,
        key: Key<'u>,
    ) -> Result<Guard<'u, 'k, T>, WrongType> {
        match self.find(key, Lookup::Write) {
            Some(position) => self.open(key, position),
            None => Ok(Guard {
                unit: self,
                key,
                position: None,
                local: Some(T::default()),
                is_edited: false,
                is_changed: false,
            }),
        }
    }

    #[inline]
    pub(super) fn open<'u, T: Typed>(
        &'u mut self,
        key: Key<'u>,
        position: Position,
    ) -> Result<Guard<'u, 'k, T>, WrongType> {
        let local = match self.item_at(key, position).typed::<T>()? {
            Cow::Owned(value) => Some(value),
            Cow::Borrowed(_) => None,
        };
        Ok(Guard {
            unit: self,
            key,
            position: Some(position),
            local,
            is_edited: false,
            is_changed: false,
        })
    }
}

impl<T: Typed> Guard<'_, '_, T> {
    /// Whether the key did not exist when it was opened.
    pub fn is_new(&self) -> bool {
        self.position.is_none()
    }

    /// The value, for a change that is certain.
    #[inline]
    pub fn modify(&mut self, event: Event) -> &mut T {
        self.changed(event, 1);
        self.edit()
    }

    /// The value, for a change that may turn out to be none. Report a real one with
    /// [`changed`](Self::changed) or [`changed_quietly`](Self::changed_quietly).
    #[inline]
    pub fn edit(&mut self) -> &mut T {
        let is_first = !mem::replace(&mut self.is_edited, true);
        match (&mut self.local, self.position) {
            (Some(value), _) => value,
            (None, position) => {
                let position = position.expect("a boxed value has an entry");
                if is_first {
                    self.unit.before_change(self.key, position);
                }
                self.unit
                    .db(self.key.hash)
                    .data
                    .table
                    .boxed_mut(position)
                    .and_then(T::of_mut)
                    .expect("the type was checked")
            }
        }
    }

    /// Reports that `count` elements changed. A count of 0 reports nothing.
    #[inline]
    pub fn changed(&mut self, event: Event, count: usize) {
        if count > 0 {
            self.note_change();
            self.unit.changed(self.key, event, count);
        }
    }

    /// Reports a change that is journalled but voids no `WATCH`, such as to a consumer group.
    /// Clients blocked on the key look at it again.
    pub fn changed_quietly(&mut self, event: Event) {
        self.note_change();
        self.unit.count_changes(1);
        self.unit.wake_waiters(self.key);
        self.unit.notify(self.key, event);
    }

    #[inline]
    fn note_change(&mut self) {
        if !mem::replace(&mut self.is_changed, true) && self.is_new() {
            self.unit.notify(self.key, Event::NEW);
        }
    }

    /// Tells keyspace subscribers of an event, and nothing more.
    pub fn notify(&mut self, event: Event) {
        self.unit.notify(self.key, event);
    }

    /// Tells all who care, but counts no change, and so does not get the command journalled.
    pub fn touch(&mut self, event: Event) {
        self.unit.changed(self.key, event, 0);
    }

    /// Whether [`notify_subkeys`](Self::notify_subkeys) does anything.
    #[inline]
    pub fn notifies_subkeys(&self) -> bool {
        self.unit.notifies_subkeys()
    }

    /// Tells subscribers which of a hash's fields an event was about.
    #[inline]
    pub fn notify_subkeys<'s>(
        &mut self,
        event: Event,
        subkeys: impl IntoIterator<Item = &'s [u8]>,
    ) {
        if self.notifies_subkeys() {
            self.unit.publish_subkeys(self.key, event, &subkeys.into_iter().collect::<Vec<_>>());
        }
    }

    #[inline]
    pub fn config(&self) -> &Config {
        &self.unit.config
    }

    /// See [`Unit::is_logging`].
    pub fn is_logging(&self) -> bool {
        self.unit.is_logging()
    }

    /// See [`Unit::log`].
    pub fn log(&mut self, words: &[&[u8]]) {
        self.unit.log(words);
    }

    fn store(&mut self) {
        let (is_vacant, key) = (self.is_vacant(), self.key);
        if let (None, Some(position)) = (&self.local, self.position) {
            self.unit.after_change(key, position);
        }
        match (self.local.take(), self.position) {
            (_, Some(position)) if is_vacant => {
                self.unit.unlink(key, position);
                self.unit.notify(key, Event::DEL);
            }
            (Some(_), None) if !self.is_changed => {}
            (Some(_), None) if is_vacant => self.unit.notify(key, Event::DEL),
            (Some(value), position) => match Payload::inline(T::TYPE, value.packed()) {
                Some(payload) => self.unit.put(key, position, payload, Expiry::Keep),
                None => self.unit.put(key, position, Payload::Boxed(value.into()), Expiry::Keep),
            },
            (None, _) => {}
        }
    }
}

impl<T: Typed> Deref for Guard<'_, '_, T> {
    type Target = T;

    #[inline]
    fn deref(&self) -> &T {
        self.local.as_ref().unwrap_or_else(|| {
            match self.position.map(|position| self.unit.item_at(self.key, position).0.content()) {
                Some(Content::Boxed(value)) => T::of(value),
                _ => None,
            }
            .expect("a value that is not local is boxed")
        })
    }
}

impl<T: Typed> Drop for Guard<'_, '_, T> {
    #[inline]
    fn drop(&mut self) {
        if self.is_edited {
            self.store();
        }
    }
}
