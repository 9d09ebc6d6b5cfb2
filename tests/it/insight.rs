//! Seeing the cache: the metrics endpoint and `larder inspect`.

use std::io::{Read, Write};
use std::net::{TcpListener, TcpStream};

use larder::Server;

use crate::wire::{Line, PATIENCE};

#[test]
fn metrics_are_served_beside_a_silent_connection() {
    // Another test may take a port between its release and its use.
    let start = |_| {
        let port = TcpListener::bind("127.0.0.1:0").ok()?.local_addr().ok()?.port();
        Some((Server::builder().set("metrics-port", port.to_string()).start().ok()?, port))
    };
    let (server, port) = (0..10).find_map(start).unwrap();
    let _silent = TcpStream::connect(("127.0.0.1", port)).unwrap();
    let fetch = |request: &str| {
        let (mut socket, mut text) =
            (TcpStream::connect(("127.0.0.1", port)).unwrap(), String::new());
        socket.set_read_timeout(Some(PATIENCE)).unwrap();
        write!(socket, "{request} HTTP/1.1\r\nHost: localhost\r\n\r\n").unwrap();
        socket.read_to_string(&mut text).unwrap();
        text
    };
    Line::to(&server).pipeline(["SET a 1", "GET a", "CACHE.GET b", "CACHE.SET b x v EX 1"]);
    let page = fetch("GET /metrics?x=1");
    for line in [
        "HTTP/1.1 200 OK",
        "larder_keyspace_hit_ratio 0.5",
        "larder_keys 1",
        "larder_aof_unsynced_bytes 0",
        "larder_cache_leases_granted_total 1",
        "larder_cache_stale_sets_refused_total 1",
        "larder_command_duration_seconds_count{command=\"get\"} 1",
    ] {
        assert!(page.lines().any(|found| found == line), "{line} is not in {page}");
    }
    assert!(fetch("GET /").starts_with("HTTP/1.1 404"));
    assert!(fetch("POST /metrics").starts_with("HTTP/1.1 405"));
    assert!(fetch("HEAD /metrics").ends_with("\r\n\r\n"));
}

#[cfg(feature = "cli")]
#[test]
fn a_snapshot_is_summed_and_listed_and_a_torn_one_refused() {
    let dir = tempfile::tempdir().unwrap();
    let server = crate::wire::start(&[("dir", dir.path().to_str().unwrap()), ("test-mode", "yes")]);
    Line::to(&server).pipeline([
        "CLOCK SET 1000000",
        "SET shop:cart:1 abc EXAT 4102444800",
        "SET shop:cart:2 abc EXAT 4102444800",
        "SET old abc EXAT 5000",
        "RPUSH =list a",
        "SAVE",
    ]);
    let path = dir.path().join("dump.rdb");
    let inspect = |flags: &[&str]| {
        let mut command = std::process::Command::new(env!("CARGO_BIN_EXE_larder"));
        let output = command.arg("inspect").arg(&path).args(flags).output().unwrap();
        output.status.success().then(|| String::from_utf8(output.stdout).unwrap())
    };
    let summary = inspect(&[]).unwrap().split_whitespace().collect::<Vec<_>>().join(" ");
    for part in ["1 with no TTL, 1 already expired", "2 28 0 0 shop:cart", "2 28 0 0 2100-01-01"] {
        assert!(summary.contains(part), "{part} is not in {summary}");
    }
    let csv = inspect(&["--csv"]).unwrap();
    assert!(csv.contains("\n0,\"shop:cart:1\",\"shop:cart\",string,14,4102444800000\n"), "{csv}");
    assert!(csv.contains(r#""\x3dlist""#), "{csv}");
    let rows = inspect(&["--json"]).unwrap();
    let rows = rows.lines().map(|row| serde_json::from_str::<serde_json::Value>(row).unwrap());
    assert_eq!(rows.filter(|row| row["type"] == "string").count(), 3);

    let whole = std::fs::read(&path).unwrap();
    std::fs::write(&path, &whole[..whole.len() - 12]).unwrap();
    assert_eq!(inspect(&[]), None);
}
