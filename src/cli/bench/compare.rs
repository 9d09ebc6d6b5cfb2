//! `larder bench compare`. Servers take short turns, so that a noisy machine disturbs all alike.

use std::path::PathBuf;
use std::time::Duration;

use anyhow::{Context, Result};
use clap::builder::{PossibleValuesParser, RangedU64ValueParser};
use indicatif::ProgressBar;
use tempfile::TempDir;

use super::load::Load;
use super::machine::Cores;
use super::process::{Process, Program};
use super::report::{self, Row, median};
use super::requests::{MAX_KEYS, Requests, Shape};
use super::scenarios::{GROWTH, SCENARIOS};
use super::workloads::{WORKLOADS, Workload};

#[derive(clap::Args)]
pub struct Options {
    /// A redis-server or valkey-server to measure beside this Larder; may be repeated
    #[arg(long = "server", value_name = "PATH")]
    servers: Vec<PathBuf>,
    /// What to measure
    #[arg(long, value_delimiter = ',', default_value = "get-set", value_parser = measure_names())]
    measure: Vec<String>,
    /// Requests that each connection sends at once
    #[arg(long, value_delimiter = ',', default_value = "1,16,64", value_parser = up_to(100_000))]
    pipeline: Vec<usize>,
    /// Connections
    #[arg(long, default_value_t = 50, value_parser = up_to(10_000))]
    clients: usize,
    /// Keys, or elements of collections, that the server holds
    #[arg(long, default_value_t = 2_000_000, value_parser = up_to(MAX_KEYS / GROWTH))]
    keys: usize,
    /// Bytes in each value
    #[arg(long, default_value_t = 32, value_parser = up_to(1 << 26))]
    value_size: usize,
    /// Turns that each server gets
    #[arg(long, default_value_t = 21, value_parser = up_to(10_000))]
    rounds: usize,
    /// Milliseconds in each turn
    #[arg(long, default_value_t = 200, value_parser = up_to(3_600_000))]
    round_ms: usize,
    /// Cores, and io-threads, for each server
    #[arg(long, default_value_t = 1, value_parser = up_to(128))]
    server_cores: usize,
    /// Print one JSON array of rows instead of tables
    #[arg(long)]
    json: bool,
}

pub fn up_to(max: u64) -> RangedU64ValueParser<usize> {
    (1..=max).into()
}

fn measure_names() -> PossibleValuesParser {
    let workloads = WORKLOADS.iter().map(|workload| workload.name);
    workloads.chain(SCENARIOS.iter().map(|(name, _)| *name)).chain(["all"]).into()
}

/// What every measurement shares.
pub struct Bench {
    pub shape: Shape,
    pub cores: Cores,
    folder: TempDir,
}

impl Bench {
    pub fn start(&self, program: &Program, clients: usize) -> Result<(Process, Load)> {
        let process = program.start(self.folder.path(), &[], &self.cores)?;
        let load = Load::connect(process.address, clients, self.cores.are_separate())?;
        Ok((process, load))
    }
}

pub fn run(options: &Options) -> Result<()> {
    let programs = Program::this_and(&options.servers)?;
    let shape = Shape { keys: options.keys as u64, items: 1, value_size: options.value_size };
    let cores = Cores::divide(options.server_cores);
    cores.warn_of_handicaps();
    let bench = Bench { shape, cores, folder: tempfile::tempdir()? };
    let is_wanted = |name| options.measure.iter().any(|wanted| wanted == name || wanted == "all");
    let progress = ProgressBar::new_spinner();
    let mut all_rows = Vec::new();
    let mut publish = |rows: Vec<Row>| match options.json {
        true => all_rows.extend(rows),
        false => progress.suspend(|| println!("{}\n", report::table(&rows))),
    };

    for workload in WORKLOADS.iter().filter(|workload| is_wanted(workload.name)) {
        publish(race(&bench, options, workload, &programs, &progress).context(workload.name)?);
    }
    for (name, scenario) in SCENARIOS.iter().filter(|(name, _)| is_wanted(name)) {
        let rows = programs.iter().map(|program| {
            progress.set_message(format!("{name}: {}", program.name));
            let row = Row::default().with("measure", *name).with("server", &*program.name);
            scenario(&bench, program, row).with_context(|| format!("{name} on {}", program.name))
        });
        publish(rows.collect::<Result<_>>()?);
    }
    progress.finish_and_clear();
    if options.json {
        println!("{}", report::json(&all_rows));
    }
    Ok(())
}

struct Racer<'a> {
    name: &'a str,
    process: Process,
    load: Load,
    requests: Requests,
    turns: Vec<Turn>,
}

struct Turn {
    per_second: f64,
    /// Cores that the server kept busy. Well under its share, it was waiting for the client.
    busy: Option<f64>,
}

fn race(
    bench: &Bench,
    options: &Options,
    workload: &Workload,
    programs: &[Program],
    progress: &ProgressBar,
) -> Result<Vec<Row>> {
    let items = workload.items.min(bench.shape.keys);
    let shape = Shape { keys: bench.shape.keys / items, items, ..bench.shape };
    let mut racers = Vec::new();
    for program in programs {
        progress.set_message(format!("{}: filling {}", workload.name, program.name));
        let (process, mut load) = bench.start(program, options.clients)?;
        for command in workload.setup {
            process.call(command)?;
        }
        for command in workload.fill {
            load.fill(Requests::sweep(command, shape, 0..shape.keys))?;
        }
        let requests = Requests::random(workload.commands, shape);
        racers.push(Racer { name: &program.name, process, load, requests, turns: Vec::new() });
    }

    let (mut rows, time) = (Vec::new(), Duration::from_millis(options.round_ms as u64));
    let mut pipelines: Vec<_> = options.pipeline.iter().map(|&it| workload.batch(it)).collect();
    pipelines.dedup();
    for pipeline in pipelines {
        for racer in &mut racers {
            // A turn to warm up, which does not count.
            racer.take_turn(pipeline, time)?;
            racer.turns.clear();
            racer.load.latency.reset();
        }
        for round in 0..options.rounds {
            progress.set_message(format!("{}: pipeline {pipeline}, round {round}", workload.name));
            for place in 0..programs.len() {
                racers[(round + place) % programs.len()].take_turn(pipeline, time)?;
            }
        }
        rows.extend(racers.iter().map(|racer| racer.row(workload, pipeline, &racers[0])));
    }
    Ok(rows)
}

impl Racer<'_> {
    fn take_turn(&mut self, pipeline: usize, time: Duration) -> Result<()> {
        let before = self.process.cpu_time();
        let run =
            self.load.run(&mut self.requests, pipeline, time).context(self.name.to_owned())?;
        let cpu = self.process.cpu_time().zip(before).map(|(after, before)| after - before);
        self.turns.push(Turn {
            per_second: run.operations as f64 / run.elapsed.as_secs_f64(),
            busy: cpu.map(|cpu| cpu.div_duration_f64(run.elapsed)),
        });
        Ok(())
    }

    fn row(&self, workload: &Workload, pipeline: usize, larder: &Racer) -> Row {
        let typical =
            |figure: fn(&Turn) -> Option<f64>| median(self.turns.iter().filter_map(figure));
        let micros = |quantile| self.load.latency.value_at_quantile(quantile) as f64 / 1e3;
        let rounds = larder.turns.iter().zip(&self.turns);
        let ratios = rounds.map(|(larder, this)| larder.per_second / this.per_second);
        Row::default()
            .with("measure", workload.name)
            .with("server", self.name)
            .with("pipeline", pipeline)
            .figure("ops_per_second", typical(|turn| Some(turn.per_second)), 0)
            .figure("larder_ratio", median(ratios), 2)
            .figure("ops_per_cpu_second", typical(|turn| Some(turn.per_second / turn.busy?)), 0)
            .figure("busy_cores", typical(|turn| turn.busy), 2)
            .figure("p50_us", micros(0.5), 0)
            .figure("p99_us", micros(0.99), 0)
            .figure("p999_us", micros(0.999), 0)
            .figure("resident_mb", self.process.resident_bytes().map(|it| it as f64 / 1e6), 0)
    }
}
