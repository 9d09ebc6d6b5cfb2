//! Larder as the master, the replica and the middle of a chain.

use std::env;
use std::path::Path;
use std::process::Command;

use super::*;
use crate::persistence::newest_writes;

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
    // A ping that the second never got would rightly rule out a partial sync.
    let quiet = "--repl-ping-replica-period 3600 --repl-timeout 7200";
    let [mut first, mut second, mut third] = programs.map(|program| Node::start(program, quiet));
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

fn with_peer(variable: &str, writes: fn(&str) -> String) {
    let peer = env::var_os(variable).unwrap_or_else(|| panic!("{variable} must name a server"));
    chain([&peer, LARDER.as_ref(), &peer], writes);
    chain([LARDER.as_ref(), &peer, LARDER.as_ref()], writes);
}

#[test]
#[ignore = "needs LARDER_TEST_ORACLE"]
fn with_redis() {
    with_peer("LARDER_TEST_ORACLE", all_writes);
}

#[test]
#[ignore = "needs LARDER_TEST_VALKEY"]
fn with_valkey() {
    with_peer("LARDER_TEST_VALKEY", common_writes);
}

#[test]
#[ignore = "needs LARDER_TEST_ORACLE"]
fn redis_cli_takes_a_backup() {
    let (mut node, folder) = (Node::larder(), tempfile::tempdir().unwrap());
    node.run(&all_writes("key"));
    let cli = Path::new(&env::var_os("LARDER_TEST_ORACLE").unwrap()).with_file_name("redis-cli");
    let port = node.process.port.to_string();
    let taken =
        Command::new(cli).args(["-p", &port, "--rdb", "dump.rdb"]).current_dir(&folder).output();
    assert!(taken.unwrap().status.success());
    assert_same(&Process::start(LARDER, folder.path(), "").content(), &node.process.content());
}
