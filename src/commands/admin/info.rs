//! `INFO`.

use std::fmt::{Display, Write};
use std::path::PathBuf;
use std::sync::LazyLock;
use std::sync::atomic::Ordering::Relaxed;

use super::memory::Memory;
use crate::clients::stats::Stat;
use crate::clients::{ClientClass, Profile, Subscription};
use crate::commands::prelude::*;
use crate::system;

pub const FAMILY: Family = super::family(&[Command::new("info", -1, info)
    .flags(LOADING | STALE | ROAMS)
    .categories(category::DANGEROUS)
    .tips("nondeterministic_output request_policy:all_shards response_policy:special")
    .doc("[section...]", "Give the server's state and counters.")]);

/// The text of `INFO`, as it is being written.
#[derive(Default)]
pub struct Report(String);

impl Report {
    fn section(&mut self, title: &str) {
        let gap = if self.0.is_empty() { "" } else { "\r\n" };
        let _ = write!(self.0, "{gap}# {title}\r\n");
    }

    pub fn field(&mut self, name: impl Display, value: impl Display) {
        let start = self.0.len();
        let _ = write!(self.0, "{name}:{value}");
        if self.0.as_bytes()[start..].iter().any(|byte| matches!(byte, b'\r' | b'\n')) {
            let line = self.0.split_off(start).replace(['\r', '\n'], " ");
            self.0 += &line;
        }
        self.0 += "\r\n";
    }

    /// A size, and beside it the same for people.
    pub fn bytes(&mut self, name: &str, bytes: usize) {
        self.field(name, bytes);
        let scale = (bytes.max(1).ilog2() / 10).min(5);
        let human = format!(
            "{:.*}{}",
            if scale == 0 { 0 } else { 2 },
            bytes as f64 / (1u64 << (10 * scale)) as f64,
            &"BKMGTP"[scale as usize..][..1]
        );
        self.field(format_args!("{name}_human"), human);
    }
}

/// A title, whether plain `INFO` has the section, and what writes it.
type Section = (&'static str, bool, fn(&mut Context, &mut Report));

const SECTIONS: &[Section] = &[
    ("Server", true, server),
    ("Clients", true, clients),
    ("Memory", true, memory),
    ("Persistence", true, crate::commands::persistence::info::section),
    ("Threads", true, threads),
    ("Stats", true, stats),
    ("Replication", true, crate::commands::replication::info::section),
    ("CPU", true, cpu),
    ("Hotkeys", true, super::hotkeys::write_info),
    ("Modules", true, |_, _| {}),
    ("Commandstats", false, command_stats),
    ("Errorstats", true, error_stats),
    ("Latencystats", false, latency_stats),
    ("Cluster", true, |cx, report| {
        report.field("cluster_enabled", u8::from(cx.config.cluster_enabled))
    }),
    ("Keyspace", true, keyspace),
];

fn info(cx: &mut Context, args: &mut Args) -> Outcome {
    let asked = args.rest();
    let is_asked =
        |name: &str| asked.clone().any(|word| word.eq_ignore_ascii_case(name.as_bytes()));
    let mut report = Report(String::with_capacity(8192));
    for &(title, is_default, write) in SECTIONS {
        if is_asked(title)
            || is_asked("all")
            || is_asked("everything")
            || (is_default && (asked.len() == 0 || is_asked("default")))
        {
            report.section(title);
            write(cx, &mut report);
        }
    }
    // This one reads every key, so it is never given unasked.
    if is_asked("keysizes") {
        report.section("Keysizes");
        super::key_sizes::write(cx, &mut report);
    }
    cx.reply.verbatim(b"txt", report.0);
    Ok(())
}

fn server(cx: &mut Context, report: &mut Report) {
    let (server, config) = (cx.server, &cx.config);
    let uptime = server.started.elapsed().as_secs();
    report.field("redis_version", crate::REDIS_VERSION);
    report.field("larder_version", env!("CARGO_PKG_VERSION"));
    report.field("redis_git_sha1", "00000000");
    report.field("redis_git_dirty", 0);
    report.field("redis_build_id", 0);
    report.field("redis_mode", config.mode());
    report.field("os", format_args!("{} {}", std::env::consts::OS, std::env::consts::ARCH));
    report.field("arch_bits", usize::BITS);
    report.field("multiplexing_api", if cfg!(target_os = "linux") { "epoll" } else { "kqueue" });
    report.field("process_id", std::process::id());
    report.field("process_supervised", config.supervised.name());
    report.field("run_id", &server.run_id);
    report.field("tcp_port", config.port);
    report.field("server_time_usec", server.keyspace.clock.unix_micros());
    report.field("uptime_in_seconds", uptime);
    report.field("uptime_in_days", uptime / 86_400);
    if let Some(left) = server.replication.time_until_shutdown() {
        report.field("shutdown_in_milliseconds", left.as_millis());
    }
    report.field("hz", config.hz);
    report.field("configured_hz", config.hz);
    report.field("lru_clock", cx.db.now() / 1000 % (1 << 24));
    static EXECUTABLE: LazyLock<PathBuf> =
        LazyLock::new(|| std::env::current_exe().unwrap_or_default());
    report.field("executable", EXECUTABLE.display());
    report.field("config_file", config.config_file.clone().unwrap_or_default().display());
    report.field("io_threads_active", u8::from(config.io_threads > 1));
}

pub(super) fn profiles(cx: &mut Context) -> Vec<Profile> {
    cx.publish_profile();
    cx.server.clients.all().iter().map(|client| client.profile.lock().clone()).collect()
}

fn clients(cx: &mut Context, report: &mut Report) {
    let (profiles, databases) = (profiles(cx), cx.db.summarize());
    let count =
        |counts: fn(&Profile) -> bool| profiles.iter().filter(|profile| counts(profile)).count();
    report.field("connected_clients", count(|client| client.class != ClientClass::Replica));
    report.field("cluster_connections", 0);
    report.field("maxclients", cx.config.maxclients);
    report.field(
        "client_recent_max_input_buffer",
        profiles.iter().map(|client| client.input_capacity).max().unwrap_or(0),
    );
    report.field(
        "client_recent_max_output_buffer",
        profiles.iter().map(|client| client.output_bytes).max().unwrap_or(0),
    );
    report.field("blocked_clients", count(|client| client.has(b'b')));
    report.field("tracking_clients", count(|client| client.has(b't')));
    report.field("pubsub_clients", count(|client| client.has(b'P')));
    report.field("watching_clients", count(|client| client.watches > 0));
    report.field("clients_in_timeout_table", count(|client| client.deadline.is_some()));
    report.field("total_watched_keys", databases.values().map(|db| db.watched_keys).sum::<usize>());
    report
        .field("total_blocking_keys", databases.values().map(|db| db.awaited_keys).sum::<usize>());
    report.field(
        "total_blocking_keys_on_nokey",
        databases.values().map(|db| db.keys_awaited_to_go).sum::<usize>(),
    );
}

fn memory(cx: &mut Context, report: &mut Report) {
    let (memory, reclaimed) = (Memory::measure(cx), cx.server.keyspace.reclaimer.counts());
    report.bytes("used_memory", memory.used);
    report.bytes("used_memory_rss", memory.resident);
    report.bytes("used_memory_peak", memory.peak.0);
    report.field("used_memory_peak_time", memory.peak.1);
    report.field(
        "used_memory_peak_perc",
        format_args!("{:.2}%", Memory::percent(memory.used, memory.peak.0)),
    );
    report.field("used_memory_overhead", memory.overhead());
    report.field("used_memory_startup", crate::keyspace::STARTUP_BYTES);
    report.field("used_memory_dataset", memory.dataset());
    report.field(
        "used_memory_dataset_perc",
        format_args!("{:.2}%", Memory::percent(memory.dataset(), memory.used)),
    );
    report.bytes("total_system_memory", system::physical_bytes());
    cx.server.scripts.report_memory(report);
    report.bytes("maxmemory", cx.config.maxmemory);
    report.field("maxmemory_policy", cx.config.maxmemory_policy.name());
    report.field(
        "mem_fragmentation_ratio",
        format_args!("{:.2}", memory.resident as f64 / memory.used as f64),
    );
    report.field("mem_fragmentation_bytes", memory.resident as i64 - memory.used as i64);
    report.field("mem_not_counted_for_evict", memory.clients);
    let of_replicas = crate::commands::replication::info::memory(cx, report);
    report.field("mem_clients_normal", memory.clients.saturating_sub(of_replicas));
    report.field("mem_allocator", "rust-global");
    report.field("active_defrag_running", 0);
    report.field("lazyfree_pending_objects", reclaimed.pending.load(Relaxed));
    report.field("lazyfreed_objects", reclaimed.freed.load(Relaxed));
}

fn threads(cx: &mut Context, report: &mut Report) {
    let clients = cx.server.clients.all();
    for worker in 0..cx.config.io_threads {
        let count = clients.iter().filter(|client| client.worker == worker).count();
        report.field(format_args!("io_thread_{worker}"), format_args!("clients={count}"));
    }
}

const COUNTERS: &[(&str, Stat)] = &[
    ("total_connections_received", Stat::Connections),
    ("total_net_input_bytes", Stat::BytesReceived),
    ("total_net_output_bytes", Stat::BytesSent),
    ("rejected_connections", Stat::RejectedConnections),
    ("expired_subkeys", Stat::ExpiredFields),
    ("expired_subkeys_active", Stat::ExpiredFieldsActively),
    ("expired_keys", Stat::ExpiredKeys),
    ("expired_keys_active", Stat::ExpiredKeysActively),
    ("evicted_keys", Stat::EvictedKeys),
    ("evicted_clients", Stat::EvictedClients),
    ("evicted_scripts", Stat::EvictedScripts),
    ("keyspace_hits", Stat::Hits),
    ("keyspace_misses", Stat::Misses),
    ("cache_leases_granted", Stat::LeasesGranted),
    ("cache_waits_saved", Stat::WaitsSaved),
    ("cache_stale_sets_refused", Stat::StaleSetsRefused),
    ("total_error_replies", Stat::ErrorReplies),
    ("total_reads_processed", Stat::Reads),
    ("io_uring_reads_processed", Stat::RingReads),
    ("total_writes_processed", Stat::Writes),
    ("client_query_buffer_limit_disconnections", Stat::InputLimitDisconnections),
    ("client_output_buffer_limit_disconnections", Stat::OutputLimitDisconnections),
    ("eventloop_cycles", Stat::Turns),
    ("sync_full", Stat::FullSyncs),
    ("sync_partial_ok", Stat::PartialSyncs),
    ("sync_partial_err", Stat::RefusedPartialSyncs),
];

fn stats(cx: &mut Context, report: &mut Report) {
    let (server, clients) = (cx.server, &cx.server.clients);
    let [commands, received, sent] = server.observatory.gauges.lock().rates();
    report.field("total_commands_processed", server.stats.total_commands());
    report.field("instantaneous_ops_per_sec", commands as u64);
    report.field("instantaneous_input_kbps", format_args!("{:.2}", received / 1024.0));
    report.field("instantaneous_output_kbps", format_args!("{:.2}", sent / 1024.0));
    for &(name, stat) in COUNTERS {
        report.field(name, server.stats.total(stat));
    }
    report.field("keyspace_hit_ratio", format_args!("{:.4}", server.stats.hit_ratio()));
    report.field("cache_leases", cx.db.lease_count());
    report.field("expire_cycle_cpu_milliseconds", server.stats.total(Stat::ExpiryMicros) / 1000);
    for (name, kind) in ["pubsub_channels", "pubsub_patterns", "pubsubshard_channels"]
        .into_iter()
        .zip(Subscription::ALL)
    {
        report.field(name, clients.pubsub.topic_count(kind));
    }
    for (name, total) in ["keys", "items", "prefixes"].into_iter().zip(clients.tracking.totals()) {
        report.field(format_args!("tracking_total_{name}"), total);
    }
    for (name, total) in
        ["auth", "cmd", "key", "channel"].into_iter().zip(server.access.denials.lock().totals)
    {
        report.field(format_args!("acl_access_denied_{name}"), total);
    }
    report.field("latest_fork_usec", 0);
    report.field("total_forks", 0);
    report.field("migrate_cached_sockets", 0);
    let (count, longest, sum) = server.observatory.slow_log.lock().totals;
    report.field("slowlog_commands_count", count);
    report.field(
        "slowlog_commands_time_ms_max",
        format_args!("{:.2}", longest.as_secs_f64() * 1000.0),
    );
    report.field("slowlog_commands_time_ms_sum", format_args!("{:.2}", sum.as_secs_f64() * 1000.0));
}

fn cpu(_: &mut Context, report: &mut Report) {
    let (user, kernel) = system::cpu_time();
    report.field("used_cpu_sys", format_args!("{:.6}", kernel.as_secs_f64()));
    report.field("used_cpu_user", format_args!("{:.6}", user.as_secs_f64()));
    report.field("used_cpu_sys_children", "0.000000");
    report.field("used_cpu_user_children", "0.000000");
}

fn command_stats(cx: &mut Context, report: &mut Report) {
    for command in cx.server.commands.all() {
        let totals = cx.server.stats.command(command.id);
        let (calls, micros, rejected, failed) =
            (totals.calls, totals.micros(), totals.rejected, totals.failed);
        if calls + rejected + failed > 0 {
            let mean = micros as f64 / calls.max(1) as f64;
            report.field(
                format_args!("cmdstat_{}", command.full_name),
                format_args!(
                    "calls={calls},usec={micros},usec_per_call={mean:.2},\
                     rejected_calls={rejected},failed_calls={failed}"
                ),
            );
        }
    }
}

fn error_stats(cx: &mut Context, report: &mut Report) {
    for (code, count) in cx.server.stats.errors() {
        report.field(format_args!("errorstat_{code}"), format_args!("count={count}"));
    }
}

fn latency_stats(cx: &mut Context, report: &mut Report) {
    for command in cx.server.commands.all().iter().filter(|_| cx.config.latency_tracking) {
        let totals = cx.server.stats.command(command.id);
        let figure = |&percent: &f64| {
            Some(format!("p{percent}={:.3}", totals.percentile(percent)?.as_secs_f64() * 1e6))
        };
        let figures: Vec<String> =
            cx.config.latency_tracking_info_percentiles.iter().filter_map(figure).collect();
        if !figures.is_empty() {
            report.field(
                format_args!("latency_percentiles_usec_{}", command.full_name),
                figures.join(","),
            );
        }
    }
}

fn keyspace(cx: &mut Context, report: &mut Report) {
    for (number, db) in cx.db.summarize().into_iter().filter(|(_, db)| db.keys > 0) {
        let (keys, expires, ttl, fields) =
            (db.keys, db.expiring, db.average_ttl(cx.db.now()), db.with_expiring_fields);
        report.field(
            format_args!("db{number}"),
            format_args!("keys={keys},expires={expires},avg_ttl={ttl},subexpiry={fields}"),
        );
    }
}

#[cfg(test)]
mod tests {
    use crate::testing::transcript;

    #[test]
    fn figures_follow_what_happened() {
        transcript(
            r#"
            SET a 1 EX 1000    => OK
            SET b 2            => OK
            CONFIG RESETSTAT   => OK
            MGET a b c         => ["1", "2", (nil)]
            GET                => (error) *
            INFO stats         => *keyspace_hits:2*keyspace_misses:1*
            INFO commandstats  => *cmdstat_get:calls=0,usec=0,usec_per_call=0.00,rejected_calls=1,failed_calls=0*
            INFO errorstats    => *errorstat_ERR:count=1*
            INFO keyspace      => *db0:keys=2,expires=1,*
            "#,
        );
    }
}
