//! The scenarios of `larder bench compare` that are about snapshots.

use std::time::{Duration, Instant};

use anyhow::{Result, ensure};

use super::SET;
use crate::cli::bench::compare::Bench;
use crate::cli::bench::load::Load;
use crate::cli::bench::machine;
use crate::cli::bench::process::{PATIENCE, Process, Program};
use crate::cli::bench::report::Row;
use crate::cli::bench::requests::{Requests, Shape};

const CLIENTS: usize = 50;
const STEP: Duration = Duration::from_millis(50);

/// Runs `meanwhile` until no background save is under way.
fn await_save(server: &Process, mut meanwhile: impl FnMut() -> Result<()>) -> Result<()> {
    let started = Instant::now();
    while server.is_saving()? {
        ensure!(started.elapsed() < PATIENCE, "the background save does not end");
        meanwhile()?;
    }
    Ok(())
}

pub fn save_in_background(server: &Process) -> Result<()> {
    // A save rule may have started one already.
    let _ = server.call(&["BGSAVE"]);
    await_save(server, || {
        std::thread::sleep(STEP / 10);
        Ok(())
    })
}

/// SAVE, a restart from its file, and the memory that BGSAVE adds under a full load of writes.
pub fn snapshot(bench: &Bench, program: &Program, row: Row) -> Result<Row> {
    let (folder, shape) = (tempfile::tempdir()?, bench.shape);
    let start = || program.start(folder.path(), &[], &bench.cores);
    let connect =
        |server: &Process| Load::connect(server.address, CLIENTS, bench.cores.are_separate());
    let server = start()?;
    connect(&server)?.fill(Requests::sweep(SET, shape, 0..shape.keys))?;
    let saving = Instant::now();
    server.call(&["SAVE"])?;
    let save = saving.elapsed();
    drop(server);

    let restarting = Instant::now();
    let server = start()?;
    let restart = restarting.elapsed();

    let (mut load, mut requests) = (connect(&server)?, Requests::random(&[SET], shape));
    load.run(&mut requests, 16, 10 * STEP)?;
    let memory = || machine::family_bytes(server.id());
    let (before, mut peak, saving) = (memory(), None, Instant::now());
    server.call(&["BGSAVE"])?;
    await_save(&server, || {
        load.run(&mut requests, 16, 4 * STEP)?;
        peak = peak.max(memory());
        Ok(())
    })?;
    let extra = peak.zip(before).map(|(peak, before)| 100.0 * (peak as f64 / before as f64 - 1.0));
    Ok(row
        .figure("save_seconds", save.as_secs_f64(), 2)
        .figure("restart_seconds", restart.as_secs_f64(), 2)
        .figure("loaded_bgsave_seconds", saving.elapsed().as_secs_f64(), 1)
        .figure("bgsave_extra_memory_percent", extra, 1))
}

/// The longest command, by the server's own slow log, while one huge hash is saved and written.
pub fn snapshot_pause(bench: &Bench, program: &Program, row: Row) -> Result<Row> {
    const HSET: &str = "HSET hash field:{item} {value}";
    let (folder, shape) =
        (tempfile::tempdir()?, Shape { keys: 1, items: bench.shape.keys, ..bench.shape });
    let directives = [("slowlog-log-slower-than", "100"), ("slowlog-max-len", "100000")];
    let server = program.start(folder.path(), &directives, &bench.cores)?;
    let connect = |clients| Load::connect(server.address, clients, bench.cores.are_separate());
    connect(CLIENTS)?.fill(Requests::sweep(HSET, shape, 0..1))?;
    let (mut load, mut requests) = (connect(1)?, Requests::random(&[HSET], shape));
    server.call(&["SLOWLOG", "RESET"])?;
    server.call(&["BGSAVE"])?;
    await_save(&server, || load.run(&mut requests, 1, STEP).map(drop))?;
    let log = server.call(&["SLOWLOG", "GET", "-1"])?;
    let micros =
        log.as_slice().into_iter().flatten().filter_map(|entry| entry.as_slice()?.get(2)?.as_int());
    Ok(row.figure("longest_command_ms", micros.max().unwrap_or(0) as f64 / 1e3, 2).figure(
        "longest_round_trip_ms",
        load.latency.max() as f64 / 1e6,
        2,
    ))
}
