//! The work that one worker does for the whole server, `hz` times a second.

use std::sync::Arc;

use crate::clients::stats::Stat;
use crate::clients::{ClientHandle, Mail};
use crate::commands::Context;
use crate::config::ClientMemoryLimit;

/// A wall clock this far behind has been set back, rather than slewed.
const CLOCK_STEP_MILLIS: u64 = 1000;

impl Context<'_> {
    pub fn run_server_round(&mut self) {
        self.follow_clock_back();
        let (server, now) = (self.server, self.refresh());
        self.end_pause_by(now);
        server.clients.tracking.trim(&server.clients, self.config.tracking_table_max_keys);
        self.evict_clients();
        self.run_replication_round();

        server.observatory.gauges.lock().sample(server, now);
    }

    /// Deadlines of keys are times of day, and stay. Timeouts are lengths of time, and move along.
    fn follow_clock_back(&mut self) {
        let (server, before) = (self.server, self.refresh());
        if server.keyspace.clock.unix_millis() + CLOCK_STEP_MILLIS < before
            && self.db.roam().is_ok()
        {
            let before = self.db.now();
            self.db.reset_time();
            let step = before.saturating_sub(self.db.now());
            server.pause.set_back(step);
            server.persistence.set_back(step);
            // A command that starts to wait from now on takes its mail first.
            server.clients.all().iter().for_each(|client| client.send(Mail::ClockSetBack(step)));
            self.db.finish();
        }
    }

    /// Closes the clients with the largest buffers until all fit in `maxmemory-clients`.
    fn evict_clients(&mut self) {
        let limit = match self.config.maxmemory_clients {
            ClientMemoryLimit::Bytes(bytes) => bytes,
            ClientMemoryLimit::PercentOfMaxmemory(percent) => self.config.maxmemory / 100 * percent,
        };
        if limit == 0 {
            return;
        }
        let measure = |client: Arc<ClientHandle>| {
            let profile = client.profile.lock().clone();
            (!profile.has(b'e') && !profile.has(b'S') && !profile.has(b'M'))
                .then_some((profile.buffer_bytes(), client))
        };
        let mut clients: Vec<_> =
            self.server.clients.all().into_iter().filter_map(measure).collect();
        clients.sort_unstable_by_key(|&(bytes, _)| bytes);
        let mut total: usize = clients.iter().map(|(bytes, _)| bytes).sum();
        while total > limit
            && let Some((bytes, client)) = clients.pop()
        {
            self.server.log.notice(format_args!(
                "Evicting client id={} addr={}, which holds {bytes} bytes",
                client.id, client.endpoints.remote
            ));
            self.kill_client(&client);
            self.db.stats.add(Stat::EvictedClients, 1);
            total -= bytes;
        }
    }
}
