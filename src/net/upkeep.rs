//! Background work that a worker does between turns, in short slices.

use std::time::{Duration, Instant};

use super::residency::Residency;
use super::worker::Worker;
use crate::clients::stats::Stat;
use crate::keyspace::{Gate, Room};
use crate::session::Executor;

const SLICE: Duration = Duration::from_millis(1);
const CONNECTION_CHECK_INTERVAL: Duration = Duration::from_secs(1);

pub(super) struct Upkeep {
    next_round: Instant,
    next_connection_check: Instant,
    /// Whether the last slice left work undone.
    is_behind: bool,
    /// When the last slice ended.
    rested_at: Instant,
    residency: Option<Residency>,
}

impl Upkeep {
    pub fn new(worker: &Worker) -> Self {
        let now = Instant::now();
        Self {
            next_round: now,
            next_connection_check: now + CONNECTION_CHECK_INTERVAL,
            is_behind: false,
            rested_at: now,
            residency: worker
                .server
                .config()
                .owns_process
                .then(|| Residency::new(worker.index == 0)),
        }
    }

    /// Does what is due, and tells how long the worker may sleep.
    pub fn run(&mut self, worker: &Worker, executor: &mut Executor) -> Duration {
        let now = Instant::now();
        if now >= self.next_round {
            self.next_round = now + Duration::from_secs(1) / executor.cx.config.hz as u32;
            self.is_behind = true;
            let unix_now = executor.cx.refresh();
            if worker.index == 0 {
                executor.cx.run_server_round();
            }
            if let Some(residency) = &mut self.residency {
                residency.run_round(&executor.cx, now);
            }
            if now >= self.next_connection_check {
                self.next_connection_check = now + CONNECTION_CHECK_INTERVAL;
                worker.check_connections(&executor.cx, unix_now);
                executor.shrink();
            }
        }
        // Clients with work get at least as much time as the slices take.
        if self.is_behind && (!worker.had_work() || now >= self.rested_at + SLICE) {
            self.is_behind = Self::free_memory(worker, executor, now)
                || self
                    .residency
                    .as_mut()
                    .is_some_and(|residency| residency.run_slice(&mut executor.cx, now + SLICE));
            self.rested_at = Instant::now();
        }
        if self.is_behind { Duration::ZERO } else { self.next_round.saturating_duration_since(now) }
    }

    /// Runs a slice of expiry over this worker's share of the shards, and one of eviction.
    /// Tells whether there is more to do.
    fn free_memory(worker: &Worker, executor: &mut Executor, started: Instant) -> bool {
        let (cx, server) = (&mut executor.cx, worker.server);
        if server.keyspace.gates.closed().contains(Gate::LOADING) {
            return false;
        }
        let shards = (worker.index..cx.db.shard_count()).step_by(server.clients.doorbells.len());
        let is_active = server.keyspace.expires_actively.load(std::sync::atomic::Ordering::Relaxed);
        let has_due_keys =
            is_active && cx.db.expire_due(shards, false, Some(started + SLICE)).is_break();
        cx.db.stats.add(Stat::ExpiryMicros, started.elapsed().as_micros() as u64);
        let is_evicting = cx.db.is_over_limit() && matches!(cx.db.make_room(0), Ok(Room::Gaining));
        cx.serve_leftover_waiters();
        cx.db.report_memory();
        has_due_keys || is_evicting
    }
}
