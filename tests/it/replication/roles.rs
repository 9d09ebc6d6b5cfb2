//! What a replica allows, and how roles change.

use larder_resp::Client;

use super::*;

fn pair() -> [Node; 2] {
    let [mut master, mut replica] = [Node::larder(), Node::larder()];
    replica.follow(&mut master);
    [master, replica]
}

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
fn messages_reach_a_replicas_subscribers() {
    let [mut master, mut replica] = pair();
    replica.run("SUBSCRIBE news");
    master.run("PUBLISH news hello");
    assert!(replica.process.client.receive().unwrap().to_string().contains("hello"));
}

#[test]
fn failover_exchanges_roles_and_frees_blocked_clients() {
    let [mut old, mut new] = pair();
    let mut blocked = Client::connect(("127.0.0.1", old.process.port)).unwrap();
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
