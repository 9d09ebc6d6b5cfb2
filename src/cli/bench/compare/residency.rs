//! What a server holds on to, and what it spends, when nobody asks anything of it.

use std::thread::sleep;
use std::time::{Duration, Instant};

use anyhow::{Context, Result};

use super::Bench;
use crate::cli::bench::process::{Process, Program};
use crate::cli::bench::report::Row;
use crate::cli::bench::requests::{Requests, Shape};
use crate::cli::bench::workloads::SET;

const CLIENTS: usize = 8;

/// Nine keys in ten are deleted, evenly, so that nearly every page keeps a live one.
pub fn shrink(bench: &Bench, program: &Program, row: Row) -> Result<Row> {
    let (process, mut load) = bench.start(program, CLIENTS)?;
    let shape = Shape { keys: bench.shape.keys / 10, items: 10, value_size: 256 };
    load.fill(Requests::sweep("SET key:{key}:{item} {value}", shape, 0..shape.keys))?;
    let doomed = Shape { items: 9, ..shape };
    load.fill(Requests::sweep("DEL key:{key}:{item}", doomed, 0..shape.keys))?;
    watch_return(&process, row)
}

/// Under `maxmemory`, short values give way to long ones, while some short ones stay in use.
pub fn shift(bench: &Bench, program: &Program, row: Row) -> Result<Row> {
    let (process, mut load) = bench.start(program, CLIENTS)?;
    let short = Shape { value_size: 64, ..bench.shape };
    load.fill(Requests::sweep(SET, short, 0..short.keys))?;
    let limit = process.used_bytes()?.to_string();
    process.call(&["CONFIG", "SET", "maxmemory-policy", "allkeys-random", "maxmemory", &limit])?;
    let long = Shape { value_size: 1000, ..short };
    load.fill(Requests::sweep("SET long:{key} {value}", long, 0..short.keys / 5))?;
    watch_return(&process, row)
}

/// Waits for resident memory to come within 30% of what the server says that it uses.
fn watch_return(process: &Process, row: Row) -> Result<Row> {
    const GIVE_UP: Duration = Duration::from_secs(60);
    let started = Instant::now();
    loop {
        let resident = process.resident_bytes().context("measuring memory needs Linux")? as f64;
        let ratio = resident / process.used_bytes()? as f64;
        if ratio <= 1.3 || started.elapsed() > GIVE_UP {
            let seconds = (ratio <= 1.3).then(|| started.elapsed().as_secs_f64());
            let row = row.figure("seconds_to_return", seconds, 1);
            return Ok(row.figure("resident_to_used", ratio, 2).figure(
                "resident_mb",
                resident / 1e6,
                0,
            ));
        }
        sleep(Duration::from_millis(100));
    }
}

/// The share of a core that a server takes with expiring keys and silent clients.
pub fn idle(bench: &Bench, program: &Program, row: Row) -> Result<Row> {
    const WATCHED: Duration = Duration::from_secs(5);
    let (process, mut load) = bench.start(program, bench.options.clients)?;
    load.fill(Requests::sweep(&format!("{SET} EX 3600"), bench.shape, 0..bench.shape.keys))?;
    sleep(WATCHED / 2);
    let before = process.cpu_time();
    sleep(WATCHED);
    let spent = process.cpu_time().zip(before).map(|(after, before)| after - before);
    Ok(row.figure(
        "percent_of_a_core",
        spent.map(|spent| 100.0 * spent.div_duration_f64(WATCHED)),
        3,
    ))
}
