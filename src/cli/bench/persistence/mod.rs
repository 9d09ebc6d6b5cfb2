//! `larder bench persistence`: what each durability mode costs, and what it really loses.
//!
//! Servers run one after another, because one that waited for its turn would save for free.

mod chart;
mod crash;
pub mod snapshots;

use std::fs;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use indicatif::{ProgressBar, ProgressStyle};

use self::crash::{Crash, Loss};
use super::compare::up_to;
use super::load::Load;
use super::machine::Cores;
use super::process::Program;
use super::report::{self, Row};
use super::requests::{MAX_KEYS, Requests, Shape};

const SET: &str = "SET key:{key} {value}";

/// Each mode's name and directives. No default save rule would fire within a run.
const MODES: [(&str, &[(&str, &str)]); 5] = [
    ("none", &[]),
    ("rdb", &[("save", "1 1")]),
    ("aof-no", &[("appendonly", "yes"), ("appendfsync", "no")]),
    ("aof-everysec", &[("appendonly", "yes"), ("appendfsync", "everysec")]),
    ("aof-always", &[("appendonly", "yes"), ("appendfsync", "always")]),
];

#[derive(clap::Args)]
pub struct Options {
    /// A redis-server or valkey-server to measure beside this Larder; may be repeated
    #[arg(long = "server", value_name = "PATH")]
    servers: Vec<PathBuf>,
    /// A folder on the disk to measure; nothing in it is touched [default: the current one]
    #[arg(long)]
    dir: Option<PathBuf>,
    /// The modes to measure [default: all]
    #[arg(long, value_delimiter = ',', value_parser = MODES.map(|(name, _)| name))]
    modes: Vec<String>,
    /// Connections
    #[arg(long, default_value_t = 50, value_parser = up_to(10_000))]
    clients: usize,
    /// Requests that each connection sends at once
    #[arg(long, default_value_t = 16, value_parser = up_to(10_000))]
    pipeline: usize,
    /// Bytes in each value
    #[arg(long, default_value_t = 32, value_parser = up_to(1 << 26))]
    value_size: usize,
    /// Keys that the server holds [default: a million, or as many as make 256 MB]
    #[arg(long, value_parser = up_to(MAX_KEYS))]
    keys: Option<usize>,
    /// Seconds of load for each mode [default: 5]
    #[arg(long, value_name = "SECONDS", value_parser = seconds)]
    duration: Option<Duration>,
    /// Use a tenth of the keys and short runs, to finish within 30 seconds
    #[arg(long)]
    quick: bool,
    /// Also draw a chart
    #[arg(long, value_name = "FILE")]
    svg: Option<PathBuf>,
    /// Print one JSON array of rows instead of a table
    #[arg(long)]
    json: bool,
}

fn seconds(text: &str) -> Result<Duration, &'static str> {
    let seconds = text.parse().ok().filter(|seconds| (0.01..=86_400.0).contains(seconds));
    seconds.map(Duration::from_secs_f64).ok_or("expected a number from 0.01 to 86400")
}

struct Measurement {
    server: String,
    mode: &'static str,
    ops_per_second: f64,
    /// p50, p99 and p99.9 of a batch's round trip.
    latency_ms: [f64; 3],
    disk_bytes: u64,
    restart: Duration,
    kill: Loss,
    power_cut: Option<Loss>,
}

impl Measurement {
    fn row(&self) -> Row {
        let row = Row::default().with("server", &*self.server).with("mode", self.mode);
        row.figure("ops_per_second", self.ops_per_second, 0)
            .figure("p50_ms", self.latency_ms[0], 2)
            .figure("p99_ms", self.latency_ms[1], 2)
            .figure("p999_ms", self.latency_ms[2], 2)
            .with("bytes_on_disk", self.disk_bytes)
            .figure("restart_seconds", self.restart.as_secs_f64(), 2)
            .with("lost_on_kill", self.kill.writes)
            .figure("seconds_lost_on_kill", self.kill.seconds, 2)
            .with("lost_on_power_cut", self.power_cut.map(|loss| loss.writes))
            .figure("seconds_lost_on_power_cut", self.power_cut.map(|loss| loss.seconds), 2)
    }
}

struct Plan<'a> {
    options: &'a Options,
    cores: Cores,
    shape: Shape,
    load_time: Duration,
    /// How long writes run before each crash.
    crash_time: Duration,
}

pub fn run(options: &Options) -> Result<()> {
    let programs = Program::this_and(&options.servers)?;
    let is_wanted =
        |name: &str| options.modes.is_empty() || options.modes.iter().any(|mode| mode == name);
    let modes: Vec<_> = MODES.into_iter().filter(|(name, _)| is_wanted(name)).collect();
    let keys = ((256 << 20) / options.value_size).min(1_000_000).div_ceil(if options.quick {
        10
    } else {
        1
    });
    let (servers, seconds) = (programs.len() as u32, Duration::from_secs_f64);
    let plan = Plan {
        options,
        cores: Cores::divide(1),
        shape: Shape {
            keys: options.keys.unwrap_or(keys) as u64,
            items: 1,
            value_size: options.value_size,
        },
        load_time: options.duration.unwrap_or(if options.quick {
            seconds(0.9) / servers
        } else {
            seconds(5.0)
        }),
        crash_time: if options.quick { seconds(2.6) / (servers + 1) } else { seconds(3.5) },
    };
    plan.cores.warn_of_handicaps();
    let progress = ProgressBar::new((modes.len() * programs.len()) as u64);
    progress.set_style(ProgressStyle::with_template("{bar:30} {pos}/{len} {msg}")?);
    let mut measurements = Vec::new();
    for (mode, directives) in modes {
        for (index, program) in programs.iter().enumerate() {
            progress.set_message(format!("{} {mode}", program.name));
            let measurement = plan.measure(program, mode, directives, index == 0);
            measurements
                .push(measurement.with_context(|| format!("{}, mode {mode}", program.name))?);
            progress.inc(1);
        }
    }
    progress.finish_and_clear();

    let rows: Vec<Row> = measurements.iter().map(Measurement::row).collect();
    let Options { clients, pipeline, value_size, .. } = options;
    let title = format!(
        "SET of {value_size} bytes over {} keys, {clients} clients, pipeline {pipeline}, one server core",
        plan.shape.keys
    );
    if options.json {
        println!("{}", report::json(&rows));
    } else {
        println!("{title}\n{}", report::table(&rows));
        println!(
            "Lost: acknowledged writes that were missing after the restart. `rdb` saves every second."
        );
    }
    if let Some(path) = &options.svg {
        fs::write(path, chart::draw(&title, &measurements))
            .with_context(|| path.display().to_string())?;
    }
    Ok(())
}

impl Plan<'_> {
    fn measure(
        &self,
        program: &Program,
        mode: &'static str,
        directives: &[(&str, &str)],
        is_larder: bool,
    ) -> Result<Measurement> {
        let Options { clients, pipeline, .. } = *self.options;
        // The system's temporary folder is often in memory, where a sync costs nothing.
        let parent = self.options.dir.as_deref().unwrap_or(".".as_ref());
        let folder = tempfile::TempDir::with_prefix_in("larder-bench-", parent)
            .with_context(|| format!("cannot make a folder in {}", parent.display()))?;
        let directives =
            [directives, if is_larder { &[("enable-debug-command", "yes")] } else { &[] }].concat();
        let start = || program.start(folder.path(), &directives, &self.cores);

        let server = start()?;
        let connect = || Load::connect(server.address, clients, self.cores.are_separate());
        connect()?.fill(Requests::sweep(SET, self.shape, 0..self.shape.keys))?;
        if mode == "rdb" {
            snapshots::save_in_background(&server)?;
        }
        let mut load = connect()?;
        let run = load.run(&mut Requests::random(&[SET], self.shape), pipeline, self.load_time)?;

        let acknowledged =
            crash::write_until(Crash::Kill, server, clients, pipeline, self.crash_time)?;
        let (disk_bytes, restarting) = (data_bytes(folder.path())?, Instant::now());
        let server = start()?;
        let (restart, kill) = (restarting.elapsed(), acknowledged.missing_from(&server)?);
        let cut_power = || {
            crash::write_until(Crash::PowerCut, server, clients, pipeline, self.crash_time)?
                .missing_from(&start()?)
        };
        Ok(Measurement {
            server: program.name.clone(),
            mode,
            ops_per_second: run.operations as f64 / run.elapsed.as_secs_f64(),
            latency_ms: [0.5, 0.99, 0.999]
                .map(|quantile| load.latency.value_at_quantile(quantile) as f64 / 1e6),
            disk_bytes,
            restart,
            kill,
            power_cut: is_larder.then(cut_power).transpose()?,
        })
    }
}

/// The size of the finished data files under `folder`.
fn data_bytes(folder: &Path) -> Result<u64> {
    let mut total = 0;
    for entry in fs::read_dir(folder)? {
        let entry = entry?;
        let name = entry.file_name().to_string_lossy().into_owned();
        if entry.file_type()?.is_dir() {
            total += data_bytes(&entry.path())?;
        } else if !name.starts_with("temp-") && !name.ends_with(".log") {
            total += entry.metadata()?.len();
        }
    }
    Ok(total)
}
