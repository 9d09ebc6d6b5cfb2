//! The races that leases close, on four workers and a frozen clock.

use std::collections::HashSet;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::SeqCst;
use std::thread;

use larder::Server;
use larder_resp::Value;

use crate::wire::{Line, eventually, number, start};

fn frozen() -> (Server, Line) {
    let server = start(&[("test-mode", "yes")]);
    let mut line = Line::to(&server);
    assert_eq!(line.ask("CLOCK FREEZE").as_str(), Some("OK"));
    (server, line)
}

/// The value and the token.
#[track_caller]
fn pair(reply: Value) -> [Option<String>; 2] {
    let parts = reply.as_slice().unwrap_or_else(|| panic!("{reply} is no pair"));
    [0, 1].map(|index| parts[index].as_str().map(String::from))
}

#[track_caller]
fn token(reply: Value) -> String {
    let [_, token] = pair(reply);
    token.expect("a lease")
}

fn stores(line: &mut Line, token: &str) -> bool {
    line.ask(format!("CACHE.SET k {token} v PX 1000")).as_str() == Some("OK")
}

/// Blocks clients on the key `k`, one after another.
fn queue<const N: usize>(server: &Server, line: &mut Line, options: &str) -> [Line; N] {
    std::array::from_fn(|ahead| {
        let mut waiter = Line::to(server);
        waiter.0.send(format!("CACHE.GET k {options}").split(' ').collect::<Vec<_>>());
        waiter.0.flush().unwrap();
        eventually(|| line.info("blocked_clients") == ahead as i64 + 1);
        waiter
    })
}

#[test]
fn any_write_voids_the_lease_of_an_absent_key() {
    let (server, mut reader) = frozen();
    let mut writer = Line::to(&server);
    for write in [
        "DEL k",
        "UNLINK k",
        "GETDEL k",
        "DELEX k",
        "DELEX k IFEQ v",
        "SET k new",
        "SET k new XX",
        "SET k new XX GET",
        "EXPIRE k 0",
        "RPUSH k a",
        "FLUSHDB",
        "FLUSHALL",
        "SWAPDB 0 1",
        "CACHE.INVALIDATE k*",
        "EVAL \"return redis.call('del', 'k')\" 0",
    ] {
        let token = token(reader.ask("CACHE.GET k WAIT 0"));
        writer.ask(write);
        assert!(!stores(&mut reader, &token), "{write}");
        writer.ask("FLUSHALL");
    }
    let token = token(reader.ask("CACHE.GET k"));
    writer.pipeline(["GET k", "TOUCH k", "DEL j", "SELECT 1", "DEL k", "FLUSHDB"]);
    assert!(stores(&mut reader, &token));
    assert!(!stores(&mut reader, &token));
}

#[test]
fn the_oldest_waiter_inherits_and_the_rest_get_its_value() {
    let (server, mut line) = frozen();
    let mut held = token(line.ask("CACHE.GET k LEASE 5000"));
    let mut waiters = queue::<7>(&server, &mut line, "LEASE 100 WAIT 60000").into_iter();
    for ending in ["release", "CLOCK ADVANCE 101", "DEL k", "CLOCK ADVANCE 101", "FLUSHALL"] {
        line.ask(ending.replace("release", &format!("CACHE.RELEASE k {held}")));
        assert_eq!(pair(line.ask("CACHE.GET k WAIT 0")), [None, None], "{ending}");
        assert!(!stores(&mut line, &held), "{ending}");
        held = token(waiters.next().unwrap().0.receive().unwrap());
    }
    assert!(stores(&mut line, &held));
    for mut waiter in waiters {
        assert_eq!(pair(waiter.0.receive().unwrap()), [Some("v".into()), None]);
    }
}

#[test]
fn waits_and_leases_run_out_unprompted() {
    let (server, mut line) = frozen();
    token(line.ask("CACHE.GET k"));
    let [mut waiter] = queue(&server, &mut line, "LEASE 10000");
    line.ask("CLOCK ADVANCE 5001");
    assert_eq!(pair(waiter.0.receive().unwrap()), [None, None]);
    eventually(|| line.info("blocked_clients") == 0);
    let [mut heir] = queue(&server, &mut line, "WAIT 60000");
    line.ask("CLOCK ADVANCE 5001");
    token(heir.0.receive().unwrap());
    line.ask("CLOCK ADVANCE 10001");
    eventually(|| line.info("cache_leases") == 0);
}

#[test]
fn one_caller_refreshes_and_neither_expiry_nor_eviction_stops_it() {
    let (_server, mut line) = frozen();
    for loss in ["CLOCK ADVANCE 500", "CONFIG SET maxmemory-policy allkeys-lru maxmemory 1"] {
        line.ask("SET k old PX 1000");
        assert_eq!(pair(line.ask("CACHE.GET k REFRESH 300")), [Some("old".into()), None]);
        line.ask("CLOCK ADVANCE 701");
        let token = token(line.ask("CACHE.GET k REFRESH 300"));
        assert_eq!(pair(line.ask("CACHE.GET k REFRESH 300")), [Some("old".into()), None]);
        line.ask(loss);
        assert_eq!(line.int("EXISTS k"), 0);
        line.ask("CONFIG SET maxmemory 0");
        assert!(stores(&mut line, &token), "{loss}");
    }
}

#[test]
fn no_reader_stores_a_row_from_before_a_delete() {
    let ((server, mut writer), row) = (frozen(), AtomicU64::new(0));
    thread::scope(|scope| {
        let read = || {
            let mut line = Line::to(&server);
            for _ in 0..300 {
                if let [_, Some(token)] = pair(line.ask("CACHE.GET k")) {
                    line.ask(format!("CACHE.SET k {token} {} EX 100", row.load(SeqCst)));
                }
            }
        };
        let readers: Vec<_> = (0..6).map(|_| scope.spawn(read)).collect();
        while !readers.iter().all(|reader| reader.is_finished()) {
            let version = row.fetch_add(1, SeqCst) + 1;
            writer.ask("DEL k");
            let cached = writer.ask("GET k");
            assert!(cached == Value::Null || number(&cached) == version as i64);
        }
    });
}

#[test]
fn jitter_spreads_deadlines_within_its_share() {
    let (_server, mut line) = frozen();
    let lifetimes: HashSet<i64> = (0..100)
        .map(|_| number(&line.pipeline(["SET k v PX 1000 JITTER 10", "PTTL k"])[1]))
        .collect();
    assert!(lifetimes.len() > 20 && lifetimes.iter().all(|ttl| (1000..=1100).contains(ttl)));
}

#[test]
fn stores_and_sliced_invalidations_reach_the_log() {
    let dir = tempfile::tempdir().unwrap();
    let server = start(&[("dir", dir.path().to_str().unwrap()), ("appendonly", "yes")]);
    let mut line = Line::to(&server);
    line.pipeline((0..10_000).map(|number| format!("SET {}:{number} v", number % 2)));
    assert_eq!(line.int("CACHE.INVALIDATE 0:*"), 5000);
    line.ask("SET after v");
    let token = token(line.ask("CACHE.GET k"));
    line.ask(format!("CACHE.SET k {token} v EX 1000 JITTER 50"));
    let deadline = line.int("PEXPIRETIME k");
    assert_eq!(line.ask("DEBUG LOADAOF").as_str(), Some("OK"));
    assert_eq!((line.int("DBSIZE"), line.int("PEXPIRETIME k")), (5002, deadline));
}
