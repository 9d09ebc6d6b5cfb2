//! Persistence through the real binary and the real disk.

mod check;
#[path = "../../../src/testing/content.rs"]
pub mod content;
mod crashes;
#[path = "../../../src/testing/ledger.rs"]
mod ledger;
mod peers;
mod releases;

use std::ffi::{OsStr, OsString};
use std::fs;
use std::net::TcpListener;
use std::path::Path;
use std::process::{Child, Command, Stdio};
use std::thread::sleep;
use std::time::{Duration, Instant};

use larder_resp::{Client, Value, split_words};

pub const LARDER: &str = env!("CARGO_BIN_EXE_larder");
const AOF: &str = "--appendonly yes";

/// A server process with its files in a given folder. Dropping it is `kill -9`.
pub struct Process {
    pub child: Child,
    pub port: u16,
    pub client: Client,
}

impl Process {
    #[track_caller]
    pub fn start(program: impl AsRef<OsStr>, dir: &Path, arguments: &str) -> Self {
        // Another test may take the port between our choosing it and the server's binding it.
        let started = (0..3).find_map(|_| Self::try_start(program.as_ref(), dir, arguments));
        started
            .unwrap_or_else(|| panic!("{:?} does not start with {arguments:?}", program.as_ref()))
    }

    fn try_start(program: &OsStr, dir: &Path, arguments: &str) -> Option<Self> {
        let port = TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap().port();
        let mut child = Command::new(program)
            .args(["--bind", "127.0.0.1", "--port", &port.to_string(), "--save", ""])
            .args(["--enable-debug-command", "yes"])
            .args(arguments.split_whitespace())
            .current_dir(dir)
            .stdout(Stdio::null())
            .spawn()
            .unwrap();
        let own = format!("process_id:{}\\r", child.id());
        while child.try_wait().unwrap().is_none() {
            if let Ok(mut client) = Client::connect(("127.0.0.1", port))
                && let Ok(info) = client.call(["INFO"]).map(|info| info.to_string())
                && info.contains(&own)
                && info.contains("\\nloading:0")
            {
                return Some(Self { child, port, client });
            }
            sleep(Duration::from_millis(2));
        }
        None
    }

    /// Runs each line as a command, none of which may fail.
    #[track_caller]
    pub fn run(&mut self, commands: &str) {
        for line in commands.lines().filter(|line| !line.trim().is_empty()) {
            let reply = self.client.call(split_words(line.as_bytes()).unwrap()).unwrap();
            assert!(!matches!(reply, Value::Error(_)), "{line}: {reply}");
        }
    }

    pub fn await_jobs(&mut self) {
        let started = Instant::now();
        while self
            .client
            .call(["INFO", "persistence"])
            .unwrap()
            .to_string()
            .contains("in_progress:1")
        {
            assert!(started.elapsed() < Duration::from_secs(60));
            sleep(Duration::from_millis(2));
        }
    }

    /// Sends `SHUTDOWN` with these options, and waits for the process to end.
    pub fn shut_down(&mut self, options: &str) {
        assert!(
            self.client
                .call(split_words(format!("SHUTDOWN {options}").as_bytes()).unwrap())
                .is_err()
        );
        assert!(self.child.wait().unwrap().success());
    }

    pub fn content(&mut self) -> String {
        content::describe(&mut self.client)
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        let _ = self.child.kill();
        let _ = self.child.wait();
    }
}

/// The server that an environment variable names.
pub fn peer(variable: &str) -> OsString {
    std::env::var_os(variable).unwrap_or_else(|| panic!("{variable} must name a server"))
}

fn copy_folder(from: &Path, to: &Path) {
    fs::create_dir_all(to).unwrap();
    for entry in fs::read_dir(from).unwrap().map(Result::unwrap) {
        match entry.file_type().unwrap().is_dir() {
            true => copy_folder(&entry.path(), &to.join(entry.file_name())),
            false => drop(fs::copy(entry.path(), to.join(entry.file_name())).unwrap()),
        }
    }
}

/// Writes that every server since Redis 7.2 can hold, on both sides of each encoding's limit.
pub fn common_writes(prefix: &str) -> String {
    let many = |item: fn(usize) -> String| (0..600).map(item).collect::<Vec<_>>().join(" ");
    let (numbers, words) = (many(|n| n.to_string()), many(|n| format!("{n} word-{n}")));
    let long = "long ".repeat(2000);
    format!(
        r##"
        MSET KEY:empty "" KEY:binary "\x00\xff\r\n" KEY:int -70000 KEY:long "{long}"
        SET KEY:timed v PXAT 4102444800000
        INCRBYFLOAT KEY:float 0.25
        PFADD KEY:hll a b c
        RPUSH KEY:list a 1 ""
        RPUSH KEY:big-list {words} "{long}" {numbers}
        SADD KEY:integers 1 -5 9000000000
        SADD KEY:set a 1
        SADD KEY:big-set {numbers}
        ZADD KEY:zset -inf a 0.1 b 3 7
        ZADD KEY:big-zset {words} inf last
        HSET KEY:hash a 1 2 b
        HSET KEY:big-hash {words}
        SELECT 2
        XADD KEY:stream 1-1 a 1
        XADD KEY:stream 1-2 a 2
        XADD KEY:stream 2-0 b 3 c "{long}"
        XADD KEY:stream 3-0 a 4
        XGROUP CREATE KEY:stream readers 0
        XREADGROUP GROUP readers ann COUNT 3 STREAMS KEY:stream >
        XACK KEY:stream readers 1-1
        XDEL KEY:stream 1-2
        XGROUP CREATE KEY:empty-stream idle $ MKSTREAM
        SELECT 0
        FUNCTION LOAD "#!lua name=KEY\nredis.register_function('KEY', function() return 1 end)"
        "##
    )
    .replace("KEY", prefix)
}

/// Writes that need Redis 7.4 or Valkey 9.
pub fn field_deadlines(prefix: &str) -> String {
    "
    HPEXPIREAT KEY:hash 4102444800000 FIELDS 1 a
    HPEXPIREAT KEY:big-hash 4102444800001 FIELDS 2 7 8
    "
    .replace("KEY", prefix)
}

/// Writes that need RDB versions 12 to 14.
pub fn newest_writes(prefix: &str) -> String {
    field_deadlines(prefix)
        + &"
    SELECT 2
    XCFGSET KEY:stream IDMP-DURATION 5000 IDMP-MAXSIZE 7
    XADD KEY:stream 4102444800000-0 a 5
    XADD KEY:stream IDMP producer message * a 6
    XNACK KEY:stream readers FAIL IDS 1 2-0
    SELECT 0
    "
        .replace("KEY", prefix)
}
