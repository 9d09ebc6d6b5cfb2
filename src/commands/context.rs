//! Everything that a handler works with.

use std::mem;
use std::sync::Arc;

use larder_resp::Reply;

use super::{Client, CommandError, Instance};
use crate::clients::stats::Stat;
use crate::config::Config;
use crate::keyspace::{Gate, Unit};

/// Who asked for the running command.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Caller {
    Client,
    /// `EXEC`.
    Transaction,
    Script,
    /// A blocked client, whose command another client's write runs again.
    Waiter,
}

/// One thread's means of running commands. A session lends it a client and a reply queue.
pub struct Context<'s> {
    pub server: &'s Instance,
    pub config: Arc<Config>,
    pub db: Unit<'s>,
    pub reply: Reply,
    pub client: Box<Client>,
    pub caller: Caller,
    /// The gates that were closed when the client's unit began. Some close while it runs, and a
    /// script that heeded those would leave half a transaction.
    pub gates: Gate,
    /// Answers the worker's other clients, without waiting. A busy script calls it now and then.
    pub serve_others: Option<&'s dyn Fn()>,
    /// Whether eviction failed to make room for the latest request that needed it.
    pub found_no_room: bool,
    config_version: u64,
}

impl<'s> Context<'s> {
    /// Starts with an internal client.
    pub fn new(server: &'s Instance) -> Self {
        let (config_version, config) = (server.config_version(), server.config());
        Self {
            server,
            db: Unit::new(&server.keyspace, config.clone(), server.stats.for_thread()),
            config,
            reply: Reply::default(),
            client: Box::new(Client::internal()),
            caller: Caller::Client,
            gates: Gate::empty(),
            serve_others: None,
            found_no_room: false,
            config_version,
        }
    }

    /// Catches up with the clock and the configuration, and returns the time.
    #[inline]
    pub fn refresh(&mut self) -> u64 {
        let version = self.server.config_version();
        if mem::replace(&mut self.config_version, version) != version {
            self.config = self.server.config();
            self.db.config = self.config.clone();
        }
        self.server.keyspace.refresh_time()
    }

    /// Exchanges the current client and reply queue for these.
    #[inline]
    pub fn swap_client(&mut self, client: &mut Box<Client>, reply: &mut Reply) {
        (self.client.db, self.client.last_write) = (self.db.selected, self.db.last_write);
        mem::swap(&mut self.client, client);
        mem::swap(&mut self.reply, reply);
        (self.db.selected, self.db.last_write) = (self.client.db, self.client.last_write);
        self.db.client = self.client.handle.id;
        self.db.touches = !self.client.modes.no_touch;
    }

    /// Writes an error reply, and counts it.
    pub fn reply_error(&mut self, error: &CommandError) {
        self.reply.error(error.text());
        self.db.stats.add(Stat::ErrorReplies, 1);
        self.server.stats.count_error(error.text());
    }

    /// Runs `work` on behalf of another kind of caller.
    pub fn as_caller<R>(&mut self, caller: Caller, work: impl FnOnce(&mut Self) -> R) -> R {
        let outer = mem::replace(&mut self.caller, caller);
        let result = work(self);
        self.caller = outer;
        result
    }
}
