//! Expiry in the background, and `maxmemory`.

use larder_resp::Value;

use crate::wire::{Line, eventually, start};

fn fill(client: &mut Line, prefix: &str, count: usize, options: &str) -> Vec<Value> {
    client.pipeline((0..count).map(|key| format!("SET {prefix}:{key} {key:0100}{options}")))
}

fn survivors(client: &mut Line, prefix: &str) -> usize {
    client.ask(format!("KEYS {prefix}:*")).as_slice().unwrap().len()
}

#[test]
fn unread_keys_and_fields_expire_and_give_their_memory_back() {
    let server = start(&[]);
    let mut client = Line::to(&server);
    let empty = client.info("used_memory_dataset");
    fill(&mut client, "brief", 20_000, " PX 20");
    client.pipeline(["SELECT 3", "HSET h f v", "HPEXPIRE h 20 FIELDS 1 f"]);
    eventually(|| client.info("expired_keys") == 20_000 && client.info("expired_subkeys") == 1);
    eventually(|| client.info("used_memory_dataset") == empty);
}

#[test]
fn every_policy_keeps_to_the_limit_and_volatile_ones_spare_lasting_keys() {
    for policy in ["lru", "lfu", "lrm", "random"]
        .map(|order| ["allkeys", "volatile"].map(|scope| format!("{scope}-{order}")))
        .concat()
        .into_iter()
        .chain(["volatile-ttl".into()])
    {
        let server = start(&[("maxmemory", "1mb"), ("maxmemory-policy", &policy)]);
        let mut client = Line::to(&server);
        fill(&mut client, "lasting", 1000, "");
        assert!(
            fill(&mut client, "timed", 12_000, " EX 1000")
                .iter()
                .all(|reply| reply.as_str() == Some("OK")),
            "{policy}"
        );
        assert!((900_000..1_060_000).contains(&client.info("used_memory")), "{policy}");
        assert_eq!(client.info("evicted_keys") + client.int("DBSIZE"), 13_000, "{policy}");
        assert_eq!(
            survivors(&mut client, "lasting") == 1000,
            policy.starts_with("volatile"),
            "{policy}"
        );
    }
}

#[test]
fn keys_that_are_read_outlive_those_that_are_not() {
    for (policy, protects_readers) in [
        ("allkeys-lru", true),
        ("allkeys-lfu", true),
        ("allkeys-adaptive", true),
        ("allkeys-lrm", false),
    ] {
        let server = start(&[("maxmemory", "1mb"), ("maxmemory-policy", policy)]);
        let mut client = Line::to(&server);
        fill(&mut client, "hot", 200, "");
        for round in 0..15 {
            std::thread::sleep(std::time::Duration::from_millis(10));
            client.pipeline((0..200).map(|key| format!("GET hot:{key}")));
            fill(&mut client, &format!("cold{round}"), 1000, "");
        }
        assert_eq!(survivors(&mut client, "hot") > 180, protects_readers, "{policy}");
    }
}

#[test]
fn expired_keys_go_before_live_ones() {
    let server = start(&[("maxmemory", "1mb"), ("maxmemory-policy", "allkeys-random")]);
    let mut client = Line::to(&server);
    client.ask("DEBUG SET-ACTIVE-EXPIRE 0");
    fill(&mut client, "brief", 4000, " PX 1");
    std::thread::sleep(std::time::Duration::from_millis(5));
    fill(&mut client, "live", 4000, "");
    assert_eq!(client.info("evicted_keys"), 0);
    assert_eq!(survivors(&mut client, "live"), 4000);
}

#[test]
fn with_nothing_to_evict_writes_fail_and_reads_and_deletes_work() {
    for policy in ["noeviction", "volatile-lru"] {
        let server = start(&[("maxmemory", "1mb"), ("maxmemory-policy", policy)]);
        let mut client = Line::to(&server);
        let refusal = fill(&mut client, "k", 10_000, "").pop().unwrap();
        assert_eq!(
            refusal.to_string(),
            "(error) OOM command not allowed when used memory > 'maxmemory'."
        );
        assert_eq!(client.int("STRLEN k:0"), 100);
        assert_eq!(client.int("DEL k:0 k:1 k:2 k:3 k:4 k:5 k:6 k:7"), 8);
        assert_eq!(client.ask("SET k:0 v").as_str(), Some("OK"));
    }
}
