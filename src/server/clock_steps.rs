//! The system's clock jumps. Unlike `CLOCK SET`, that tells the server nothing.

use std::time::Duration;

use larder_resp::Client;

use super::Server;
use crate::clock::Move;
use crate::testing::eventually;

const DAY: u64 = 24 * 3600 * 1000;

/// A frozen clock, so that only the test moves it.
fn on_both_loops(directives: &[(&str, &str)], test: impl Fn(&Server, &mut Client)) {
    for uses_ring in ["yes", "no"] {
        let builder = Server::builder().set("io-threads", "2").set("io-uring", uses_ring);
        let builder = directives.iter().fold(builder, |it, (name, value)| it.set(name, value));
        let server = builder.start().unwrap();
        server.freeze_clock().unwrap();
        test(&server, &mut connect(&server));
    }
}

fn connect(server: &Server) -> Client {
    let mut client = Client::connect(("127.0.0.1", server.port())).unwrap();
    client.stream().set_read_timeout(Some(Duration::from_secs(60))).unwrap();
    // Enough to move it to the ring.
    (0..4).for_each(|_| assert_eq!(ask(&mut client, "PING"), "PONG"));
    client
}

fn ask(client: &mut Client, line: &str) -> String {
    client.call(line.split(' ').collect::<Vec<_>>()).unwrap().to_string()
}

fn block(server: &Server, observer: &mut Client, line: &str) -> Client {
    let mut client = connect(server);
    client.send(line.split(' ').collect::<Vec<_>>());
    client.flush().unwrap();
    eventually(|| ask(observer, "INFO clients").contains("blocked_clients:1"));
    client
}

/// Returns once the server goes by the new time.
fn jump(server: &Server, millis: i64) {
    let keyspace = &server.instance.keyspace;
    let time = keyspace.clock.unix_millis().saturating_add_signed(millis);
    assert!(keyspace.clock.apply(Move::Set(time)).is_ok());
    eventually(|| keyspace.refresh_time() == time);
    // The round that went back holds the token until it has told everyone.
    crate::commands::Context::new(&server.instance).db.while_roaming(|_| ());
}

#[test]
fn deadlines_of_keys_are_times_of_day() {
    on_both_loops(&[], |server, client| {
        ask(client, "SET short v EX 100");
        ask(client, "SET long v EX 100000");
        jump(server, DAY as i64);
        assert_eq!(ask(client, "MGET short long"), r#"[(nil), "v"]"#);
        jump(server, -2 * DAY as i64);
        assert_eq!(ask(client, "TTL long"), "186400");
        assert_eq!(ask(client, "EXISTS short"), "0");
        ask(client, "SET fresh v PX 10");
        jump(server, 11);
        eventually(|| ask(client, "DBSIZE") == "1");
    });
}

#[test]
fn stream_ids_keep_growing() {
    on_both_loops(&[], |server, client| {
        let first = ask(client, "XADD s * a b");
        jump(server, -(DAY as i64));
        assert_eq!(ask(client, "XADD s * a b"), first.replace("-0", "-1"));
    });
}

#[test]
fn timeouts_last_no_longer_for_a_jump_back() {
    for (pause, line, reply) in
        [(0, "BLPOP q 5", "(nil)"), (0, "WAIT 1 5000", "0"), (5000, "SET k v", "OK")]
    {
        on_both_loops(&[], |server, client| {
            ask(client, &format!("CLIENT PAUSE {pause} WRITE"));
            let mut waiter = block(server, client, line);
            jump(server, -(DAY as i64));
            jump(server, 4000);
            assert!(ask(client, "INFO clients").contains("blocked_clients:1"), "{line}");
            jump(server, 1001);
            assert_eq!(waiter.receive().unwrap().to_string(), reply);
        });
    }
}

#[test]
fn a_jump_forward_ends_a_timeout() {
    on_both_loops(&[], |server, client| {
        let mut waiter = block(server, client, "BLPOP q 1000");
        jump(server, DAY as i64);
        assert_eq!(waiter.receive().unwrap().to_string(), "(nil)");
    });
}

#[test]
fn save_rules_and_the_idle_timeout_go_on_after_a_jump_back() {
    on_both_loops(&[("save", "60 1"), ("timeout", "100")], |server, client| {
        ask(client, "SET k v");
        jump(server, -(DAY as i64));
        jump(server, 61_000);
        eventually(|| ask(&mut connect(server), "INFO").contains("changes_since_last_save:0"));
        // Connections are looked at once a second, so this adds up to far less than a day.
        eventually(|| {
            jump(server, 2000);
            !ask(&mut connect(server), "CLIENT LIST").contains("cmd=set")
        });
    });
}
