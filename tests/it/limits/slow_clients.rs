//! Clients that stall or never read, on io_uring and on mio.

use std::io::{Read, Write};
use std::net::{Shutdown, TcpStream};

use larder::Server;
use larder_resp::{Client, Value};

use super::last_words;
use crate::wire::{Line, eventually, socket, start};

fn on_both_loops(directives: &[(&str, &str)], test: impl Fn(&Server)) {
    for uses_ring in ["yes", "no"] {
        test(&start(&[directives, &[("io-uring", uses_ring)]].concat()));
    }
}

/// A connection that has made enough short requests to move to the ring.
fn busy_socket(server: &Server) -> TcpStream {
    let mut socket = socket(server);
    for _ in 0..4 {
        socket.write_all(b"PING\r\n").unwrap();
        socket.read_exact(&mut [0; 7]).unwrap();
    }
    socket
}

fn busy_line(server: &Server) -> Line {
    Line(Client::new(busy_socket(server)))
}

#[test]
fn a_request_that_stalls_at_any_byte_holds_nobody_up_and_can_go_on() {
    const REQUEST: &[u8] = b"MULTI\r\n*2\r\n$4\r\nINCR\r\n$1\r\nn\r\n*1\r\n$4\r\nEXEC\r\n";
    on_both_loops(&[], |server| {
        let stall = |at: usize| {
            let mut socket = busy_socket(server);
            socket.write_all(&REQUEST[..at]).unwrap();
            (socket, at)
        };
        let [patient, quitters] =
            [(); 2].map(|()| (1..REQUEST.len()).map(stall).collect::<Vec<_>>());
        let (mut client, count) = (busy_line(server), patient.len() as i64);
        assert_eq!(client.int("INCRBY n 0"), 0);
        drop(quitters);
        eventually(|| client.info("connected_clients") == count + 1);
        for (mut socket, at) in patient {
            socket.write_all(&REQUEST[at..]).unwrap();
            socket.shutdown(Shutdown::Write).unwrap();
            assert!(last_words(socket).starts_with("+OK\r\n+QUEUED\r\n*1\r\n:"));
        }
        assert_eq!(client.int("GET n"), count);
    });
}

#[test]
fn a_declared_length_takes_no_memory() {
    on_both_loops(&[], |server| {
        let mut stalled = busy_socket(server);
        stalled.write_all(b"*2000000000\r\n$500000000\r\nabc").unwrap();
        let mut client = busy_line(server);
        eventually(|| client.info("mem_clients_normal") > 0);
        assert!(client.info("mem_clients_normal") < 1000);
    });
}

#[test]
fn a_client_that_never_reads_is_held_back_and_then_dropped() {
    on_both_loops(&[("client-query-buffer-limit", "1mb")], |server| {
        let mut client = busy_line(server);
        client.ask("SETRANGE k 9999 x");
        let mut deaf = busy_socket(server);
        // Its replies would take 20 GB.
        let sent =
            (0..2000).take_while(|_| deaf.write_all(&b"GET k\r\n".repeat(1000)).is_ok()).count();
        eventually(|| client.info("client_query_buffer_limit_disconnections") == 1);
        assert!(client.info("keyspace_hits") < 5000, "after {sent} writes");
    });
}

#[test]
fn a_pipeline_longer_than_the_buffers_is_answered_after_a_half_close() {
    on_both_loops(&[], |server| {
        busy_line(server).ask("SETRANGE k 9999 x");
        let mut socket = busy_socket(server);
        socket.write_all(&b"GET k\r\n".repeat(5000)).unwrap();
        socket.shutdown(Shutdown::Write).unwrap();
        assert_eq!(last_words(socket).len(), 5000 * "$10000\r\n\r\n".len() + 5000 * 10_000);
    });
}

#[test]
fn a_subscriber_that_stops_reading_is_dropped_at_its_limit() {
    on_both_loops(&[("client-output-buffer-limit", "pubsub 1mb 0 0")], |server| {
        let (mut subscriber, mut publisher) = (busy_line(server), busy_line(server));
        subscriber.ask("SUBSCRIBE news");
        let publish = format!("PUBLISH news {}", "x".repeat(200_000));
        eventually(|| publisher.pipeline([&publish]) == [Value::Int(0)]);
        assert_eq!(publisher.info("client_output_buffer_limit_disconnections"), 1);
    });
}
