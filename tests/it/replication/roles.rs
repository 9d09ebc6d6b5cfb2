//! What a replica allows, and how roles change.

use super::*;

#[test]
fn a_replica_takes_no_writes_and_deletes_nothing() {
    let [mut master, mut replica] = pair();
    assert!(replica.ask("SET k v").contains("READONLY"));
    assert!(replica.ask(r#"EVAL "return redis.call('set', 'k', 'v')" 0"#).contains("READONLY"));

    master.run("DEBUG SET-ACTIVE-EXPIRE 0\nSET k v PX 300\nWAIT 1 0");
    eventually("the key is hidden", || replica.ask("EXISTS k") == "0");
    assert_eq!(replica.ask("DBSIZE"), master.ask("DBSIZE"));
    master.run("DEBUG SET-ACTIVE-EXPIRE 1");
    eventually("the master's DEL comes", || replica.ask("DBSIZE") == "0");

    replica.run("CONFIG SET replica-serve-stale-data no");
    drop(master);
    eventually("reads are refused", || replica.ask("GET k").contains("MASTERDOWN"));
}

#[test]
fn a_replica_hides_expired_fields() {
    let [mut master, mut replica] = pair();
    master.run("DEBUG SET-ACTIVE-EXPIRE 0\nRPUSH names small");
    for (key, value) in [("small", "v".to_owned()), ("large", "v".repeat(100))] {
        master.run(&format!(
            "HSET {key} due {value} kept 1\nHPEXPIRE {key} 300 FIELDS 1 due\nWAIT 1 0"
        ));
        eventually("the field is hidden", || replica.ask(&format!("HEXISTS {key} due")) == "0");
        for (command, reply) in [
            ("HGET KEY due", "(nil)"),
            ("HMGET KEY due kept", r#"[(nil), "1"]"#),
            ("HSTRLEN KEY due", "0"),
            ("HGETALL KEY", r#"["kept", "1"]"#),
            ("HVALS KEY", r#"["1"]"#),
            ("HSCAN KEY 0 NOVALUES", r#"["0", ["kept"]]"#),
            ("HPTTL KEY FIELDS 1 due", "[-2]"),
            ("SORT_RO names BY nosort GET *->due", "[(nil)]"),
            ("HLEN KEY", "2"),
        ] {
            assert_eq!(replica.ask(&command.replace("KEY", key)), reply, "{command}");
        }
    }
}

#[test]
fn a_writable_replica_expires_its_own_keys_only() {
    let [mut master, mut replica] = pair();
    master.run("DEBUG SET-ACTIVE-EXPIRE 0\nSET inherited v PX 1\nWAIT 1 0");
    replica
        .run("CONFIG SET replica-read-only no\nSET own v PX 50\nHSETEX fields PX 50 FIELDS 1 a 1");
    eventually("its own keys go", || replica.ask("DBSIZE") == "1");
    assert_eq!(replica.info("expired_keys"), "1");
}

#[test]
fn a_lease_from_before_a_failover_is_refused_by_both_servers() {
    let [mut old, mut new] = pair();
    let granted = old.process.client.call(["CACHE.GET", "k", "LEASE", "600000"]).unwrap();
    let set = format!("CACHE.SET k {} stale EX 100", granted.as_slice().unwrap()[1]);
    old.run("FAILOVER");
    assert!(old.ask(&set).contains("READONLY"));
    // The deletion of an absent key is not replicated, and must void the lease all the same.
    eventually("the roles change", || new.ask("DEL k") == "0");
    assert_eq!(new.ask(&set), "(nil)");
    old.catch_up(&mut new);
    new.run("FAILOVER");
    eventually("the roles change back", || old.info("role") == "master");
    assert_eq!((old.ask(&set), old.ask("EXISTS k")), ("(nil)".into(), "0".into()));
}

#[test]
fn messages_reach_a_replicas_subscribers() {
    let [mut master, mut replica] = pair();
    replica.run("SUBSCRIBE news");
    master.run("PUBLISH news hello");
    assert!(replica.process.client.receive().unwrap().to_string().contains("hello"));
}

#[test]
fn failover_exchanges_roles_and_frees_blocked_clients() {
    let [mut old, mut new] = pair();
    let mut blocked = old.connect();
    blocked.send(["BLPOP", "queue", "0"]);
    blocked.flush().unwrap();
    eventually("the client blocks", || old.info("blocked_clients") == "1");
    old.run("SET k v\nFAILOVER");
    assert!(old.ask("SET k lost").contains("READONLY"));
    assert!(blocked.receive().unwrap().to_string().contains("UNBLOCKED"));
    new.run("RPUSH queue a");
    old.catch_up(&mut new);
    assert_eq!((new.ask("GET k"), new.info("sync_full")), ("\"v\"".into(), "0".into()));
}

#[test]
fn a_replica_logs_in_and_keeps_its_own_aof() {
    let (mut master, mut replica) = (Node::larder(), Node::start(LARDER, "--appendonly yes"));
    master.run("ACL SETUSER copier on >secret +psync +replconf\nCONFIG SET requirepass other");
    master.run(&common_writes("before"));
    replica.run("SET dropped 1\nCONFIG SET masteruser copier masterauth secret");
    replica.follow(&mut master);
    master.run(
        &("CONFIG SET min-replicas-to-write 1 min-replicas-max-lag 99".to_owned()
            + &common_writes("after")),
    );
    assert_eq!(master.ask("WAITAOF 0 1 60000"), "[0, 1]");

    drop(replica.process);
    let mut restarted = Process::start(LARDER, replica.folder.path(), "--appendonly yes");
    assert_same(&restarted.content(), &master.process.content());
    eventually("writes are refused", || master.ask("SET k v").contains("NOREPLICAS"));
}
