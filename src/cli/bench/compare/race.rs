//! One workload on every server. They take short turns, so that a noisy machine disturbs all alike.

use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use tempfile::TempDir;

use super::Bench;
use crate::cli::bench::load::{Load, Run};
use crate::cli::bench::process::{Process, Program};
use crate::cli::bench::report::{Row, median};
use crate::cli::bench::requests::{Requests, Shape};
use crate::cli::bench::workloads::{Style, Workload};

/// A turn that lasts for a whole background job is long, so there are few of them.
const MAX_ROUNDS_OF_JOBS: usize = 3;
/// Redis counts its clients' buffers toward `maxmemory`.
const CLIENT_BUFFER_BYTES: u64 = 64 * 1024;
const FILLING_CLIENTS: usize = 8;

/// A server that is filled and connected for one workload.
pub struct Racer<'a> {
    pub name: &'a str,
    pub process: Process,
    pub load: Load,
    /// One for each member of a team, with the sender last.
    pub roles: Vec<Requests>,
    style: Style,
    scan_cursor: String,
    turns: Vec<Turn>,
    _folder: TempDir,
}

struct Turn {
    per_second: f64,
    /// Cores that the server kept busy. Well under its share, it was waiting for the client.
    busy: Option<f64>,
}

/// The rows for one pipeline, and Larder's ratio to the best of the others, if there are any.
pub struct Heat {
    pub pipeline: usize,
    pub rows: Vec<Row>,
    pub ratio: Option<f64>,
}

pub fn run(bench: &Bench, workload: &Workload) -> Result<Vec<Heat>> {
    let mut racers = Racer::line_up(bench, workload)?;
    let pipelines = workload.pipeline.map_or(bench.options.pipeline.clone(), |only| vec![only]);
    let is_job = matches!(workload.style, Style::During(_));
    let rounds = bench.options.rounds.min(if is_job { MAX_ROUNDS_OF_JOBS } else { usize::MAX });
    let mut heats = Vec::new();
    for pipeline in pipelines {
        for racer in &mut racers {
            // A turn to warm up, which does not count.
            racer.take_turn(pipeline, bench.turn_time())?;
            racer.turns.clear();
            racer.load.latency.reset();
        }
        for round in 0..rounds {
            bench.tell(format!("{}: pipeline {pipeline}, round {round}", workload.name));
            for place in (0..racers.len()).map(|place| (round + place) % bench.programs.len()) {
                racers[place].take_turn(pipeline, bench.turn_time())?;
            }
        }
        let rows = racers.iter().map(|racer| racer.row(workload, pipeline, &racers[0])).collect();
        let ratios = racers[1..].iter().filter_map(|peer| racers[0].ratio_to(peer));
        heats.push(Heat { pipeline, rows, ratio: ratios.reduce(f64::min) });
    }
    Ok(heats)
}

impl<'a> Racer<'a> {
    pub fn line_up(bench: &'a Bench, workload: &Workload) -> Result<Vec<Self>> {
        let size = (workload.size)(bench.shape.keys).max(1);
        let items = workload.items.min(size);
        let value_size = workload.value_size.unwrap_or(bench.shape.value_size);
        let shape = Shape { keys: size / items, items, value_size };
        let prepare = |program: &'a Program| {
            bench.tell(format!("{}: filling {}", workload.name, program.name));
            Racer::prepare(bench, workload, shape, program).context(program.name.clone())
        };
        let racers = bench.programs.iter().map(prepare).collect::<Result<Vec<_>>>()?;
        // They share a core, so what one has left to do after filling would slow the others.
        racers.iter().for_each(|racer| racer.process.await_rest());
        Ok(racers)
    }

    fn prepare(
        bench: &Bench,
        workload: &Workload,
        shape: Shape,
        program: &'a Program,
    ) -> Result<Self> {
        let (folder, spins) = (tempfile::tempdir()?, bench.cores.are_separate());
        let (listening, target) = workload.transport.prepare(folder.path())?;
        let listening = listening.iter().map(|(name, value)| (*name, value.as_str()));
        let directives: Vec<_> = listening.chain(workload.directives.iter().copied()).collect();
        let process = program.start(folder.path(), &directives, &bench.cores)?;
        let mut setup = String::new();
        for command in workload.setup {
            setup = process.call(command)?.as_str().unwrap_or_default().to_owned();
        }
        let is_evicting = workload.style == Style::Evicting;
        for command in workload.fill {
            let keys = 0..if is_evicting { shape.keys / 2 } else { shape.keys };
            let mut filler = Load::connect(process.address, FILLING_CLIENTS, spins)?;
            filler.fill(Requests::sweep(command, shape, keys))?;
        }
        if is_evicting {
            let limit = process.used_bytes()? + CLIENT_BUFFER_BYTES * bench.options.clients as u64;
            process.call(&["CONFIG", "SET", "maxmemory", &limit.to_string()])?;
        }

        let commands: Vec<_> =
            workload.commands.iter().map(|command| command.replace("{setup}", &setup)).collect();
        let commands: Vec<_> = commands.iter().map(String::as_str).collect();
        let only = |command| Requests::random(&[command], shape);
        let (mut greetings, mut roles) = match workload.style {
            Style::Teams { listeners, greeting, command } => {
                (vec![only(greeting); listeners], vec![only(command); listeners])
            }
            _ => (Vec::new(), Vec::new()),
        };
        greetings.push(only(if workload.style == Style::Resp3 { "HELLO 3" } else { "PING" }));
        roles.push(match workload.style {
            Style::Zipf => Requests::skewed(&commands, shape),
            _ => Requests::random(&commands, shape),
        });
        let clients = (workload.clients)(bench.options.clients).max(roles.len());
        let mut load = Load::connect(target.unwrap_or(process.address.into()), clients, spins)?;
        load.run_teams(&mut greetings, 1, Duration::ZERO)?;
        load.reconnects = workload.style == Style::Churn;
        Ok(Racer {
            name: &program.name,
            process,
            load,
            roles,
            style: workload.style,
            scan_cursor: "0".into(),
            turns: Vec::new(),
            _folder: folder,
        })
    }

    /// Gives the operations a second.
    pub fn take_turn(&mut self, pipeline: usize, time: Duration) -> Result<f64> {
        let before = self.process.cpu_time();
        let run = match self.style {
            Style::Scan => self.scan(time),
            Style::During(command) => self.run_during(command, pipeline),
            _ => self.load.run_teams(&mut self.roles, pipeline, time),
        };
        let Run { operations, elapsed } = run.context(self.name.to_owned())?;
        let cpu = self.process.cpu_time().zip(before).map(|(after, before)| after - before);
        let per_second = operations as f64 / elapsed.as_secs_f64();
        self.turns.push(Turn { per_second, busy: cpu.map(|cpu| cpu.div_duration_f64(elapsed)) });
        if matches!(self.style, Style::Lingering | Style::Evicting) {
            self.process.await_rest();
        }
        Ok(per_second)
    }

    fn scan(&mut self, time: Duration) -> Result<Run> {
        let (mut client, started, mut operations) = (self.process.connect()?, Instant::now(), 0);
        while started.elapsed() < time {
            let asked = Instant::now();
            let reply = client.call(["SCAN", &self.scan_cursor, "COUNT", "1000"])?;
            self.load.latency.saturating_record(asked.elapsed().as_nanos() as u64);
            let page = reply
                .as_slice()
                .and_then(|page| page.first()?.as_str().zip(page.get(1)?.as_slice()));
            let (cursor, keys) = page.with_context(|| format!("SCAN gave {reply}"))?;
            (self.scan_cursor, operations) = (cursor.into(), operations + keys.len() as u64);
        }
        Ok(Run { operations, elapsed: started.elapsed() })
    }

    fn run_during(&mut self, command: &str, pipeline: usize) -> Result<Run> {
        const STEP: Duration = Duration::from_millis(20);
        let (started, mut operations) = (Instant::now(), 0);
        self.process.call(&[command])?;
        loop {
            operations += self.load.run_teams(&mut self.roles, pipeline, STEP)?.operations;
            if !self.process.is_saving()? {
                return Ok(Run { operations, elapsed: started.elapsed() });
            }
        }
    }

    fn ratio_to(&self, other: &Racer) -> Option<f64> {
        let rounds = self.turns.iter().zip(&other.turns);
        median(rounds.map(|(own, other)| own.per_second / other.per_second))
    }

    fn row(&self, workload: &Workload, pipeline: usize, larder: &Racer) -> Row {
        let typical =
            |figure: fn(&Turn) -> Option<f64>| median(self.turns.iter().filter_map(figure));
        let row = Row::default()
            .with("measure", workload.name)
            .with("server", self.name)
            .with("pipeline", pipeline)
            .figure("ops_per_second", typical(|turn| Some(turn.per_second)), 0)
            .figure("larder_ratio", larder.ratio_to(self), 2)
            .figure("ops_per_cpu_second", typical(|turn| Some(turn.per_second / turn.busy?)), 0)
            .figure("busy_cores", typical(|turn| turn.busy), 2);
        let resident = self.process.resident_bytes().map(|bytes| bytes as f64 / 1e6);
        self.with_latency(row).figure("resident_mb", resident, 0)
    }

    pub fn with_latency(&self, row: Row) -> Row {
        let micros = |quantile| self.load.latency.value_at_quantile(quantile) as f64 / 1e3;
        row.figure("p50_us", micros(0.5), 0).figure("p99_us", micros(0.99), 0).figure(
            "p999_us",
            micros(0.999),
            0,
        )
    }
}
