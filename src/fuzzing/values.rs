//! What must hold for a value that came from outside, however odd its bytes were.

use std::collections::BTreeSet;

use larder_resp::Value;

use super::bench::{Bench, Visitors};

/// For each type: the command that counts its elements, the one that lists them, and other uses.
/// `K` is the key, and `E` one of its elements.
const USES: &[(&str, &str, &str, &str)] = &[
    ("string", "", "", "PFCOUNT K; PFADD K a; PFMERGE other K; INCR K; BITCOUNT K; APPEND K x"),
    (
        "list",
        "LLEN K",
        "LRANGE K 0 -1",
        "LINDEX K -2; LPOS K E RANK -1; LINSERT K AFTER E x; LSET K 1 y; SORT K ALPHA; \
         LREM K -1 E; RPUSH K a b; LMOVE K K LEFT RIGHT; LTRIM K 1 -2; RPOP K 2",
    ),
    (
        "set",
        "SCARD K",
        "SMEMBERS K",
        "SRANDMEMBER K -3; SRANDMEMBER K 2; SSCAN K 0; SINTER K K; SREM K E; SADD K 5; \
         SADD K a b c; SPOP K 2",
    ),
    (
        "hash",
        "HLEN K",
        "HKEYS K",
        "HGETALL K; HRANDFIELD K -3 WITHVALUES; HSCAN K 0; HPTTL K FIELDS 1 E; HINCRBY K E 1; \
         HEXPIRE K 100 FIELDS 1 E; HPERSIST K FIELDS 1 E; HSET K a 1 b 2 c 3; HDEL K E",
    ),
    (
        "zset",
        "ZCARD K",
        "ZRANGE K 0 -1",
        "ZRANK K E; ZRANGE K +inf -inf BYSCORE REV WITHSCORES; ZRANGEBYLEX K [a +; ZCOUNT K 0 5; \
         ZRANDMEMBER K -3; GEOPOS K E; ZUNION 2 K K; ZINCRBY K 1 E; ZADD K 1 a 2 b 3 c; \
         ZREM K E; ZPOPMAX K 2",
    ),
    (
        "stream",
        "XLEN K",
        "XRANGE K - +",
        "XREVRANGE K + -; XINFO STREAM K FULL; XINFO GROUPS K; XINFO CONSUMERS K g; XPENDING K g; \
         XPENDING K g - + 9; XREADGROUP GROUP g c STREAMS K 0; XREADGROUP GROUP g c STREAMS K >; \
         XAUTOCLAIM K g d 0 0; XACK K g E; XDEL K E; XADD K * a 1; XADD K IDMP p i * a 1; \
         XGROUP DELCONSUMER K g c; XTRIM K MAXLEN ~ 2; XTRIM K MAXLEN 1 ACKED; XINFO GROUPS K",
    ),
];

/// The first keys can be read, changed, dumped and restored, and the data can then be saved.
pub(super) fn exercise(bench: &Bench) {
    let Value::Array(keys) = bench.inspect("keys *") else { panic!("KEYS gives an array") };
    bench.with_clients(|clients| {
        keys.iter().take(8).for_each(|key| exercise_key(clients, key.as_bytes().unwrap()));
    });
    bench.assert_survives_restart(false);
}

fn exercise_key(clients: &mut Visitors, key: &[u8]) {
    let mut run = |line: &str, element: &[u8]| {
        let words = line.split_whitespace().map(|word| match word {
            "K" => key,
            "E" => element,
            word => word.as_bytes(),
        });
        clients.call(&words.collect::<Vec<_>>())
    };
    let type_name = run("TYPE K", b"").to_string();
    let Some(&(_, count, list, uses)) = USES.iter().find(|row| row.0 == type_name) else { return };
    for is_fresh in [true, false] {
        let mut element = Vec::new();
        if !count.is_empty() {
            let elements = run(list, b"").as_slice().unwrap().to_vec();
            assert_eq!(run(count, b"").as_int(), Some(elements.len() as i64), "{count}");
            let distinct: BTreeSet<_> = elements.iter().collect();
            assert!(type_name == "list" || distinct.len() == elements.len(), "{elements:?}");
            if let Some(middle) = elements.get(elements.len() / 2) {
                let id_or_member = middle.as_slice().map_or(middle, |entry| &entry[0]);
                element = id_or_member.as_bytes().unwrap().to_vec();
            }
        }
        if let Value::Bulk(payload) = run("DUMP K", b"") {
            assert_eq!(run("RESTORE (copy) 0 E REPLACE", &payload).to_string(), "OK");
        }
        if is_fresh {
            uses.split(';').for_each(|line| drop(run(line, &element)));
        }
    }
}
