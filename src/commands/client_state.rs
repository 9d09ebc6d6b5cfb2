//! What a client's commands remember from one to the next.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use super::acl::User;
use super::engine::Wait;
use super::transactions::Transaction;
use crate::clients::{ClientClass, ClientHandle, Profile, Tracker};
use crate::keyspace::{Introduction, Offsets, Watch};

/// `CLIENT REPLY`.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub enum Replies {
    #[default]
    On,
    Off,
    SkipNext,
}

/// Which reads a caching client wants tracked.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum TrackedReads {
    All,
    OptIn,
    OptOut,
    /// It hears of keys by prefix instead.
    Broadcast,
}

pub struct Caching {
    pub tracker: Arc<Tracker>,
    pub reads: TrackedReads,
    /// `CLIENT CACHING` has turned the choice round for the next command.
    pub is_inverted: bool,
}

/// The fields that `RESET` clears.
#[derive(Default)]
pub struct Modes {
    pub transaction: Option<Transaction>,
    pub replies: Replies,
    /// Channels, patterns and shard channels.
    pub subscriptions: [BTreeSet<Box<[u8]>>; 3],
    pub caching: Option<Caching>,
    pub is_monitor: bool,
    pub no_touch: bool,
    pub no_evict: bool,
}

pub struct Client {
    pub handle: Arc<ClientHandle>,
    /// Between runs; during one it is the unit's `selected`.
    pub db: usize,
    /// As `db`.
    pub last_write: Offsets,
    pub is_authenticated: bool,
    /// The client's user, unless that may do everything.
    pub restricted_user: Option<Arc<User>>,
    pub modes: Modes,
    pub watches: Vec<Watch>,
    /// Watches that have ended but could not be given back yet, because a script was busy.
    pub stale_watches: Vec<Watch>,
    /// Makes the next `EXEC` fail as if a watched key had changed.
    pub has_lost_watch: bool,
    pub wait: Option<Wait>,
    /// No more requests are run, and the connection closes once its replies are sent.
    pub is_closing: bool,
    /// The connection closes at once, with its replies unsent.
    pub is_killed: bool,
    /// The running request has been checked against the faults of test mode.
    pub is_past_faults: bool,
    /// What `REPLCONF` has said, ahead of a sync.
    pub introduction: Option<Box<Introduction>>,
    pub is_replica: bool,
    pub last_command: Option<usize>,
    pub total_commands: u64,
}

impl Client {
    /// A client that may do anything, until it is logged out.
    pub fn new(handle: Arc<ClientHandle>) -> Self {
        Self {
            handle,
            db: 0,
            last_write: Offsets::default(),
            is_authenticated: true,
            restricted_user: None,
            modes: Modes::default(),
            watches: Vec::new(),
            stale_watches: Vec::new(),
            has_lost_watch: false,
            wait: None,
            is_closing: false,
            is_killed: false,
            is_past_faults: false,
            introduction: None,
            is_replica: false,
            last_command: None,
            total_commands: 0,
        }
    }

    /// A client of the server's own, which may do anything.
    pub fn internal() -> Self {
        Self::new(Arc::new(ClientHandle::detached()))
    }

    /// Whether the commands are effects that some server logged, rather than a user's.
    pub fn is_replaying(&self) -> bool {
        self.handle.id == 0
    }

    #[inline]
    pub fn is_subscribed(&self) -> bool {
        let [channels, patterns, shard_channels] = &self.modes.subscriptions;
        channels.len() | patterns.len() | shard_channels.len() != 0
    }

    pub fn class(&self) -> ClientClass {
        if self.is_replica {
            ClientClass::Replica
        } else if self.is_subscribed() {
            ClientClass::PubSub
        } else {
            ClientClass::Normal
        }
    }

    /// Brings `profile` up to date with this state.
    pub fn describe(&self, profile: &mut Profile) {
        let Modes { transaction, subscriptions, caching, .. } = &self.modes;
        let bit = |flag: u32, is_set: bool| flag * u32::from(is_set);
        profile.flags = bit(const { Profile::flag(b'O') }, self.modes.is_monitor)
            | bit(const { Profile::flag(b'S') }, self.is_replica)
            | bit(const { Profile::flag(b'P') }, self.is_subscribed())
            | bit(const { Profile::flag(b'x') }, transaction.is_some())
            | bit(const { Profile::flag(b'b') }, self.wait.is_some() && !self.is_replica)
            | bit(const { Profile::flag(b'c') }, self.is_closing)
            | bit(const { Profile::flag(b'U') }, self.handle.endpoints.is_unix)
            | bit(const { Profile::flag(b'e') }, self.modes.no_evict)
            | bit(const { Profile::flag(b'T') }, self.modes.no_touch)
            | caching.as_ref().map_or(0, |caching| {
                Profile::flag(b't')
                    | bit(Profile::flag(b'R'), caching.tracker.is_redirect_broken.load(Relaxed))
                    | bit(Profile::flag(b'B'), caching.reads == TrackedReads::Broadcast)
            });
        profile.class = self.class();
        profile.db = self.db;
        profile.subscriptions = subscriptions.each_ref().map(BTreeSet::len);
        profile.queued_commands = transaction.as_ref().map(Transaction::len);
        profile.queued_bytes = transaction.as_ref().map_or(0, |transaction| transaction.bytes);
        profile.watches = self.watches.len();
        profile.is_interruptible = self.wait.as_ref().is_some_and(Wait::is_interruptible);
        profile.deadline = self.wait.as_ref().and_then(Wait::deadline);
        profile.redirect = caching.as_ref().map(|caching| caching.tracker.redirect.unwrap_or(0));
        profile.last_command = self.last_command;
        profile.total_commands = self.total_commands;
    }
}
