//! Who subscribes to what.

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;

use bytes::Bytes;
use parking_lot::Mutex;

use super::{ClientHandle, ClientId};
use crate::glob;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Subscription {
    Channel,
    Pattern,
    ShardChannel,
}

impl Subscription {
    pub const ALL: [Self; 3] = [Self::Channel, Self::Pattern, Self::ShardChannel];
}

type Subscribers = BTreeMap<ClientId, Arc<ClientHandle>>;
type Topics = [HashMap<Box<[u8]>, Subscribers>; 3];

/// One mutex covers delivery too, so all subscribers see messages in the same order.
#[derive(Default)]
pub struct PubSub {
    topics: Mutex<Topics>,
    subscriptions: AtomicUsize,
}

impl PubSub {
    #[inline]
    pub fn is_in_use(&self) -> bool {
        self.subscriptions.load(Relaxed) > 0
    }

    pub fn subscribe(&self, kind: Subscription, name: &[u8], client: &Arc<ClientHandle>) {
        let mut topics = self.topics.lock();
        if topics[kind as usize]
            .entry(name.into())
            .or_default()
            .insert(client.id, client.clone())
            .is_none()
        {
            self.subscriptions.fetch_add(1, Relaxed);
        }
    }

    pub fn unsubscribe(&self, kind: Subscription, name: &[u8], client: ClientId) {
        let topics = &mut self.topics.lock()[kind as usize];
        let Some(subscribers) = topics.get_mut(name) else { return };
        if subscribers.remove(&client).is_some() {
            self.subscriptions.fetch_sub(1, Relaxed);
        }
        if subscribers.is_empty() {
            topics.remove(name);
        }
    }

    /// Sends a message to a channel or shard channel, and tells how many clients got it.
    pub fn publish(&self, kind: Subscription, channel: &[u8], payload: &[u8]) -> usize {
        let topics = self.topics.lock();
        let deliver = |(pattern, subscribers): (Option<&[u8]>, &Subscribers)| {
            let mut message = Vec::with_capacity(channel.len() + payload.len() + 64);
            match (pattern, kind) {
                (Some(pattern), _) => larder_resp::encode_request(
                    &mut message,
                    [b"pmessage", pattern, channel, payload],
                ),
                (None, Subscription::ShardChannel) => {
                    larder_resp::encode_request(&mut message, [b"smessage", channel, payload])
                }
                (None, _) => {
                    larder_resp::encode_request(&mut message, [b"message", channel, payload])
                }
            }
            let message = Bytes::from(message).split_off(1);
            subscribers.values().for_each(|client| client.push(&message));
            subscribers.len()
        };
        audiences(&topics, kind, channel).map(deliver).sum()
    }

    /// How many clients [`publish`](Self::publish) would reach.
    pub fn reach(&self, kind: Subscription, channel: &[u8]) -> usize {
        audiences(&self.topics.lock(), kind, channel)
            .map(|(_, subscribers)| subscribers.len())
            .sum()
    }

    pub fn subscriber_count(&self, kind: Subscription, name: &[u8]) -> usize {
        self.topics.lock()[kind as usize].get(name).map_or(0, Subscribers::len)
    }

    pub fn topic_count(&self, kind: Subscription) -> usize {
        self.topics.lock()[kind as usize].len()
    }

    pub fn topics(&self, kind: Subscription, wanted: impl Fn(&[u8]) -> bool) -> Vec<Box<[u8]>> {
        self.topics.lock()[kind as usize].keys().filter(|name| wanted(name)).cloned().collect()
    }
}

/// The subscribers to `channel`, and those to each pattern that matches it.
fn audiences<'a>(
    topics: &'a Topics,
    kind: Subscription,
    channel: &'a [u8],
) -> impl Iterator<Item = (Option<&'a [u8]>, &'a Subscribers)> {
    let patterns =
        (kind == Subscription::Channel).then_some(&topics[Subscription::Pattern as usize]);
    let matching =
        patterns.into_iter().flatten().filter(|(pattern, _)| glob::matches(pattern, channel));
    let direct = topics[kind as usize].get(channel).map(|subscribers| (None, subscribers));
    direct.into_iter().chain(matching.map(|(pattern, subscribers)| (Some(&**pattern), subscribers)))
}
