//! `larder bench compare`.

mod latency;
mod race;
mod ranking;
mod residency;
mod scenarios;

use std::fs;
use std::path::PathBuf;
use std::time::Duration;

use anyhow::{Context, Result};
use clap::builder::{PossibleValuesParser, RangedU64ValueParser};
use indicatif::ProgressBar;
use tempfile::TempDir;

use self::latency::MEASURES;
use self::ranking::Standing;
use self::scenarios::{GROWTH, SCENARIOS};
use super::load::Load;
use super::machine::Cores;
use super::process::{Process, Program};
use super::report::{self, Row};
use super::requests::{MAX_KEYS, Shape};
use super::workloads;

#[derive(clap::Args)]
pub struct Options {
    /// A redis-server or valkey-server to measure beside this Larder; may be repeated
    #[arg(long = "server", value_name = "PATH")]
    servers: Vec<PathBuf>,
    /// What to measure; `workloads` is every kind of traffic, and `all` adds the rest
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
    /// Draw each workload's ratio to the better peer into this SVG file
    #[arg(long, value_name = "FILE", requires = "servers")]
    chart: Option<PathBuf>,
}

pub fn up_to(max: u64) -> RangedU64ValueParser<usize> {
    (1..=max).into()
}

fn measure_names() -> PossibleValuesParser {
    let workloads = workloads::all().map(|workload| workload.name);
    let others = SCENARIOS.iter().map(|(name, _)| *name).chain(MEASURES.map(|(name, _)| name));
    workloads.chain(others).chain(["workloads", "all"]).into()
}

/// What every measurement shares.
pub struct Bench<'o> {
    options: &'o Options,
    programs: Vec<Program>,
    pub shape: Shape,
    pub cores: Cores,
    folder: TempDir,
    progress: ProgressBar,
}

impl Bench<'_> {
    fn start(&self, program: &Program, clients: usize) -> Result<(Process, Load)> {
        let process = program.start(self.folder.path(), &[], &self.cores)?;
        let load = Load::connect(process.address, clients, self.cores.are_separate())?;
        Ok((process, load))
    }

    fn turn_time(&self) -> Duration {
        Duration::from_millis(self.options.round_ms as u64)
    }

    fn tell(&self, doing: String) {
        self.progress.set_message(doing);
    }
}

pub fn run(options: &Options) -> Result<()> {
    let bench = Bench {
        options,
        programs: Program::this_and(&options.servers)?,
        shape: Shape { keys: options.keys as u64, items: 1, value_size: options.value_size },
        cores: Cores::divide(options.server_cores),
        folder: tempfile::tempdir()?,
        progress: ProgressBar::new_spinner(),
    };
    bench.cores.warn_of_handicaps();
    let is_wanted = |name| options.measure.iter().any(|wanted| wanted == name || wanted == "all");
    let (mut all_rows, mut standings) = (Vec::new(), Vec::new());
    let mut publish = |rows: Vec<Row>| match options.json {
        true => all_rows.extend(rows),
        false => bench.progress.suspend(|| println!("{}\n", report::table(&rows))),
    };

    for workload in workloads::all().filter(|it| is_wanted(it.name) || is_wanted("workloads")) {
        let heats = race::run(&bench, workload).context(workload.name)?;
        standings.extend(heats.iter().filter_map(|heat| {
            Some(Standing { workload: workload.name, pipeline: heat.pipeline, ratio: heat.ratio? })
        }));
        publish(heats.into_iter().flat_map(|heat| heat.rows).collect());
    }
    for (name, is_saving) in MEASURES.into_iter().filter(|(name, _)| is_wanted(name)) {
        publish(latency::run(&bench, name, is_saving).context(name)?);
    }
    for (name, scenario) in SCENARIOS.iter().filter(|(name, _)| is_wanted(name)) {
        let rows = bench.programs.iter().map(|program| {
            bench.tell(format!("{name}: {}", program.name));
            let row = Row::default().with("measure", *name).with("server", &*program.name);
            scenario(&bench, program, row).with_context(|| format!("{name} on {}", program.name))
        });
        publish(rows.collect::<Result<_>>()?);
    }
    bench.progress.finish_and_clear();
    if let Some(path) = &options.chart {
        fs::write(path, ranking::chart(&standings, &options.pipeline))
            .with_context(|| format!("cannot write {}", path.display()))?;
    }
    if options.json {
        println!("{}", report::json(&all_rows));
    } else if standings.iter().any(|standing| standing.workload != standings[0].workload) {
        println!("{}", report::table(&ranking::rows(&mut standings)));
    }
    Ok(())
}
