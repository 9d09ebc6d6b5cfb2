//! A steady load of every type, with deadlines, eviction, an AOF, a replica and connections that
//! come and go. `LARDER_TEST_SERVER` may name an optimised build to run it against.

use std::io::Write;
use std::net::TcpStream;
use std::{env, fs};

use fastrand::Rng;
use larder_resp::Value;

use super::*;
use crate::scale::rounds;

const TICK: Duration = Duration::from_millis(10);
const COMMANDS_PER_TICK: usize = 30;
const SAMPLES: usize = 30;
const LINK_DESCRIPTORS: usize = 2;
/// Every deadline is nearer than this, or beyond the end of the run.
const BRIEF_MILLIS: u64 = 1500;

fn command(random: &mut Rng, keys: usize) -> String {
    let (key, item, brief) = (random.usize(..keys), random.u16(..300), random.u64(1..BRIEF_MILLIS));
    let (hot, value) = (key % 50, "v".repeat(1 << random.u8(..11)));
    match random.u8(..20) {
        0..3 => format!("SET string:{key} {value}"),
        3 => format!("SET string:{key} {value} PX {brief}"),
        4 => format!("SET string:{key} {value} EX 1000000"),
        5 => format!("MGET string:{key} string:{hot}"),
        6 => format!("INCR count:{key}"),
        7 => format!("HSET hash:{hot} {item} {value}"),
        8 => format!("HSETEX hash:{key} PX {brief} FIELDS 1 {item} {value}"),
        9 => format!("RPUSH list:{hot} {value}"),
        10 => format!("LPOP list:{hot}"),
        11 => format!("SADD set:{hot} {item} member:{item}"),
        12 => format!("SPOP set:{hot}"),
        13 => format!("ZINCRBY ranks:{hot} {brief} {item}"),
        14 => format!("XADD stream:{hot} MAXLEN ~ 50 * field {value}"),
        15 => format!("PFADD distinct:{hot} {key}"),
        16 => format!("SETBIT bits:{key} {item} 1"),
        17 => {
            format!("PEXPIRE {}:{key} {brief}", random.choice(["hash", "count", "bits"]).unwrap())
        }
        18 => format!("PUBLISH news {value}"),
        _ => format!(r#"EVAL "return redis.call('lpos', KEYS[1], 'x')" 1 list:{hot}"#),
    }
}

/// Opens a connection that will be dropped in the middle of something.
fn visit(port: u16, random: &mut Rng) -> TcpStream {
    let key = random.u32(..);
    let request = match random.u8(..6) {
        0 => format!("SUBSCRIBE news {key}\r\n"),
        1 => format!("BLPOP queue:{key} 0\r\n"),
        2 => format!("WATCH string:{key}\r\nMULTI\r\nSET unsent 1\r\n"),
        3 => "HELLO 3\r\nCLIENT TRACKING ON BCAST PREFIX count:1\r\n".into(),
        4 => format!("CACHE.GET leased:{key} LEASE 1000\r\n"),
        _ => "*3\r\n$3\r\nSET\r\n$1\r\nk\r\n$50000\r\nhalf".into(),
    };
    let mut visitor = TcpStream::connect(("127.0.0.1", port)).unwrap();
    visitor.write_all(request.as_bytes()).unwrap();
    visitor
}

/// Apart from each worker's ring, which it opens at some point and keeps.
fn descriptors(node: &mut Node) -> usize {
    let all = fs::read_dir(format!("/proc/{}/fd", node.info("process_id"))).unwrap();
    let targets = all.filter_map(|entry| fs::read_link(entry.ok()?.path()).ok());
    targets.filter(|target| !target.to_string_lossy().contains("io_uring")).count()
}

fn resident_kb(node: &mut Node) -> usize {
    node.info("used_memory_rss").parse::<usize>().unwrap() / 1024
}

fn cpu_seconds(node: &mut Node) -> f64 {
    ["used_cpu_sys", "used_cpu_user"]
        .iter()
        .map(|name| node.info(name).parse::<f64>().unwrap())
        .sum()
}

/// Runs the load for a while, and gives each tick's round trip, in order of length.
fn run_load(master: &mut Node, random: &mut Rng, keys: usize, time: Duration) -> Vec<Duration> {
    let (end, mut round_trips, mut visitors) = (Instant::now() + time, Vec::new(), Vec::new());
    while Instant::now() < end {
        let (client, began) = (&mut master.process.client, Instant::now());
        (0..COMMANDS_PER_TICK)
            .for_each(|_| client.send(split_words(command(random, keys).as_bytes()).unwrap()));
        let sent = Instant::now();
        client.flush().unwrap();
        for reply in (0..COMMANDS_PER_TICK).map(|_| client.receive().unwrap()) {
            assert!(!matches!(reply, Value::Error(_)), "{reply}");
        }
        round_trips.push(sent.elapsed());
        visitors.push(visit(master.process.port, random));
        if visitors.len() > 20 {
            visitors.swap_remove(random.usize(..20));
        }
        sleep(TICK.saturating_sub(began.elapsed()));
    }
    round_trips.sort();
    round_trips
}

#[test]
fn memory_and_descriptors_stay_flat_and_all_copies_agree() {
    let (seconds, mut random) = (rounds(6), Rng::with_seed(10));
    let (program, megabytes) =
        (env::var_os("LARDER_TEST_SERVER").unwrap_or(LARDER.into()), 1 + seconds / 120);
    let arguments =
        format!("--io-threads 2 --appendonly yes --auto-aof-rewrite-min-size {megabytes}mb");
    let [mut master, mut replica] = [(); 2].map(|()| Node::start(&program, &arguments));
    master.run(&format!("CONFIG SET maxmemory {megabytes}mb maxmemory-policy allkeys-lru"));
    let open_at_start = [&mut master, &mut replica].map(descriptors);
    replica.follow(&mut master);
    let mut resident = Vec::new();
    println!("sample p50_us p99_us cpu_us resident_kb descriptors keys evicted rewrites");
    for sample in 0..SAMPLES {
        match sample % 10 {
            3 | 8 => master.run("CLIENT KILL TYPE replica"),
            5 => replica
                .run(&format!("REPLICAOF NO ONE\nREPLICAOF 127.0.0.1 {}", master.process.port)),
            7 => _ = master.ask("BGSAVE SCHEDULE"),
            _ => {}
        }
        let time = Duration::from_secs(seconds as u64) / SAMPLES as u32;
        let cpu_before = cpu_seconds(&mut master);
        let round_trips = run_load(&mut master, &mut random, 5000 * megabytes, time);
        let [p50, p99] =
            [50, 99].map(|rank| round_trips[round_trips.len() * rank / 100].as_micros());
        // Unlike the round trips, this does not depend on what else the machine is doing.
        let cpu = (cpu_seconds(&mut master) - cpu_before) * 1e6 / round_trips.len() as f64;
        resident.push([&mut master, &mut replica].map(resident_kb));
        let open = [&mut master, &mut replica].map(descriptors);
        let [evicted, rewrites] = ["evicted_keys", "aof_rewrites"].map(|name| master.info(name));
        println!(
            "{sample} {p50} {p99} {cpu:.0} {:?} {open:?} {} {evicted} {rewrites}",
            resident[sample],
            master.ask("DBSIZE")
        );
    }
    for server in 0..2 {
        let peak = |samples: &[[usize; 2]]| samples.iter().map(|it| it[server]).max().unwrap();
        let (middle, last) = resident[SAMPLES / 3..].split_at(SAMPLES / 3);
        assert!(peak(last) <= peak(middle) * 11 / 10 + 8192, "memory grows");
    }

    master.run("CONFIG SET maxmemory 0");
    sleep(Duration::from_millis(BRIEF_MILLIS + 100));
    // Reading every key deletes those that are due.
    let expected = master.process.content();
    replica.catch_up(&mut master);
    for (node, at_start) in [&mut master, &mut replica].into_iter().zip(open_at_start) {
        eventually("descriptors are closed", || descriptors(node) <= at_start + LINK_DESCRIPTORS);
    }
    for mut node in [replica, master] {
        eventually("the AOF is whole", || {
            node.process.await_jobs();
            node.ask("SAVE") == "OK" && node.info("aof_rewrite_in_progress") == "0"
        });
        drop(node.process);
        for arguments in ["--appendonly yes", ""] {
            assert_same(
                &Process::start(&program, node.folder.path(), arguments).content(),
                &expected,
            );
        }
    }
}
