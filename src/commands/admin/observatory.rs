//! What the server records about its own running.

use std::collections::VecDeque;
use std::time::{Duration, Instant};

use parking_lot::Mutex;

use super::hotkeys::Survey;
use super::latency::Events;
use super::monitor::Monitors;
use super::slowlog::SlowLog;
use crate::clients::stats::Stat;
use crate::commands::table::flag;
use crate::commands::{Args, Context, Instance};

/// Rates are taken over this many rounds.
const RATE_SAMPLES: usize = 16;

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
    /// Asked of the system at most once a round, as that takes longer than the rest of `INFO`.
    resident: Option<usize>,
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

    pub fn sample(&mut self, server: &Instance, now: u64) {
        let stats = &server.stats;
        let totals = [
            stats.total_commands(),
            stats.total(Stat::BytesReceived),
            stats.total(Stat::BytesSent),
        ];
        self.resident = None;
        if self.samples.len() == RATE_SAMPLES {
            self.samples.pop_front();
        }
        self.samples.push_back((Instant::now(), totals));
        self.peak = self.peak.max((server.keyspace.used_bytes(), now / 1000));
    }

    pub fn resident_bytes(&mut self) -> usize {
        *self.resident.get_or_insert_with(crate::system::resident_bytes)
    }

    pub fn forget_rates(&mut self) {
        self.samples.clear();
    }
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
}
