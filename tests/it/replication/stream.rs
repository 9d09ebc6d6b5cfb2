//! A master as a replica sees it, with the test playing the replica.

use std::io::{BufRead, BufReader, Read, Write};
use std::net::TcpStream;

use super::*;

/// A replica that acknowledges only when told to.
struct Puppet(Client);

impl Puppet {
    fn attach(master: &mut Node) -> Self {
        let mut link = TcpStream::connect(("127.0.0.1", master.process.port)).unwrap();
        link.write_all(b"PSYNC ? -1\r\n").unwrap();
        // The smallest buffer, so that none of the stream is lost with it.
        let mut reader = BufReader::with_capacity(1, &link);
        let mut lines = (&mut reader).lines().map(Result::unwrap);
        let size: usize = lines.find_map(|line| line.strip_prefix('$')?.parse().ok()).unwrap();
        reader.read_exact(&mut vec![0; size]).unwrap();
        let mut puppet = Self(Client::new(link));
        puppet.acknowledge(master);
        puppet
    }

    fn acknowledge(&mut self, master: &mut Node) {
        self.0.send(["REPLCONF", "ACK", &master.info("master_repl_offset")]);
        self.0.flush().unwrap();
    }

    /// The names of the next commands.
    fn names(&mut self, count: usize) -> String {
        let name =
            |_| self.0.receive().unwrap().as_slice().unwrap()[0].as_str().unwrap().to_uppercase();
        (0..count).map(name).collect::<Vec<_>>().join(" ")
    }
}

fn send(client: &mut Client, line: &str) {
    client.send(split_words(line.as_bytes()).unwrap());
    client.flush().unwrap();
}

#[test]
fn wait_covers_the_callers_own_writes() {
    let mut master = Node::larder();
    let (mut replica, mut other) = (Puppet::attach(&mut master), master.connect());
    for write in ["SET a 1", "PUBLISH news hello"] {
        master.run(write);
        assert_eq!(master.ask("WAIT 1 10"), "0");
        assert_eq!(other.call(["WAIT", "1", "0"]).unwrap().as_int(), Some(1));
        replica.acknowledge(&mut master);
        assert_eq!(master.ask("WAIT 1 0"), "1");
    }
    // A pop that another client's push carries out is the popper's write too.
    send(&mut other, "BLPOP queue 0");
    eventually("it blocks", || master.info("blocked_clients") == "1");
    master.run("RPUSH queue job");
    other.receive().unwrap();
    assert_eq!(other.call(["WAIT", "1", "10"]).unwrap().as_int(), Some(0));
}

#[test]
fn keys_that_a_walk_finds_expired_are_deleted_outside_any_transaction() {
    let mut master = Node::larder();
    master.run("DEBUG SET-ACTIVE-EXPIRE 0\nSET first 1");
    let mut replica = Puppet::attach(&mut master);
    master.run("DEL first");
    assert_eq!(replica.names(2), "SELECT DEL");
    for (walk, expected) in [
        ("SCAN 0", "DEL DEL"),
        ("RANDOMKEY", "DEL DEL"),
        ("MULTI\nSCAN 0\nEXEC", "MULTI DEL DEL EXEC"),
    ] {
        master.run("SET a 1 PX 1\nSET b 1 PX 1");
        assert_eq!(replica.names(2), "SET SET");
        sleep(Duration::from_millis(5));
        master.run(walk);
        assert_eq!(replica.names(expected.split(' ').count()), expected);
    }
}

#[test]
fn shutdown_holds_writes_until_replicas_have_caught_up_or_it_is_aborted() {
    let mut master = Node::start(LARDER, "--shutdown-timeout 600");
    let (mut replica, mut stopper, mut writer) =
        (Puppet::attach(&mut master), master.connect(), master.connect());
    master.run("SET k before");
    send(&mut stopper, "SHUTDOWN");
    eventually("it waits", || !master.info("shutdown_in_milliseconds").is_empty());
    send(&mut writer, "SET k after");
    eventually("the write waits", || master.info("blocked_clients") == "2");
    assert_eq!(master.ask("GET k"), r#""before""#);
    master.run("SHUTDOWN ABORT");
    assert!(stopper.receive().unwrap().to_string().contains("Errors trying to SHUTDOWN"));
    assert_eq!(writer.receive().unwrap().to_string(), "OK");

    send(&mut stopper, "SHUTDOWN");
    assert_eq!(replica.names(5), "SELECT SET REPLCONF SET REPLCONF");
    replica.acknowledge(&mut master);
    assert!(stopper.receive().is_err());
}

#[test]
fn shutdown_does_not_wait_past_its_timeout_nor_when_told_now() {
    for (timeout, options) in [(1, ""), (100_000, "NOW")] {
        let mut master = Node::start(LARDER, &format!("--shutdown-timeout {timeout}"));
        let _replica = Puppet::attach(&mut master);
        master.run("SET k v");
        master.process.shut_down(options);
    }
}
