//! Client-side caching: which clients must hear that a key has changed.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::{Relaxed, SeqCst};

use bytes::Bytes;
use parking_lot::Mutex;

use super::{ClientHandle, ClientId, Clients, Mail};

/// A client with tracking on.
pub struct Tracker {
    pub client: Arc<ClientHandle>,
    pub redirect: Option<ClientId>,
    /// Whether the client hears nothing of its own writes.
    pub no_loop: bool,
    /// In broadcast mode, the client hears of every key with one of these. Otherwise it is empty.
    pub prefixes: BTreeSet<Vec<u8>>,
    pub is_redirect_broken: AtomicBool,
}

impl Tracker {
    fn tell(&self, clients: &Clients, keys: Option<Vec<Bytes>>) {
        match self.redirect.map(|id| (id, clients.get(id))) {
            None => self.client.send(Mail::Invalidate(keys)),
            Some((_, Some(target))) => target.send(Mail::Invalidate(keys)),
            Some((id, None)) => {
                self.is_redirect_broken.store(true, Relaxed);
                self.client.send(Mail::RedirectBroken(id));
            }
        }
    }
}

#[derive(Default)]
pub struct Tracking {
    state: Mutex<State>,
    is_in_use: AtomicBool,
}

#[derive(Default)]
struct State {
    trackers: HashMap<ClientId, Arc<Tracker>>,
    /// Who has read each key since it last changed, in any database.
    readers: BTreeMap<Box<[u8]>, BTreeSet<ClientId>>,
    by_prefix: BTreeMap<Vec<u8>, BTreeSet<ClientId>>,
}

/// A changed key for a broadcast tracker, with the length of the prefix that it matched.
pub(super) struct Broadcast(Arc<Tracker>, usize, Bytes);

/// Sends each tracker one message for each of its prefixes.
pub(super) fn broadcast(clients: &Clients, mut changes: Vec<Broadcast>) {
    fn group(Broadcast(tracker, prefix_len, key): &Broadcast) -> (ClientId, &[u8]) {
        (tracker.client.id, &key[..*prefix_len])
    }
    changes.sort_by(|a, b| (group(a), &a.2).cmp(&(group(b), &b.2)));
    changes.dedup_by(|a, b| group(a) == group(b) && a.2 == b.2);
    for changes in changes.chunk_by(|a, b| group(a) == group(b)) {
        changes[0].0.tell(clients, Some(changes.iter().map(|change| change.2.clone()).collect()));
    }
}

impl Tracking {
    #[inline]
    pub fn is_in_use(&self) -> bool {
        self.is_in_use.load(SeqCst)
    }

    /// Turns tracking on for a client, or changes its settings.
    pub fn start(&self, tracker: Arc<Tracker>) {
        let mut state = self.state.lock();
        for prefix in &tracker.prefixes {
            state.by_prefix.entry(prefix.clone()).or_default().insert(tracker.client.id);
        }
        state.trackers.insert(tracker.client.id, tracker);
        self.is_in_use.store(true, SeqCst);
    }

    pub fn stop(&self, client: ClientId) {
        let mut state = self.state.lock();
        for prefix in state.trackers.remove(&client).iter().flat_map(|tracker| &tracker.prefixes) {
            if state
                .by_prefix
                .get_mut(prefix)
                .is_some_and(|ids| ids.remove(&client) && ids.is_empty())
            {
                state.by_prefix.remove(prefix);
            }
        }
        if state.trackers.is_empty() {
            state.readers.clear();
            self.is_in_use.store(false, SeqCst);
        }
    }

    /// Notes that `client` has read `key`. The caller holds the key's shard.
    pub(super) fn remember(&self, key: Box<[u8]>, client: ClientId) {
        self.state.lock().readers.entry(key).or_default().insert(client);
    }

    /// Invalidates keys until no more than `max_keys` are tracked; 0 sets no limit.
    pub fn trim(&self, clients: &Clients, max_keys: usize) {
        let mut state = self.state.lock();
        while max_keys > 0
            && state.readers.len() > max_keys
            && let Some((key, readers)) = state.readers.pop_first()
        {
            state.tell_readers(clients, &key.into(), readers, 0);
        }
    }

    pub(super) fn invalidate(
        &self,
        clients: &Clients,
        key: Bytes,
        by: ClientId,
        broadcasts: &mut Vec<Broadcast>,
    ) {
        let mut state = self.state.lock();
        if let Some(readers) = state.readers.remove(&*key) {
            state.tell_readers(clients, &key, readers, by);
        }
        for (prefix, ids) in state.by_prefix.iter().filter(|(prefix, _)| key.starts_with(prefix)) {
            broadcasts.extend(
                state
                    .listening(ids, by)
                    .map(|tracker| Broadcast(tracker.clone(), prefix.len(), key.clone())),
            );
        }
    }

    pub(super) fn invalidate_all(&self, clients: &Clients) {
        let mut state = self.state.lock();
        state.readers.clear();
        state.trackers.values().for_each(|tracker| tracker.tell(clients, None));
    }

    /// Tracked keys, pairs of key and reader, and prefixes.
    pub fn totals(&self) -> [usize; 3] {
        let state = self.state.lock();
        [
            state.readers.len(),
            state.readers.values().map(BTreeSet::len).sum(),
            state.by_prefix.len(),
        ]
    }
}

impl State {
    /// Those of `ids` that still track, and want to hear of a change made by the client `by`.
    fn listening(
        &self,
        ids: &BTreeSet<ClientId>,
        by: ClientId,
    ) -> impl Iterator<Item = &Arc<Tracker>> {
        ids.iter().filter_map(move |id| {
            self.trackers.get(id).filter(|tracker| !(tracker.no_loop && *id == by))
        })
    }

    fn tell_readers(
        &self,
        clients: &Clients,
        key: &Bytes,
        readers: BTreeSet<ClientId>,
        by: ClientId,
    ) {
        for tracker in self.listening(&readers, by).filter(|tracker| tracker.prefixes.is_empty()) {
            tracker.tell(clients, Some(vec![key.clone()]));
        }
    }
}
