//! What mio and io_uring must do alike. Where the kernel has no io_uring, both runs use mio.

use std::io::{Read, Write};
use std::net::Shutdown;

use larder::Server;
use larder_resp::{Value, encode_request};

use crate::wire::{Line, eventually, start, together};

fn on_both_loops(test: impl Fn(&Server)) {
    for io_uring in ["yes", "no"] {
        let server = start(&[("io-uring", io_uring), ("io-threads", "1")]);
        test(&server);
        let ring_reads = Line::to(&server).info("io_uring_reads_processed");
        assert!(io_uring == "yes" || ring_reads == 0);
    }
}

/// Makes enough short requests for the connection to move to the ring.
fn warm_up(line: &mut Line) {
    (0..40).for_each(|_| assert_eq!(line.ask("PING").as_str(), Some("PONG")));
}

fn warm(server: &Server) -> Line {
    let mut line = Line::to(server);
    warm_up(&mut line);
    line
}

fn random_bytes(random: &mut fastrand::Rng, len: usize) -> Vec<u8> {
    let mut bytes = vec![0; len];
    random.fill(&mut bytes);
    bytes
}

#[test]
fn bytes_keep_their_order_as_traffic_turns_from_short_to_long_and_back() {
    on_both_loops(|server| {
        together(server, 24, |client, line| {
            let (mut random, key) = (fastrand::Rng::with_seed(client as u64), client.to_string());
            for _ in 0..4 {
                warm_up(line);
                let lens =
                    [(); 6].map(|()| random.u32(..20)).map(|bits| random.usize(..=1 << bits));
                let values = lens.map(|len| random_bytes(&mut random, len));
                for value in &values {
                    line.0.send([b"SET", key.as_bytes(), value]);
                    line.0.send(["GET", &key]);
                }
                for value in values {
                    assert_eq!(line.0.receive().unwrap().as_str(), Some("OK"));
                    assert!(line.0.receive().unwrap() == Value::Bulk(value));
                }
            }
        });
    });
}

#[test]
fn a_string_that_kept_its_request_buffer_is_like_any_other() {
    on_both_loops(|server| {
        let (mut line, mut value) =
            (warm(server), random_bytes(&mut fastrand::Rng::with_seed(1), 3 << 20));
        let empty = line.info("used_memory");
        line.0.call([b"SET", &b"k"[..], &value, b"EX", b"1000"]).unwrap();
        let overhead = line.info("used_memory") - empty - value.len() as i64;
        assert!((0..64 * 1024).contains(&overhead), "{overhead}");
        line.pipeline(["COPY k copy", "APPEND k end", "SETRANGE k 0 A"]);
        assert!(line.ask("GET copy").as_bytes() == Some(&value));
        value[0] = b'A';
        value.extend(b"end");
        assert!(line.ask("GET k").as_bytes() == Some(&value));
    });
}

#[test]
fn a_client_that_closes_its_side_gets_every_reply_and_then_the_end() {
    on_both_loops(|server| {
        let (mut line, mut requests, mut replies) = (warm(server), Vec::new(), String::new());
        (0..100).for_each(|_| encode_request(&mut requests, ["PING"]));
        let socket = line.0.stream();
        socket.write_all(&requests).unwrap();
        socket.shutdown(Shutdown::Write).unwrap();
        socket.read_to_string(&mut replies).unwrap();
        assert_eq!(replies, "+PONG\r\n".repeat(100));
    });
}

#[test]
fn a_killed_client_sees_the_end_and_the_next_in_its_slot_gets_none_of_its_bytes() {
    on_both_loops(|server| {
        let mut admin = warm(server);
        for _ in 0..20 {
            let mut victim = warm(server);
            let id = victim.int("CLIENT ID");
            admin.0.send(["CLIENT", "KILL", "ID", &id.to_string()]);
            admin.0.flush().unwrap();
            let _ = victim.0.stream().write(b"*2\r\n$4\r\nECHO\r\n$500\r\n");
            assert_eq!(admin.0.receive().unwrap(), Value::Int(1));
            warm(server);
            assert!(victim.0.receive().is_err());
        }
        eventually(|| admin.info("connected_clients") == 1);
    });
}

#[test]
fn a_client_that_reads_late_gets_all_and_holds_up_nobody() {
    on_both_loops(|server| {
        let (mut late, mut other, value) = (warm(server), warm(server), "x".repeat(3000));
        other.ask(format!("SET k {value}"));
        for _ in 0..4000 {
            late.0.send(["GET", "k"]);
            late.0.flush().unwrap();
            assert_eq!(other.int("STRLEN k"), 3000);
        }
        (0..4000).for_each(|_| assert_eq!(late.0.receive().unwrap().as_str(), Some(&*value)));
    });
}

#[test]
fn short_and_long_messages_arrive_in_order() {
    on_both_loops(|server| {
        let (mut listener, mut sender) = (warm(server), warm(server));
        listener.ask("SUBSCRIBE c");
        let messages = [1, 200, 224, 225, 226, 227, 2, 40_000, 3].map(|len| "m".repeat(len));
        sender.pipeline(messages.iter().map(|message| format!("PUBLISH c {message}")));
        for message in messages {
            let push = listener.0.receive().unwrap();
            assert_eq!(push.as_slice().unwrap()[2].as_str(), Some(&*message));
        }
    });
}
