//! Bad input and slow clients hurt only themselves.

#[cfg(all(feature = "cli", target_os = "linux"))]
mod descriptors;
mod sizes;
mod slow_clients;

use std::io::{Read, Write};
use std::net::TcpStream;

use larder::Server;
use larder_resp::Value;

use crate::wire::{Line, socket, start};

/// All that the server sends before it closes the connection.
fn last_words(mut socket: TcpStream) -> String {
    let mut received = Vec::new();
    if let Err(error) = socket.read_to_end(&mut received) {
        assert_eq!(error.kind(), std::io::ErrorKind::ConnectionReset);
    }
    String::from_utf8(received).unwrap()
}

fn answer(server: &Server, request: &[u8]) -> String {
    let mut socket = socket(server);
    // The server may close the connection before it has read everything.
    let _ = socket.write_all(request);
    last_words(socket)
}

#[test]
fn a_malformed_request_ends_its_connection_after_the_earlier_replies() {
    let server = start(&[("proto-max-bulk-len", "1mb")]);
    assert_eq!(
        answer(&server, b"PING\r\n*1\r\nPING\r\nPING\r\n"),
        "+PONG\r\n-ERR Protocol error: expected '$', got 'P'\r\n"
    );
    assert_eq!(
        answer(&server, b"*1\r\n$1048577\r\n"),
        "-ERR Protocol error: invalid bulk length\r\n"
    );
    assert_eq!(Line::to(&server).int("DBSIZE"), 0);
}

#[test]
fn the_body_of_an_http_request_never_runs() {
    let server = start(&[]);
    for head in ["POST / HTTP/1.1", "GET / HTTP/1.1\r\nHost: here", "PUT /x HTTP/1.0"] {
        assert_eq!(answer(&server, format!("{head}\r\n\r\nSET planted 1\r\n").as_bytes()), "");
    }
    assert_eq!(Line::to(&server).int("DBSIZE"), 0);
}

#[test]
fn a_client_must_log_in_before_it_may_send_much() {
    let server = start(&[("requirepass", "secret")]);
    assert_eq!(
        answer(&server, b"*11\r\n"),
        "-ERR Protocol error: unauthenticated multibulk length\r\n"
    );
    assert_eq!(answer(&server, &[&b"*1\r\n$16000\r\n"[..], &[b'x'; 9000]].concat()), "");
    let long_set = format!("SET k {}", "x".repeat(100_000));
    assert_eq!(
        Line::to(&server).pipeline(["AUTH secret", &long_set, "STRLEN k"])[2],
        Value::Int(100_000)
    );
}

#[test]
fn maxclients_and_the_idle_timeout_hold() {
    let server = start(&[("maxclients", "1"), ("timeout", "1")]);
    let mut first = Line::to(&server);
    first.ask("PING");
    first.0.send(["BLPOP", "q", "0.5"]);
    first.0.flush().unwrap();
    assert_eq!(answer(&server, b""), "-ERR max number of clients reached\r\n");
    assert_eq!(first.0.receive().unwrap(), Value::NullArray);
    assert!(first.0.receive().is_err());
    assert_eq!(Line::to(&server).int("DBSIZE"), 0);
}

#[test]
fn no_command_panics_on_odd_arguments() {
    const WORDS: &str = " 0 1 -1 2 3 64 9223372036854775807 -9223372036854775808 4294967296 1e308 nan \
        -inf ( [ - + * $ > ~ 0-1 18446744073709551615 str list set hash zset stream \
        hll none g f";
    const LEFT_OUT: &str = "shutdown quit debug monitor sync psync replconf replicaof slaveof failover \
        migrate client hello config acl reset multi exec discard save bgsave \
        bgrewriteaof pfselftest command";
    const DATA: &[&str] = &[
        "MSET str 10 1 1",
        "RPUSH list 1 f g",
        "SADD set 1 f",
        "HSET hash f 1 g x",
        "ZADD zset 1 f 2 g",
        "XADD stream * f g",
        "XGROUP CREATE stream g 0",
        "PFADD hll f",
    ];
    let folder = tempfile::tempdir().unwrap();
    let server = start(&[("dir", folder.path().to_str().unwrap()), ("proto-max-bulk-len", "1mb")]);
    let (mut client, mut random) = (Line::to(&server), fastrand::Rng::with_seed(5));
    let odd: Vec<_> = WORDS.split(' ').collect();
    let names = client.ask("COMMAND LIST");
    let mut names: Vec<&str> =
        names.as_slice().unwrap().iter().map(|name| name.as_str().unwrap()).collect();
    names.retain(|name| {
        !name.ends_with("subscribe")
            && !LEFT_OUT.split(' ').any(|it| name.split('|').next() == Some(it))
    });
    names.sort_unstable();
    for name in names {
        // The command's own keywords come from its documentation.
        let docs = client.ask(format!("COMMAND DOCS {name}")).to_string();
        let keywords =
            docs.split("\"token\", \"").skip(1).map(|rest| rest.split('"').next().unwrap());
        let keywords: Vec<&str> = keywords.chain(["1"]).collect();
        client.pipeline(["FLUSHALL"].iter().chain(DATA));
        for _ in 0..150 {
            let count = random.usize(..9);
            let words = (0..count).map(|index| match random.u8(..3) {
                0 | 1 if index == 0 => *random.choice(&odd[odd.len() - 10..]).unwrap(),
                0 => keywords[random.usize(..keywords.len())],
                _ => *random.choice(&odd).unwrap(),
            });
            let request = name.split('|').chain(words).collect::<Vec<_>>().join(" ");
            // Inside a transaction, nothing blocks.
            assert_eq!(
                client.pipeline(["MULTI", &request, "EXEC", "SELECT 0"])[3].as_str(),
                Some("OK"),
                "{request}"
            );
        }
    }
}
