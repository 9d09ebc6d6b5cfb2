//! Larder as the master, the replica and the middle of a chain.

use std::path::Path;
use std::process::Command;

use super::*;
use crate::persistence::{field_deadlines, newest_writes};

/// Writes that reach a replica in another form than they were sent.
const REWRITTEN: &str = r#"
    SADD drawn a b c d
    SPOP drawn 2
    SET timed v EX 1000
    GETEX timed EX 2000
    RPUSH queue a b
    BLMOVE queue other LEFT LEFT 0
    XADD log MAXLEN ~ 1 * a 1
    EVAL "redis.call('incr', 'n') redis.call('select', 5) redis.call('incr', 'n')" 0
    PUBLISH channel message
    MULTI
    INCR n
    SWAPDB 5 6
    EXEC
"#;

/// Each server follows the one before. Then the first two exchange roles, with no full sync.
fn chain(programs: [&OsStr; 3], writes: fn(&str) -> String) {
    let [mut first, mut second, mut third] = programs.map(|program| Node::start(program, ""));
    first.run(&writes("before"));
    second.run(&writes("dropped"));
    second.follow(&mut first);
    // The third joins a stream that has already selected its database.
    first.run("SELECT 3\nSET early 1");
    second.catch_up(&mut first);
    third.follow(&mut second);
    first.run("SELECT 3\nSET late 1\nSELECT 0");
    first.run(&(writes("after") + REWRITTEN));
    assert_eq!(first.ask("WAIT 1 60000"), "1");
    second.catch_up(&mut first);
    third.catch_up(&mut first);

    second.run("REPLICAOF NO ONE");
    let full_syncs = second.info("sync_full");
    second.run(&writes("promoted"));
    first.follow(&mut second);
    third.catch_up(&mut second);
    assert_eq!(second.info("sync_full"), full_syncs);
}

fn all_writes(prefix: &str) -> String {
    common_writes(prefix) + &newest_writes(prefix)
}

#[test]
fn with_larder() {
    chain([LARDER.as_ref(); 3], all_writes);
}

/// The steps of docs/replication.md: to Larder, back by a failover, and back by a full sync.
fn migrate_and_return(peer: &OsStr, writes: fn(&str) -> String) {
    let (mut old, mut larder) = (Node::start(peer, ""), Node::larder());
    old.run(&writes("old"));
    larder.follow(&mut old);
    for (round, prefix) in ["there", "back"].into_iter().enumerate() {
        let [from, to] = if round == 0 { [&mut old, &mut larder] } else { [&mut larder, &mut old] };
        eventually("a failover starts", || from.ask("FAILOVER") == "OK");
        eventually("the replica takes over", || to.info("role") == "master");
        to.run(&writes(prefix));
        from.catch_up(to);
    }
    assert_eq!((old.info("sync_full"), larder.info("sync_full")), ("1".into(), "0".into()));
    Node::start(peer, "").follow(&mut larder);
}

fn replicate_own_commands(peer: &OsStr) {
    let (mut larder, mut replica) = (Node::larder(), Node::start(peer, ""));
    replica.follow(&mut larder);
    let granted = larder.process.client.call(["CACHE.GET", "leased", "LEASE", "600000"]).unwrap();
    larder.run(&format!("CACHE.SET leased {} v EX 1000", granted.as_slice().unwrap()[1]));
    larder.run("SET spread v EX 1000 JITTER 10\nMSET page:1 v page:2 v\nCACHE.INVALIDATE page:*");
    replica.catch_up(&mut larder);
    assert_eq!(replica.ask("DBSIZE"), "2");
}

fn with_peer(peer: &OsStr, writes: fn(&str) -> String) {
    chain([peer, LARDER.as_ref(), peer], writes);
    chain([LARDER.as_ref(), peer, LARDER.as_ref()], writes);
    migrate_and_return(peer, writes);
    replicate_own_commands(peer);
}

#[test]
#[ignore = "needs LARDER_TEST_ORACLE"]
fn with_redis() {
    with_peer(&peer("LARDER_TEST_ORACLE"), all_writes);
}

#[test]
#[ignore = "needs LARDER_TEST_OLDER_REDIS"]
fn with_older_redis() {
    older_redis().iter().for_each(|redis| with_peer(redis, common_writes));
}

#[test]
#[ignore = "needs LARDER_TEST_VALKEY"]
fn with_valkey() {
    with_peer(&peer("LARDER_TEST_VALKEY"), |prefix| {
        common_writes(prefix) + &field_deadlines(prefix)
    });
}

#[test]
#[ignore = "needs LARDER_TEST_ORACLE and LARDER_TEST_VALKEY"]
fn redis_and_valkey_that_ask_together_each_get_a_snapshot_that_they_can_read() {
    let mut master = Node::larder();
    master.run(&(common_writes("key") + &field_deadlines("key")));
    master.run("CONFIG SET rdb-key-save-delay 20000\nBGSAVE");
    let mut replicas = ["LARDER_TEST_ORACLE", "LARDER_TEST_VALKEY"].map(|name| {
        Node::start(peer(name), &format!("--replicaof 127.0.0.1 {}", master.process.port))
    });
    eventually("both attach", || {
        master.ask("INCR n") != "0" && master.info("connected_slaves") == "2"
    });
    replicas.iter_mut().for_each(|replica| replica.catch_up(&mut master));
    assert_eq!(master.info("sync_full"), "2");
}

#[test]
#[cfg(all(feature = "bench", target_os = "linux"))]
fn the_benchmark_reports_each_measure() {
    let arguments = "bench replication --json --keys 100 --syncs 1 --rounds 1";
    let output = Command::new(LARDER).args(arguments.split(' ')).output().unwrap();
    let rows: Vec<serde_json::Value> = serde_json::from_slice(&output.stdout).unwrap();
    for (row, figure) in [(0, "seconds"), (1, "loaded_extra_percent"), (2, "ops_per_cpu_second")] {
        assert!(rows[row][figure].is_number(), "{figure}");
    }
}

#[test]
#[ignore = "needs LARDER_TEST_ORACLE"]
fn redis_cli_takes_a_backup_of_all_or_of_the_functions() {
    let (mut node, folder) = (Node::larder(), tempfile::tempdir().unwrap());
    node.run(&all_writes("key"));
    let cli = Path::new(&peer("LARDER_TEST_ORACLE")).with_file_name("redis-cli");
    let port = node.process.port.to_string();
    let restore = |option| {
        let taken = Command::new(&cli)
            .args(["-p", &port, option, "dump.rdb"])
            .current_dir(&folder)
            .output();
        assert!(taken.unwrap().status.success());
        Process::start(LARDER, folder.path(), "").content()
    };
    assert_same(&restore("--rdb"), &node.process.content());
    let functions = restore("--functions-rdb");
    node.run("FLUSHALL");
    assert_ne!(node.ask("FUNCTION LIST"), "[]");
    assert_same(&functions, &node.process.content());
}
