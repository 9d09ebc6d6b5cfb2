//! Crashes at seeded points, under a load of every type, each starting from what the last one left.

use std::io;
use std::sync::atomic::Ordering::SeqCst;
use std::sync::atomic::{AtomicBool, AtomicI32};
use std::sync::mpsc;

use fastrand::Rng;

use super::*;
use crate::persist::disk::simulated::Operation;
use crate::testing::ledger::{self, Ledger, Mode, Progress, Told, run_job};
use crate::testing::rounds;

const STALL: Duration = Duration::from_secs(3);

/// What the disk does before a crash.
#[derive(Clone, Copy, PartialEq, Debug)]
enum Trouble {
    None,
    Full,
    Fails(Operation),
    Stalls(Operation),
}

/// The disk as a crash leaves it, and what clients had been told by then.
type Image = (SimulatedDisk, Told);

fn image(disk: &SimulatedDisk, crash: Crash, progress: &Progress) -> Image {
    let told = progress.told();
    (disk.crashed(crash), told)
}

/// Crashes before one of the steps of a save or rewrite, or else just after the last.
fn crash_in_job(
    server: &mut Running,
    job: &str,
    step: i32,
    crash: Crash,
    progress: &Arc<Progress>,
) -> Image {
    let ((sender, taken), steps_left, watched) =
        (mpsc::channel(), AtomicI32::new(step), progress.clone());
    server.disk.before_each_change(move |disk, _, _| {
        if std::thread::current().name() == Some("larder-save") {
            // Lets writes in between any two steps.
            sleep(Duration::from_micros(500));
            if steps_left.fetch_sub(1, SeqCst) == 0 {
                let _ = sender.send(image(disk, crash, &watched));
            }
        }
        Ok(())
    });
    run_job(&mut server.client, job, true);
    taken.try_recv().unwrap_or_else(|_| image(&server.disk, crash, progress))
}

/// Crashes while the trouble lasts or, if it `passes`, once writes have gone on after it.
fn crash_in_trouble(
    disk: &SimulatedDisk,
    trouble: Trouble,
    passes: bool,
    crash: Crash,
    progress: &Progress,
) -> Image {
    let (lasts, (sender, met)) = (Arc::new(AtomicBool::new(true)), mpsc::channel());
    let is_on = lasts.clone();
    disk.set_free_space((trouble == Trouble::Full).then_some(100));
    disk.before_each_change(move |_, operation, _| {
        let (fails, stalls) =
            (trouble == Trouble::Fails(operation), trouble == Trouble::Stalls(operation));
        if fails || stalls || trouble == Trouble::Full {
            let _ = sender.send(());
        }
        while stalls && is_on.load(SeqCst) {
            sleep(Duration::from_millis(1));
        }
        if fails && is_on.load(SeqCst) { Err(io::Error::other("simulated fault")) } else { Ok(()) }
    });
    met.recv_timeout(Duration::from_secs(60)).unwrap();
    sleep(if let Trouble::Stalls(_) = trouble { STALL } else { Duration::from_millis(30) });
    let during = image(disk, crash, progress);
    lasts.store(false, SeqCst);
    disk.set_free_space(None);
    if !passes {
        return during;
    }
    progress.await_units(2);
    image(disk, crash, progress)
}

fn crash_repeatedly(mode: Mode, evicts: bool, trouble: Trouble, count: usize) {
    let (reference, mut random) = (Server::start().unwrap(), Rng::with_seed(count as u64));
    let mut ledger = Ledger::new(reference.port(), mode, evicts);
    let mut server = start(&SimulatedDisk::default(), &ledger.directives());
    for round in 0..count {
        // The first is the worst that the mode promises to survive.
        let crashes = [Crash::Kill, Crash::Drop, Crash::Tear(round as u64)];
        let crash = crashes[(round + usize::from(mode.keeps_all(true))) % 3];
        println!("round {round}: {crash:?} after {trouble:?}");
        let ((disk, promised), _) = ledger.load(server.server.port(), |progress| {
            progress.await_units(random.i64(1..6));
            let mut saved = Told::default();
            if random.bool() {
                saved = progress.told();
                run_job(&mut server.client, mode.pick_job(&mut random), true);
            }
            let (disk, told) = if trouble != Trouble::None {
                // Under `always`, a failure ends the server.
                let can_pass = matches!(trouble, Trouble::Stalls(_)) || !mode.keeps_all(true);
                crash_in_trouble(&server.disk, trouble, can_pass && round % 2 == 1, crash, progress)
            } else if random.u8(..4) == 0 {
                image(&server.disk, crash, progress)
            } else {
                let job = mode.pick_job(&mut random);
                let step = random.i32(0..if job == "BGSAVE" { 8 } else { 24 });
                crash_in_job(&mut server, job, step, crash, progress)
            };
            (disk, if mode.keeps_all(crash != Crash::Kill) { told } else { saved })
        });
        server = start(&disk, &ledger.directives());
        ledger.verify(server.server.port(), promised);
    }
}

fn with_and_without_eviction(mode: Mode) {
    for evicts in [false, true] {
        crash_repeatedly(mode, evicts, Trouble::None, rounds(5));
    }
}

#[test]
fn under_always() {
    with_and_without_eviction(ledger::ALWAYS);
}

#[test]
fn under_everysec() {
    with_and_without_eviction(ledger::EVERYSEC);
}

#[test]
fn under_no() {
    with_and_without_eviction(ledger::NEVER);
}

#[test]
fn with_snapshots_only() {
    with_and_without_eviction(ledger::SNAPSHOTS);
}

#[test]
fn on_a_full_disk() {
    for mode in [ledger::ALWAYS, ledger::EVERYSEC, ledger::NEVER] {
        crash_repeatedly(mode, false, Trouble::Full, rounds(2));
    }
}

#[test]
fn when_syncs_fail() {
    for mode in [ledger::ALWAYS, ledger::EVERYSEC] {
        crash_repeatedly(mode, false, Trouble::Fails(Operation::Sync), rounds(2));
    }
}

#[test]
fn when_syncs_stall() {
    crash_repeatedly(ledger::ALWAYS, false, Trouble::Stalls(Operation::Sync), rounds(1));
}

#[test]
fn when_writes_stall() {
    crash_repeatedly(ledger::EVERYSEC, false, Trouble::Stalls(Operation::Write), rounds(1));
}
