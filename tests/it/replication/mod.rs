//! Masters and replicas as processes on loopback.

mod links;
mod pairings;
mod restarts;
mod roles;
#[cfg(target_os = "linux")]
mod soak;
mod stream;

use std::ffi::{OsStr, OsString};
use std::thread::sleep;
use std::time::{Duration, Instant};

use larder_resp::{Client, split_words};
use tempfile::TempDir;

use crate::persistence::content::assert_same;
use crate::persistence::{LARDER, Process, common_writes, peer};

pub struct Node {
    pub process: Process,
    folder: TempDir,
}

#[track_caller]
fn eventually(what: &str, mut holds: impl FnMut() -> bool) {
    let started = Instant::now();
    while !holds() {
        assert!(started.elapsed() < Duration::from_secs(60), "never: {what}");
        sleep(Duration::from_millis(5));
    }
}

/// The releases of Redis before 8.8 that `LARDER_TEST_OLDER_REDIS` lists, as `PATH` lists folders.
pub fn older_redis() -> Vec<OsString> {
    std::env::split_paths(&peer("LARDER_TEST_OLDER_REDIS")).map(Into::into).collect()
}

fn pair() -> [Node; 2] {
    let [mut master, mut replica] = [Node::larder(), Node::larder()];
    replica.follow(&mut master);
    [master, replica]
}

impl Node {
    pub fn start(program: impl AsRef<OsStr>, arguments: &str) -> Self {
        Self::start_in(tempfile::tempdir().unwrap(), program, arguments)
    }

    fn start_in(folder: TempDir, program: impl AsRef<OsStr>, arguments: &str) -> Self {
        // A ping that a replica never got would rightly rule out some partial syncs.
        let quiet = "--repl-ping-replica-period 3600 --repl-timeout 7200";
        let arguments = format!("--repl-diskless-sync-delay 0 {quiet} {arguments}");
        Self { process: Process::start(program, folder.path(), &arguments), folder }
    }

    fn larder() -> Self {
        Self::start(LARDER, "--io-threads 2")
    }

    #[track_caller]
    pub fn run(&mut self, commands: &str) {
        self.process.run(commands);
    }

    fn connect(&self) -> Client {
        Client::connect(("127.0.0.1", self.process.port)).unwrap()
    }

    fn ask(&mut self, line: &str) -> String {
        self.process.client.call(split_words(line.as_bytes()).unwrap()).unwrap().to_string()
    }

    /// A field of `INFO`, or nothing.
    fn info(&mut self, name: &str) -> String {
        let info = self.process.client.call(["INFO"]).unwrap();
        let mut lines = info.as_str().unwrap().lines();
        lines.find_map(|line| line.strip_prefix(name)?.strip_prefix(':')).unwrap_or_default().into()
    }

    pub fn follow(&mut self, master: &mut Node) {
        self.run(&format!("REPLICAOF 127.0.0.1 {}", master.process.port));
        self.catch_up(master);
    }

    /// Waits for all that `master` has written, and compares the two.
    pub fn catch_up(&mut self, master: &mut Node) {
        eventually("the replica catches up", || {
            assert_eq!(self.info("master_link_stopped"), "");
            self.info("master_link_status") == "up"
                && ["master_replid", "master_repl_offset"]
                    .iter()
                    .all(|it| self.info(it) == master.info(it))
        });
        assert_same(&self.process.content(), &master.process.content());
    }
}
