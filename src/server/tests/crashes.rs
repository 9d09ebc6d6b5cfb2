//! A crash before every single change to the disk, while a client keeps writing.

use std::collections::BTreeMap;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::SeqCst;

use parking_lot::Mutex;

use super::*;

/// Unit number `n` touches two databases, so half of one, or one out of order, shows.
fn write_unit(server: &mut Running, n: usize) {
    let reply =
        server.run(&format!("MULTI; INCR count; SELECT 1; APPEND trail {n},; SELECT 0; EXEC"));
    assert!(reply.starts_with(&format!("[{n}, ")), "{reply}");
}

#[track_caller]
fn count_units(server: &mut Running) -> usize {
    let count = server.run("INCRBY count 0").parse().unwrap();
    let trail: String = (1..=count).map(|n| format!("{n},")).collect();
    assert_eq!(server.run("SELECT 1; GETRANGE trail 0 -1"), format!("{trail:?}"));
    server.run("SELECT 0");
    count
}

/// How many units must survive a kill, and how many a power cut.
#[derive(Default)]
struct Promised {
    kill: AtomicUsize,
    power_cut: AtomicUsize,
}

/// Runs `steps` with writes before, during and after each, then restarts from every crash.
fn crash_everywhere(directives: &str, steps: &[&str], restart_with: &str) {
    let (disk, promised) = (SimulatedDisk::default(), Arc::new(Promised::default()));
    let images = Arc::new(Mutex::new(BTreeMap::new()));
    let (promises, found, seed) = (promised.clone(), images.clone(), AtomicUsize::new(0));
    disk.before_each_change(move |disk, _, _| {
        let [kill, power_cut] =
            [&promises.kill, &promises.power_cut].map(|units| units.load(SeqCst));
        let tear = || (Crash::Tear(seed.fetch_add(1, SeqCst) as u64), power_cut);
        for (crash, units) in [(Crash::Kill, kill), (Crash::Drop, power_cut), tear(), tear()] {
            found
                .lock()
                .entry(disk.crashed(crash).contents())
                .and_modify(|most: &mut usize| *most = units.max(*most))
                .or_insert(units);
        }
        // Lets a write in between any two steps of a job.
        sleep(Duration::from_micros(if std::thread::current().name() == Some("larder-save") {
            500
        } else {
            0
        }));
        Ok(())
    });
    let (mut server, mut units) = (start(&disk, directives), 0);
    let mut is_logged = directives.contains("appendonly yes");
    for step in ["PING"].iter().chain(steps) {
        is_logged &= !step.contains("appendonly no");
        let units_before = units;
        assert!(!server.run(step).contains("error"), "{step}");
        for _ in 0..16 {
            let was_idle = server.is_idle();
            is_logged |= was_idle && step.contains("appendonly yes");
            units += 1;
            write_unit(&mut server, units);
            promised.kill.fetch_max(if is_logged { units } else { 0 }, SeqCst);
            promised.power_cut.fetch_max(
                if is_logged && directives.contains("always") { units } else { 0 },
                SeqCst,
            );
            if was_idle && units > units_before + 1 {
                break;
            }
        }
        server.await_jobs();
        for units in [&promised.kill, &promised.power_cut] {
            units.fetch_max(if step.ends_with("SAVE") { units_before } else { 0 }, SeqCst);
        }
    }
    drop(server);

    let images = std::mem::take(&mut *images.lock());
    assert!(images.len() > 5);
    for (files, promised) in images {
        let disk = SimulatedDisk::default();
        files.iter().for_each(|(path, bytes)| disk.put(path, bytes));
        let describe = || {
            files
                .iter()
                .map(|(path, bytes)| format!("{}: {}\n", path.display(), bytes.escape_ascii()))
                .collect::<String>()
        };
        let mut server = try_start(&disk, restart_with)
            .unwrap_or_else(|error| panic!("{error}\n{}", describe()));
        let survivors = count_units(&mut server);
        assert!(
            (promised..=units).contains(&survivors),
            "{survivors} of {promised} units\n{}",
            describe()
        );
        if restart_with.contains("appendonly yes") {
            write_unit(&mut server, survivors + 1);
            assert_eq!(count_units(&mut start(&server.kill(), restart_with)), survivors + 1);
        }
    }
}

#[test]
fn during_saves() {
    crash_everywhere("", &["SAVE", "BGSAVE", "SAVE"], "");
}

#[test]
fn during_rewrites_under_always() {
    crash_everywhere(ALWAYS, &["BGREWRITEAOF", "BGSAVE", "BGREWRITEAOF"], ALWAYS);
}

#[test]
fn during_rewrites_under_everysec_and_no() {
    crash_everywhere(
        EVERYSEC,
        &["BGREWRITEAOF", "CONFIG SET appendfsync no", "SAVE", "BGREWRITEAOF"],
        EVERYSEC,
    );
}

#[test]
fn while_the_aof_is_switched_on_and_off() {
    let (on, off) = ("CONFIG SET appendonly yes", "CONFIG SET appendonly no");
    crash_everywhere(
        "appendfsync always",
        &["SAVE", on, off, on, "CONFIG SET appendonly no; CONFIG SET appendonly yes"],
        ALWAYS,
    );
}

/// Gathers the disks that each kind of crash would leave, before each change from now on.
fn record_crashes(disk: &SimulatedDisk) -> Arc<Mutex<Vec<SimulatedDisk>>> {
    let images = Arc::new(Mutex::new(Vec::new()));
    let found = images.clone();
    disk.before_each_change(move |disk, _, _| {
        let mut found = found.lock();
        let seed = found.len() as u64;
        let crashes = [Crash::Kill, Crash::Drop, Crash::Tear(seed), Crash::Tear(seed + 1)];
        found.extend(crashes.map(|crash| disk.crashed(crash)));
        Ok(())
    });
    images
}

#[test]
fn while_a_busy_log_is_padded() {
    let disk = SimulatedDisk::default();
    let mut server = start(&disk, ALWAYS);
    let write = |server: &mut Running, size| {
        server.run(&format!("APPEND trail {}", "x".repeat(size))).parse::<usize>().unwrap()
    };
    let is_padded = || disk.contents()[std::path::Path::new(INCREMENT)].ends_with(b"#\n");
    let mut length = 0;
    while !is_padded() {
        length = write(&mut server, 2000);
    }
    let images = record_crashes(&disk);
    // The last is too large for padding, which is trimmed.
    for size in [1000, 2001, 20_000] {
        let before = std::mem::replace(&mut length, write(&mut server, size));
        for image in std::mem::take(&mut *images.lock()) {
            assert!(
                [before, length].contains(&write(&mut start(&image, ALWAYS), 1).saturating_sub(1))
            );
        }
    }
    assert!(!is_padded());
}

#[test]
fn while_a_torn_file_is_mended_or_an_old_one_upgraded() {
    let mut server = start(&SimulatedDisk::default(), EVERYSEC);
    write_unit(&mut server, 1);
    server.run("MULTI; INCR count; INCR count; EXEC");
    let multi_part = server.kill();
    let log = multi_part.contents().remove(std::path::Path::new(INCREMENT)).unwrap();
    let single_file = SimulatedDisk::default();
    multi_part.put(INCREMENT, &log[..log.len() - 3]);
    single_file.put("/data/appendonly.aof", &log[..log.len() - 3]);
    for disk in [multi_part, single_file] {
        let images = record_crashes(&disk);
        drop(start(&disk, EVERYSEC));
        images
            .lock()
            .iter()
            .for_each(|image| assert_eq!(count_units(&mut start(image, EVERYSEC)), 1));
    }
}
