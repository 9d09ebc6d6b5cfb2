//! Whichever thread panics, the server stops, and nothing half done is served, logged or saved.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::SeqCst;
use std::thread;
use std::time::Duration;

use larder_resp::{Client, split_words};

use super::Server;
use crate::commands::Context;
use crate::config::Config;
use crate::keyspace::{Event, Expiry};
use crate::log::Log;
use crate::persist::disk::simulated::{Crash, SimulatedDisk};

const MODES: [&[(&str, &str)]; 3] = [
    &[("save", "3600 1")],
    &[("appendonly", "yes")],
    &[("appendonly", "yes"), ("appendfsync", "always"), ("io-threads", "1")],
];

fn start(disk: &SimulatedDisk, mode: &[(&str, &str)]) -> Server {
    let mut config = Config { dir: "/data".into(), io_threads: 4, port: 0, ..Config::default() };
    let common = [("bind", "127.0.0.1"), ("enable-debug-command", "yes")];
    common.iter().chain(mode).for_each(|(name, value)| config.set(name, value).unwrap());
    Server::launch(config, Log::silent(), Arc::new(disk.clone()), Default::default(), true, true)
        .unwrap()
}

/// A server whose files say that `a` and `b` are "old".
fn start_with_data(mode: &[(&str, &str)]) -> (Server, SimulatedDisk) {
    let disk = SimulatedDisk::default();
    let server = start(&disk, mode);
    let setup = "MSET a old b old;SAVE;DEBUG SET-DISABLE-DENY-SCRIPTS 1";
    assert_eq!(last_reply(send(&server, setup), 3), "OK");
    (server, disk)
}

fn send(server: &Server, commands: &str) -> Client {
    let mut client = Client::connect(("127.0.0.1", server.port())).unwrap();
    client.stream().set_read_timeout(Some(Duration::from_secs(60))).unwrap();
    commands.split(';').for_each(|command| client.send(split_words(command.as_bytes()).unwrap()));
    client.flush().unwrap();
    client
}

fn last_reply(mut client: Client, count: usize) -> String {
    let replies =
        (0..count).map(|_| client.receive().map_or("(closed)".into(), |it| it.to_string()));
    replies.fold(String::new(), |_, reply| reply)
}

#[track_caller]
fn assert_old_data_after_restart(disk: &SimulatedDisk, mode: &[(&str, &str)]) {
    let server = start(&disk.crashed(Crash::Kill), mode);
    assert_eq!(last_reply(send(&server, "MGET a b copy"), 1), r#"["old", "old", (nil)]"#);
}

#[test]
fn a_panic_in_a_transaction_or_script_stops_the_server_and_keeps_none_of_it() {
    let script = |call| format!("EVAL \"redis.call('set','a','new') {call} return 1\" 0");
    let requests = [
        "MULTI;SET a new;DEBUG PANIC;SET b new;EXEC".into(),
        script("redis.call('debug','panic')"),
        script("pcall(redis.pcall,'debug','panic') redis.call('set','b','new')"),
        script("coroutine.resume(coroutine.create(function() redis.call('debug','panic') end))"),
    ];
    for mode in MODES {
        for request in &requests {
            let (server, disk) = start_with_data(mode);
            assert_eq!(last_reply(send(&server, request), request.split(';').count()), "(closed)");
            // Dropping a healthy server would save.
            drop(server);
            assert_old_data_after_restart(&disk, mode);
        }
    }
}

#[test]
fn clients_that_wait_for_the_keys_of_a_unit_that_panics_never_get_them() {
    let requests = [
        "GET a",
        "COPY a copy",
        "EVAL \"redis.call('set','b','new') return redis.pcall('get','a')\" 0",
        "SAVE",
        "SHUTDOWN SAVE",
    ];
    for mode in MODES {
        for request in requests {
            let (server, disk) = start_with_data(mode);
            let mut waiter = None;
            let outcome = catch_unwind(AssertUnwindSafe(|| {
                let mut cx = Context::new(&server.instance);
                let key = cx.db.key(b"a");
                cx.db.lock_key(key).unwrap();
                cx.db.set_string(key, b"new", Expiry::Clear, Event::NONE);
                waiter = Some(send(&server, request));
                // Time to reach the lock. One that is late is kept out all the same.
                thread::sleep(Duration::from_millis(20));
                panic!("a planted bug");
            }));
            assert!(outcome.is_err() && !server.wait());
            assert_eq!(last_reply(waiter.unwrap(), 1), "(closed)", "{request}");
            assert_old_data_after_restart(&disk, mode);
        }
    }
}

/// Has the next change that a thread of this name makes to the disk panic.
fn plant_in_thread(disk: &SimulatedDisk, name: Option<&str>) {
    let (name, is_spent) = (name.map(str::to_owned), AtomicBool::new(false));
    disk.before_each_change(move |_, _, _| {
        let is_struck = thread::current().name() == name.as_deref() && !is_spent.swap(true, SeqCst);
        assert!(!is_struck, "a planted bug");
        Ok(())
    });
}

#[test]
fn a_panic_on_a_background_thread_stops_the_server() {
    for (thread, mode, request) in [
        ("larder-save", MODES[0], "BGSAVE"),
        ("larder-save", MODES[1], "BGREWRITEAOF"),
        ("larder-sync", MODES[2], "SET a new"),
        ("larder-worker", MODES[0], "SAVE"),
    ] {
        let (server, disk) = start_with_data(mode);
        plant_in_thread(&disk, Some(thread));
        let client = send(&server, request);
        assert!(!server.wait(), "{thread}");
        // The write may be in the log, but was never acknowledged.
        assert!(!request.starts_with("SET") || last_reply(client, 1) == "(closed)");
    }
}

#[test]
fn a_panic_in_the_last_save_stops_the_server_and_spares_the_caller() {
    let (server, disk) = start_with_data(MODES[0]);
    plant_in_thread(&disk, thread::current().name());
    server.handle().request_shutdown(Default::default());
    assert!(!server.wait());
    assert_old_data_after_restart(&disk, MODES[0]);
}

#[test]
fn a_server_that_is_dropped_by_its_owners_panic_still_saves() {
    let (server, disk) = start_with_data(MODES[0]);
    let owner = thread::spawn(move || {
        last_reply(send(&server, "SET a new"), 1);
        panic!("a failing test");
    });
    assert!(owner.join().is_err());
    assert_eq!(last_reply(send(&start(&disk, MODES[0]), "GET a"), 1), r#""new""#);
}

#[test]
fn a_transaction_whose_script_is_cut_short_by_shutdown_leaves_nothing() {
    let mode = &[("appendonly", "yes"), ("busy-reply-threshold", "1")];
    let (server, disk) = start_with_data(mode);
    let mut other = send(&server, "PING");
    other.receive().unwrap();
    let client = send(&server, "MULTI;SET a new;EVAL 'while true do end' 0;SET b new;EXEC");
    while !other.call(["PING"]).unwrap().to_string().contains("BUSY") {}
    assert!(other.call(["SHUTDOWN", "NOSAVE"]).is_err() && server.wait());
    assert_eq!(last_reply(client, 5), "(closed)");
    assert_old_data_after_restart(&disk, mode);
}
