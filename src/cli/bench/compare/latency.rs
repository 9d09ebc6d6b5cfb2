//! Tail latency at a fixed offered rate: half of what the faster peer can serve without pipelining.

use std::thread::{scope, sleep};
use std::time::{Duration, Instant};

use anyhow::{Context, Result};

use super::Bench;
use super::race::Racer;
use crate::cli::bench::report::{Row, median};
use crate::cli::bench::workloads;

/// The names of the two measures, and whether a snapshot is being written in each.
pub const MEASURES: [(&str, bool); 2] = [("latency", false), ("latency-saving", true)];

/// A turn lasts for a whole snapshot, so there are few of them.
const MAX_ROUNDS_OF_SAVING: usize = 3;
const TURNS_AT_TOP_RATE: usize = 5;

pub fn run(bench: &Bench, name: &'static str, is_saving: bool) -> Result<Vec<Row>> {
    let get_set = workloads::all().next().context("there is no workload")?;
    let mut racers = Racer::line_up(bench, get_set)?;
    let mut top_rate = 0.0;
    for (place, racer) in racers.iter_mut().enumerate() {
        let turns = (0..TURNS_AT_TOP_RATE).map(|_| racer.take_turn(1, bench.turn_time()));
        let rate = median(turns.collect::<Result<Vec<_>>>()?).unwrap_or(0.0);
        // Larder, which is first, only warms up, unless it has no peer.
        top_rate = if place <= 1 { rate } else { rate.max(top_rate) };
        racer.load.latency.reset();
    }
    let rate = top_rate / 2.0;
    let rounds =
        bench.options.rounds.min(if is_saving { MAX_ROUNDS_OF_SAVING } else { usize::MAX });
    for round in 0..rounds {
        bench.tell(format!("{name}: round {round}"));
        for racer in &mut racers {
            let end = Instant::now() + bench.turn_time();
            match is_saving {
                true => offer_while_saving(racer, rate)?,
                false => {
                    _ = racer.load.offer(&mut racer.roles[0], rate, || Instant::now() > end)?
                }
            }
        }
    }
    let row = |racer: &Racer| {
        let row = Row::default().with("measure", name).with("server", racer.name);
        let longest = racer.load.latency.max() as f64 / 1e3;
        racer.with_latency(row.figure("offered_per_second", rate, 0)).figure("max_us", longest, 0)
    };
    Ok(racers.iter().map(row).collect())
}

/// The load starts first, so that it meets the pause in which a snapshot begins.
fn offer_while_saving(Racer { process, load, roles, .. }: &mut Racer, rate: f64) -> Result<()> {
    const LEAD: Duration = Duration::from_millis(10);
    const CHECK_INTERVAL: Duration = Duration::from_millis(100);
    scope(|scope| {
        let saver = scope.spawn(|| {
            sleep(LEAD);
            process.call(&["BGSAVE"])?;
            while process.is_saving()? {
                sleep(CHECK_INTERVAL);
            }
            Ok(())
        });
        load.offer(&mut roles[0], rate, || saver.is_finished())?;
        saver.join().expect("asking a server does not panic")
    })
}
