//! Real processes that die under load.

use larder::Server;

use super::ledger::{self, Ledger, Mode, Told, run_job};
use super::*;
use crate::scale::rounds;

/// Ends a server again and again under a load of every type, mostly while a job runs.
fn crash_repeatedly(mode: Mode, evicts: bool, is_power_cut: bool) {
    let (folder, reference) = (tempfile::tempdir().unwrap(), Server::start().unwrap());
    let (mut ledger, mut random) =
        (Ledger::new(reference.port(), mode, evicts), fastrand::Rng::with_seed(1));
    let arguments = format!("--{}", ledger.directives().replace(", ", " --"));
    let mut server = Process::start(LARDER, folder.path(), &arguments);
    for _ in 0..rounds(2) {
        let (saved, told) = ledger.load(server.port, |progress| {
            progress.await_units(random.i64(1..10));
            let mut saved = Told::default();
            if random.bool() {
                saved = progress.told();
                run_job(&mut server.client, mode.pick_job(&mut random), true);
            }
            run_job(&mut server.client, mode.pick_job(&mut random), false);
            sleep(Duration::from_micros(random.u64(..10_000)));
            if is_power_cut {
                assert!(server.client.call(["DEBUG", "POWERCUT"]).is_err());
            }
            drop(server);
            saved
        });
        server = Process::start(LARDER, folder.path(), &arguments);
        ledger.verify(server.port, if mode.keeps_all(is_power_cut) { told } else { saved });
    }
}

const MODES: [Mode; 4] = [ledger::ALWAYS, ledger::EVERYSEC, ledger::NEVER, ledger::SNAPSHOTS];

#[test]
fn kill_loses_no_promised_write() {
    MODES.into_iter().for_each(|mode| crash_repeatedly(mode, false, false));
}

#[test]
fn kill_during_eviction_loses_no_promised_write() {
    MODES.into_iter().for_each(|mode| crash_repeatedly(mode, true, false));
}

#[test]
fn a_power_cut_loses_no_promised_write() {
    MODES.into_iter().for_each(|mode| crash_repeatedly(mode, false, true));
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
