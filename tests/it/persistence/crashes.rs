//! Real processes that die under load.

use super::*;

/// Crashes a server again and again while clients count, and rewrites run.
fn crash_repeatedly(policy: &str, crash: impl Fn(Process)) {
    const CLIENTS: usize = 3;
    let (folder, mut random) = (tempfile::tempdir().unwrap(), fastrand::Rng::with_seed(1));
    let arguments =
        format!("{AOF} --appendfsync {policy} --io-threads 2 --auto-aof-rewrite-min-size 4096");
    let mut acknowledged = [0; CLIENTS];
    for _ in 0..7 {
        let mut server = Process::start(LARDER, folder.path(), &arguments);
        for (number, acknowledged) in acknowledged.iter().enumerate() {
            let [count, length] = [
                ["INCRBY", &format!("count:{number}"), "0"],
                ["APPEND", &format!("trail:{number}"), ""],
            ]
            .map(|words| server.client.call(words).unwrap().as_int().unwrap());
            assert!(
                count == length && (0..=1).contains(&(count - acknowledged)),
                "{count} {length} {acknowledged}"
            );
        }
        std::thread::scope(|scope| {
            for (number, acknowledged) in acknowledged.iter_mut().enumerate() {
                let mut client = Client::connect(("127.0.0.1", server.port)).unwrap();
                let (count, trail) = (format!("count:{number}"), format!("trail:{number}"));
                let mut write = move || {
                    [&["MULTI"][..], &["INCR", &count], &["APPEND", &trail, "x"], &["EXEC"]]
                        .into_iter()
                        .for_each(|words| client.send(words));
                    client.flush().ok()?;
                    (0..4).map(|_| client.receive().ok()).last()??.as_slice()?[0].as_int()
                };
                *acknowledged = write().unwrap();
                scope.spawn(move || {
                    std::iter::from_fn(write).for_each(|count| *acknowledged = count)
                });
            }
            sleep(Duration::from_millis(random.u64(..60)));
            server.client.call(["BGREWRITEAOF"]).unwrap();
            sleep(Duration::from_micros(random.u64(..4000)));
            crash(server);
        });
    }
}

#[test]
fn kill_loses_no_acknowledged_write_under_any_policy() {
    ["always", "everysec", "no"].into_iter().for_each(|policy| crash_repeatedly(policy, drop));
}

#[test]
fn a_power_cut_loses_no_acknowledged_write_under_always() {
    crash_repeatedly("always", |mut server| {
        assert!(server.client.call(["DEBUG", "POWERCUT"]).is_err())
    });
}

#[test]
fn a_power_cut_discards_what_was_never_synced() {
    let folder = tempfile::tempdir().unwrap();
    let mut server = Process::start(LARDER, folder.path(), "--appendonly yes --appendfsync always");
    server.run("SET synced 1\nCONFIG SET appendfsync no\nSET unsynced 1");
    assert!(server.client.call(["DEBUG", "POWERCUT"]).is_err());
    drop(server);
    assert_eq!(Process::start(LARDER, folder.path(), AOF).content(), "0 synced string -1 \"1\"\n");
}

#[test]
#[cfg(feature = "bench")]
fn the_benchmark_finds_what_each_mode_loses_and_leaves_nothing_behind() {
    let folder = tempfile::tempdir().unwrap();
    let arguments = "bench persistence --quick --json --modes none,aof-always --keys 100 --clients 2 --duration 0.05";
    let output = Command::new(LARDER)
        .args(arguments.split(' '))
        .arg("--dir")
        .arg(folder.path())
        .output()
        .unwrap();
    let rows: Vec<serde_json::Value> = serde_json::from_slice(&output.stdout).unwrap();
    let loses = |row: &serde_json::Value| {
        ["lost_on_kill", "lost_on_power_cut"].map(|name| row[name].as_u64().unwrap() > 0)
    };
    assert_eq!(rows.iter().map(loses).collect::<Vec<_>>(), [[true; 2], [false; 2]]);
    assert_eq!(fs::read_dir(folder.path()).unwrap().count(), 0);
}
