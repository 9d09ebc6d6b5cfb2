//! Files and payloads that pass between Larder and real servers, both ways.

use super::content::assert_same;
use super::*;

/// Two servers take turns with one folder. Each must find what the other left, and adds to it.
fn take_turns(programs: [&OsStr; 2], writes: fn(&str) -> String) {
    for (arguments, job) in [("", "BGSAVE"), (AOF, "BGREWRITEAOF"), (AOF, "PING")] {
        let (folder, mut expected) = (tempfile::tempdir().unwrap(), String::new());
        for turn in 0..4 {
            let mut server = Process::start(programs[turn % 2], folder.path(), arguments);
            assert_same(&server.content(), &expected);
            server.run(&format!("{}\n{job}", writes(&format!("turn{turn}"))));
            server.await_jobs();
            expected = server.content();
        }
    }
}

fn exchange_payloads(programs: [&OsStr; 2], writes: &str) {
    let folder = tempfile::tempdir().unwrap();
    let [mut source, mut target] =
        programs.map(|program| Process::start(program, folder.path(), ""));
    source.run(writes);
    for db in ["2", "0"] {
        source.run(&format!("SELECT {db}"));
        target.run(&format!("SELECT {db}"));
        for key in source.client.call(["KEYS", "*"]).unwrap().as_slice().unwrap() {
            let key = key.as_str().unwrap();
            let (payload, deadline) = (
                source.client.call(["DUMP", key]).unwrap(),
                source.client.call(["PEXPIRETIME", key]).unwrap(),
            );
            let deadline = deadline.as_int().unwrap().max(0).to_string();
            target
                .client
                .call([
                    b"RESTORE",
                    key.as_bytes(),
                    deadline.as_bytes(),
                    payload.as_bytes().unwrap(),
                    b"ABSTTL",
                ])
                .unwrap();
        }
    }
    source.run("FUNCTION FLUSH");
    assert_same(&target.content(), &source.content());
}

fn both_ways(variable: &str, writes: fn(&str) -> String) -> OsString {
    let peer = peer(variable);
    for programs in [[LARDER.as_ref(), &*peer], [&*peer, LARDER.as_ref()]] {
        take_turns(programs, writes);
        exchange_payloads(programs, &writes("key"));
    }
    peer
}

#[test]
#[ignore = "needs LARDER_TEST_ORACLE"]
fn with_redis() {
    let redis =
        both_ways("LARDER_TEST_ORACLE", |prefix| common_writes(prefix) + &newest_writes(prefix));
    let folder = tempfile::tempdir().unwrap();
    Process::start(LARDER, folder.path(), AOF)
        .run(&(common_writes("key") + &newest_writes("key") + "SAVE"));
    for (tool, file) in [
        ("redis-check-rdb", "dump.rdb"),
        ("redis-check-aof", "appendonlydir/appendonly.aof.manifest"),
    ] {
        let output = Command::new(Path::new(&redis).with_file_name(tool))
            .arg(folder.path().join(file))
            .output()
            .unwrap();
        assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stdout));
    }
}

#[test]
#[ignore = "needs LARDER_TEST_VALKEY"]
fn with_valkey() {
    both_ways("LARDER_TEST_VALKEY", common_writes);
}
