//! What replication does as time passes.

use std::time::{Duration, Instant};

use super::state::apply_config;
use crate::clients::Mail;
use crate::clients::stats::Stat;
use crate::commands::{Context, random_id};
use crate::keyspace::{Gate, Replica};

/// Tells whether something has held for so many seconds, and if so starts counting again.
fn has_lasted(since: &mut Option<Instant>, holds: bool, seconds: u64) -> bool {
    *since = holds.then(|| since.unwrap_or_else(Instant::now));
    since.take_if(|since| since.elapsed() >= Duration::from_secs(seconds)).is_some()
}

impl Context<'_> {
    /// The unit must hold nothing.
    pub(in crate::commands) fn run_replication_round(&mut self) {
        self.drop_unfit_replicas();
        apply_config(&self.server.keyspace, &self.server.config());
        self.advance_failover();
        self.advance_drain();
        self.expire_local_keys();
        self.tend_stream();
    }

    /// Drops replicas that are silent, or for which too much has gathered during a sync.
    fn drop_unfit_replicas(&self) {
        let (log, limit) = (&self.server.log, self.config.replica_output_limit());
        let mut feed = self.server.keyspace.journal.feed();
        let mut overflows = std::mem::take(&mut feed.overflows);
        feed.replicas.retain_mut(|replica| {
            // One that is loading sends empty lines, which are no requests.
            let received = replica.client.profile.lock().total_received;
            if std::mem::replace(&mut replica.received, received) != received {
                replica.heard_at = Instant::now();
            }
            let is_silent = (replica.acknowledges || !replica.is_online())
                && replica.heard_at.elapsed().as_secs() > self.config.repl_timeout;
            let is_over = (1..=replica.waiting_bytes()).contains(&limit.soft);
            let Replica { host, port, client, over_soft_limit_since, .. } = replica;
            if has_lasted(over_soft_limit_since, is_over, limit.soft_seconds) {
                overflows += 1;
            } else if is_silent {
                log.warning(format_args!("Disconnecting timedout replica {host}:{port}"));
            } else {
                return true;
            }
            client.send(Mail::Kill);
            false
        });
        if overflows > 0 {
            log.warning("Closed a replica that passed its output buffer limit during a sync");
            self.db.stats.add(Stat::OutputLimitDisconnections, overflows);
        }
    }

    /// Pings the replicas or, after long without any, frees the backlog.
    fn tend_stream(&mut self) {
        let (keyspace, config) = (&self.server.keyspace, &self.config);
        let is_alone = || keyspace.journal.feed().replicas.is_empty();
        let (was_alone, is_feeding) = (is_alone(), keyspace.journal.is_feeding());
        let mut role = self.server.replication.role.lock();
        let pings = has_lasted(&mut role.pinged_at, !was_alone, config.repl_ping_replica_period);
        let is_unused = was_alone && is_feeding && config.repl_backlog_ttl > 0;
        let lapses = has_lasted(&mut role.alone_since, is_unused, config.repl_backlog_ttl);
        drop(role);
        // While writes wait, the offset must stand still for replicas to reach it.
        if pings && !keyspace.gates.closed().intersects(Gate::NO_WRITES_YET) {
            keyspace.journal.signal_replicas(&[b"PING"]);
        }
        if lapses && self.db.roam().is_ok() {
            self.db.lock_all();
            if keyspace.journal.is_feeding() && is_alone() {
                keyspace.journal.set_feeding(false);
                keyspace.journal.feed().forget(random_id());
            }
            self.db.finish();
        }
    }
}
