//! Servers that go on in the replication stream from their snapshot.

use super::*;

/// Saves and stops, and starts `program` in the same folder.
fn restart(mut node: Node, program: &OsStr, arguments: &str) -> Node {
    node.process.shut_down("SAVE");
    Node::start_in(node.folder, program, arguments)
}

/// Restarts the replica, and then the master, each as `successor`. Neither needs a full sync.
fn restart_both(program: &OsStr, successor: &OsStr) {
    let [mut master, mut replica] = [program; 2].map(|program| Node::start(program, ""));
    replica.follow(&mut master);
    master.run(&common_writes("first"));
    master.run("SELECT 3\nSET rescued 1 PX 1000000\nWAIT 1 0");
    replica.process.shut_down("SAVE");
    // The stream does not select this database again.
    master.run("PERSIST rescued");
    let arguments = format!("--replicaof 127.0.0.1 {}", master.process.port);
    let mut replica = Node::start_in(replica.folder, successor, &arguments);
    replica.catch_up(&mut master);
    assert_eq!(
        (master.info("sync_full"), master.info("sync_partial_ok")),
        ("1".into(), "1".into())
    );

    master.run("DEBUG SET-ACTIVE-EXPIRE 0\nSELECT 4\nSET lapsing 1 PX 1");
    sleep(Duration::from_millis(5));
    let mut master = restart(master, successor, "");
    master.run(&common_writes("second"));
    replica.follow(&mut master);
    assert_eq!((master.info("sync_full"), replica.info("db4")), ("0".into(), "".into()));
}

#[test]
fn a_restart_needs_no_full_sync() {
    restart_both(LARDER.as_ref(), LARDER.as_ref());
}

#[test]
#[ignore = "needs LARDER_TEST_ORACLE and LARDER_TEST_VALKEY"]
fn nor_does_a_restart_as_another_server() {
    for peer in ["LARDER_TEST_ORACLE", "LARDER_TEST_VALKEY"].map(peer) {
        restart_both(&peer, LARDER.as_ref());
        restart_both(LARDER.as_ref(), &peer);
    }
}

#[test]
fn a_replica_that_is_ahead_of_a_crashed_masters_snapshot_syncs_in_full() {
    let [mut master, mut replica] = pair();
    master.run("SET saved 1\nSAVE\nSET lost 1\nWAIT 1 0");
    drop(master.process);
    let mut master = Node::start_in(master.folder, LARDER, "");
    // The new history passes the replica's offset.
    master.run(&common_writes("later"));
    replica.follow(&mut master);
    assert_eq!((master.info("sync_full"), replica.ask("EXISTS lost")), ("1".into(), "0".into()));
}
