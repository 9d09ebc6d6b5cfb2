//! Sends the same generated commands to Larder and to real Redis, and compares every reply and the
//! data that is left.
//!
//! `LARDER_TEST_ORACLE` names redis-server. `LARDER_TEST_SEEDS=100..200` picks other sequences.
//! A family joins with a table in `families.rs`, written as `template.rs` explains.

mod families;
mod likeness;
#[path = "../../../src/testing/oracle.rs"]
mod oracle;
mod pools;
mod replicas;
mod restarts;
mod template;

use std::env;
use std::ops::Range;
use std::time::Duration;

use fastrand::Rng;
use larder::Server;
use larder_resp::{Client, Value};

use likeness::Likeness;
use oracle::Oracle;
use template::Template;

const COMMANDS_PER_SEED: usize = 1500;
/// So low that small collections change their encoding all the time.
const LOW_THRESHOLDS: [(&str, &str); 10] = [
    ("hash-max-listpack-entries", "3"),
    ("hash-max-listpack-value", "8"),
    ("list-max-listpack-size", "2"),
    ("set-max-intset-entries", "3"),
    ("set-max-listpack-entries", "4"),
    ("set-max-listpack-value", "8"),
    ("zset-max-listpack-entries", "3"),
    ("zset-max-listpack-value", "8"),
    ("stream-node-max-entries", "3"),
    ("hll-sparse-max-bytes", "30"),
];

type Words = Vec<Vec<u8>>;

fn seeds() -> Range<u64> {
    let range = env::var("LARDER_TEST_SEEDS").unwrap_or("0..8".into());
    let (first, end) = range.split_once("..").expect("LARDER_TEST_SEEDS is a range");
    first.parse().unwrap()..end.parse().unwrap()
}

fn oracle_program() -> std::ffi::OsString {
    env::var_os("LARDER_TEST_ORACLE").expect("LARDER_TEST_ORACLE names redis-server")
}

/// Runs each seed on fresh servers. Its low bits choose the protocol and the thresholds.
fn compare_with_redis(tables: &[&[&str]]) {
    let program = oracle_program();
    let templates: Vec<_> = tables.concat().into_iter().map(Template::parse).collect();
    for seed in seeds() {
        let directives = if seed & 2 == 0 { &[][..] } else { &LOW_THRESHOLDS };
        let builder = Server::builder().set("io-threads", "2");
        let builder = directives.iter().fold(builder, |it, (name, value)| it.set(name, value));
        let (larder, redis) = (builder.start().unwrap(), Oracle::start(&program, directives));
        let connect = |protocol| Twin::connect([larder.port(), redis.port], protocol);
        let protocol = if seed & 1 == 0 { "2" } else { "3" };
        let mut twins = [connect(protocol), connect(protocol)];

        let (mut random, mut history) = (Rng::with_seed(seed), Vec::new());
        for _ in 0..COMMANDS_PER_SEED {
            let template = random.choice(&templates).unwrap();
            let (client, mut words) =
                (usize::from(random.u8(..5) == 0), template.generate(&mut random));
            if random.u8(..12) == 0 {
                let script = ["EVAL", "return redis.pcall(unpack(ARGV))", "0"];
                words.splice(..0, script.map(Vec::from));
            }
            let outcome = twins[client].compare(&words, template.likeness);
            history.push((client, words));
            outcome.unwrap_or_else(|difference| fail(seed, &history, &difference));
        }
        connect("2").compare_data().unwrap_or_else(|difference| fail(seed, &history, &difference));
    }
}

struct Difference {
    words: Words,
    replies: [Value; 2],
}

/// Shows the difference after the latest commands that name one of its keys.
fn fail(seed: u64, history: &[(usize, Words)], difference: &Difference) -> ! {
    let show = |words: &Words| {
        words
            .iter()
            .map(|word| format!("{:.60} ", Value::Bulk(word.clone()).to_string()))
            .collect::<String>()
    };
    let is_key_in_question =
        |word: &Vec<u8>| pools::is_key(word) && difference.words.contains(word);
    let related =
        history.iter().filter(|(_, words)| words.len() < 3 || words.iter().any(is_key_in_question));
    for (client, words) in related.rev().take(20).collect::<Vec<_>>().into_iter().rev() {
        println!("client {client}: {}", show(words));
    }
    let [larder, redis] = difference.replies.each_ref().map(Value::to_string);
    panic!(
        "seed {seed}: {}\n larder: {larder:.600}\n  redis: {redis:.600}",
        show(&difference.words)
    );
}

/// A connection to each server.
struct Twin {
    clients: [Client; 2],
    /// How to compare the reply to each command in the open transaction.
    queued: Vec<Likeness>,
}

impl Twin {
    fn connect(ports: [u16; 2], protocol: &str) -> Twin {
        let connect = |port| {
            let mut client = Client::connect(("127.0.0.1", port)).unwrap();
            client.stream().set_read_timeout(Some(Duration::from_secs(20))).unwrap();
            client.call(["HELLO", protocol]).unwrap();
            client
        };
        Twin { clients: ports.map(connect), queued: Vec::new() }
    }

    /// Gives Redis's reply if Larder's is like it.
    fn compare(
        &mut self,
        words: &[impl AsRef<[u8]>],
        likeness: Likeness,
    ) -> Result<Value, Box<Difference>> {
        let call = |client: &mut Client| {
            client
                .call(words)
                .unwrap_or_else(|error| Value::Status(format!("(lost: {error})").into()))
        };
        let [larder, redis] = self.clients.each_mut().map(call);
        let name = words[0].as_ref();
        let is_alike = match (name, &larder, &redis) {
            (b"EXEC", Value::Array(ours), Value::Array(theirs)) if ours.len() == theirs.len() => {
                assert_eq!(self.queued.len(), theirs.len());
                self.queued.iter().zip(ours.iter().zip(theirs)).all(|(it, (a, b))| it.holds(a, b))
            }
            _ => likeness.holds(&larder, &redis),
        };
        match (name, &redis) {
            (b"MULTI", Value::Status(_)) => self.queued.clear(),
            (_, Value::Status(text)) if text == b"QUEUED" => self.queued.push(likeness),
            _ => {}
        }
        if is_alike {
            return Ok(redis);
        }
        let words = words.iter().map(|word| word.as_ref().to_vec()).collect();
        Err(Box::new(Difference { words, replies: [larder, redis] }))
    }

    fn compare_data(&mut self) -> Result<(), Box<Difference>> {
        for database in pools::DATABASES {
            self.compare(&["SELECT", database], Likeness::Exact)?;
            let keys = self.compare(&["KEYS", "*"], Likeness::Unordered)?;
            for key in keys.as_slice().unwrap().iter().map(|key| key.as_bytes().unwrap()) {
                let kind = self.compare(&[b"TYPE", key], Likeness::Exact)?;
                self.compare(&[b"PEXPIRETIME", key], Likeness::Within(5000))?;
                let (name, rest, likeness): (_, &[&[u8]], _) = match kind.as_str().unwrap() {
                    "string" => ("GET", &[], Likeness::Exact),
                    "hash" => ("HGETALL", &[], Likeness::UnorderedPairs),
                    "list" => ("LRANGE", &[b"0", b"-1"], Likeness::Exact),
                    "set" => ("SMEMBERS", &[], Likeness::Unordered),
                    "zset" => ("ZRANGE", &[b"0", b"-1", b"WITHSCORES"], Likeness::Exact),
                    "stream" => ("XRANGE", &[b"-", b"+"], Likeness::Exact),
                    other => panic!("no way to read a {other}"),
                };
                self.compare(&[&[name.as_bytes(), key], rest].concat(), likeness)?;
                // On other types these fail alike.
                let fields: [&[u8]; 6] = [b"FIELDS", b"4", b"a", b"b", b"c", b"1"];
                self.compare(
                    &[&[b"HPEXPIRETIME", key][..], &fields].concat(),
                    Likeness::Within(5000),
                )?;
                self.compare(&[b"XPENDING", key, b"g"], Likeness::Exact)?;
            }
        }
        Ok(())
    }
}
