//! Background snapshots while clients write.

use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::SeqCst;

use super::*;

const SLOW: &str = "enable-debug-command yes, rdb-key-save-delay 30";

/// Every key of the first three databases, with its value and deadline.
fn content(server: &mut Running) -> Vec<String> {
    let mut lines = Vec::new();
    for db in (0..3).rev() {
        for key in server.run(&format!("SELECT {db}; KEYS *")).split('"').skip(1).step_by(2) {
            lines.push(format!(
                "{db} {key} {}",
                server.run(&format!("MULTI; DUMP {key}; PEXPIRETIME {key}; EXEC"))
            ));
        }
    }
    lines.sort();
    lines
}

#[test]
fn rewrites_without_a_gap_do_not_hold_up_a_scheduled_save() {
    let directives = "appendonly yes, auto-aof-rewrite-min-size 1, rdb-key-save-delay 300000";
    let mut server = start(&SimulatedDisk::default(), directives);
    let write = format!("SET k {}", "x".repeat(1000));
    eventually(|| {
        server.run(&format!("{write}; INFO persistence")).contains("rewrite_in_progress:1")
    });
    server.run("BGSAVE SCHEDULE");
    eventually(|| server.run(&format!("{write}; INFO persistence")).contains("rdb_saves:1"));
}

#[test]
fn a_snapshot_is_its_instant_whatever_happens_next() {
    let mut random = fastrand::Rng::with_seed(1);
    let mut server = start(&SimulatedDisk::default(), SLOW);
    for round in 0..4 {
        let elements: String = (0..3000).map(|n| format!(" element{n}")).collect();
        server.run(&format!(
            "SELECT 1; DEBUG POPULATE 300; SELECT 0; DEBUG POPULATE 600; RPUSH list{elements}"
        ));
        let expected = content(&mut server);
        let mut commands = vec!["BGSAVE".to_owned()];
        commands.extend((0..600).map(|step| {
            let (a, b, db) = (random.u32(..700), random.u32(..700), random.u8(..3));
            match random.u8(..9) {
                _ if step == 300 && round % 2 == 1 => "FLUSHDB; SWAPDB 0 1; FLUSHDB".into(),
                0 => format!("SET key:{a} changed{round}"),
                1 => format!("APPEND key:{a} more"),
                2 => format!("DEL key:{a}"),
                3 => format!("RENAME key:{a} key:{b}"),
                4 => format!("EXPIRE key:{a} 9000"),
                5 => format!("MOVE key:{a} {db}"),
                6 => format!("SWAPDB {db} {}", b % 3),
                7 => format!("LSET list {a} changed; LPOP list"),
                _ => format!("SELECT {db}"),
            }
        }));
        server.run(&commands.join(";"));
        server.await_jobs();
        assert!(
            content(&mut start(&server.disk.crashed(Crash::Drop), "")) == expected,
            "round {round}"
        );
    }
}

#[test]
fn flushall_does_not_disturb_a_rewrite_and_an_aborted_save_hides_nothing_from_the_next() {
    let mut server = start(&SimulatedDisk::default(), &format!("{SLOW}, {EVERYSEC}"));
    server.run("DEBUG POPULATE 2000; BGSAVE; SWAPDB 0 1; FLUSHALL; DEBUG POPULATE 2000");
    server.await_jobs();
    server.run("BGREWRITEAOF");
    eventually(|| !server.run("INFO persistence").contains("keys_processed:0") || server.is_idle());
    server.run("FLUSHALL; SET a 1");
    server.await_jobs();
    assert_eq!(start(&server.disk.crashed(Crash::Kill), EVERYSEC).run("KEYS *"), r#"["a"]"#);

    server.run("DEBUG POPULATE 2000; BGREWRITEAOF");
    eventually(|| !server.run("INFO persistence").contains("keys_processed:0") || server.is_idle());
    server.run("CONFIG SET appendonly no");
    server.await_jobs();
    server.run("BGSAVE");
    server.await_jobs();
    assert_eq!(start(&server.kill(), "").run("DBSIZE"), "2001");
}

#[test]
fn transfers_on_other_workers_always_add_up() {
    const ACCOUNTS: u32 = 500;
    let mut server = start(&SimulatedDisk::default(), &format!("io-threads 3, {EVERYSEC}"));
    let accounts: String = (0..ACCOUNTS).map(|n| format!(" {n}")).collect();
    let total = |disk: &SimulatedDisk, directives| -> i64 {
        let balances = start(disk, directives).run(&format!("MGET{accounts}"));
        balances.split('"').skip(1).step_by(2).map(|balance| balance.parse::<i64>().unwrap()).sum()
    };
    let is_over = AtomicBool::new(false);
    let images = std::thread::scope(|scope| {
        for seed in 0..3 {
            let (mut client, mut random, is_over) =
                (connect(&server.server), fastrand::Rng::with_seed(seed), &is_over);
            scope.spawn(move || {
                while !is_over.load(SeqCst) {
                    let (from, to) = (random.u32(..ACCOUNTS), random.u32(..ACCOUNTS));
                    run(&mut client, &format!("MULTI; DECRBY {from} 7; INCRBY {to} 7; EXEC"));
                }
            });
        }
        let images = [(); 8].map(|()| {
            for job in ["BGSAVE", "BGREWRITEAOF"] {
                server.run(job);
                server.await_jobs();
            }
            server.disk.crashed(Crash::Kill)
        });
        is_over.store(true, SeqCst);
        images
    });
    for image in images {
        let dump_only = SimulatedDisk::default();
        dump_only.put(DUMP, &image.contents()[std::path::Path::new(DUMP)]);
        assert_eq!([total(&dump_only, ""), total(&image, EVERYSEC)], [0, 0]);
    }
}

#[test]
fn writers_wait_for_a_snapshot_that_has_fallen_behind() {
    let disk = SimulatedDisk::default();
    let mut server = start(&disk, "enable-debug-command yes");
    let stall = Arc::new(parking_lot::Mutex::new(()));
    let (stalled, gate) = (stall.lock(), stall.clone());
    disk.before_each_change(move |_, _, _| {
        drop(gate.lock());
        Ok(())
    });
    server.run("DEBUG POPULATE 300 key 10000; BGSAVE");
    let mut writer = connect(&server.server);
    (0..300).for_each(|n| writer.send(["DEL", &format!("key:{n}")]));
    writer.flush().unwrap();
    eventually(|| server.server.instance.keyspace.gates.closed() == crate::keyspace::Gate::BACKLOG);
    assert!(server.run("DBSIZE").parse::<u32>().unwrap() > 150);
    drop(stalled);
    eventually(|| server.run("DBSIZE") == "0");
    server.await_jobs();
    assert_eq!(start(&server.kill(), "").run("DBSIZE"), "300");
}

#[test]
fn save_rules_and_growth_start_jobs_by_themselves() {
    let mut server = start(
        &SimulatedDisk::default(),
        "save 1 2, appendonly yes, auto-aof-rewrite-min-size 1000",
    );
    server.run(&["INCR n"; 100].join(";"));
    eventually(|| server.run("INFO persistence").contains("rdb_changes_since_last_save:0"));
    server.await_jobs();
    assert!(server.disk.contents().values().map(Vec::len).sum::<usize>() < 1000);
    assert_eq!(start(&server.kill(), "").run("INCR n"), "101");
}
