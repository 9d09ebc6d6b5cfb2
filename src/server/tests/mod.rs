//! Whole servers on a simulated disk.

mod crashes;
mod faults;
mod random_crashes;
mod snapshots;
mod start_up;

use std::sync::Arc;
use std::thread::sleep;
use std::time::{Duration, Instant};

use larder_resp::{Client, split_words};

use super::Server;
use crate::config::Config;
use crate::log::Log;
use crate::persist::disk::simulated::{Crash, SimulatedDisk};

const DUMP: &str = "/data/dump.rdb";
const INCREMENT: &str = "/data/appendonlydir/appendonly.aof.1.incr.aof";
const ALWAYS: &str = "appendonly yes, appendfsync always";
const EVERYSEC: &str = "appendonly yes";

/// A server and a connection to it.
struct Running {
    server: Server,
    client: Client,
    disk: SimulatedDisk,
}

/// `directives` are separated by commas.
fn try_start(disk: &SimulatedDisk, directives: &str) -> Result<Running, String> {
    let mut config = Config {
        bind: vec!["127.0.0.1".into()],
        io_threads: 1,
        save: Vec::new(),
        dir: "/data".into(),
        ..Config::default()
    };
    for (name, value) in directives.split(", ").filter_map(|directive| directive.split_once(' ')) {
        config.set(name, value.as_bytes()).unwrap();
    }
    let server = Server::launch(
        config,
        Log::silent(),
        Arc::new(disk.clone()),
        Default::default(),
        true,
        true,
    )
    .map_err(|error| error.to_string())?;
    Ok(Running { client: connect(&server), server, disk: disk.clone() })
}

#[track_caller]
fn start(disk: &SimulatedDisk, directives: &str) -> Running {
    try_start(disk, directives).unwrap()
}

fn connect(server: &Server) -> Client {
    Client::connect(("127.0.0.1", server.port())).unwrap()
}

/// Sends commands that are separated by semicolons at once, and gives the last reply.
fn run(client: &mut Client, commands: &str) -> String {
    commands.split(';').for_each(|command| client.send(split_words(command.as_bytes()).unwrap()));
    client.flush().unwrap();
    let replies = commands
        .split(';')
        .map(|_| client.receive().map_or("(closed)".into(), |reply| reply.to_string()));
    replies.fold(String::new(), |_, reply| reply)
}

#[track_caller]
fn eventually(mut holds: impl FnMut() -> bool) {
    let started = Instant::now();
    while !holds() {
        assert!(started.elapsed() < Duration::from_secs(60), "it never came to hold");
        sleep(Duration::from_millis(1));
    }
}

impl Running {
    fn run(&mut self, commands: &str) -> String {
        run(&mut self.client, commands)
    }

    fn is_idle(&mut self) -> bool {
        let info = self.run("INFO persistence");
        !info.contains("in_progress:1") && !info.contains("scheduled:1")
    }

    fn await_jobs(&mut self) {
        eventually(|| self.is_idle());
    }

    /// The disk as `kill -9` would leave it.
    fn kill(self) -> SimulatedDisk {
        self.disk.crashed(Crash::Kill)
    }
}
