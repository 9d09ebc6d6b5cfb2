//! Links that break, stall or carry the wrong thing.

use std::io::{self, Read, Write};
use std::net::{Shutdown, TcpListener, TcpStream};
use std::{fs, thread};

use larder_resp::{Client, encode_request};

use super::*;

/// Points `replica` at a port on which the test answers.
fn intercept(replica: &mut Node) -> TcpListener {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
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

#[test]
fn a_cut_sync_keeps_earlier_data_and_a_cut_stream_goes_on() {
    let ([mut master, mut replica], mut random) =
        ([Node::larder(), Node::larder()], fastrand::Rng::with_seed(8));
    master.run(&(common_writes("new") + "DEBUG POPULATE 2000"));
    replica.run(&common_writes("old"));
    let (earlier, port) = (replica.process.content(), master.process.port);
    for _ in 0..4 {
        let listener = intercept(&mut replica);
        relay(&listener, port, random.u64(..20_000));
        assert_same(&replica.process.content(), &earlier);
    }
    replica.follow(&mut master);
    let full_syncs = master.info("sync_full");
    for round in 0..4 {
        let listener = intercept(&mut replica);
        master.run(&format!("MULTI{}EXEC", common_writes(&format!("round{round}"))));
        relay(&listener, port, random.u64(..20_000));
    }
    replica.follow(&mut master);
    assert_eq!(master.info("sync_full"), full_syncs);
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
