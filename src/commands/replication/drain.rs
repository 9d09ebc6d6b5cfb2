//! The first step of a shutdown: writes wait while replicas catch up.

use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::SeqCst;
use std::time::{Duration, Instant};

use super::Replication;
use crate::commands::prelude::*;
use crate::config::ShutdownFlags;
use crate::keyspace::{Feed, Gate, Replica};

pub(super) struct Drain {
    flags: ShutdownFlags,
    deadline: Instant,
    /// Tells the clients that asked that the server goes on.
    has_failed: Arc<AtomicBool>,
}

/// One that came by `SYNC` never says how far it is, and so is not waited for.
fn lagging(feed: &Feed) -> impl Iterator<Item = &Replica> {
    feed.replicas.iter().filter(|it| it.acknowledges && it.applied < Some(feed.offset))
}

impl Replication {
    pub fn time_until_shutdown(&self) -> Option<Duration> {
        Some(self.role.lock().drain.as_ref()?.deadline.saturating_duration_since(Instant::now()))
    }
}

impl Context<'_> {
    fn is_any_replica_behind(&self) -> bool {
        lagging(&self.server.keyspace.journal.feed()).next().is_some()
    }

    /// Begins or joins a wait for replicas, if a shutdown with `flags` needs one, and gives the flag
    /// of its failure. The unit must hold nothing.
    pub(in crate::commands) fn begin_drain(
        &mut self,
        flags: ShutdownFlags,
    ) -> Option<Arc<AtomicBool>> {
        let (server, timeout) = (self.server, Duration::from_secs(self.config.shutdown_timeout));
        let is_alone = server.keyspace.journal.feed().replicas.is_empty();
        if flags.contains(ShutdownFlags::NOW) || timeout.is_zero() || is_alone {
            return None;
        }
        self.db.roam().ok()?;
        self.db.lock_all();
        // Even if none lags, no write may slip in before the stop.
        server.keyspace.gates.set(Gate::DRAINING, true);
        let must_wait = self.is_any_replica_behind();
        let mut role = server.replication.role.lock();
        let is_new = role.drain.is_none();
        let drain = role.drain.get_or_insert_with(|| Drain {
            flags,
            deadline: Instant::now() + timeout,
            has_failed: Arc::default(),
        });
        drain.flags = flags;
        let has_failed = drain.has_failed.clone();
        drop(role);
        if must_wait && is_new {
            server.log.notice("Waiting for replicas before shutting down.");
            self.ask_for_acknowledgements();
        }
        self.db.finish();
        must_wait.then_some(has_failed)
    }

    /// Stops the server once the replicas have caught up, or time is up. The unit must hold nothing.
    pub(super) fn advance_drain(&mut self) {
        let role = &self.server.replication.role;
        let waiting = role.lock().drain.as_ref().map(|drain| (drain.flags, drain.deadline));
        if let Some((flags, deadline)) = waiting
            && (Instant::now() >= deadline || !self.is_any_replica_behind())
        {
            // A failure ends the drain, and a busy script only puts the stop off.
            let _ = self.stop_now(flags);
        }
    }

    /// `SHUTDOWN ABORT`
    pub(in crate::commands) fn abort_drain(&self) -> Outcome {
        if !self.cancel_drain() {
            return Err(error("ERR No shutdown in progress."));
        }
        self.server.log.notice("Shutdown manually aborted.");
        Ok(())
    }

    /// Lets writes go on, and tells whether there was a drain.
    pub(in crate::commands) fn cancel_drain(&self) -> bool {
        let mut role = self.server.replication.role.lock();
        let Some(drain) = role.drain.take() else { return false };
        drain.has_failed.store(true, SeqCst);
        self.server.keyspace.gates.set(Gate::DRAINING, false);
        self.server.clients.wake_workers();
        true
    }

    pub(in crate::commands) fn report_lagging_replicas(&self) {
        let (log, feed) = (&self.server.log, self.server.keyspace.journal.feed());
        for Replica { host, port, applied, .. } in lagging(&feed) {
            let behind = feed.offset - applied.unwrap_or(0);
            log.warning(format_args!("Lagging replica {host}:{port} is {behind} bytes behind"));
        }
        if let all @ 1.. = feed.replicas.len() {
            let level = all - lagging(&feed).count();
            log.notice(format_args!("{level} of {all} replicas are in sync when shutting down."));
        }
    }
}
