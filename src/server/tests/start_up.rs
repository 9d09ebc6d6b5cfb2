//! What a server makes of the files that it finds.

use std::path::Path;

use super::*;
use crate::persist::disk::Disk;

fn after(directives: &str, disk: &SimulatedDisk, commands: &str) -> SimulatedDisk {
    let mut server = start(disk, directives);
    commands.split(';').for_each(|command| _ = server.run(command));
    server.kill()
}

#[track_caller]
fn refusal(disk: &SimulatedDisk, directives: &str) -> String {
    let before = disk.contents();
    let refusal = try_start(disk, directives).map(drop).unwrap_err();
    assert_eq!(disk.contents(), before, "a refusal must change nothing");
    refusal
}

fn edit(disk: &SimulatedDisk, path: &str, change: impl FnOnce(&mut Vec<u8>)) {
    let mut bytes = disk.contents().remove(Path::new(path)).unwrap();
    change(&mut bytes);
    disk.put(path, &bytes);
}

/// One string key, `old`, as another server saves it with checksums off.
const FOREIGN_DUMP: &[u8] = b"REDIS0009\xfe\x00\x00\x03old\x01x\xff\0\0\0\0\0\0\0\0";

#[test]
fn a_new_aof_starts_from_the_dump_and_then_outranks_it() {
    let foreign = SimulatedDisk::default();
    foreign.put(DUMP, FOREIGN_DUMP);
    for disk in [foreign, after("", &SimulatedDisk::default(), "SET old x; SAVE")] {
        let disk = after(EVERYSEC, &disk, "PING");
        assert_eq!(start(&disk, "").run("DBSIZE"), "1", "both files hold the same");
        let disk = after(EVERYSEC, &disk, "SET new y");
        assert!(refusal(&disk, "").contains("appendonlydir holds later writes"));
        assert_eq!(start(&disk, EVERYSEC).run("MGET old new"), r#"["x", "y"]"#);
    }
}

#[test]
fn the_file_with_later_writes_is_never_ignored() {
    let disk = after(EVERYSEC, &SimulatedDisk::default(), "SET a 1");
    assert!(refusal(&disk, "").contains("--appendonly yes"));
    let in_step = after(EVERYSEC, &disk, "SAVE");
    for later in [
        after("", &in_step, "SET a 2; SAVE"),
        after(EVERYSEC, &disk, "CONFIG SET appendonly no; SET a 2; SAVE"),
    ] {
        assert!(refusal(&later, EVERYSEC).contains("dump.rdb holds later writes"));
        assert_eq!(start(&later, "").run("GET a"), r#""2""#);
    }
    let unrelated = after("", &SimulatedDisk::default(), "SET b 1; SAVE");
    disk.put(DUMP, &unrelated.contents()[Path::new(DUMP)]);
    assert!(refusal(&disk, EVERYSEC).contains("holds other data"));
}

#[test]
fn between_other_servers_files_the_configuration_decides_for_good() {
    let disk = SimulatedDisk::default();
    disk.put(DUMP, FOREIGN_DUMP);
    disk.put(
        "/data/appendonlydir/appendonly.aof.manifest",
        b"file appendonly.aof.1.incr.aof seq 1 type i\n",
    );
    disk.put(INCREMENT, b"*3\r\n$3\r\nSET\r\n$3\r\nnew\r\n$1\r\ny\r\n");
    let disk = after("", &disk, "SET saved 1; SAVE");
    let disk = after(EVERYSEC, &disk, "SET logged 1");
    assert_eq!(
        start(&disk, EVERYSEC).run("MGET old new saved logged"),
        r#"[(nil), "y", (nil), "1"]"#
    );
}

#[test]
fn damage_is_refused_by_file_and_offset() {
    let disk = after(EVERYSEC, &SimulatedDisk::default(), "SET a 1; SET b value; SET c 3; SAVE");
    let flip = |bytes: &mut Vec<u8>| {
        let at = memchr::memmem::find(bytes, b"value").unwrap();
        bytes[at] ^= 1;
    };
    edit(&disk, INCREMENT, flip);
    edit(&disk, DUMP, flip);
    assert!(refusal(&disk, EVERYSEC).contains("1.incr.aof is damaged at offset 78"));
    assert!(refusal(&disk, "").contains("dump.rdb is damaged"));
    disk.remove(DUMP.as_ref()).unwrap();
    assert_eq!(
        start(&disk, "appendonly yes, aof-load-corrupt-tail-max-size 200").run("KEYS *"),
        r#"["a"]"#
    );
    disk.remove("/data/appendonlydir/appendonly.aof.manifest".as_ref()).unwrap();
    assert!(refusal(&disk, EVERYSEC).contains("manifest cannot be loaded: it is missing"));
}

#[test]
fn a_torn_transaction_goes_to_a_side_file_for_good() {
    let disk = after(EVERYSEC, &SimulatedDisk::default(), "SET a 1; MULTI; SET b 2; SET c 3; EXEC");
    edit(&disk, INCREMENT, |bytes| bytes.splice(bytes.len() - 20.., [0; 5000]).for_each(drop));
    assert!(refusal(&disk, "appendonly yes, aof-load-truncated no").contains("cut short"));
    let disk = after(EVERYSEC, &disk, "MULTI; SET d 4; SET e 5; EXEC");
    assert!(
        disk.contents()[Path::new(&format!("{INCREMENT}.tail"))].starts_with(b"*1\r\n$5\r\nMULTI")
    );
    assert_eq!(start(&disk, EVERYSEC).run("MGET a b c d"), r#"["1", (nil), (nil), "4"]"#);
}

#[test]
fn a_command_that_cannot_be_replayed_is_refused_by_name() {
    let disk = after(EVERYSEC, &SimulatedDisk::default(), "SELECT 9; SET a 1");
    assert!(refusal(&disk, "appendonly yes, databases 4").contains("DB index is out of range"));
    edit(&disk, INCREMENT, |bytes| bytes.extend(b"*2\r\n$4\r\nVADD\r\n$1\r\nk\r\n"));
    assert!(refusal(&disk, EVERYSEC).contains("the command 'VADD' (at offset 78)"));
}

#[test]
fn a_second_server_is_kept_out_of_an_aof() {
    let disk = SimulatedDisk::default();
    let _first = start(&disk, EVERYSEC);
    assert!(refusal(&disk, EVERYSEC).contains("in use by another server"));
    assert!(start(&disk, "").run("CONFIG SET appendonly yes").contains("in use by another server"));
}

#[test]
fn nothing_expires_or_is_evicted_while_loading() {
    let disk = after(EVERYSEC, &SimulatedDisk::default(), "SETRANGE big 200000 x");
    let mut log = Vec::new();
    for command in ["SET rescued 1 PXAT 5", "INCR rescued", "PERSIST rescued", "SET gone 1 PXAT 5"]
    {
        larder_resp::encode_request(&mut log, command.split(' ').collect::<Vec<_>>());
    }
    edit(&disk, INCREMENT, |bytes| bytes.extend(log));
    assert_eq!(
        start(&disk, "appendonly yes, maxmemory 1000").run("MGET rescued gone"),
        r#"["2", (nil)]"#
    );
}

#[test]
fn shutdown_and_flushall_save_when_rules_are_set() {
    let rules = "save 3600 1";
    let disk = after(rules, &SimulatedDisk::default(), "SET a 1; SHUTDOWN");
    let disk = after(rules, &disk, "SET b 1; SHUTDOWN NOSAVE");
    assert_eq!(start(&disk, rules).run("KEYS *"), r#"["a"]"#);
    assert_eq!(start(&after(rules, &disk, "FLUSHALL"), rules).run("DBSIZE"), "0");
}

#[test]
fn shutdown_finishes_an_aof_that_is_being_created() {
    let commands = "SET a 1; CONFIG SET appendonly yes; SET b 2; SHUTDOWN";
    let disk = after("rdb-key-save-delay 50000", &SimulatedDisk::default(), commands);
    assert_eq!(start(&disk, EVERYSEC).run("DBSIZE"), "2");
}

#[test]
fn an_upgrade_that_redis_left_unfinished_is_finished() {
    let disk = SimulatedDisk::default();
    disk.put("/data/appendonly.aof", b"*2\r\n$4\r\nINCR\r\n$1\r\nn\r\n");
    disk.put("/data/appendonlydir/appendonly.aof.manifest", b"file appendonly.aof seq 1 type b\n");
    let mut server = start(&disk, ALWAYS);
    assert_eq!(server.run("INCR n"), "2");
    let disk = disk.crashed(Crash::Drop);
    assert!(!disk.contents().contains_key(std::path::Path::new("/data/appendonly.aof")));
    assert_eq!(start(&disk, ALWAYS).run("INCR n"), "3");
}

#[test]
fn a_replica_replays_a_logged_script() {
    let (disk, mut log) = (SimulatedDisk::default(), Vec::new());
    larder_resp::encode_request(&mut log, ["EVAL", "redis.call('incr', 'n')", "0"]);
    disk.put("/data/appendonly.aof", &log);
    assert_eq!(start(&disk, "appendonly yes, replicaof 127.0.0.1 0").run("GET n"), r#""1""#);
}
