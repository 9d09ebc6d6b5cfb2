//! What clients share: the registry and inboxes, pub/sub, tracking and statistics.

mod doorbell;
mod handle;
mod outbox;
mod pubsub;
pub mod stats;
mod tracking;

use std::collections::BTreeMap;
use std::sync::Arc;

use parking_lot::Mutex;

pub use doorbell::Doorbell;
pub use handle::{ClientClass, ClientHandle, ClientId, Endpoints, Mail, Profile};
pub use outbox::Outbox;
pub use pubsub::{PubSub, Subscription};
pub use stats::Stats;
pub use tracking::{Tracker, Tracking};

pub struct Clients {
    registry: Mutex<Registry>,
    /// One for each worker.
    pub doorbells: Vec<Arc<Doorbell>>,
    pub pubsub: PubSub,
    pub tracking: Tracking,
}

#[derive(Default)]
struct Registry {
    by_id: BTreeMap<ClientId, Arc<ClientHandle>>,
    last_id: ClientId,
}

impl Clients {
    pub fn new(doorbells: Vec<Arc<Doorbell>>) -> Self {
        Self {
            registry: Mutex::default(),
            doorbells,
            pubsub: PubSub::default(),
            tracking: Tracking::default(),
        }
    }

    /// Registers a client that `worker` knows by `slot`, unless there are `limit` already.
    pub fn admit(
        &self,
        limit: usize,
        worker: usize,
        slot: usize,
        endpoints: Endpoints,
        now: u64,
    ) -> Option<Arc<ClientHandle>> {
        let mut registry = self.registry.lock();
        if registry.by_id.len() >= limit {
            return None;
        }
        registry.last_id += 1;
        let id = registry.last_id;
        let handle = Arc::new(ClientHandle::new(
            id,
            Some((self.doorbells[worker].clone(), slot)),
            worker,
            endpoints,
            now,
        ));
        registry.by_id.insert(id, handle.clone());
        Some(handle)
    }

    pub fn remove(&self, id: ClientId) {
        self.registry.lock().by_id.remove(&id);
    }

    pub fn get(&self, id: ClientId) -> Option<Arc<ClientHandle>> {
        self.registry.lock().by_id.get(&id).cloned()
    }

    /// Every client, oldest first.
    pub fn all(&self) -> Vec<Arc<ClientHandle>> {
        self.registry.lock().by_id.values().cloned().collect()
    }

    /// Makes every worker take a turn, and so look again at what its clients wait for.
    pub fn wake_workers(&self) {
        self.doorbells.iter().for_each(|doorbell| doorbell.wake());
    }
}
