//! The server's figures in Prometheus's text format. No key or other text of a user's is in them.

use std::fmt::{Display, Write};
use std::time::Duration;

use crate::clients::stats::Stat;
use crate::commands::Context;
use crate::system;

const COUNTERS: &[(&str, Stat, &str)] = &[
    ("keyspace_hits", Stat::Hits, "Reads that found their key."),
    ("keyspace_misses", Stat::Misses, "Reads that did not."),
    ("expired_keys", Stat::ExpiredKeys, "Keys deleted at their deadline."),
    ("evicted_keys", Stat::EvictedKeys, "Keys deleted to make room."),
    ("cache_leases_granted", Stat::LeasesGranted, "Tokens given by CACHE.GET."),
    ("cache_waits_saved", Stat::WaitsSaved, "Waits that ended with another caller's value."),
    ("cache_stale_sets_refused", Stat::StaleSetsRefused, "CACHE.SETs with an invalid token."),
    ("connections", Stat::Connections, "Connections accepted."),
    ("error_replies", Stat::ErrorReplies, "Errors sent to clients."),
];

const LATENCY_BOUNDS_MICROS: [u64; 7] = [1, 10, 100, 1_000, 10_000, 100_000, 1_000_000];

#[derive(Default)]
struct Page(String);

impl Page {
    fn family(&mut self, name: &str, kind: &str, help: &str) {
        let _ = writeln!(self.0, "# HELP larder_{name} {help}\n# TYPE larder_{name} {kind}");
    }

    fn sample(&mut self, series: impl Display, value: impl Display) {
        let _ = writeln!(self.0, "larder_{series} {value}");
    }

    fn gauge(&mut self, name: &str, value: impl Display, help: &str) {
        self.family(name, "gauge", help);
        self.sample(name, value);
    }
}

impl Context<'_> {
    /// The caller must hold no lock.
    pub fn metrics(&mut self) -> String {
        self.refresh();
        let (server, mut page) = (self.server, Page::default());
        for &(name, stat, help) in COUNTERS {
            let name = format!("{name}_total");
            page.family(&name, "counter", help);
            page.sample(name, server.stats.total(stat));
        }
        let unsynced = server.persistence.log.status(&server.keyspace).unsynced;
        page.gauge("keyspace_hit_ratio", server.stats.hit_ratio(), "Hits as a share of reads.");
        page.gauge("memory_used_bytes", server.keyspace.used_bytes(), "What maxmemory limits.");
        page.gauge("memory_max_bytes", self.config.maxmemory, "maxmemory; 0 is no limit.");
        page.gauge("memory_resident_bytes", system::resident_bytes(), "The process's memory.");
        page.gauge("aof_unsynced_bytes", unsynced, "Logged writes that are not yet on disk.");
        page.gauge("connected_clients", server.clients.all().len(), "Open connections.");
        // These are left out while a script keeps the server busy.
        if self.db.roam().is_ok() {
            let (databases, leases) = (self.db.summarize(), self.db.lease_count());
            self.db.finish();
            let (keys, expiring) = databases
                .values()
                .fold((0, 0), |(keys, expiring), db| (keys + db.keys, expiring + db.expiring));
            page.gauge("keys", keys, "Keys in all databases.");
            page.gauge("expiring_keys", expiring, "Keys with a deadline.");
            page.gauge("cache_leases", leases, "Leases that are held.");
        }
        self.write_latencies(&mut page);
        page.0
    }

    fn write_latencies(&self, page: &mut Page) {
        const NAME: &str = "command_duration_seconds";
        page.family(NAME, "histogram", "Time spent running commands. Quick ones are sampled.");
        for command in self.server.commands.all() {
            let totals = self.server.stats.command(command.id);
            if totals.calls == 0 {
                continue;
            }
            let label = format!("command=\"{}\"", command.full_name);
            for bound in LATENCY_BOUNDS_MICROS.map(Duration::from_micros) {
                let within = totals.cumulative().take_while(|&(longest, _)| longest <= bound);
                page.sample(
                    format_args!("{NAME}_bucket{{{label},le=\"{}\"}}", bound.as_secs_f64()),
                    within.last().map_or(0, |(_, calls)| calls),
                );
            }
            page.sample(format_args!("{NAME}_bucket{{{label},le=\"+Inf\"}}"), totals.calls);
            page.sample(format_args!("{NAME}_sum{{{label}}}"), totals.micros() as f64 / 1e6);
            page.sample(format_args!("{NAME}_count{{{label}}}"), totals.calls);
        }
    }
}
