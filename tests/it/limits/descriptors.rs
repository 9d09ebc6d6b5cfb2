//! Very many connections, and too few descriptors, on io_uring and on mio.

use std::fs;
use std::net::TcpStream;
use std::thread::sleep;
use std::time::Duration;

use larder_resp::Client;

use crate::persistence::{LARDER, Process};
use crate::scale::rounds;
use crate::wire::{Line, PATIENCE, eventually};

fn on_both_loops(arguments: &str, test: impl Fn(&Process, Line)) {
    for uses_ring in ["yes", "no"] {
        let folder = tempfile::tempdir().unwrap();
        let arguments = format!("--io-threads 4 --io-uring {uses_ring} {arguments}");
        let server = Process::start(LARDER, folder.path(), &arguments);
        let mut client = connect(&server);
        assert_eq!(ping(&mut client), "PONG");
        test(&server, client);
    }
}

fn connect(server: &Process) -> Line {
    let socket = TcpStream::connect(("127.0.0.1", server.port)).unwrap();
    socket.set_read_timeout(Some(PATIENCE)).unwrap();
    Line(Client::new(socket))
}

fn open_files(server: &Process) -> usize {
    fs::read_dir(format!("/proc/{}/fd", server.child.id())).unwrap().count()
}

fn limit_files(server: &Process, count: u64) {
    let id = server.child.id().cast_signed();
    rlimit::prlimit(id, rlimit::Resource::NOFILE, Some((count, count)), None).unwrap();
}

fn ping(client: &mut Line) -> String {
    client.0.call(["PING"]).map_or("(closed)".into(), |reply| reply.to_string())
}

#[test]
fn a_crowd_is_served_and_leaves_no_descriptor_behind() {
    let count = rounds(1000).min(10_000);
    assert!(rlimit::increase_nofile_limit(20_000).unwrap() > count as u64 + 500);
    on_both_loops(&format!("--maxclients {}", count + 2), |server, mut observer| {
        let files_before = open_files(server);
        let mut crowd: Vec<_> = (0..count).map(|_| connect(server)).collect();
        let mut send_to_all = |words: &[&str]| {
            for client in &mut crowd {
                client.0.send(words);
                client.0.flush().unwrap();
            }
            if words[0] == "BLPOP" {
                eventually(|| observer.info("blocked_clients") == count as i64);
                observer.ask(format!("RPUSH q{}", " x".repeat(count)));
            }
            let replies = crowd.iter_mut().map(|client| client.0.receive().unwrap().to_string());
            replies.collect::<Vec<_>>()
        };
        (0..5).for_each(|_| drop(send_to_all(&["INCR", "n"])));
        assert!(send_to_all(&["BLPOP", "q", "0"]).iter().all(|reply| reply == r#"["q", "x"]"#));
        assert_eq!(observer.int("GET n"), 5 * count as i64);
        let refusal = connect(server).0.receive().unwrap().to_string();
        assert!(refusal.ends_with("max number of clients reached"), "{refusal}");
        drop(crowd);
        // Each worker keeps its ring.
        eventually(|| open_files(server) <= files_before + 4);
    });
}

#[test]
fn with_no_descriptor_left_the_server_rests_serves_its_clients_and_recovers() {
    on_both_loops("--appendonly yes", |server, mut client| {
        limit_files(server, 64);
        let mut crowd: Vec<_> = (0..64).map(|_| connect(server)).collect();
        eventually(|| open_files(server) >= 64);
        (1..=5).for_each(|count| assert_eq!(client.int("INCR n"), count));
        assert!(client.ask("SAVE").to_string().starts_with("(error)"));
        let turns = client.info("eventloop_cycles");
        sleep(Duration::from_millis(100));
        assert!(client.info("eventloop_cycles") - turns < 2000, "a worker spins");

        let mut last = crowd.pop().unwrap();
        drop(crowd);
        assert_eq!(ping(&mut last), "PONG");
        eventually(|| client.ask("SAVE").as_str() == Some("OK"));
    });
}

#[test]
fn maxclients_cannot_be_raised_until_saves_fail() {
    on_both_loops("--appendonly yes --maxclients 10", |server, mut client| {
        limit_files(server, 128);
        let refusal = client.ask("CONFIG SET maxclients 128").to_string();
        let room: usize = refusal.split_once("clients, try with ").unwrap().1.parse().unwrap();
        assert_eq!(client.ask(format!("CONFIG SET maxclients {room}")).as_str(), Some("OK"));
        let mut crowd: Vec<_> = (0..128).map(|_| connect(server)).collect();
        crowd.retain_mut(|client| (0..5).all(|_| ping(client) == "PONG"));
        assert_eq!(crowd.len() + 2, room);
        assert_eq!(client.ask("SAVE").as_str(), Some("OK"));
    });
}
