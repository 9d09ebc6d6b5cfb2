//! Crashes a server in the middle of writes, and counts what was acknowledged but did not survive.

use std::thread;
use std::time::{Duration, Instant};

use anyhow::{Result, anyhow, ensure};
use larder_resp::Client;

use crate::cli::bench::process::Process;

#[derive(Clone, Copy, Debug)]
pub enum Crash {
    Kill,
    PowerCut,
}

#[derive(Clone, Copy)]
pub struct Loss {
    pub writes: u64,
    /// Whether nothing survived, so that a longer run would have lost more.
    pub is_total: bool,
    /// From the acknowledgement of the oldest missing write to that of the last write.
    pub seconds: f64,
}

/// A client that increments a key of its own, so the key's value tells which of its writes survive.
struct Counter {
    key: String,
    /// The highest value acknowledged in each batch, and when.
    acknowledged: Vec<(i64, Instant)>,
}

pub struct Acknowledged(Vec<Counter>);

pub fn write_until(
    crash: Crash,
    server: Process,
    clients: usize,
    pipeline: usize,
    time: Duration,
) -> Result<Acknowledged> {
    let mut connections = (0..clients).map(|_| server.connect()).collect::<Result<Vec<_>>>()?;
    let counter = |number| Counter { key: format!("{crash:?}:{number}"), acknowledged: Vec::new() };
    let mut counters: Vec<_> = (0..clients).map(counter).collect();
    let started = Instant::now();
    let cause = thread::scope(|scope| {
        scope.spawn(move || {
            thread::sleep(time);
            if let Crash::PowerCut = crash {
                // The server dies instead of answering.
                let _ = server.call(&["DEBUG", "POWERCUT"]);
            }
            drop(server);
        });
        loop {
            if let Err(cause) = write_round(&mut connections, &mut counters, pipeline) {
                break (started.elapsed() < time).then_some(cause);
            }
        }
    });
    ensure!(cause.is_none(), "writes stopped before the crash: {cause:?}");
    Ok(Acknowledged(counters))
}

fn write_round(
    connections: &mut [Client],
    counters: &mut [Counter],
    pipeline: usize,
) -> Result<()> {
    for (connection, counter) in connections.iter_mut().zip(&*counters) {
        (0..pipeline).for_each(|_| connection.send(["INCR", &counter.key]));
        connection.flush()?;
    }
    for (connection, counter) in connections.iter_mut().zip(counters) {
        let mut highest = None;
        let outcome = (0..pipeline).try_for_each(|_| {
            let reply = connection.receive()?;
            highest = Some(reply.as_int().ok_or_else(|| anyhow!("INCR gave {reply}"))?);
            anyhow::Ok(())
        });
        counter.acknowledged.extend(highest.map(|value| (value, Instant::now())));
        outcome?;
    }
    Ok(())
}

impl Acknowledged {
    pub fn missing_from(&self, server: &Process) -> Result<Loss> {
        let (mut client, mut writes, mut times) = (server.connect()?, 0, Vec::new());
        let mut is_total = true;
        for Counter { key, acknowledged } in &self.0 {
            let stored: i64 = client.call(["GET", key])?.as_str().map_or(Ok(0), str::parse)?;
            is_total &= stored == 0;
            let missing =
                &acknowledged[acknowledged.partition_point(|&(value, _)| value <= stored)..];
            writes += missing.last().map_or(0, |(highest, _)| highest.abs_diff(stored));
            times.extend(missing.first().into_iter().chain(missing.last()).map(|&(_, time)| time));
        }
        let span = times.iter().max().zip(times.iter().min()).map(|(&last, &first)| last - first);
        Ok(Loss { writes, is_total, seconds: span.unwrap_or_default().as_secs_f64() })
    }
}
