//! `larder bench eviction`: cache-aside over a trace, under each policy at equal `maxmemory`.

mod traces;

use std::collections::HashSet;
use std::path::PathBuf;
use std::time::Instant;

use anyhow::{Result, ensure};
use larder_resp::{Client, Value};

use self::traces::{Pattern, Trace};
use super::compare::up_to;
use super::machine::Cores;
use super::process::{Process, Program};
use super::report::{self, Row};

/// Requests sent at once: few beside the size of any cache worth measuring.
const BATCH: usize = 100;

#[derive(clap::Args)]
pub struct Options {
    /// A redis-server or valkey-server to measure beside this Larder; may be repeated
    #[arg(long = "server", value_name = "PATH")]
    servers: Vec<PathBuf>,
    /// Policies to measure; a server that lacks one is left out for it
    #[arg(long, value_delimiter = ',', default_value = "allkeys-adaptive,allkeys-lru,allkeys-lfu")]
    policy: Vec<String>,
    /// Traces to generate
    #[arg(long, value_delimiter = ',', default_value = "steady,scans,shifts")]
    trace: Vec<Pattern>,
    /// A file with one key on each line, to replay instead
    #[arg(long, conflicts_with_all = ["trace", "keys", "requests", "seed"])]
    file: Option<PathBuf>,
    /// Keys that a generated trace draws from
    #[arg(long, default_value_t = 1_000_000, value_parser = up_to(100_000_000))]
    keys: usize,
    /// Requests in a generated trace
    #[arg(long, default_value_t = 3_000_000, value_parser = up_to(1_000_000_000))]
    requests: usize,
    /// Chooses among generated traces
    #[arg(long, default_value_t = 1)]
    seed: u64,
    /// Each server's maxmemory
    #[arg(long, default_value = "12mb")]
    maxmemory: String,
    /// Bytes in each value
    #[arg(long, default_value_t = 256, value_parser = up_to(1 << 20))]
    value_size: usize,
    /// Print one JSON array of rows instead of a table
    #[arg(long)]
    json: bool,
}

pub fn run(options: &Options) -> Result<()> {
    let generate =
        |&it: &Pattern| Trace::generate(it, options.keys, options.requests, options.seed);
    let traces = match &options.file {
        Some(path) => vec![Trace::read(path)?],
        None => options.trace.iter().map(generate).collect(),
    };
    let (programs, cores) = (Program::this_and(&options.servers)?, Cores::divide(1));
    let (dir, mut rows) = (tempfile::tempdir()?, Vec::new());
    for trace in &traces {
        for (index, program) in programs.iter().enumerate() {
            for policy in &options.policy {
                let server =
                    program.start(dir.path(), &[("maxmemory", &options.maxmemory)], &cores)?;
                match server.call(&["CONFIG", "SET", "maxmemory-policy", policy]) {
                    Err(_) if index > 0 => continue,
                    outcome => outcome?,
                };
                let row = Row::default().with("trace", &*trace.name).with("server", &*program.name);
                rows.push(measure(&server, trace, options, row.with("policy", &**policy))?);
            }
        }
    }
    let text = if options.json { report::json(&rows) } else { report::table(&rows).to_string() };
    println!("{text}");
    Ok(())
}

/// The first fifth of the trace warms the cache, and is not counted.
fn measure(server: &Process, trace: &Trace, options: &Options, row: Row) -> Result<Row> {
    let (mut client, value) = (server.connect()?, "v".repeat(options.value_size));
    let (warming, counted) = trace.requests.split_at(trace.requests.len() / 5);
    replay(&mut client, warming, &value)?;
    let started = Instant::now();
    let misses = replay(&mut client, counted, &value)? as f64;
    let seconds = started.elapsed().as_secs_f64();
    let held = client.call(["DBSIZE"])?.as_int().unwrap_or(0) as usize;
    let lru_misses = trace.lru_misses(held, warming.len()) as f64;
    Ok(row
        .with("keys_held", held)
        .figure("hit_ratio", 1.0 - misses / counted.len() as f64, 4)
        .figure("misses_over_exact_lru", (lru_misses > 0.0).then(|| misses / lru_misses), 3)
        .figure("requests_per_second", counted.len() as f64 / seconds, 0))
}

/// Reads each key, stores those that are missing, and counts them.
fn replay(client: &mut Client, requests: &[u32], value: &str) -> Result<usize> {
    let (name, mut misses) = (|key: u32| format!("key:{key:010}"), 0);
    for batch in requests.chunks(BATCH) {
        batch.iter().for_each(|&key| client.send(["GET", &name(key)]));
        // One at a time, a second request for a missing key would have hit.
        let (mut seen, mut missing) = (HashSet::new(), Vec::new());
        for &key in batch {
            if client.receive()? == Value::Null && seen.insert(key) {
                missing.push(key);
            }
        }
        missing.iter().for_each(|&key| client.send(["SET", &name(key), value]));
        for _ in &missing {
            let reply = client.receive()?;
            ensure!(reply.as_str() == Some("OK"), "SET gave {reply}");
        }
        misses += missing.len();
    }
    Ok(misses)
}
