//! A server's role, and how it changes.

use std::collections::VecDeque;
use std::sync::Arc;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::SeqCst;
use std::time::Instant;

use parking_lot::{Condvar, Mutex};

use super::drain::Drain;
use super::failover::Failover;
use super::local_keys::LocalKeys;
use super::transfer::Snapshot;
use crate::clients::Mail;
use crate::commands::instance::random_id;
use crate::commands::prelude::*;
use crate::config::Config;
use crate::keyspace::{Dialect, Gate, Keyspace, Replica, StreamMark};

#[derive(Clone, PartialEq, Eq)]
pub struct Address {
    pub host: String,
    pub port: u16,
}

#[derive(Clone, PartialEq, Eq)]
pub enum Phase {
    Down,
    Connecting,
    Handshake,
    Syncing,
    Up,
    /// The master sent what cannot be applied. Only another `REPLICAOF` goes on.
    Stopped(String),
}

/// The master that a replica follows.
#[derive(Clone)]
pub struct Master {
    pub address: Address,
    pub phase: Phase,
    pub heard_at: Instant,
    /// When the link last went down, if it has ever been up.
    pub lost_at: Option<Instant>,
}

/// Taken after the shards, and never with the feed.
#[derive(Default)]
pub struct Role {
    pub master: Option<Master>,
    pub(super) failover: Option<Failover>,
    pub(super) drain: Option<Drain>,
    /// The snapshots that have been asked for and have not begun, oldest first.
    pub(super) wanted: VecDeque<(Dialect, Arc<Snapshot>)>,
    pub(super) pinged_at: Option<Instant>,
    pub(super) alone_since: Option<Instant>,
}

#[derive(Default)]
pub struct Replication {
    pub role: Mutex<Role>,
    role_changed: Condvar,
    /// Counts changes of role, each made with every shard held. A link serves one value of it.
    term: AtomicU64,
    /// The offset at which replicas were last asked for an acknowledgement.
    pub(super) asked_up_to: AtomicU64,
    /// Taken after the shards.
    pub(super) local_keys: Mutex<LocalKeys>,
}

impl Master {
    fn at(address: Address) -> Self {
        Self { address, phase: Phase::Down, heard_at: Instant::now(), lost_at: None }
    }
}

impl Replication {
    pub fn new(keyspace: &Keyspace, config: &Config) -> Result<Self, String> {
        let address = match &config.replicaof[..] {
            [] => None,
            [nothing] if nothing.is_empty() => None,
            [no, one] if no.eq_ignore_ascii_case("no") && one.eq_ignore_ascii_case("one") => None,
            _ if config.cluster_enabled => {
                return Err("replicaof is not allowed in cluster mode".into());
            }
            [host, port] if let Ok(port) = port.parse() => {
                Some(Address { host: host.clone(), port })
            }
            _ => return Err("replicaof takes a host and a port".into()),
        };
        keyspace.journal.feed().id = random_id();
        keyspace.gates.set(Gate::REPLICA | Gate::STALE, address.is_some());
        apply_config(keyspace, config);
        let role = Role { master: address.map(Master::at), ..Role::default() };
        Ok(Self { role: Mutex::new(role), ..Self::default() })
    }

    pub fn term(&self) -> u64 {
        self.term.load(SeqCst)
    }

    /// Waits until there is a master to follow, or `is_over`. Gives the term too.
    pub fn await_master(&self, is_over: impl Fn() -> bool) -> Option<(Address, u64)> {
        let mut role = self.role.lock();
        while !is_over() {
            match &role.master {
                Some(Master { phase: Phase::Stopped(_), .. }) | None => {
                    self.role_changed.wait(&mut role)
                }
                Some(master) => return Some((master.address.clone(), self.term())),
            }
        }
        None
    }

    pub fn is_snapshot_wanted(&self) -> bool {
        !self.role.lock().wanted.is_empty()
    }

    pub fn wake_link(&self) {
        let _role = self.role.lock();
        self.role_changed.notify_all();
    }
}

pub(super) fn is_prompt(replica: &Replica, config: &Config) -> bool {
    replica.heard_at.elapsed().as_secs() <= config.min_replicas_max_lag
}

/// Brings what depends on both the configuration and the replicas up to date.
pub fn apply_config(keyspace: &Keyspace, config: &Config) {
    let mut feed = keyspace.journal.feed();
    feed.backlog_limit = config.backlog_size();
    feed.sync_limit = config.replica_output_limit().hard;
    let are_too_few = config.min_replicas_max_lag > 0
        && !keyspace.gates.closed().contains(Gate::REPLICA)
        && feed.count_online(|replica| is_prompt(replica, config)) < config.min_replicas_to_write;
    keyspace.gates.set(Gate::FEW_REPLICAS, are_too_few);
}

impl Context<'_> {
    pub fn is_replica(&self) -> bool {
        self.server.keyspace.gates.closed().contains(Gate::REPLICA)
    }

    /// Refuses a client's write if the role forbids it.
    pub(in crate::commands) fn check_role_for_write(&self, gates: Gate) -> Outcome {
        if gates.contains(Gate::FEW_REPLICAS) {
            Err(error("NOREPLICAS Not enough good replicas to write."))
        } else if gates.contains(Gate::REPLICA) && self.config.replica_read_only {
            Err(error("READONLY You can't write against a read only replica."))
        } else {
            Ok(())
        }
    }

    pub(in crate::commands) fn check_freshness(&self, gates: Gate) -> Outcome {
        if gates.contains(Gate::STALE) && !self.config.replica_serve_stale_data {
            return Err(error(
                "MASTERDOWN Link with MASTER is down and replica-serve-stale-data is set to 'no'.",
            ));
        }
        Ok(())
    }

    /// Becomes a replica of `master` or, with `None`, a master. The unit must be roaming.
    pub(super) fn change_role(&mut self, master: Option<Address>) {
        let (server, is_replica) = (self.server, master.is_some());
        let (keyspace, replication) = (&server.keyspace, &server.replication);
        self.db.lock_all();
        self.db.commit();
        let has_history = keyspace.journal.feed().backlog.is_some();
        keyspace.journal.set_feeding(!is_replica && has_history);
        if !is_replica {
            keyspace.journal.feed().rename(random_id());
            *replication.local_keys.lock() = LocalKeys::default();
        } else if !self.is_replica() {
            // The master does not relay the deletion of an absent key, which would void a lease.
            self.db.void_all_leases();
            keyspace.journal.feed().drop_replicas();
            let blocked = server
                .clients
                .all()
                .into_iter()
                .filter(|client| client.profile.lock().is_interruptible);
            blocked.for_each(|client| client.send(Mail::Demoted));
        }
        let words: Vec<String> =
            master.iter().flat_map(|at| [at.host.clone(), at.port.to_string()]).collect();
        server.log.notice(match is_replica {
            true => format!("Now a replica of {}", words.join(":")),
            false => "Now a master".into(),
        });
        let _ = server.update_config(|old| Ok::<_, ()>(Config { replicaof: words, ..old.clone() }));
        self.refresh();
        // A transaction may go on to write.
        self.db.is_writing = true;

        let mut role = replication.role.lock();
        role.master = master.map(Master::at);
        keyspace.gates.set(Gate::REPLICA | Gate::STALE, is_replica);
        replication.term.fetch_add(1, SeqCst);
        replication.asked_up_to.store(0, SeqCst);
        replication.role_changed.notify_all();
        drop(role);
        apply_config(keyspace, &self.config);
        self.gates = keyspace.gates.closed();
    }

    /// Has a master record its stream from here on. Every shard must be held.
    pub(super) fn start_feeding(&self) {
        let journal = &self.server.keyspace.journal;
        journal.set_feeding(true);
        let mut feed = journal.feed();
        if feed.backlog.is_none() {
            (feed.id, feed.former, feed.backlog) = (random_id(), None, Some(VecDeque::new()));
        }
    }

    /// Takes up the history of the snapshot that a server is about to start from.
    pub(in crate::commands) fn continue_stream(&self, mark: StreamMark) {
        let journal = &self.server.keyspace.journal;
        journal.feed().continue_from(mark);
        if !self.is_replica() {
            // Replicas may have had writes that the snapshot lacks, so a new history branches off.
            journal.feed().rename(random_id());
            journal.set_feeding(true);
        }
    }
}
