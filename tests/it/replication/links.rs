//! Links that break, stall or carry the wrong thing.

use std::io::{self, Read, Write};
use std::net::{Shutdown, TcpListener, TcpStream};
use std::{fs, thread};

use larder_resp::encode_request;

use super::*;
use crate::scale::rounds;

/// Points `replica` at a port on which the test answers.
fn intercept(replica: &mut Node) -> TcpListener {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    // Redis would send the snapshot over a second connection. Others do not know the directive.
    replica.ask("CONFIG SET repl-rdb-channel no");
    replica.run(&format!("REPLICAOF 127.0.0.1 {}", listener.local_addr().unwrap().port()));
    listener
}

/// Carries one connection to `master`, and cuts it after so many bytes from there.
fn relay(listener: &TcpListener, master: u16, bytes: u64) {
    let (near, far) =
        (listener.accept().unwrap().0, TcpStream::connect(("127.0.0.1", master)).unwrap());
    thread::scope(|scope| {
        scope.spawn(|| io::copy(&mut &near, &mut &far));
        io::copy(&mut (&far).take(bytes), &mut &near).unwrap();
        near.shutdown(Shutdown::Write).unwrap();
    });
}

/// Cuts full syncs, and then the stream, each after a random number of bytes.
fn cut_links(master: &OsStr, replica: &OsStr) {
    let [mut master, mut replica] = [master, replica].map(|program| Node::start(program, ""));
    let mut random = fastrand::Rng::with_seed(8);
    master.run(&(common_writes("new") + "DEBUG POPULATE 2000\nSAVE"));
    replica.run(&common_writes("old"));
    let size = fs::metadata(master.folder.path().join("dump.rdb")).unwrap().len();
    let (earlier, port) = (replica.process.content(), master.process.port);
    // The handshake, the snapshot, and the snapshot's last bytes.
    for range in [0..80, 0..size, size - 100..size].into_iter().cycle().take(rounds(3)) {
        let listener = intercept(&mut replica);
        relay(&listener, port, random.u64(range));
        assert_same(&replica.process.content(), &earlier);
    }
    replica.follow(&mut master);
    let full_syncs = master.info("sync_full");
    master.run("CONFIG SET repl-backlog-size 100mb");
    for round in 0..rounds(3) {
        let listener = intercept(&mut replica);
        master.run(&format!("MULTI{}EXEC", common_writes(&format!("whole{round}"))));
        master.run(&common_writes(&format!("loose{round}")));
        relay(&listener, port, random.u64(..150_000));
    }
    replica.follow(&mut master);
    assert_eq!(master.info("sync_full"), full_syncs);
}

#[test]
fn a_cut_sync_keeps_earlier_data_and_a_cut_stream_goes_on() {
    cut_links(LARDER.as_ref(), LARDER.as_ref());
}

#[test]
#[ignore = "needs LARDER_TEST_ORACLE, LARDER_TEST_VALKEY and LARDER_TEST_OLDER_REDIS"]
fn links_to_and_from_every_peer_are_cut() {
    for peer in
        [peer("LARDER_TEST_ORACLE"), peer("LARDER_TEST_VALKEY")].into_iter().chain(older_redis())
    {
        println!("{peer:?}");
        cut_links(&peer, LARDER.as_ref());
        cut_links(LARDER.as_ref(), &peer);
    }
}

/// Plays a master that sends `snapshot` and then `stream`.
fn serve(replica: &mut Node, snapshot: &[u8], stream: &[&str]) -> TcpStream {
    let mut link = Client::new(intercept(replica).accept().unwrap().0);
    while !link.receive().unwrap().to_string().contains("PSYNC") {
        link.stream().write_all(b"+OK\r\n").unwrap();
    }
    let mut bytes =
        format!("+FULLRESYNC {} 0\r\n${}\r\n", "a".repeat(40), snapshot.len()).into_bytes();
    bytes.extend(snapshot);
    stream
        .iter()
        .for_each(|line| encode_request(&mut bytes, split_words(line.as_bytes()).unwrap()));
    link.stream().write_all(&bytes).unwrap();
    link.stream().try_clone().unwrap()
}

#[test]
fn a_replica_refuses_a_damaged_snapshot_and_stops_at_an_unknown_command() {
    let mut replica = Node::larder();
    replica.run("SET from snapshot\nSAVE\nFLUSHALL\nSET earlier 1");
    let snapshot = fs::read(replica.folder.path().join("dump.rdb")).unwrap();
    let mut damaged = snapshot.clone();
    damaged[snapshot.len() - 10] ^= 1;
    io::copy(&mut serve(&mut replica, &damaged, &[]), &mut io::sink()).unwrap();
    assert_eq!(replica.ask("KEYS *"), r#"["earlier"]"#);

    let _link = serve(&mut replica, &snapshot, &["MULTI", "SET half 1", "JSON.SET k $ 1", "EXEC"]);
    eventually("it stops", || replica.info("master_link_stopped").contains("JSON.SET"));
    assert_eq!(replica.ask("KEYS *"), r#"["from"]"#);
    assert_eq!(replica.info("slave_priority"), "0");
}

#[test]
fn a_replica_that_does_not_read_is_dropped() {
    let mut master = Node::larder();
    master.run("CONFIG SET client-output-buffer-limit 'replica 1mb 0 0'");
    let mut stalled = TcpStream::connect(("127.0.0.1", master.process.port)).unwrap();
    stalled.write_all(b"SYNC\r\n").unwrap();
    eventually("it attaches", || master.info("connected_slaves") == "1");
    let value = vec![b'x'; 400_000];
    eventually("it is dropped", || {
        master.process.client.call([&b"SET"[..], b"k", &value]).unwrap();
        master.info("client_output_buffer_limit_disconnections") == "1"
    });
}

#[test]
fn a_replica_that_is_loading_is_kept_by_its_empty_lines() {
    let mut master = Node::start(LARDER, "--repl-timeout 2");
    let mut loading = TcpStream::connect(("127.0.0.1", master.process.port)).unwrap();
    loading.write_all(b"PSYNC ? -1\r\n").unwrap();
    for _ in 0..40 {
        loading.write_all(b"\n").unwrap();
        sleep(Duration::from_millis(100));
    }
    assert_eq!(master.info("connected_slaves"), "1");
    eventually("silence ends the link", || master.info("connected_slaves") == "0");
}

#[test]
fn writes_during_a_sync_wait_on_the_disk_and_all_arrive() {
    let [mut master, mut replica] = [Node::larder(), Node::larder()];
    master.run("SET k v\nCONFIG SET rdb-key-save-delay 2000000");
    replica.run(&format!("REPLICAOF 127.0.0.1 {}", master.process.port));
    eventually("the sync begins", || master.info("slave0").contains("send_bulk"));
    for n in 0..100 {
        master.run(&format!("SET k {}\nRPUSH order {n}", "x".repeat(50_000)));
    }
    assert!(master.info("mem_clients_slaves").parse::<usize>().unwrap() < 3_000_000);
    replica.catch_up(&mut master);
    assert_eq!(master.info("sync_full"), "1");
}
