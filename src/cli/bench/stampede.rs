//! `larder bench stampede`: many callers, one hot key that keeps expiring, and a slow origin.

use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;
use std::thread::{self, sleep};
use std::time::{Duration, Instant};

use anyhow::{Result, bail};
use larder_resp::{Client, Value};

use super::compare::up_to;
use super::machine::Cores;
use super::process::{Process, Program};
use super::report::{self, Row};

const THINKING_TIME: Duration = Duration::from_millis(5);
const LOCK_RETRY_TIME: Duration = Duration::from_millis(50);

#[derive(clap::Args)]
pub struct Options {
    /// Callers, each with a connection
    #[arg(long, default_value_t = 50, value_parser = up_to(1000))]
    clients: usize,
    /// Milliseconds that the origin takes
    #[arg(long, default_value_t = 200, value_parser = up_to(4000))]
    origin_ms: usize,
    /// Milliseconds that a value is cached for
    #[arg(long, default_value_t = 1000, value_parser = up_to(3_600_000))]
    ttl_ms: usize,
    /// Seconds that each strategy runs for
    #[arg(long, default_value_t = 10, value_parser = up_to(3600))]
    seconds: usize,
    /// Print one JSON array of rows instead of a table
    #[arg(long)]
    json: bool,
}

/// How a caller gets the value.
type Strategy = fn(&Origin, &mut Client) -> Result<()>;

const STRATEGIES: [(&str, Strategy); 4] = [
    ("cache-aside", naive),
    ("SET NX lock", locking),
    ("CACHE.GET", |origin, client| leasing(origin, client, Duration::ZERO)),
    ("CACHE.GET REFRESH", |origin, client| leasing(origin, client, 2 * origin.delay)),
];

struct Origin {
    delay: Duration,
    ttl: String,
    calls: AtomicUsize,
    /// Stores that renewed a value, rather than repeat one that another caller had just made.
    renewals: AtomicUsize,
    /// Leases that are left to the background, as their holders have a value to go on with.
    refreshes: crossbeam::channel::Sender<String>,
}

impl Origin {
    fn compute(&self) -> &'static str {
        self.calls.fetch_add(1, Relaxed);
        sleep(self.delay);
        "value"
    }

    fn fill(&self, client: &mut Client) -> Result<()> {
        let old = client.call(["SET", "hot", self.compute(), "PX", &self.ttl, "GET"])?;
        self.renewals.fetch_add((old == Value::Null).into(), Relaxed);
        Ok(())
    }

    fn fill_leased(&self, client: &mut Client, token: &str) -> Result<()> {
        let reply = client.call(["CACHE.SET", "hot", token, self.compute(), "PX", &self.ttl])?;
        self.renewals.fetch_add((reply.as_str() == Some("OK")).into(), Relaxed);
        Ok(())
    }
}

fn is_missing(client: &mut Client) -> Result<bool> {
    Ok(client.call(["GET", "hot"])? == Value::Null)
}

fn naive(origin: &Origin, client: &mut Client) -> Result<()> {
    if is_missing(client)? { origin.fill(client) } else { Ok(()) }
}

fn locking(origin: &Origin, client: &mut Client) -> Result<()> {
    while is_missing(client)? {
        if client.call(["SET", "lock", "1", "NX", "PX", "10000"])? != Value::Null {
            naive(origin, client)?;
            client.call(["DEL", "lock"])?;
            break;
        }
        sleep(LOCK_RETRY_TIME);
    }
    Ok(())
}

fn leasing(origin: &Origin, client: &mut Client, refresh: Duration) -> Result<()> {
    let reply = client.call(["CACHE.GET", "hot", "REFRESH", &refresh.as_millis().to_string()])?;
    let Some([value, token]) = reply.as_slice() else { bail!("CACHE.GET gave {reply}") };
    match (value.as_bytes(), token.as_str()) {
        (Some(_), None) => Ok(()),
        (Some(_), Some(token)) => Ok(origin.refreshes.send(token.into())?),
        (None, Some(token)) => origin.fill_leased(client, token),
        (None, None) => bail!("CACHE.GET gave up waiting"),
    }
}

pub fn run(options: &Options) -> Result<()> {
    let dir = tempfile::tempdir()?;
    let server = Program::this_and(&[])?[0].start(dir.path(), &[], &Cores::divide(1))?;
    let rows = STRATEGIES.iter().map(|&(name, it)| measure(&server, name, it, options));
    let rows = rows.collect::<Result<Vec<_>>>()?;
    let text = if options.json { report::json(&rows) } else { report::table(&rows).to_string() };
    println!("{text}");
    Ok(())
}

fn measure(server: &Process, name: &str, strategy: Strategy, options: &Options) -> Result<Row> {
    let (refreshes, tokens) = crossbeam::channel::unbounded();
    let origin = Origin {
        delay: Duration::from_millis(options.origin_ms as u64),
        ttl: options.ttl_ms.to_string(),
        calls: 0.into(),
        renewals: 0.into(),
        refreshes,
    };
    server.call(&["SET", "hot", "value", "PX", &origin.ttl])?;
    let end = Instant::now() + Duration::from_secs(options.seconds as u64);
    let call_until_end = || -> Result<Vec<Duration>> {
        let (mut client, mut latencies) = (server.connect()?, Vec::new());
        while Instant::now() < end {
            let started = Instant::now();
            strategy(&origin, &mut client)?;
            latencies.push(started.elapsed());
            sleep(THINKING_TIME);
        }
        Ok(latencies)
    };
    let mut latencies = thread::scope(|scope| -> Result<Vec<Duration>> {
        let callers: Vec<_> = (0..options.clients).map(|_| scope.spawn(call_until_end)).collect();
        let mut refresher = server.connect()?;
        while let Ok(token) = tokens.recv_deadline(end) {
            origin.fill_leased(&mut refresher, &token)?;
        }
        let joined = callers.into_iter().map(|caller| caller.join().expect("a caller panicked"));
        Ok(joined.collect::<Result<Vec<_>>>()?.concat())
    })?;
    latencies.sort_unstable();
    let millis = |share: f64| {
        let rank = (latencies.len().saturating_sub(1) as f64 * share) as usize;
        latencies.get(rank).map(|latency| latency.as_secs_f64() * 1000.0)
    };
    let (calls, expiries) = (origin.calls.load(Relaxed), origin.renewals.load(Relaxed));
    let slow = latencies.iter().filter(|&&latency| latency > origin.delay / 2).count();
    Ok(Row::default()
        .with("strategy", name)
        .with("requests", latencies.len())
        .with("origin_calls", calls)
        .figure("calls_per_expiry", (expiries > 0).then(|| calls as f64 / expiries as f64), 2)
        .with("slow_requests", slow)
        .figure("p50_ms", millis(0.5), 2)
        .figure("p99_ms", millis(0.99), 2)
        .figure("max_ms", millis(1.0), 2))
}
