//! Measurements other than throughput. Each runs on one fresh server at a time.

use std::thread::sleep;
use std::time::{Duration, Instant, SystemTime};

use anyhow::{Context, Result};

use super::{Bench, residency};
use crate::cli::bench::persistence::snapshots;
use crate::cli::bench::process::Program;
use crate::cli::bench::report::Row;
use crate::cli::bench::requests::{DIGITS, Requests, Shape};
use crate::cli::bench::workloads::SET;

/// Adds its figures to the row.
type Scenario = fn(&Bench, &Program, Row) -> Result<Row>;

pub const SCENARIOS: &[(&str, Scenario)] = &[
    ("memory", memory),
    ("expiry", mass_expiry),
    ("pause", longest_pause),
    ("shrink", residency::shrink),
    ("shift", residency::shift),
    ("idle", residency::idle),
    ("snapshot", snapshots::snapshot),
    ("snapshot-pause", snapshots::snapshot_pause),
];

/// `pause` grows to this many times `--keys`.
pub const GROWTH: u64 = 10;
const FILLING_CLIENTS: usize = 4;

/// Resident bytes per expiring key beyond the key and value. Allocators round sizes and tables
/// double, so this is the mean over several value sizes and over one doubling of the key count.
fn memory(bench: &Bench, program: &Program, row: Row) -> Result<Row> {
    const VALUE_SIZES: [usize; 6] = [10, 21, 32, 51, 77, 100];
    const KEY_SIZE: usize = "key:".len() + DIGITS;
    let mut overheads = Vec::new();
    for value_size in VALUE_SIZES {
        let (process, mut load) = bench.start(program, FILLING_CLIENTS)?;
        let resident = || process.resident_bytes().context("measuring memory needs Linux");
        let (shape, empty) = (Shape { value_size, ..bench.shape }, resident()?);
        let mut filled = 0;
        for keys in (9..=16).map(|sixteenths| (shape.keys * sixteenths).div_ceil(16)) {
            load.fill(Requests::sweep("SET key:{key} {value} EX 3600", shape, filled..keys))?;
            filled = keys;
            let per_key = resident()?.saturating_sub(empty) as f64 / keys as f64;
            overheads.push(per_key - (KEY_SIZE + value_size) as f64);
        }
    }
    let mean = overheads.iter().sum::<f64>() / overheads.len() as f64;
    Ok(row.figure("overhead_bytes_per_key", mean, 1))
}

/// Half of the keys fall due in the same millisecond, and nobody reads them.
fn mass_expiry(bench: &Bench, program: &Program, row: Row) -> Result<Row> {
    const GIVE_UP: Duration = Duration::from_secs(10);
    let (process, mut load) = bench.start(program, FILLING_CLIENTS)?;
    let (shape, lasting) = (bench.shape, bench.shape.keys / 2);
    let first_half =
        load.fill(Requests::sweep("SET key:{key} {value} EX 3600", shape, 0..lasting))?;
    let due = SystemTime::now() + first_half.elapsed * 2 + Duration::from_millis(500);
    let unix_millis = due.duration_since(SystemTime::UNIX_EPOCH)?.as_millis();
    load.fill(Requests::sweep(&format!("{SET} PXAT {unix_millis}"), shape, lasting..shape.keys))?;
    sleep(due.duration_since(SystemTime::now()).context("the keys fell due while being written")?);

    let started = Instant::now();
    loop {
        let keys = process.call(&["DBSIZE"])?.as_int().context("DBSIZE gave no number")?;
        let held = (keys as f64 - lasting as f64) / (shape.keys - lasting) as f64;
        if held <= 0.01 || started.elapsed() > GIVE_UP {
            let seconds = (held <= 0.01).then(|| started.elapsed().as_secs_f64());
            let row = row.figure("seconds_to_free", seconds, 2);
            return Ok(row.figure("percent_still_held", held * 100.0, 1));
        }
        sleep(Duration::from_millis(20));
    }
}

/// The longest round trip of one client while the keyspace grows, and from `FLUSHALL ASYNC` on.
/// It includes any time for which the system did not run the server or the client.
fn longest_pause(bench: &Bench, program: &Program, row: Row) -> Result<Row> {
    let (process, mut load) = bench.start(program, 1)?;
    let shape = Shape { keys: bench.shape.keys * GROWTH, ..bench.shape };
    load.fill(Requests::sweep(SET, shape, 0..shape.keys))?;
    let row = row.figure("longest_growing_ms", load.latency.max() as f64 / 1e6, 2);

    load.latency.reset();
    load.fill(Requests::sweep("FLUSHALL ASYNC", shape, 0..1))?;
    load.run(&mut Requests::random(&[SET], bench.shape), 1, Duration::from_secs(1))?;
    drop(process);
    Ok(row.figure("longest_flushing_ms", load.latency.max() as f64 / 1e6, 2))
}
