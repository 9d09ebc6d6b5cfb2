//! A server that cannot reach outside the process: it has no threads or sockets, its disk is in
//! memory, and its clock stands still.

use std::sync::{Arc, LazyLock};

use larder_resp::{ReplyParser, Value, encode_request, split_words};

use crate::clients::{Clients, Doorbell, Endpoints};
use crate::clock::{Clock, Move};
use crate::commands::{Context, Host, Instance};
use crate::config::{Config, SetError};
use crate::log::Log;
use crate::persist::FileError;
use crate::persist::disk::simulated::{Crash, SimulatedDisk};
use crate::session::{Executor, Session};

pub const DUMP: &str = "/data/dump.rdb";

/// These open sockets, sleep or end the process, or need threads that are not here.
pub const FORBIDDEN: [&str; 8] =
    ["migrate", "replicaof", "slaveof", "failover", "shutdown", "debug", "sync", "psync"];

/// All that `CONFIG SET` may change.
const TUNABLE: [&[u8]; 8] = [
    b"*-max-listpack-*",
    b"*-max-ziplist-*",
    b"set-max-intset-entries",
    b"list-compress-depth",
    b"stream-*",
    b"maxmemory*",
    b"notify-keyspace-events",
    b"slowlog-*",
];

pub static CONFIG: LazyLock<Config> = LazyLock::new(|| {
    let mut config = Config { dir: "/data".into(), test_mode: true, ..Config::default() };
    config.renamed_commands = FORBIDDEN.map(|name| (name.into(), Vec::new())).into();
    for (name, value) in [
        ("save", ""),
        ("appendfsync", "no"),
        ("rdbchecksum", "no"),
        ("proto-max-bulk-len", "1mb"),
        ("busy-reply-threshold", "200"),
        // Low, so that short inputs reach both encodings.
        ("hash-max-listpack-entries", "3"),
        ("set-max-listpack-entries", "3"),
        ("set-max-intset-entries", "4"),
        ("zset-max-listpack-entries", "3"),
        ("list-max-listpack-size", "3"),
        ("stream-node-max-entries", "3"),
    ] {
        config.set(name, value).unwrap();
    }
    config
});

struct NoSockets;

impl Host for NoSockets {
    fn reconfigure(&self, old: &Config, new: &Config, _: bool) -> Result<(), SetError> {
        let tunable = old.get(&TUNABLE);
        let changes = old.get(&[b"*"]).into_iter().zip(new.get(&[b"*"]));
        let mut refused = changes.filter(|(old, new)| old != new && !tunable.contains(old));
        refused.next().map_or(Ok(()), |((name, _), _)| Err(SetError::Unknown(name)))
    }
}

pub struct Bench {
    pub instance: Instance,
    pub disk: SimulatedDisk,
}

impl Bench {
    pub fn empty(appendonly: bool) -> Self {
        Self::load(SimulatedDisk::default(), appendonly).unwrap()
    }

    pub fn load(disk: SimulatedDisk, appendonly: bool) -> Result<Self, FileError> {
        let clock = Clock::new(true);
        let moves = [Move::Freeze, Move::Set(1_800_000_000_000)];
        assert!(moves.into_iter().all(|change| clock.apply(change).is_ok()));
        Self::start(disk, appendonly, clock)
    }

    fn start(disk: SimulatedDisk, appendonly: bool, clock: Clock) -> Result<Self, FileError> {
        let config = Config { appendonly, ..CONFIG.clone() };
        let clients = Arc::new(Clients::new(vec![Arc::new(Doorbell::new(|| {}))]));
        let (host, shared_disk) = (Arc::new(NoSockets), Arc::new(disk.clone()));
        let instance =
            Instance::new(config, Log::silent(), clients, host, shared_disk, clock).unwrap();
        let give_up = || instance.stop();
        let mut cx = Context::new(&instance);
        cx.serve_others = Some(&give_up);
        let recovered = cx.recover();
        drop(cx);
        recovered.map(|()| Self { instance, disk })
    }

    /// Lends a client. A script that runs long stops the server.
    pub fn with_clients<R>(&self, work: impl FnOnce(&mut Visitors) -> R) -> R {
        let give_up = || self.instance.stop();
        let mut visitors = Visitors { executor: Executor::new(&self.instance), all: Vec::new() };
        visitors.executor.cx.serve_others = Some(&give_up);
        let result = work(&mut visitors);
        for session in &mut visitors.all {
            assert!(session.close(&mut visitors.executor.cx));
        }
        result
    }

    /// Runs a command as the server itself, to which nothing is forbidden.
    pub fn inspect(&self, line: &str) -> Value {
        let mut request = larder_resp::Request::default();
        split_words(line.as_bytes()).unwrap().iter().for_each(|word| request.push(word));
        let (mut cx, commands) = (Context::new(&self.instance), &self.instance.commands);
        let command = commands.by_original_name(request.words().next().unwrap()).unwrap();
        let mut args =
            crate::commands::Args::of(&self.instance.keyspace, &request).calling(command);
        cx.db.roam().unwrap();
        cx.call(&mut args);
        cx.finish_unit();
        replies(&cx.reply.to_vec()).remove(0)
    }

    pub fn digest(&self) -> Value {
        self.inspect("debug digest")
    }

    /// Checks that a server which starts from these files has the same data.
    pub fn assert_survives_restart(&self, appendonly: bool) {
        // The input may have let the clock run.
        assert!(Context::new(&self.instance).move_clock(Move::Freeze).is_ok());
        if appendonly {
            self.instance.persistence.log.flush(&self.instance.keyspace);
        } else if let refusal @ Value::Error(_) = self.inspect("save") {
            return assert!(refusal.to_string().contains("in progress"), "{refusal}");
        }
        let disk = self.disk.crashed(Crash::Kill);
        let disk = if appendonly {
            disk
        } else {
            only(DUMP, &disk.contents()[DUMP.as_ref() as &std::path::Path])
        };
        let restarted = Self::start(disk, appendonly, self.instance.keyspace.clock.clone());
        assert_eq!(restarted.unwrap().digest(), self.digest(), "appendonly: {appendonly}");
    }
}

/// A disk with one file.
pub fn only(path: &str, bytes: &[u8]) -> SimulatedDisk {
    let disk = SimulatedDisk::default();
    disk.put(path, bytes);
    disk
}

/// Panics unless the bytes are whole replies.
fn replies(mut bytes: &[u8]) -> Vec<Value> {
    let mut parser = ReplyParser::default();
    let mut next = || (!bytes.is_empty()).then(|| parser.parse(&mut bytes).unwrap().unwrap());
    std::iter::from_fn(&mut next).collect()
}

/// Numbered clients, which connect when they first speak.
pub struct Visitors<'s> {
    executor: Executor<'s>,
    all: Vec<Session>,
}

impl Visitors<'_> {
    /// Runs a request, and gives all that the client has been sent since its last one.
    pub fn send(&mut self, client: usize, words: &[impl AsRef<[u8]>]) -> Vec<Value> {
        let Self { executor, all } = self;
        while all.len() <= client {
            let (clients, now) = (&executor.cx.server.clients, executor.cx.db.now());
            let handle = clients.admit(usize::MAX, 0, all.len(), Endpoints::default(), now);
            all.push(Session::new(handle.unwrap(), &executor.cx));
        }
        let (session, mut request) = (&mut all[client], Vec::new());
        encode_request(&mut request, words);
        session.run(executor, &request);
        while session.is_runnable(&executor.cx) && !session.is_killed() {
            session.run(executor, &[]);
        }
        let output = session.output().to_vec();
        session.note_sent(&executor.cx, output.len());
        session.rest(executor);
        replies(&output)
    }

    /// Runs a request that must get exactly one reply.
    pub fn call(&mut self, words: &[impl AsRef<[u8]>]) -> Value {
        let [reply] = self.send(0, words).try_into().unwrap();
        reply
    }
}
