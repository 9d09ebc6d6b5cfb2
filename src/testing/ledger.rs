//! A load of every type whose outcome can be checked after a crash. The integration tests include
//! this file too.
//!
//! Each writer sends numbered units, and a unit's number decides all that it does. So a recovered
//! server must hold exactly what a reference server does after as many units as its counters show.
//! A unit that is half there, out of order or applied twice breaks that.

use std::mem::DropGuard;
use std::sync::Arc;
use std::sync::atomic::Ordering::SeqCst;
use std::sync::atomic::{AtomicBool, AtomicI64};
use std::thread;
use std::time::{Duration, Instant};

use larder_resp::{Client, Value, split_words};

use super::content::{assert_same, describe};

const WRITERS: usize = 2;
/// The keys that are there to be evicted. Only they have deadlines that eviction looks at.
const FILLER_DB: &str = "9";
const FILLER_BYTES: usize = 8000;

/// Rewrites come often, and collections cross from one encoding to the other.
const EVENTFUL: &str = "io-threads 2, auto-aof-rewrite-min-size 60000, hash-max-listpack-entries 6, \
    set-max-intset-entries 6, zset-max-listpack-entries 6, list-max-listpack-size 4, \
    stream-node-max-entries 4";
/// Not set from the start, where it would hide a key that has come back.
const EVICTING: &str = "CONFIG SET maxmemory 450kb maxmemory-policy volatile-random";

/// A way to keep data, and which crashes it promises to survive without loss.
#[derive(Clone, Copy, Debug)]
pub struct Mode {
    directives: &'static str,
    survives_kill: bool,
    survives_power_cut: bool,
}

const fn logged(directives: &'static str, survives_power_cut: bool) -> Mode {
    Mode { directives, survives_kill: true, survives_power_cut }
}

pub const ALWAYS: Mode = logged("appendonly yes, appendfsync always", true);
pub const EVERYSEC: Mode = logged("appendonly yes, appendfsync everysec", false);
pub const NEVER: Mode = logged("appendonly yes, appendfsync no", false);
pub const SNAPSHOTS: Mode = Mode { survives_kill: false, ..logged("appendonly no", false) };

impl Mode {
    /// Either kind of job makes all that came before it safe.
    pub fn pick_job(self, random: &mut fastrand::Rng) -> &'static str {
        if self.survives_kill && random.bool() { "BGREWRITEAOF" } else { "BGSAVE" }
    }

    pub fn keeps_all(self, is_power_cut: bool) -> bool {
        if is_power_cut { self.survives_power_cut } else { self.survives_kill }
    }
}

/// What clients have been told.
#[derive(Clone, Copy, Default, Debug)]
pub struct Told {
    units: [i64; WRITERS],
    /// The latest filler that was found to have been evicted.
    evicted: i64,
}

#[derive(Default)]
pub struct Progress {
    units: [AtomicI64; WRITERS],
    evicted: AtomicI64,
    is_over: AtomicBool,
}

impl Progress {
    pub fn told(&self) -> Told {
        let units = self.units.each_ref().map(|units| units.load(SeqCst));
        Told { units, evicted: self.evicted.load(SeqCst) }
    }

    /// Waits until each writer has had so many more units acknowledged.
    pub fn await_units(&self, more: i64) {
        let before = self.told().units;
        await_that("writes go on", || {
            self.told().units.iter().zip(before).all(|(&now, before)| now >= before + more)
        });
    }
}

fn await_that(what: &str, holds: impl Fn() -> bool) {
    let started = Instant::now();
    while !holds() {
        assert!(started.elapsed() < Duration::from_secs(60), "never: {what}");
        thread::sleep(Duration::from_millis(1));
    }
}

pub struct Ledger {
    reference: Client,
    mode: Mode,
    evicts: bool,
    /// What the latest recovery found, and so the reference holds.
    recovered: Told,
    fillers: i64,
}

fn connect(port: u16) -> Client {
    Client::connect(("127.0.0.1", port)).unwrap()
}

/// Gives the last reply, unless the connection is lost.
fn run(client: &mut Client, commands: &str) -> Option<Value> {
    commands.lines().for_each(|line| client.send(split_words(line.as_bytes()).unwrap()));
    client.flush().ok()?;
    commands.lines().map(|_| client.receive().ok()).last()?
}

fn count_units(client: &mut Client, writer: usize) -> Option<i64> {
    let count = run(client, &format!("GET {writer}:count"))?;
    Some(count.as_str().map_or(0, |count| count.parse().unwrap()))
}

fn unit(writer: usize, n: i64, has_deadlines: bool) -> String {
    let (few, some, previous, far) = (n % 5, n % 13, (n + 6) % 13, 4_102_444_800_000 + n);
    let deadline = if has_deadlines { format!("PXAT {far}") } else { String::new() };
    format!(
        r#"MULTI
        INCR @count
        SET @string:{few} {n} {deadline}
        DEL @string:{previous}
        INCRBYFLOAT @float 0.25
        BITFIELD @bits INCRBY u8 #{some} 1
        PFADD @distinct {n}
        RPUSH @list {n}
        LTRIM @list -20 -1
        HINCRBY @hash {some} {n}
        HPEXPIREAT @hash {far} FIELDS 1 {few}
        HDEL @hash {previous}
        SELECT 1
        SADD @set {some} {n}
        SREM @set {previous} {gone}
        ZINCRBY @ranks {n} {some}
        ZREM @ranks {previous}
        GEOADD @places {some} {few} {few}
        XADD @stream MAXLEN 10 {n}-1 field {n}
        EVAL "redis.pcall('xgroup', 'create', KEYS[1], 'g', 0) redis.call('incr', KEYS[2])" 2 @stream @calls
        XCLAIM @stream g reader:{few} 0 {n}-1 TIME 1000 FORCE JUSTID
        XACK @stream g {gone}-1
        SELECT 0
        EXEC"#,
        gone = (n - 7).max(0),
    )
    .replace('@', &format!("{writer}:"))
}

impl Ledger {
    /// `reference` is the port of an empty server.
    pub fn new(reference: u16, mode: Mode, evicts: bool) -> Self {
        Self { reference: connect(reference), mode, evicts, recovered: Told::default(), fillers: 0 }
    }

    /// For the server under test, separated by commas.
    pub fn directives(&self) -> String {
        format!("{}, {EVENTFUL}", self.mode.directives)
    }

    /// Writes to the server until `meanwhile` is over. Also gives all that was acknowledged.
    pub fn load<R>(&mut self, port: u16, meanwhile: impl FnOnce(&Arc<Progress>) -> R) -> (R, Told) {
        let units = self.recovered.units.map(AtomicI64::new);
        let progress = &Arc::new(Progress { units, ..Progress::default() });
        let (evicts, fillers) = (self.evicts, &mut self.fillers);
        let outcome = thread::scope(|scope| {
            let _ending = DropGuard::new(progress, |progress| progress.is_over.store(true, SeqCst));
            for writer in 0..WRITERS {
                let client = connect(port);
                scope.spawn(move || write_units(client, writer, !evicts, progress));
            }
            if evicts {
                let client = connect(port);
                scope.spawn(move || fill(client, fillers, progress));
                await_that("a key is evicted", || progress.told().evicted > 0);
            }
            meanwhile(progress)
        });
        (outcome, progress.told())
    }

    /// Checks that a server which has just started holds whole units only, and all of `promised`.
    pub fn verify(&mut self, port: u16, promised: Told) {
        let mut client = connect(port);
        for writer in 0..WRITERS {
            let (count, earlier) =
                (count_units(&mut client, writer).unwrap(), self.recovered.units[writer]);
            let owed = promised.units[writer].max(earlier);
            assert!(count >= owed, "{count} of {owed} units are left under {:?}", self.mode);
            for n in earlier + 1..=count {
                let replies = run(&mut self.reference, &unit(writer, n, !self.evicts)).unwrap();
                assert!(!replies.to_string().contains("(error)"), "{replies}");
            }
            self.recovered.units[writer] = count;
        }
        let evicted = format!("SELECT {FILLER_DB}\nEXISTS filler:{}", promised.evicted);
        assert_eq!(run(&mut client, &evicted).unwrap().as_int(), Some(0), "an evicted key is back");
        let found = describe(&mut client);
        let found: String =
            found.split_inclusive('\n').filter(|it| !it.starts_with(FILLER_DB)).collect();
        assert_same(&found, &describe(&mut self.reference));
    }
}

fn write_units(
    mut client: Client,
    writer: usize,
    has_deadlines: bool,
    progress: &Progress,
) -> Option<()> {
    let mut count = count_units(&mut client, writer)?;
    while !progress.is_over.load(SeqCst) {
        if run(&mut client, &unit(writer, count + 1, has_deadlines))?.as_slice().is_some() {
            count += 1;
            progress.units[writer].store(count, SeqCst);
        } else {
            // A unit that is refused as the disk fails may have run all the same.
            thread::sleep(Duration::from_millis(5));
            count = count_units(&mut client, writer)?;
        }
    }
    Some(())
}

fn fill(mut client: Client, last: &mut i64, progress: &Progress) -> Option<()> {
    let (value, earlier) = ("x".repeat(FILLER_BYTES), *last);
    run(&mut client, &format!("{EVICTING}\nSELECT {FILLER_DB}"))?;
    while !progress.is_over.load(SeqCst) {
        *last += 1;
        let (set, older) = (format!("SET filler:{last} {value} EX 100000"), *last - 10);
        // While the disk fails, reads go on and promise nothing. A write beside it does.
        let replies = run(&mut client, &format!("MULTI\nEXISTS filler:{older}\n{set}\nEXEC"))?;
        if older > earlier
            && replies.as_slice().is_some_and(|replies| replies[0].as_int() == Some(0))
        {
            progress.evicted.store(older, SeqCst);
        }
        thread::sleep(Duration::from_millis(2));
    }
    Some(())
}

/// Starts `job` as soon as the server takes it and, if `awaits`, sees it through.
pub fn run_job(client: &mut Client, job: &str, awaits: bool) {
    // On a busy machine, automatic rewrites could follow each other without a gap.
    run(client, "CONFIG SET auto-aof-rewrite-percentage 0").unwrap();
    while !run(client, job).unwrap().to_string().ends_with("started") {
        thread::sleep(Duration::from_millis(1));
    }
    while awaits && run(client, "INFO persistence").unwrap().to_string().contains("in_progress:1") {
        thread::sleep(Duration::from_millis(1));
    }
    run(client, "CONFIG SET auto-aof-rewrite-percentage 100").unwrap();
}
