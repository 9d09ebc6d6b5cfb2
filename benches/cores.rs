//! Two workers against one, with no sockets: `cargo bench --bench cores`.
//!
//! Rounds alternate and the median ratio is given, which criterion cannot do.

mod common;

use std::thread;
use std::time::{Duration, Instant};

use larder::Server;

use common::{GET_OR_SET, KEYS, MGET, PIPELINE, pipelines};

const ROUNDS: usize = 15;
const ROUND: Duration = Duration::from_millis(100);

/// Requests a second, with one thread for each list of pipelines.
fn rate(server: &Server, inputs: &[Vec<Vec<u8>>]) -> f64 {
    let work = |pipelines: &[Vec<u8>]| {
        let (handle, started) = (server.handle(), Instant::now());
        let mut client = handle.local_client();
        let from_anywhere = pipelines.iter().cycle().skip(fastrand::usize(..pipelines.len()));
        let done = from_anywhere
            .take_while(|_| started.elapsed() < ROUND)
            .map(|requests| client.run(requests))
            .count();
        (done * PIPELINE) as f64 / started.elapsed().as_secs_f64()
    };
    thread::scope(|scope| {
        let threads: Vec<_> =
            inputs.iter().map(|pipelines| scope.spawn(|| work(pipelines))).collect();
        threads.into_iter().map(|thread| thread.join().expect("no worker panics")).sum()
    })
}

fn median(mut figures: Vec<f64>) -> f64 {
    figures.sort_by(f64::total_cmp);
    figures[figures.len() / 2]
}

fn main() -> anyhow::Result<()> {
    println!("{:<12}{:>14}{:>14}", "workload", "one worker/s", "two to one");
    for (name, workload, key_count, journal) in [
        ("uniform", GET_OR_SET, KEYS, "no"),
        ("hot-key", GET_OR_SET, 1, "no"),
        ("multi-key", MGET, KEYS, "no"),
        ("journal", GET_OR_SET, KEYS, "yes"),
    ] {
        let folder = tempfile::tempdir()?;
        let builder = Server::builder()
            .set("io-threads", "2")
            .set("dir", folder.path().as_os_str().as_encoded_bytes());
        let server =
            builder.set("appendonly", journal).set("auto-aof-rewrite-percentage", "0").start()?;
        common::fill(&server);
        let inputs = [(); 2].map(|()| pipelines(workload, key_count));
        let round = |_| {
            let one = rate(&server, &inputs[..1]);
            (one, rate(&server, &inputs) / one)
        };
        let (rates, ratios) = (0..ROUNDS).map(round).unzip();
        println!("{name:<12}{:>14.0}{:>14.2}", median(rates), median(ratios));
    }
    Ok(())
}
