//! `larder bench startup`: what a server costs a test.

use std::net::Ipv4Addr;
use std::path::PathBuf;
use std::thread::sleep;
use std::time::{Duration, Instant};
use std::{fs, process};

use anyhow::{Result, ensure};
use larder::Server;
use larder_resp::Client;

use super::compare::up_to;
use super::machine::{self, Cores};
use super::process::Program;
use super::report::{self, Row, median};
use crate::cli::daemon;

/// How long a process has been idle when its memory is read.
const IDLE: Duration = Duration::from_millis(150);
const WARM_UP_CYCLES: usize = 200;

#[derive(clap::Args)]
pub struct Options {
    /// A redis-server or valkey-server to measure beside this Larder; may be repeated
    #[arg(long = "server", value_name = "PATH")]
    servers: Vec<PathBuf>,
    /// Starts of each server as a process
    #[arg(long, default_value_t = 21, value_parser = up_to(10_000))]
    rounds: usize,
    /// Starts and drops of a server inside this process
    #[arg(long, default_value_t = 5000, value_parser = up_to(1_000_000))]
    cycles: usize,
    /// Servers inside this process at once
    #[arg(long, default_value_t = 500, value_parser = up_to(10_000))]
    at_once: usize,
    /// Print one JSON array of rows instead of tables
    #[arg(long)]
    json: bool,
}

pub fn run(options: &Options) -> Result<()> {
    daemon::raise_file_limit()?;
    let tables =
        [vec![cycles(options.cycles)?], vec![at_once(options.at_once)?], processes(options)?];
    if options.json {
        println!("{}", report::json(&tables.into_iter().flatten().collect::<Vec<_>>()));
    } else {
        tables.iter().for_each(|rows| println!("{}\n", report::table(rows)));
    }
    Ok(())
}

fn millis_since(started: Instant) -> f64 {
    started.elapsed().as_secs_f64() * 1e3
}

fn ping(server: &Server) -> Result<Client> {
    let mut client = Client::connect((Ipv4Addr::LOCALHOST, server.port()))?;
    let reply = client.call(["PING"])?;
    ensure!(reply.as_str() == Some("PONG"), "PING gave {reply}");
    Ok(client)
}

/// This process's resident kilobytes, threads and open files, where the system tells them.
fn holdings() -> [Option<f64>; 3] {
    let count = |folder| Some(fs::read_dir(folder).ok()?.count() as f64);
    let kilobytes = machine::resident_bytes(process::id()).map(|bytes| bytes as f64 / 1e3);
    [kilobytes, count("/proc/self/task"), count("/proc/self/fd")]
}

fn growth_since(before: [Option<f64>; 3]) -> [Option<f64>; 3] {
    let after = holdings();
    std::array::from_fn(|index| Some(after[index]? - before[index]?))
}

fn cycles(count: usize) -> Result<Row> {
    let cycle = || -> Result<f64> {
        let started = Instant::now();
        let server = Server::start()?;
        let _client = ping(&server)?;
        Ok(millis_since(started))
    };
    (0..WARM_UP_CYCLES).try_for_each(|_| cycle().map(drop))?;
    // Filled now, so that the readings themselves do not count as growth.
    let mut millis = vec![f64::NAN; count];
    let before = holdings();
    for reading in &mut millis {
        *reading = cycle()?;
    }
    let [kilobytes, threads, files] = growth_since(before);
    Ok(Row::default()
        .with("measure", "in-process")
        .with("cycles", count)
        .figure("ms_to_pong", median(millis), 3)
        .figure("kB_gained", kilobytes, 0)
        .figure("threads_gained", threads, 0)
        .figure("files_gained", files, 0))
}

fn at_once(count: usize) -> Result<Row> {
    let (before, started) = (holdings(), Instant::now());
    let servers = (0..count).map(|_| Server::start()).collect::<Result<Vec<_>, _>>()?;
    servers.iter().try_for_each(|server| ping(server).map(drop))?;
    let millis = millis_since(started);
    let [kilobytes, threads, files] = growth_since(before).map(|all| Some(all? / count as f64));
    Ok(Row::default()
        .with("measure", "at once")
        .with("servers", count)
        .figure("ms_for_all", millis, 0)
        .figure("kB_each", kilobytes, 0)
        .figure("threads_each", threads, 1)
        .figure("files_each", files, 1))
}

fn processes(options: &Options) -> Result<Vec<Row>> {
    let programs = Program::this_and(&options.servers)?;
    let (cores, folder) = (Cores::divide(1), tempfile::tempdir()?);
    let mut readings = vec![(Vec::new(), Vec::new()); programs.len()];
    for _ in 0..options.rounds {
        for (program, (millis, megabytes)) in programs.iter().zip(&mut readings) {
            let process = program.start(folder.path(), &[], &cores)?;
            millis.push(millis_since(process.started));
            sleep(IDLE);
            megabytes.extend(process.resident_bytes().map(|bytes| bytes as f64 / 1e6));
        }
    }
    let rows = programs.iter().zip(readings).map(|(program, (millis, megabytes))| {
        Row::default()
            .with("measure", "process")
            .with("server", &*program.name)
            .figure("ms_to_reply", median(millis), 2)
            .figure("idle_MB", median(megabytes), 1)
    });
    Ok(rows.collect())
}
