//! What the server records about its own running, and the round of work that keeps it current.

use std::collections::VecDeque;
use std::time::{Duration, Instant};

use parking_lot::Mutex;

use super::hotkeys::Survey;
use super::latency::Events;
use super::monitor::Monitors;
use super::slowlog::SlowLog;
use crate::clients::stats::Stat;
use crate::commands::table::flag;
use crate::commands::{Args, Context};
use crate::config::{ClientMemoryLimit, Config};

/// Rates are taken over this many rounds.
const RATE_SAMPLES: usize = 16;

/// A wall clock this far behind has been set back, rather than slewed.
const CLOCK_STEP_MILLIS: u64 = 1000;

#[derive(Default)]
pub struct Observatory {
    pub(super) monitors: Monitors,
    pub(super) slow_log: Mutex<SlowLog>,
    pub(super) gauges: Mutex<Gauges>,
    pub(super) latency: Mutex<Events>,
    pub(super) survey: Mutex<Option<Survey>>,
}

#[derive(Default)]
pub(super) struct Gauges {
    /// Commands run, bytes received and bytes sent, at each of the last rounds.
    samples: VecDeque<(Instant, [u64; 3])>,
    /// The most memory in use, and when, in Unix seconds.
    pub peak: (usize, u64),
}

impl Gauges {
    /// Commands, bytes received and bytes sent, each a second.
    pub fn rates(&self) -> [f64; 3] {
        let Some(((since, first), (until, last))) = self.samples.front().zip(self.samples.back())
        else {
            return [0.0; 3];
        };
        std::array::from_fn(|index| {
            last[index].saturating_sub(first[index]) as f64
                / (*until - *since).as_secs_f64().max(0.001)
        })
    }

    pub fn forget_rates(&mut self) {
        self.samples.clear();
    }
}

/// A request's words as logs may show them, with secrets hidden.
pub(super) fn redacted<'a>(args: &Args<'a>) -> impl ExactSizeIterator<Item = &'a [u8]> {
    let name = &*args.command().full_name;
    let follows = move |index: usize, distance: usize, keyword: &str| {
        index > distance && args.get(index - distance).eq_ignore_ascii_case(keyword.as_bytes())
    };
    args.words().enumerate().map(move |(index, word)| {
        let is_secret = match name {
            "auth" => index > 0,
            "hello" => follows(index, 1, "AUTH") || follows(index, 2, "AUTH"),
            "migrate" => {
                index > 6
                    && (follows(index, 1, "AUTH")
                        || follows(index, 1, "AUTH2")
                        || follows(index, 2, "AUTH2"))
            }
            "config|set" => index > 2 && index % 2 == 1 && Config::is_secret(args.get(index - 1)),
            "acl|setuser" | "acl|getuser" | "acl|deluser" => index > 1,
            _ => false,
        };
        if is_secret { b"(redacted)" } else { word }
    })
}

impl Context<'_> {
    pub(in crate::commands) fn record_duration(&mut self, args: &Args, duration: Duration) {
        self.db.stats.commands[args.command().id].record(duration);
        self.note_latency(
            if args.command().has(flag::FAST) { "fast-command" } else { "command" },
            duration,
        );
        // A command that blocks is logged when it is served.
        if self.client.wait.is_none() {
            self.log_if_slow(args, duration);
        }
    }

    /// The work that one worker does for the whole server, `hz` times a second.
    pub fn run_server_round(&mut self) {
        let (server, now) = (self.server, self.refresh());
        if server.keyspace.clock.unix_millis() + CLOCK_STEP_MILLIS < now && self.db.roam().is_ok() {
            self.db.reset_time();
            self.db.finish();
        }
        self.end_pause_by(now);
        server.clients.tracking.trim(&server.clients, self.config.tracking_table_max_keys);
        self.evict_clients();
        self.run_replication_round();

        let totals = [
            server.stats.total_commands(),
            server.stats.total(Stat::BytesReceived),
            server.stats.total(Stat::BytesSent),
        ];
        let mut gauges = server.observatory.gauges.lock();
        if gauges.samples.len() == RATE_SAMPLES {
            gauges.samples.pop_front();
        }
        gauges.samples.push_back((Instant::now(), totals));
        gauges.peak = gauges.peak.max((server.keyspace.used_bytes(), now / 1000));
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
        let measure = |client: std::sync::Arc<crate::clients::ClientHandle>| {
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
