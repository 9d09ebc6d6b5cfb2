//! Directives of Valkey and of older Redis, which files and flags may hold but `CONFIG` lacks.

use super::directive::Directive;

/// Valkey's names for directives in the table.
const RENAMED: [(&str, &str); 4] = [
    ("commandlog-execution-slower-than", "slowlog-log-slower-than"),
    ("commandlog-slow-execution-max-len", "slowlog-max-len"),
    ("primaryauth", "masterauth"),
    ("primaryuser", "masteruser"),
];

/// These tune what Larder lacks, so any value is skipped.
pub(super) const SKIPPED: &[&str] = &[
    "active-defrag-cycle-us",
    "availability-zone",
    "cluster-blacklist-ttl",
    "cluster-config-save-behavior",
    "cluster-manual-failover-timeout",
    "cluster-slot-migration-log-max-len",
    "commandlog-large-reply-max-len",
    "commandlog-large-request-max-len",
    "commandlog-reply-larger-than",
    "commandlog-request-larger-than",
    "dual-channel-replication-enabled",
    "events-per-io-thread",
    "extended-redis-compatibility",
    "io-threads-do-reads",
    "list-max-ziplist-entries",
    "list-max-ziplist-value",
    "lua-replicate-commands",
    "rdb-version-check",
    "rdma-bind",
    "rdma-completion-vector",
    "rdma-rx-size",
    "slot-migration-max-failover-repl-bytes",
];

/// These ask for a feature that Larder lacks, unless they have this value.
pub(super) const ONLY_AS: &[(&str, &str)] = &[
    ("cluster-announce-client-ipv4", ""),
    ("cluster-announce-client-ipv6", ""),
    ("cluster-announce-client-port", "0"),
    ("cluster-announce-client-tls-port", "0"),
    ("cluster-databases", "1"),
    ("gopher-enabled", "no"),
    ("hash-seed", ""),
    ("import-mode", "no"),
    ("log-format", "legacy"),
    ("log-timestamp-format", "legacy"),
    ("mptcp", "no"),
    ("rdma-port", "0"),
    ("repl-mptcp", "no"),
    ("tls-auto-reload-interval", "0"),
    ("unixsocketgroup", ""),
];

impl Directive {
    /// As [`find`](Self::find), for the name that starts a line.
    pub fn on_line(name: &[u8]) -> Option<&'static Directive> {
        let renamed = RENAMED.iter().find(|(other, _)| name.eq_ignore_ascii_case(other.as_bytes()));
        Directive::find(renamed.map_or(name, |(_, ours)| ours.as_bytes()))
    }
}
