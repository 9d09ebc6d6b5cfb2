//! Keys that clients have written on a writable replica. No master will expire those.

use std::collections::BTreeSet;
use std::ops::Bound::{Excluded, Unbounded};
use std::time::{Duration, Instant};

use crate::commands::prelude::*;
use crate::keyspace::Gate;

const SLICE: Duration = Duration::from_millis(2);

/// A database and a key.
type Name = (usize, Box<[u8]>);

#[derive(Default)]
pub(super) struct LocalKeys {
    /// Each stays for as long as it has a deadline.
    names: BTreeSet<Name>,
    /// The last that was looked at.
    cursor: Option<Name>,
}

impl LocalKeys {
    /// Gives `None` between one pass and the next.
    fn next(&mut self) -> Option<Name> {
        let after = self.cursor.as_ref().map_or(Unbounded, Excluded);
        self.cursor = self.names.range::<Name, _>((after, Unbounded)).next().cloned();
        self.cursor.clone()
    }
}

impl Context<'_> {
    /// Follows a write command on a replica, with its keys still locked.
    pub(in crate::commands) fn note_write_on_replica(&mut self, args: &Args) {
        if !self.client.is_replaying() {
            args.command().visit_keys(args, |index, _| {
                if self.has_deadline(args.key_at(index)) {
                    let name = (self.db.selected, args.get(index).into());
                    self.server.replication.local_keys.lock().names.insert(name);
                }
            });
        }
    }

    fn has_deadline(&mut self, key: Key) -> bool {
        let item = self.db.lookup(key, Lookup::Silent);
        item.is_some_and(|item| item.deadline().or(item.field_deadline()).is_some())
    }

    /// Deletes some of those that are due. The unit must hold nothing.
    pub(super) fn expire_local_keys(&mut self) {
        let (keyspace, local) = (&self.server.keyspace, &self.server.replication.local_keys);
        let started = Instant::now();
        while started.elapsed() < SLICE {
            let Some(name) = local.lock().next() else { break };
            let key = keyspace.key(&name.1);
            if self.db.lock_key(key).is_err() {
                break;
            }
            if !keyspace.gates.closed().intersects(Gate::NO_WRITES_YET | Gate::LOADING) {
                // On a replica, only a writer's lookup deletes.
                let selected = std::mem::replace(&mut self.db.selected, name.0);
                self.db.is_writing = true;
                if !self.has_deadline(key) {
                    local.lock().names.remove(&name);
                }
                (self.db.selected, self.db.is_writing) = (selected, false);
            }
            self.db.finish();
        }
    }
}
