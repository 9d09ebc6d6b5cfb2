//! Keyspace notifications, and the subkey notifications that also name a hash's fields.

use super::{Event, Key, Unit};
use crate::clients::Subscription;
use crate::config::EventClasses;

const SUBKEY_CHANNELS: EventClasses = EventClasses::SUBKEYSPACE
    .union(EventClasses::SUBKEYEVENT)
    .union(EventClasses::SUBKEYSPACE_ITEM)
    .union(EventClasses::SUBKEYSPACE_EVENT);

impl Unit<'_> {
    /// Tells keyspace subscribers of an event.
    #[inline]
    pub fn notify(&mut self, key: Key, event: Event) {
        if self.config.notify_keyspace_events.intersects(event.class) {
            self.publish_event(key, event);
        }
    }

    #[cold]
    fn publish_event(&mut self, key: Key, event: Event) {
        let name = event.name.as_bytes();
        self.publish(EventClasses::KEYSPACE, "keyspace", &[key.bytes], &[name]);
        self.publish(EventClasses::KEYEVENT, "keyevent", &[name], &[key.bytes]);
    }

    #[inline]
    pub(super) fn notifies_subkeys(&self) -> bool {
        self.config.notify_keyspace_events.intersects(SUBKEY_CHANNELS)
    }

    #[cold]
    pub(super) fn publish_subkeys(&mut self, key: Key, event: Event, subkeys: &[&[u8]]) {
        if subkeys.is_empty() || !self.config.notify_keyspace_events.intersects(event.class) {
            return;
        }
        let sized = |text: &[u8]| [format!("{}:", text.len()).as_bytes(), text].concat();
        let list = subkeys.iter().map(|subkey| sized(subkey)).collect::<Vec<_>>().join(&b',');
        let (key, name) = (key.bytes, event.name.as_bytes());
        self.publish(EventClasses::SUBKEYSPACE, "subkeyspace", &[key], &[name, b"|", &list]);
        self.publish(
            EventClasses::SUBKEYEVENT,
            "subkeyevent",
            &[name],
            &[&sized(key), b"|", &list],
        );
        // A line break parts the key from the subkey, so a key that holds one would be misread.
        if !key.contains(&b'\n') {
            for subkey in subkeys {
                self.publish(
                    EventClasses::SUBKEYSPACE_ITEM,
                    "subkeyspaceitem",
                    &[key, b"\n", subkey],
                    &[name],
                );
            }
        }
        self.publish(
            EventClasses::SUBKEYSPACE_EVENT,
            "subkeyspaceevent",
            &[name, b"|", key],
            &[&list],
        );
    }

    fn publish(&mut self, class: EventClasses, prefix: &str, subject: &[&[u8]], payload: &[&[u8]]) {
        if self.config.notify_keyspace_events.contains(class)
            && self.keyspace.clients.pubsub.is_in_use()
        {
            let mut channel = format!("__{prefix}@{}__:", self.selected).into_bytes();
            channel.extend(subject.iter().copied().flatten());
            self.outbox.publish(Subscription::Channel, channel, &payload.concat());
        }
    }
}
