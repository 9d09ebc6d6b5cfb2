//! Disks that fill up, fail and stall.

use std::io;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::SeqCst;

use super::*;
use crate::persist::disk::simulated::Operation;

/// Gives a switch that makes one kind of operation fail.
fn failing(disk: &SimulatedDisk, failed: Operation) -> Arc<AtomicBool> {
    let switch = Arc::new(AtomicBool::new(true));
    let is_on = switch.clone();
    disk.before_each_change(move |_, operation, _| {
        match operation == failed && is_on.load(SeqCst) {
            true => Err(io::Error::other("simulated fault")),
            false => Ok(()),
        }
    });
    switch
}

#[test]
fn a_full_disk_refuses_writes_serves_reads_and_heals() {
    let disk = SimulatedDisk::default();
    let mut server = start(&disk, EVERYSEC);
    assert_eq!(server.run("SET a 1"), "OK");
    disk.set_free_space(Some(40));
    assert!(server.run("SET b 2").contains("MISCONF"));
    assert!(server.run("SET c 3").contains("MISCONF"));
    assert_eq!(server.run("MGET a c"), r#"["1", (nil)]"#);
    assert!(server.run("INFO persistence").contains("aof_last_write_status:err"));
    assert_eq!(start(&disk.crashed(Crash::Kill), EVERYSEC).run("KEYS *"), r#"["a"]"#);

    disk.set_free_space(None);
    eventually(|| server.run("SET d 4") == "OK");
    assert_eq!(start(&server.kill(), EVERYSEC).run("MGET a b c d"), r#"["1", "2", (nil), "4"]"#);
}

#[test]
fn a_failed_sync_is_made_good_only_by_a_rewrite() {
    let disk = SimulatedDisk::default();
    let mut server = start(&disk, EVERYSEC);
    let fails = failing(&disk, Operation::Sync);
    assert_eq!(server.run("SET a 1"), "OK");
    eventually(|| server.run("PING").contains("MISCONF"));
    fails.store(false, SeqCst);
    eventually(|| server.run("SET b 2") == "OK");
    assert_eq!(server.run("WAITAOF 1 0 0"), "[1, 0]");
    server.await_jobs();
    assert!(!disk.contents().contains_key(std::path::Path::new(INCREMENT)));
    assert_eq!(start(&disk.crashed(Crash::Drop), EVERYSEC).run("MGET a b"), r#"["1", "2"]"#);
}

#[test]
fn a_sync_that_fails_during_a_transaction_does_not_cut_it_in_half() {
    let disk = SimulatedDisk::default();
    let mut server = start(&disk, "appendonly yes, enable-debug-command yes");
    failing(&disk, Operation::Sync);
    server.run("SET unsynced 1");
    server.run("MULTI; INCR a; DEBUG SLEEP 1.5; EVAL redis.call(KEYS[1],KEYS[2]) 2 incr b; EXEC");
    assert_eq!(server.run("GET a"), server.run("GET b"));
}

#[test]
fn under_always_any_failure_ends_the_server_unacknowledged() {
    for operation in [Operation::Write, Operation::Sync] {
        let disk = SimulatedDisk::default();
        let mut running = start(&disk, ALWAYS);
        failing(&disk, operation);
        assert_ne!(running.run("SET a 1"), "OK");
        assert!(!running.server.wait());
    }
}

#[test]
fn a_stalled_sync_stops_acknowledgements_within_two_seconds() {
    let disk = SimulatedDisk::default();
    let mut server = start(&disk, EVERYSEC);
    let stall = Arc::new(parking_lot::Mutex::new(()));
    let (stalled, gate) = (stall.lock(), stall.clone());
    disk.before_each_change(move |_, operation, _| {
        (operation == Operation::Sync).then(|| drop(gate.lock()));
        Ok(())
    });
    assert_eq!(server.run("SET a 1"), "OK");
    sleep(Duration::from_secs(2));
    server.client.stream().set_read_timeout(Some(Duration::from_millis(100))).unwrap();
    assert!(server.client.call(["SET", "b", "2"]).is_err());
    drop(stalled);
    server.client.stream().set_read_timeout(None).unwrap();
    assert_eq!(server.client.receive().unwrap().to_string(), "OK");
}

#[test]
fn a_failed_save_keeps_the_old_file_and_stops_writes_and_shutdown() {
    for operation in [Operation::Create, Operation::Write, Operation::Sync, Operation::Rename] {
        let disk = SimulatedDisk::default();
        let mut server = start(&disk, "save 3600 1");
        server.run("SET a 1; SAVE; SET a 2");
        let (before, fails) = (disk.contents(), failing(&disk, operation));
        server.run("BGSAVE");
        server.await_jobs();
        assert!(server.run("SET a 3").contains("MISCONF"));
        assert!(server.run("SHUTDOWN").contains("Errors trying to SHUTDOWN"));
        assert_eq!(disk.contents(), before);

        fails.store(false, SeqCst);
        server.run("BGSAVE");
        server.await_jobs();
        assert_eq!(server.run("SET b 1"), "OK");
        assert_eq!(start(&server.kill(), "").run("GET a"), r#""2""#);
    }
}

#[test]
fn a_rewrite_that_fails_at_any_step_loses_nothing() {
    for failing_step in 0.. {
        let disk = SimulatedDisk::default();
        let mut server = start(&disk, ALWAYS);
        server.run("INCR n");
        let steps = Arc::new(std::sync::atomic::AtomicUsize::new(0));
        let counted = steps.clone();
        disk.before_each_change(move |_, _, _| match std::thread::current().name() {
            Some("larder-save") if counted.fetch_add(1, SeqCst) == failing_step => {
                Err(io::Error::other("simulated fault"))
            }
            _ => Ok(()),
        });
        server.run("BGREWRITEAOF");
        server.await_jobs();
        assert_eq!(server.run("INCR n"), "2");
        assert_eq!(
            start(&disk.crashed(Crash::Drop), ALWAYS).run("INCR n"),
            "3",
            "step {failing_step}"
        );
        if steps.load(SeqCst) <= failing_step {
            return;
        }
    }
}
