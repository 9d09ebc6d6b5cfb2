//! GET and SET at other sizes, over other connections, and while the server has more to do.

use super::{GET, SET, Style, USUAL, Workload};
use crate::cli::bench::wire::Transport;

/// Each of a few clients sends one request at a time.
const BULKY: Workload = Workload { clients: |clients| clients / 6, pipeline: Some(1), ..USUAL };
const DURING_A_JOB: Workload =
    Workload { size: |keys| keys / 4, pipeline: Some(16), commands: &[SET], ..USUAL };

pub const WORKLOADS: &[Workload] = &[
    Workload { name: "values-8b", value_size: Some(8), ..USUAL },
    Workload { name: "values-1kb", size: |keys| keys / 8, value_size: Some(1 << 10), ..USUAL },
    Workload { name: "values-16kb", size: |keys| keys / 128, value_size: Some(16 << 10), ..BULKY },
    Workload { name: "values-256kb", size: |keys| keys >> 11, value_size: Some(1 << 18), ..BULKY },
    Workload { name: "values-4mb", size: |keys| keys >> 15, value_size: Some(4 << 20), ..BULKY },
    Workload { name: "keys-few", size: |keys| keys / 2000, ..USUAL },
    Workload { name: "keys-many", size: |keys| keys * 10, ..USUAL },
    Workload { name: "keys-zipf", style: Style::Zipf, ..USUAL },
    Workload { name: "keys-one", size: |_| 1, ..USUAL },
    Workload { name: "clients-one", clients: |_| 1, ..USUAL },
    Workload { name: "clients-many", clients: |clients| clients * 100, ..USUAL },
    Workload { name: "resp3", style: Style::Resp3, ..USUAL },
    Workload { name: "unix", transport: Transport::Unix, ..USUAL },
    Workload { name: "tls", transport: Transport::Tls, ..USUAL },
    Workload { name: "churn", pipeline: Some(1), commands: &[GET], style: Style::Churn, ..USUAL },
    // What `redis-cli --pipe` does: one client streams new keys without waiting.
    Workload {
        name: "pipe",
        size: |keys| keys * 10,
        clients: |_| 1,
        pipeline: Some(20_000),
        fill: &[],
        commands: &[SET],
        ..USUAL
    },
    Workload {
        name: "expiring",
        fill: &[],
        commands: &["SET key:{key} {value} PX 20"],
        style: Style::Lingering,
        ..USUAL
    },
    Workload {
        name: "evicting",
        directives: &[("maxmemory-policy", "allkeys-lru")],
        commands: &[SET],
        style: Style::Evicting,
        ..USUAL
    },
    Workload { name: "saving", style: Style::During("BGSAVE"), ..DURING_A_JOB },
    Workload {
        name: "rewriting",
        directives: &[("appendonly", "yes"), ("auto-aof-rewrite-percentage", "0")],
        style: Style::During("BGREWRITEAOF"),
        ..DURING_A_JOB
    },
];
