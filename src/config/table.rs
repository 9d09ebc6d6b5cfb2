//! Every directive. To give one an effect, move its row to `effective` and add its help; to lift
//! a refusal, drop `.unsupported()`. Mark a start-up directive that Redis lacks `.own()`.
//! `UPDATE_DOCS=1 cargo test manual` then rewrites the docs.

use std::path::PathBuf;

use super::directive::{Access, Directive, Section, dashed, directives};
use super::syntax::*;
use super::values::*;

pub(super) const MAX_IO_THREADS: i128 = 128;
const MEGABYTE: i128 = 1 << 20;
const PORT: Int = Int(0, 65535);
const ANY_INT: Int = Int(-INT - 1, INT);
const WRONG_COUNT: &str = "wrong number of arguments";

directives! {
    effective {
        "Network" {
            bind: Vec<String> = "", Words(16, "Too many bind addresses specified."),
                "Addresses to listen on; a leading `-` makes one optional. Unset: loopback, or every address if `requirepass` is set or `protected-mode` is off.";
            port: u16 = "6379", PORT, "TCP port; 0 turns TCP off.";
            metrics_port: u16 = "0", PORT, "Port for Prometheus metrics, on the `bind` addresses; 0 turns them off.".immutable().own();
            protected_mode: bool = "yes", YesNo,
                "Turn away clients from other machines while the default user has no password.";
            unixsocket: Option<PathBuf> = "", OptionalPath, "Unix socket to listen on.".immutable();
            unixsocketperm: u32 = "0", Permissions,
                "Permissions of the Unix socket; 0 leaves them to the umask.".immutable();
            tcp_backlog: usize = "511", Int(0, INT),
                "Connections that may wait to be accepted.".immutable();
            tcp_keepalive: u64 = "300", Int(0, INT),
                "Seconds of silence before TCP probes a client; 0 never probes.";
            timeout: u64 = "0", Int(0, INT), "Seconds after which an idle client is closed; 0 never.";
            io_threads: usize = "", Int(1, MAX_IO_THREADS),
                "Worker threads, which also run commands. Unset: one fewer than the cores, at least one.".immutable();
            io_uring: bool = "yes", YesNo,
                "Serve busy connections through io_uring, where the kernel allows it (Linux 6.15 or later).".immutable().own();
        }
        "Clients" {
            maxclients: usize = "10000", Int(1, u32::MAX as i128), "Most clients connected at once.";
            proto_max_bulk_len: usize = "512mb", Size(MEGABYTE, LONG), "Longest argument or string value.";
            client_query_buffer_limit: usize = "1gb", Size(MEGABYTE, LONG),
                "Most unprocessed input that one client may hold.";
            client_output_buffer_limit: OutputLimits =
                "normal 0 0 0 replica 256mb 64mb 60 pubsub 32mb 8mb 60", Typed,
                "Close a client whose unread output passes the hard limit, or stays past the soft one for so many seconds.";
            maxmemory_clients: ClientMemoryLimit = "0", Typed,
                "Close the largest clients when all client buffers together pass this; 0 never.";
            tracking_table_max_keys: usize = "1000000", Int(0, LONG),
                "Most keys remembered for client-side caching; 0 is no limit.";
            notify_keyspace_events: EventClasses = "", Typed, "Keyspace notifications to publish.";
        }
        "Process" {
            daemonize: bool = "no", YesNo, "Detach from the terminal.".immutable();
            supervised: Supervisor = "no", Typed, "Service manager to tell when the server is ready.".immutable();
            pidfile: Option<PathBuf> = "", OptionalPath, "File that holds the process id while the server runs.".immutable();
            logfile: Option<PathBuf> = "", OptionalPath, "File to log to. Unset: standard output.".immutable();
            loglevel: LogLevel = "notice", Typed, "Least important kind of line to log.";
            syslog_enabled: bool = "no", YesNo, "Log to the system's logger as well.".immutable();
            syslog_ident: Vec<u8> = "redis", Text, "Name that those lines carry.".immutable();
            syslog_facility: Facility = "local0", Typed, "Their facility.".immutable();
            databases: usize = "16", Int(1, INT), "Number of databases.".immutable();
            hz: usize = "10", Clamped(1, 500), "Rounds of background work per second.";
            shutdown_timeout: u64 = "10", Int(0, INT), "Seconds that a shutdown waits for replicas to catch up.";
            shutdown_on_sigint: ShutdownFlags = "default", Typed, "Options of the SHUTDOWN that SIGINT causes.";
            shutdown_on_sigterm: ShutdownFlags = "default", Typed, "Options of the SHUTDOWN that SIGTERM causes.";
        }
        "Memory" {
            maxmemory: usize = "0", Size(0, UNSIGNED_LONG), "Memory for data; 0 is no limit.";
            maxmemory_policy: EvictionPolicy = "noeviction", Typed, "Which keys make room at `maxmemory`.";
            maxmemory_samples: usize = "5", Int(1, 64), "Keys compared for each eviction.";
            lfu_log_factor: usize = "10", Int(0, INT), "How slowly a key's use counter climbs.";
            lfu_decay_time: usize = "1", Int(0, INT), "Idle minutes that take one off a key's use counter; 0 never.";
        }
        "Persistence" {
            dir: PathBuf = "", Folder, "Folder for data files, and the start of relative paths. Unset: the working directory.".protected();
            save: Vec<SavePoint> = "3600 1 300 100 60 10000", Typed,
                "Take a snapshot after so many seconds with at least so many changes; `\"\"` never.";
            dbfilename: String = "dump.rdb", BareName("dbfilename", "filename"), "Name of the snapshot.".protected();
            rdbcompression: bool = "yes", YesNo, "Compress long strings in snapshots.";
            rdbchecksum: bool = "yes", YesNo, "Write and verify the snapshot's checksum.".immutable();
            stop_writes_on_bgsave_error: bool = "yes", YesNo, "Refuse writes while snapshots fail.";
            appendonly: bool = "no", YesNo, "Log every write to the append-only file.";
            appendfsync: AppendFsync = "everysec", Typed, "When the append-only file is synced to disk.";
            appendfilename: String = "appendonly.aof", BareName("appendfilename", "filename"),
                "Prefix of the append-only files' names.".immutable();
            appenddirname: String = "appendonlydir", BareName("appenddirname", "dirname"),
                "Folder of the append-only files, inside `dir`.".immutable();
            auto_aof_rewrite_percentage: usize = "100", Int(0, INT),
                "Growth since the last rewrite that starts another; 0 never.";
            auto_aof_rewrite_min_size: usize = "64mb", Size(0, LONG), "Size below which no rewrite starts by itself.";
            aof_load_truncated: bool = "yes", YesNo, "Start even if the append-only file ends in mid-command.";
            aof_load_corrupt_tail_max_size: usize = "0", Int(0, LONG),
                "Bytes of damaged tail that start-up may drop from the append-only file.";
            aof_timestamp_enabled: bool = "no", YesNo, "Note the time in the append-only file.";
            no_appendfsync_on_rewrite: bool = "no", YesNo, "Skip syncs while a snapshot or rewrite runs.";
            rdb_key_save_delay: i64 = "0", ANY_INT, "For tests: microseconds to wait after saving each key.".hidden();
        }
        "Replication and cluster" {
            replicaof: Vec<String> = "", Words(2, WRONG_COUNT),
                "Host and port of the master to follow.".immutable().alias("slaveof");
            masterauth: Vec<u8> = "", Text,
                "Password to give the master.".secret();
            masteruser: Vec<u8> = "", Text,
                "User to log in to the master as.".secret();
            replica_read_only: bool = "yes", YesNo,
                "Refuse clients' writes on a replica.".alias("slave-read-only");
            replica_serve_stale_data: bool = "yes", YesNo,
                "Answer reads while the link to the master is down.".alias("slave-serve-stale-data");
            replica_priority: usize = "100", Int(0, INT),
                "Sentinel promotes the lowest first, and never 0.".alias("slave-priority");
            replica_announced: bool = "yes", YesNo,
                "Let Sentinel show this replica to clients.";
            replica_announce_ip: Vec<u8> = "", Text,
                "Address that the master lists for this replica.".alias("slave-announce-ip");
            replica_announce_port: u16 = "0", PORT,
                "Port that the master lists for this replica.".alias("slave-announce-port");
            min_replicas_to_write: usize = "0", Int(0, INT),
                "Refuse writes with fewer prompt replicas than this.".alias("min-slaves-to-write");
            min_replicas_max_lag: u64 = "10", Int(0, INT),
                "Seconds of silence after which a replica is not prompt.".alias("min-slaves-max-lag");
            repl_backlog_size: usize = "1mb", Size(1, LONG),
                "Bytes of recent writes kept for replicas that reconnect.";
            repl_backlog_ttl: u64 = "3600", Int(0, LONG),
                "Seconds without a replica until the backlog is freed; 0 never.";
            repl_ping_replica_period: u64 = "10", Int(1, INT),
                "Seconds between pings to replicas.".alias("repl-ping-slave-period");
            repl_timeout: u64 = "60", Int(1, INT),
                "Seconds of silence that end a link.";
            tls_replication: bool = "no", YesNo,
                "Connect to the master with TLS.";
            tls_client_cert_file: Option<PathBuf> = "", OptionalPath,
                "Certificate to show the master, if not `tls-cert-file`.";
            tls_client_key_file: Option<PathBuf> = "", OptionalPath,
                "Its private key.";
            cluster_announce_ip: Vec<u8> = "", Text,
                "Address that cluster clients are sent to.";
            cluster_announce_hostname: Vec<u8> = "", Text,
                "Host name that they are sent to instead, if preferred.";
            cluster_preferred_endpoint_type: &'static str = "ip", OneOf(&["ip", "hostname", "unknown-endpoint"]),
                "With `hostname`, that name is preferred.";
            cluster_announce_port: u16 = "0", PORT,
                "Port that cluster clients are sent to.";
            cluster_announce_tls_port: u16 = "0", PORT,
                "The same, for TLS clients.";
            cluster_enabled: bool = "no", ClusterMode, "Whether this one node acts as a whole cluster.".immutable();
        }
        "Data types" {
            hash_max_listpack_entries: usize = "512", Int(0, LONG),
                "Most fields in a packed hash.".alias("hash-max-ziplist-entries");
            hash_max_listpack_value: usize = "64", Size(0, LONG),
                "Longest field or value in a packed hash.".alias("hash-max-ziplist-value");
            list_max_listpack_size: i64 = "-2", ANY_INT,
                "Elements in one node of a list, or -1 to -5 for nodes of 4 to 64 KB.".alias("list-max-ziplist-size");
            set_max_intset_entries: usize = "512", Int(0, LONG), "Most members in a packed set of integers.";
            set_max_listpack_entries: usize = "128", Int(0, LONG), "Most members in any other packed set.";
            set_max_listpack_value: usize = "64", Int(0, LONG), "Longest member in a packed set.";
            zset_max_listpack_entries: usize = "128", Int(0, LONG),
                "Most members in a packed sorted set.".alias("zset-max-ziplist-entries");
            zset_max_listpack_value: usize = "64", Size(0, LONG),
                "Longest member in a packed sorted set.".alias("zset-max-ziplist-value");
            hll_sparse_max_bytes: usize = "3000", Size(0, LONG), "Largest sparse HyperLogLog.";
            stream_node_max_bytes: usize = "4096", Size(0, LONG), "Largest node of a stream; 0 is no limit.";
            stream_node_max_entries: usize = "100", Int(0, LONG), "Most entries in a node of a stream; 0 is no limit.";
            stream_idmp_duration: u64 = "100", Int(1, 86400), "Seconds that a stream remembers an idempotent id.";
            stream_idmp_maxsize: usize = "100", Int(1, 10000), "Idempotent ids that a stream remembers per producer.";
        }
        "Scripts" {
            busy_reply_threshold: u64 = "5000", Int(0, LONG),
                "Milliseconds that a script runs before other clients get BUSY; 0 never.".alias("lua-time-limit");
        }
        "Access" {
            requirepass: Vec<u8> = "", Text, "Password of the default user.".secret();
            aclfile: Option<PathBuf> = "", OptionalPath, "File of users.".immutable();
            acl_pubsub_default: DefaultChannels = "resetchannels", Typed, "Channels that a new user may use.";
            acllog_max_len: usize = "128", Int(0, LONG), "Entries kept by ACL LOG.";
            enable_debug_command: Allowance = "no", Typed, "Who may run DEBUG.".immutable();
            test_mode: bool = "no", YesNo, "Allow CLOCK and FAULT. On in an embedded server and under `larder exec`.".immutable().own();
            enable_protected_configs: Allowance = "no", Typed, "Who may change protected directives.".immutable();
            enable_module_command: Allowance = "no", Typed, "Who may run MODULE LOAD, which always fails.".immutable();
        }
        "TLS" {
            tls_port: u16 = "0", PORT, "TLS port; 0 turns TLS off.";
            tls_cert_file: Option<PathBuf> = "", OptionalPath, "The server's certificate chain, as PEM.";
            tls_key_file: Option<PathBuf> = "", OptionalPath, "The server's private key, as PEM.";
            tls_key_file_pass: Vec<u8> = "", Text, "Passphrase of the private key.".secret().unsupported();
            tls_ca_cert_file: Option<PathBuf> = "", OptionalPath, "Authorities that sign client certificates, as PEM.";
            tls_ca_cert_dir: Option<PathBuf> = "", OptionalPath, "Folder of such authorities.";
            tls_auth_clients: ClientCertificates = "yes", Typed, "Whether clients must present a certificate.";
            tls_auth_clients_user: CertificateUser = "off", Typed, "Certificate field that names the client's user.";
            tls_protocols: Vec<u8> = "", Text, "TLS versions to allow, such as `\"TLSv1.2 TLSv1.3\"`.";
            tls_ciphers: Vec<u8> = "", Text, "Ciphers to allow in TLS 1.2.";
            tls_ciphersuites: Vec<u8> = "", Text, "Cipher suites to allow in TLS 1.3.";
            tls_prefer_server_ciphers: bool = "no", YesNo, "Choose the cipher by the server's order.";
            tls_session_caching: bool = "yes", YesNo, "Let clients resume TLS sessions.";
            tls_session_cache_size: usize = "20480", Int(0, INT), "TLS sessions remembered.";
        }
        "Monitoring" {
            slowlog_log_slower_than: i64 = "10000", Int(-1, LONG),
                "Microseconds from which a command enters the slow log; -1 never.";
            slowlog_max_len: usize = "128", Int(0, LONG), "Entries kept in the slow log.";
            slowlog_entry_max_argc: usize = "32", Int(2, INT), "Arguments kept in a slow log entry.";
            slowlog_entry_max_string_len: usize = "128", Int(1, LONG), "Bytes kept of each such argument.";
            latency_monitor_threshold: u64 = "0", Int(0, LONG),
                "Milliseconds from which LATENCY records an event; 0 never.";
            latency_tracking: bool = "yes", YesNo, "Keep a latency histogram for each command.";
            latency_tracking_info_percentiles: Vec<f64> = "50 99 99.9", Percentiles, "Percentiles in INFO latencystats.";
        }
    }
    no_effect {
        "Memory management" {
            activedefrag: bool = "no", YesNo;
            active_defrag_cycle_max: i64 = "25", Int(1, 99);
            active_defrag_cycle_min: i64 = "1", Int(1, 99);
            active_defrag_ignore_bytes: usize = "100mb", Size(1, LONG);
            active_defrag_max_scan_fields: i64 = "1000", Int(1, LONG);
            active_defrag_threshold_lower: i64 = "10", Int(0, 1000);
            active_defrag_threshold_upper: i64 = "100", Int(0, 1000);
            active_expire_effort: i64 = "1", Int(1, 10);
            activerehashing: bool = "yes", YesNo;
            disable_thp: bool = "yes", YesNo, .immutable();
            jemalloc_bg_thread: bool = "yes", YesNo;
            key_memory_histograms: bool = "no", YesNo;
            lazyfree_lazy_eviction: bool = "no", YesNo;
            lazyfree_lazy_expire: bool = "no", YesNo;
            lazyfree_lazy_server_del: bool = "no", YesNo;
            lazyfree_lazy_user_del: bool = "no", YesNo;
            lazyfree_lazy_user_flush: bool = "no", YesNo;
            list_compress_depth: i64 = "0", Int(0, INT);
            maxmemory_eviction_tenacity: i64 = "10", Int(0, 100);
        }
        "Process and event loop" {
            always_show_logo: bool = "no", YesNo, .immutable();
            aof_rewrite_cpulist: Vec<u8> = "", Text, .immutable().alias("aof_rewrite_cpulist");
            bgsave_cpulist: Vec<u8> = "", Text, .immutable().alias("bgsave_cpulist");
            bio_cpulist: Vec<u8> = "", Text, .immutable().alias("bio_cpulist");
            server_cpulist: Vec<u8> = "", Text, .immutable().alias("server_cpulist");
            crash_log_enabled: bool = "yes", YesNo;
            crash_memcheck_enabled: bool = "yes", YesNo;
            dynamic_hz: bool = "yes", YesNo;
            hide_user_data_from_log: bool = "no", YesNo;
            ignore_warnings: Vec<u8> = "", Text;
            locale_collate: Vec<u8> = "", Text;
            lookahead: i64 = "16", Int(1, INT);
            lua_enable_deprecated_api: bool = "no", YesNo, .immutable().hidden().unsupported();
            max_new_connections_per_cycle: i64 = "10", Int(1, 1000);
            max_new_tls_connections_per_cycle: i64 = "1", Int(1, 1000);
            oom_score_adj: &'static str = "no", OneOf(&["no", "yes", "relative", "absolute"]);
            oom_score_adj_values: Vec<String> = "0 200 800", Words(3, WRONG_COUNT);
            prefetch_batch_max_size: i64 = "16", Int(0, 128), .hidden();
            proc_title_template: Vec<u8> = "{title} {listen-addr} {server-mode}", Text;
            set_proc_title: bool = "yes", YesNo, .immutable();
            socket_mark_id: i64 = "0", Int(0, LONG), .immutable().unsupported();
            tls_dh_params_file: Vec<u8> = "", Text;
            tls_session_cache_timeout: i64 = "300", Int(0, INT);
            use_exit_on_panic: bool = "no", YesNo, .hidden();
            watchdog_period: i64 = "0", Int(0, INT), .hidden();
        }
        "Saving and loading" {
            aof_disable_auto_gc: bool = "no", YesNo, .hidden();
            aof_rewrite_incremental_fsync: bool = "yes", YesNo;
            aof_use_rdb_preamble: bool = "yes", YesNo;
            key_load_delay: i64 = "0", ANY_INT, .hidden();
            loading_process_events_interval_bytes: i64 = "524288", Int(1024, INT), .hidden();
            rdb_save_incremental_fsync: bool = "yes", YesNo;
            sanitize_dump_payload: &'static str = "no", OneOf(&["no", "yes", "clients"]);
        }
        "Arrays and vector sets" {
            array_slice_size: i64 = "4096", Int(256, 65536);
            array_sparse_kmax: i64 = "10", Int(0, 256);
            array_sparse_kmin: i64 = "5", Int(0, 256);
            vset_force_single_threaded_execution: bool = "no", YesNo;
        }
        "Replication" {
            bind_source_addr: Vec<u8> = "", Text;
            propagation_error_behavior: &'static str = "ignore", OneOf(&["ignore", "panic", "panic-on-replicas"]);
            rdb_del_sync_files: bool = "no", YesNo;
            repl_disable_tcp_nodelay: bool = "no", YesNo;
            repl_diskless_load: &'static str = "disabled", OneOf(&["disabled", "on-empty-db", "swapdb", "flushdb"]);
            repl_diskless_sync: bool = "yes", YesNo;
            repl_diskless_sync_delay: u64 = "5", Int(0, INT);
            repl_diskless_sync_max_replicas: usize = "0", Int(0, INT);
            repl_rdb_channel: bool = "yes", YesNo, .hidden();
            replica_full_sync_buffer_limit: usize = "0", Size(0, LONG);
            replica_ignore_disk_write_errors: bool = "no", YesNo;
            replica_ignore_maxmemory: bool = "yes", YesNo, .alias("slave-ignore-maxmemory").unsupported();
            replica_lazy_flush: bool = "no", YesNo, .alias("slave-lazy-flush");
            tls_client_key_file_pass: Vec<u8> = "", Text, .secret();
        }
        "Cluster" {
            cluster_allow_pubsubshard_when_down: bool = "yes", YesNo;
            cluster_allow_reads_when_down: bool = "no", YesNo;
            cluster_allow_replica_migration: bool = "yes", YesNo;
            cluster_announce_bus_port: u16 = "0", PORT;
            cluster_announce_human_nodename: Vec<u8> = "", Text;
            cluster_compatibility_sample_ratio: i64 = "0", Int(0, 100);
            cluster_config_file: Vec<u8> = "nodes.conf", Text, .immutable();
            cluster_link_sendbuf_limit: usize = "0", Size(0, UNSIGNED_LONG);
            cluster_migration_barrier: i64 = "1", Int(0, INT);
            cluster_node_timeout: i64 = "15000", Int(0, LONG);
            cluster_ping_interval: i64 = "0", Int(0, LONG), .hidden();
            cluster_port: u16 = "0", PORT, .immutable();
            cluster_replica_no_failover: bool = "no", YesNo, .alias("cluster-slave-no-failover");
            cluster_replica_validity_factor: i64 = "10", Int(0, INT), .alias("cluster-slave-validity-factor");
            cluster_require_full_coverage: bool = "yes", YesNo;
            cluster_slot_migration_handoff_max_lag_bytes: usize = "1mb", Size(0, LONG);
            cluster_slot_migration_write_pause_timeout: i64 = "10000", Int(0, LONG);
            cluster_slot_stats_enabled: Vec<String> = "no", Words(3, WRONG_COUNT);
            tls_cluster: bool = "no", YesNo;
        }
    }
}
