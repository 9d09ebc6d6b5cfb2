//! What a unit has to tell other clients. It is held back until the unit commits, so that nobody
//! hears of a transaction that is only half done.

use std::collections::VecDeque;
use std::sync::Arc;

use bytes::Bytes;

use super::{ClientHandle, ClientId, Clients, Mail, Subscription};

enum Outgoing {
    Mail(Arc<ClientHandle>, Mail),
    Message {
        kind: Subscription,
        channel: Vec<u8>,
        payload: Vec<u8>,
    },
    Changed {
        key: Bytes,
        by: ClientId,
    },
    /// In order with the changes, so that a unit's write does not void its own later read.
    Read {
        key: Box<[u8]>,
        by: ClientId,
        max_keys: usize,
    },
    Flushed,
}

#[derive(Default)]
pub struct Outbox(VecDeque<Outgoing>);

impl Outbox {
    /// Sends a reply, ahead of the pushes that its command has caused.
    pub fn send_first(&mut self, to: Arc<ClientHandle>, mail: Mail) {
        self.0.push_front(Outgoing::Mail(to, mail));
    }

    pub fn publish(&mut self, kind: Subscription, channel: Vec<u8>, payload: &[u8]) {
        self.0.push_back(Outgoing::Message { kind, channel, payload: payload.to_vec() });
    }

    /// Tells clients that track `key` that the client `by` changed it.
    pub fn invalidate(&mut self, key: &[u8], by: ClientId) {
        self.0.push_back(Outgoing::Changed { key: Bytes::copy_from_slice(key), by });
    }

    /// Notes that a caching client has read `key`, and keeps no more than `max_keys` tracked.
    pub fn track(&mut self, key: &[u8], by: ClientId, max_keys: usize) {
        self.0.push_back(Outgoing::Read { key: key.into(), by, max_keys });
    }

    pub fn invalidate_all(&mut self) {
        self.0.push_back(Outgoing::Flushed);
    }

    #[inline]
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn deliver(&mut self, clients: &Clients) {
        let mut broadcasts = Vec::new();
        for outgoing in self.0.drain(..) {
            match outgoing {
                Outgoing::Mail(to, mail) => to.send(mail),
                Outgoing::Message { kind, channel, payload } => {
                    _ = clients.pubsub.publish(kind, &channel, &payload)
                }
                Outgoing::Changed { key, by } => {
                    clients.tracking.invalidate(clients, key, by, &mut broadcasts)
                }
                Outgoing::Read { key, by, max_keys } => {
                    clients.tracking.remember(key, by);
                    clients.tracking.trim(clients, max_keys);
                }
                Outgoing::Flushed => clients.tracking.invalidate_all(clients),
            }
        }
        super::tracking::broadcast(clients, broadcasts);
    }
}
