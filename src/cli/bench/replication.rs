//! `larder bench replication`. Each master has a core to itself, and a replica of its own kind that
//! shares the other with the client. The servers take turns.

use std::path::PathBuf;
use std::thread::sleep;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use tempfile::TempDir;

use super::compare::up_to;
use super::load::Load;
use super::machine::{self, Cores};
use super::process::{PATIENCE, Process, Program};
use super::report::{self, Row, median};
use super::requests::{MAX_KEYS, Requests, Shape};
use super::workloads::SET;

const CLIENTS: usize = 50;
const PIPELINE: usize = 16;
const TURN: Duration = Duration::from_millis(200);

#[derive(Clone, Copy, clap::ValueEnum)]
enum Measure {
    /// Seconds from REPLICAOF until an empty replica is up
    Sync,
    /// The master's extra memory during such a sync, idle and under a full load of writes
    SyncMemory,
    /// SETs at pipeline 16 for each second of the master's CPU, with a replica attached
    Set,
}

#[derive(clap::Args)]
pub struct Options {
    /// A redis-server or valkey-server to measure beside this Larder; may be repeated
    #[arg(long = "server", value_name = "PATH")]
    servers: Vec<PathBuf>,
    /// What to measure
    #[arg(long, value_delimiter = ',', default_value = "sync,sync-memory,set")]
    measure: Vec<Measure>,
    /// Keys, of 32-byte values, that each master holds
    #[arg(long, default_value_t = 5_000_000, value_parser = up_to(MAX_KEYS))]
    keys: usize,
    /// Full syncs that are timed for each server
    #[arg(long, default_value_t = 3, value_parser = up_to(1000))]
    syncs: usize,
    /// Turns of 200 ms that each server gets for `set`
    #[arg(long, default_value_t = 21, value_parser = up_to(10_000))]
    rounds: usize,
    /// Have Redis and Valkey load a snapshot as it arrives, which is not their default
    #[arg(long)]
    diskless_load: bool,
    /// Print one JSON array of rows instead of tables
    #[arg(long)]
    json: bool,
}

/// A server with a folder of its own.
struct Node {
    process: Process,
    _folder: TempDir,
}

impl Node {
    fn start(program: &Program, options: &Options, cores: &Cores) -> Result<Self> {
        let directives = [
            ("repl-diskless-sync-delay", "0"),
            ("repl-diskless-load", if options.diskless_load { "on-empty-db" } else { "disabled" }),
            // A replica that is dropped for falling behind would start again, perhaps for ever.
            ("client-output-buffer-limit", "replica 0 0 0"),
        ];
        let folder = tempfile::tempdir()?;
        Ok(Self { process: program.start(folder.path(), &directives, cores)?, _folder: folder })
    }
}

struct Master<'a> {
    program: &'a Program,
    options: &'a Options,
    replica_cores: Cores,
    node: Node,
    load: Load,
    requests: Requests,
}

impl<'a> Master<'a> {
    fn start(program: &'a Program, options: &'a Options, cores: &Cores) -> Result<Self> {
        let shape = Shape { keys: options.keys as u64, items: 1, value_size: 32 };
        let node = Node::start(program, options, cores)?;
        // A client that spun would take the replica's time.
        let mut load = Load::connect(node.process.address, CLIENTS, false)?;
        load.fill(Requests::sweep(SET, shape, 0..shape.keys))?;
        let replica_cores = Cores { server: cores.client.clone(), client: cores.client.clone() };
        Ok(Self {
            program,
            options,
            replica_cores,
            node,
            load,
            requests: Requests::random(&[SET], shape),
        })
    }

    /// Attaches a new replica, running `meanwhile` until it is up. Also gives the time taken.
    fn sync(
        &mut self,
        mut meanwhile: impl FnMut(&mut Self) -> Result<()>,
    ) -> Result<(Node, Duration)> {
        let replica = Node::start(self.program, self.options, &self.replica_cores)?;
        let (port, started) = (self.node.process.address.port().to_string(), Instant::now());
        let mut client = replica.process.connect()?;
        client.call(["REPLICAOF", "127.0.0.1", &port])?;
        while !client.call(["INFO", "replication"])?.to_string().contains("master_link_status:up") {
            ensure!(started.elapsed() < PATIENCE, "the sync of {} does not end", self.program.name);
            meanwhile(self)?;
        }
        let took = started.elapsed();
        let keys = client.call(["DBSIZE"])?;
        ensure!(keys.as_int() == Some(self.options.keys as i64), "the replica holds {keys} keys");
        Ok((replica, took))
    }

    fn sync_idly(&mut self) -> Result<(Node, Duration)> {
        self.sync(|_| {
            sleep(Duration::from_millis(5));
            Ok(())
        })
    }

    /// The peak during a sync, over the memory before it. A forked child's own pages count.
    fn extra_memory_percent(&mut self, is_loaded: bool) -> Result<f64> {
        let id = self.node.process.id();
        let before = machine::family_bytes(id).context("measuring memory needs Linux")?;
        let mut peak = before;
        self.sync(|master| {
            match is_loaded {
                true => _ = master.load.run(&mut master.requests, PIPELINE, TURN / 2)?,
                false => sleep(TURN / 2),
            }
            peak = peak.max(machine::family_bytes(id).unwrap_or(0));
            Ok(())
        })?;
        Ok(100.0 * (peak as f64 / before as f64 - 1.0))
    }

    /// The CPU time is counted until the replica has acknowledged every write.
    fn sets_per_cpu_second(&mut self) -> Result<f64> {
        let process = &self.node.process;
        let cpu_time = || process.cpu_time().context("measuring CPU time needs Linux");
        let (mut client, before) = (process.connect()?, cpu_time()?);
        let run = self.load.run(&mut self.requests, PIPELINE, TURN)?;
        client.call(["PUBLISH", "end of turn", ""])?;
        ensure!(client.call(["WAIT", "1", "0"])?.as_int() == Some(1), "the replica has gone");
        Ok(run.operations as f64 / (cpu_time()? - before).as_secs_f64())
    }
}

/// Takes a figure of each master in turn, `rounds` times. Gives each one's median, and the median
/// of Larder's figure over its own.
fn race(
    masters: &mut [Master],
    rounds: usize,
    take: fn(&mut Master) -> Result<f64>,
) -> Result<Vec<[Option<f64>; 2]>> {
    let mut figures = vec![Vec::new(); masters.len()];
    for round in 0..rounds {
        for turn in round..round + masters.len() {
            let place = turn % masters.len();
            figures[place].push(take(&mut masters[place])?);
        }
    }
    let ratio = |own: &[f64]| median(figures[0].iter().zip(own).map(|(larder, own)| larder / own));
    Ok(figures.iter().map(|own| [median(own.iter().copied()), ratio(own)]).collect())
}

fn measure(what: Measure, masters: &mut [Master], options: &Options) -> Result<Vec<Row>> {
    let rows = |name: &str, masters: &[Master]| -> Vec<Row> {
        let row =
            |it: &Master| Row::default().with("measure", name).with("server", &*it.program.name);
        masters.iter().map(row).collect()
    };
    match what {
        Measure::Sync => {
            let figures = race(masters, options.syncs, |it| Ok(it.sync_idly()?.1.as_secs_f64()))?;
            let add = |(row, [seconds, ratio]): (Row, [Option<f64>; 2])| {
                row.figure("seconds", seconds, 2).figure("larder_ratio", ratio.map(f64::recip), 2)
            };
            Ok(rows("sync", masters).into_iter().zip(figures).map(add).collect())
        }
        Measure::SyncMemory => {
            let add =
                |(row, master): (Row, &mut Master)| {
                    Ok(row
                        .figure("idle_extra_percent", master.extra_memory_percent(false)?, 1)
                        .figure("loaded_extra_percent", master.extra_memory_percent(true)?, 1))
                };
            rows("sync-memory", masters).into_iter().zip(masters).map(add).collect()
        }
        Measure::Set => {
            let _replicas =
                masters.iter_mut().map(Master::sync_idly).collect::<Result<Vec<_>>>()?;
            // A round to warm up, which does not count.
            race(masters, 1, |it| it.sets_per_cpu_second())?;
            let figures = race(masters, options.rounds, |it| it.sets_per_cpu_second())?;
            let add = |(row, [rate, ratio]): (Row, [Option<f64>; 2])| {
                row.figure("ops_per_cpu_second", rate, 0).figure("larder_ratio", ratio, 2)
            };
            Ok(rows("set", masters).into_iter().zip(figures).map(add).collect())
        }
    }
}

pub fn run(options: &Options) -> Result<()> {
    let (programs, cores) = (Program::this_and(&options.servers)?, Cores::divide(1));
    cores.warn_of_handicaps();
    let masters = programs.iter().map(|program| Master::start(program, options, &cores));
    let (mut masters, mut all_rows) = (masters.collect::<Result<Vec<_>>>()?, Vec::new());
    for &what in &options.measure {
        let rows = measure(what, &mut masters, options)?;
        match options.json {
            true => all_rows.extend(rows),
            false => println!("{}\n", report::table(&rows)),
        }
    }
    if options.json {
        println!("{}", report::json(&all_rows));
    }
    Ok(())
}
