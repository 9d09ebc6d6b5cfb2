//! Transcripts: tests written as a conversation with a fresh server.
//!
//! ```text
//! SET k "a b"        => OK                    a command, quoted as in redis-cli, and its reply
//! INCR k             => (error) ERR *range    `*` stands for any text
//! SMEMBERS s         => unordered ["b", "a"]  any order; `unordered pairs` for a flat HGETALL
//! TTL k              => between 9 10          an integer in this range, ends included
//! DBSIZE             => eventually 0          repeat the command until the reply matches
//! bob: BLPOP q 0     => (blocks)              another connection; returns once it is blocked
//! bob: PING          => (later)               send, and do not read
//! bob:               => ["q", "x"]            read the next reply or push
//! QUIT               => OK
//!                    => (closed)              the server hung up
//! sleep 20                                    milliseconds
//! config databases 2                          a start-up directive, wherever the line stands
//! # a comment
//! ```
//!
//! Replies read as `OK`, `5`, `"text\n\xff"`, `(nil)`, `(error) ERR ...` and `[a, b]`. After
//! `HELLO 3 => *` there are also `{key: value}`, `~[set]`, `>[push]`, `(double) 1.5`, `(true)` and
//! `(big number) 1`.
//!
//! When `LARDER_TEST_ORACLE` names a redis-server binary, [`transcript`] runs against that
//! instead, which proves that the expectations are Redis's.

mod content;
mod expectation;
pub mod ledger;
mod oracle;
mod scale;

use std::collections::HashMap;
use std::io::{self, ErrorKind};
use std::thread::sleep;
use std::time::{Duration, Instant};

use larder_resp::{Client, Value, split_words};

use expectation::is_met;
use oracle::Oracle;
pub use scale::rounds;

/// Only a failing test waits this long.
const PATIENCE: Duration = Duration::from_secs(20);

/// Plays a transcript that holds for both Larder and Redis.
#[track_caller]
pub fn transcript(text: &str) {
    match std::env::var_os("LARDER_TEST_ORACLE") {
        Some(program) => play(text, Oracle::start(&program, &directives(text)).port),
        None => larder_transcript(text),
    }
}

/// Plays a transcript against Larder alone, for a deliberate difference from Redis.
#[track_caller]
pub fn larder_transcript(text: &str) {
    let folder = tempfile::tempdir().unwrap();
    let mut builder = crate::Server::builder().set("dir", folder.path().to_str().unwrap());
    for (name, value) in directives(text) {
        builder = builder.set(name, value);
    }
    let server = builder.start().unwrap();
    play(text, server.port());
}

fn directives(text: &str) -> Vec<(&str, &str)> {
    let lines = text.lines().filter(|line| !line.contains("=>"));
    let stated = lines.filter_map(|line| line.trim().strip_prefix("config ")?.split_once(' '));
    [("enable-debug-command", "yes")].into_iter().chain(stated).collect()
}

#[track_caller]
fn play(text: &str, port: u16) {
    let mut stage = Stage { port, clients: HashMap::new() };
    for line in text.lines().map(str::trim) {
        if let Err(problem) = stage.perform(line) {
            panic!("\n    line: {line}\n     got: {problem}\n");
        }
    }
}

struct Stage<'a> {
    port: u16,
    clients: HashMap<&'a str, Client>,
}

impl<'a> Stage<'a> {
    fn perform(&mut self, line: &'a str) -> Result<(), Box<dyn std::error::Error>> {
        let Some((request, expected)) = line.split_once("=> ").filter(|_| !line.starts_with('#'))
        else {
            match line.split_once(' ').unwrap_or((line, "")) {
                ("sleep", milliseconds) => sleep(Duration::from_millis(milliseconds.parse()?)),
                ("config" | "", _) => {}
                _ if line.starts_with('#') => {}
                _ => Err("a line with no `=> reply`")?,
            }
            return Ok(());
        };
        let (name, command) = request
            .split_once(": ")
            .filter(|(name, _)| name.chars().all(|it| it.is_alphanumeric() || it == '_'))
            .unwrap_or(("", request));
        let words = split_words(command.as_bytes()).ok_or("unbalanced quotes")?;
        match expected.trim() {
            "(later)" => self.send(name, &words)?,
            "(blocks)" => self.block(name, &words)?,
            "(closed)" => match self.exchange(name, &words) {
                Ok(reply) => Err(reply.to_string())?,
                Err(error) if error.kind() == ErrorKind::WouldBlock => Err("an open connection")?,
                Err(_) => drop(self.clients.remove(name)),
            },
            expected => match expected.strip_prefix("eventually ") {
                Some(expected) => retry(|| check(expected, &self.exchange(name, &words)?))?,
                None => check(expected, &self.exchange(name, &words)?)?,
            },
        }
        Ok(())
    }

    fn client(&mut self, name: &'a str) -> &mut Client {
        self.clients.entry(name).or_insert_with(|| {
            let mut client = Client::connect(("127.0.0.1", self.port)).unwrap();
            client.stream().set_read_timeout(Some(PATIENCE)).unwrap();
            client
        })
    }

    fn send(&mut self, name: &'a str, words: &[Vec<u8>]) -> io::Result<()> {
        let client = self.client(name);
        if !words.is_empty() {
            client.send(words);
        }
        client.flush()
    }

    fn exchange(&mut self, name: &'a str, words: &[Vec<u8>]) -> io::Result<Value> {
        self.send(name, words)?;
        self.client(name).receive()
    }

    /// Sends a command, and waits until the server counts one more blocked client.
    fn block(&mut self, name: &'a str, words: &[Vec<u8>]) -> io::Result<()> {
        let before = self.blocked_clients()?;
        self.send(name, words)?;
        retry(|| match self.blocked_clients()? > before {
            true => Ok(()),
            false => Err(io::Error::other("a client that did not block")),
        })
    }

    fn blocked_clients(&mut self) -> io::Result<usize> {
        let info = self.client("(observer)").call(["INFO", "clients"])?;
        let mut lines = info.as_str().unwrap_or_default().lines();
        let count = lines.find_map(|line| line.strip_prefix("blocked_clients:")?.parse().ok());
        count.ok_or_else(|| io::Error::other(format!("no blocked_clients in {info}")))
    }
}

fn check(expected: &str, reply: &Value) -> io::Result<()> {
    if is_met(expected, reply) { Ok(()) } else { Err(io::Error::other(reply.to_string())) }
}

#[track_caller]
pub fn eventually(mut holds: impl FnMut() -> bool) {
    retry(|| holds().ok_or(io::Error::other("it never came to hold"))).unwrap();
}

/// Repeats `attempt` until it succeeds or patience runs out.
fn retry<T>(mut attempt: impl FnMut() -> io::Result<T>) -> io::Result<T> {
    let start = Instant::now();
    loop {
        match attempt() {
            Err(_) if start.elapsed() < PATIENCE => sleep(Duration::from_millis(2)),
            outcome => return outcome,
        }
    }
}

#[test]
fn every_form_of_line_plays() {
    transcript(
        r#"
        config databases 2
        # A comment => with an arrow.
        SELECT 2                  => (error) ERR *out of range
        MSET a "x, y" b "\xff'"   => OK
        MGET a b c                => ["x, y", "\xff'", (nil)]
        KEYS *                    => unordered ["b", "a"]
        bob: PEXPIRE a 5          => (later)
        bob:                      => 1
        sleep 1
        EXISTS a                  => eventually 0
        DBSIZE                    => between 1 2
        QUIT                      => OK
                                  => (closed)
        "#,
    );
}

/// Checks the generated part of a page in docs/, which follows `marker`. `UPDATE_DOCS=1` rewrites
/// it.
#[track_caller]
pub fn assert_page_ends_with(name: &str, marker: &str, generated: &str) {
    let path = format!("{}/docs/{name}", env!("CARGO_MANIFEST_DIR"));
    let page = std::fs::read_to_string(&path).unwrap();
    let expected = format!("{}{marker}{generated}", page.split_once(marker).unwrap().0);
    if std::env::var_os("UPDATE_DOCS").is_some() {
        std::fs::write(&path, &expected).unwrap();
    }
    let is_current = std::fs::read_to_string(&path).unwrap() == expected;
    assert!(is_current, "run `UPDATE_DOCS=1 cargo test --lib manual`");
}
