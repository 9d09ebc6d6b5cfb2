//! Each data type, in many small keys and in a few large ones.

use super::{USUAL, Workload};

const SMALL: u64 = 10;
const LARGE: u64 = 1_000_000;
const HSET: &str = "HSET key:{key} f{item} {value}";
const RPUSH: &str = "RPUSH key:{key} {value}";
const SADD: &str = "SADD key:{key} m{item}";
const ZADD: &str = "ZADD key:{key} {item} m{item}";
/// Places lie on a diagonal, about 10 cm apart.
const GEOADD: &str = "GEOADD key:{key} 1{item}e-6 0.{item}e2 m{item}";
const XADD: &str = "XADD key:{key} * f {value}";
/// Numbers have leading zeros, which an offset may not.
const SETBIT: &str = "SETBIT key:{key} 1{item} 1";
const PFADD: &str = "PFADD key:{key} m{item}";

const fn collection(
    name: &'static str,
    items: u64,
    fill: &'static [&'static str],
    commands: &'static [&'static str],
) -> Workload {
    Workload { name, items, fill, commands, ..USUAL }
}

pub const WORKLOADS: &[Workload] = &[
    collection(
        "hash-small",
        SMALL,
        &[HSET],
        &["HGET key:{key} f{item}", "HSET key:{key} f{item} {value}"],
    ),
    collection(
        "hash-large",
        LARGE,
        &[HSET],
        &["HGET key:{key} f{item}", "HSET key:{key} f{item} {value}"],
    ),
    collection("hash-all", SMALL, &[HSET], &["HGETALL key:{key}"]),
    collection(
        "hash-ttl-small",
        SMALL,
        &[HSET],
        &["HEXPIRE key:{key} 3600 FIELDS 1 f{item}", "HTTL key:{key} FIELDS 1 f{item}"],
    ),
    collection(
        "hash-ttl-large",
        LARGE,
        &[HSET],
        &["HEXPIRE key:{key} 3600 FIELDS 1 f{item}", "HTTL key:{key} FIELDS 1 f{item}"],
    ),
    collection("list-small", SMALL, &[RPUSH], &["LPUSH key:{key} {value}", "RPOP key:{key}"]),
    collection("list-large", LARGE, &[RPUSH], &["LPUSH key:{key} {value}", "RPOP key:{key}"]),
    collection("list-range-small", SMALL, &[RPUSH], &["LRANGE key:{key} 0 9"]),
    collection("list-range-large", LARGE, &[RPUSH], &["LRANGE key:{key} 0 9"]),
    collection(
        "set-small",
        SMALL,
        &[SADD],
        &["SISMEMBER key:{key} m{item}", "SADD key:{key} m{item}", "SREM key:{key} m{item}"],
    ),
    collection(
        "set-large",
        LARGE,
        &[SADD],
        &["SISMEMBER key:{key} m{item}", "SADD key:{key} m{item}", "SREM key:{key} m{item}"],
    ),
    collection(
        "set-integers",
        SMALL,
        &["SADD key:{key} 1{item}"],
        &["SISMEMBER key:{key} 1{item}", "SADD key:{key} 1{item}", "SREM key:{key} 1{item}"],
    ),
    collection("set-inter", SMALL, &[SADD], &["SINTER key:{key} key:00000000"]),
    collection(
        "zset-small",
        SMALL,
        &[ZADD],
        &["ZSCORE key:{key} m{item}", "ZINCRBY key:{key} 1.5 m{item}", "ZRANK key:{key} m{item}"],
    ),
    collection(
        "zset-large",
        LARGE,
        &[ZADD],
        &["ZSCORE key:{key} m{item}", "ZINCRBY key:{key} 1.5 m{item}", "ZRANK key:{key} m{item}"],
    ),
    collection(
        "zset-range-small",
        SMALL,
        &[ZADD],
        &["ZRANGE key:{key} {item} +inf BYSCORE LIMIT 0 10 WITHSCORES"],
    ),
    collection(
        "zset-range-large",
        LARGE,
        &[ZADD],
        &["ZRANGE key:{key} {item} +inf BYSCORE LIMIT 0 10 WITHSCORES"],
    ),
    collection(
        "zset-queue-small",
        SMALL,
        &[ZADD],
        &["ZADD key:{key} {item} n{item}", "ZPOPMIN key:{key}"],
    ),
    collection(
        "zset-queue-large",
        LARGE,
        &[ZADD],
        &["ZADD key:{key} {item} n{item}", "ZPOPMIN key:{key}"],
    ),
    collection(
        "geo-small",
        SMALL,
        &[GEOADD],
        &[
            "GEODIST key:{key} m{item} m00000000",
            "GEOSEARCH key:{key} FROMMEMBER m{item} BYRADIUS 1 m ASC",
        ],
    ),
    collection(
        "geo-large",
        LARGE,
        &[GEOADD],
        &[
            "GEODIST key:{key} m{item} m00000000",
            "GEOSEARCH key:{key} FROMMEMBER m{item} BYRADIUS 1 m ASC",
        ],
    ),
    collection("sort", SMALL, &[SADD], &["SORT key:{key} ALPHA LIMIT 0 5"]),
    collection(
        "stream-small",
        SMALL,
        &[XADD],
        &["XADD key:{key} MAXLEN 10 * f {value}", "XRANGE key:{key} - + COUNT 1"],
    ),
    collection(
        "stream-large",
        LARGE,
        &[XADD],
        &["XADD key:{key} MAXLEN ~ 1000000 * f {value}", "XRANGE key:{key} - + COUNT 1"],
    ),
    collection(
        "bitmap-small",
        SMALL,
        &["SETBIT key:{key} 999 1"],
        &["SETBIT key:{key} 77 1", "BITCOUNT key:{key}"],
    ),
    collection("hyperloglog-small", 100, &[PFADD], &[PFADD, "PFCOUNT key:{key}"]),
    collection("bitmap-large", LARGE, &[SETBIT], &[SETBIT, "GETBIT key:{key} 1{item}"]),
    collection("hyperloglog-large", LARGE, &[PFADD], &[PFADD, "PFCOUNT key:{key}"]),
    Workload {
        name: "stream-group",
        size: |keys| keys / 2000,
        fill: &["XGROUP CREATE key:{key} workers $ MKSTREAM"],
        commands: &[
            "XADD key:{key} MAXLEN ~ 1000 * f {value} ; XREADGROUP GROUP workers one COUNT 1 STREAMS key:{key} >",
        ],
        ..USUAL
    },
];
