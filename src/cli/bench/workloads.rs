//! The traffic that `bench compare` can send. `requests.rs` explains the `{...}` parts.

pub struct Workload {
    pub name: &'static str,
    /// Elements in each key. `--keys` is divided by this, so all workloads hold about as much.
    pub items: u64,
    /// Run once.
    pub setup: &'static [&'static [&'static str]],
    /// Run for each item of each key, before measuring.
    pub fill: &'static [&'static str],
    /// Measured, in turn.
    pub commands: &'static [&'static str],
}

impl Workload {
    /// The requests that a connection sends at once: a transaction is never cut in two.
    pub fn batch(&self, pipeline: usize) -> usize {
        match self.commands {
            ["MULTI", ..] => pipeline.next_multiple_of(self.commands.len()),
            _ => pipeline,
        }
    }
}

pub const SET: &str = "SET key:{key} {value}";
const STRINGS: Workload = Workload { name: "", items: 1, setup: &[], fill: &[SET], commands: &[] };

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
    Workload { name, items, setup: &[], fill, commands }
}

pub const WORKLOADS: &[Workload] = &[
    Workload { name: "get-set", commands: &["GET key:{key}", SET], ..STRINGS },
    Workload { name: "set-ex", commands: &["SET key:{key} {value} EX 3600"], ..STRINGS },
    Workload { name: "incr", fill: &["SET key:{key} 1"], commands: &["INCR key:{key}"], ..STRINGS },
    Workload { name: "multi", commands: &["MULTI", "GET key:{key}", SET, "EXEC"], ..STRINGS },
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
        name: "script-get",
        setup: &[&["SCRIPT", "LOAD", "return redis.call('get', KEYS[1])"]],
        commands: &["EVALSHA 4e6d8fc8bb01276962cce5371fa795a7763657ae 1 key:{key}"],
        ..STRINGS
    },
    Workload {
        name: "script-limiter",
        items: 1,
        setup: &[&[
            "SCRIPT",
            "LOAD",
            "local n = redis.call('incr', KEYS[1]) if n == 1 then \
             redis.call('pexpire', KEYS[1], ARGV[1]) end \
             return {n, redis.call('pttl', KEYS[1])}",
        ]],
        fill: &["SET key:{key} 1 EX 3600"],
        commands: &["EVALSHA e93418b675bf72fb2271032460e2ea5cb448ddf2 1 key:{key} 3600000"],
    },
    Workload {
        name: "script-json",
        items: 1,
        setup: &[&[
            "SCRIPT",
            "LOAD",
            "local job = cjson.decode(redis.call('get', KEYS[1])) \
             job.tries = job.tries + 1 return redis.call('set', KEYS[1], cjson.encode(job))",
        ]],
        fill: &[r#"SET key:{key} '{"id":"{key}","tries":0,"tags":["a","b"],"data":"{value}"}'"#],
        commands: &["EVALSHA 2404f0851180d5c0c38ea303c09a44a090d20e75 1 key:{key}"],
    },
    Workload {
        name: "function-get",
        setup: &[&[
            "FUNCTION",
            "LOAD",
            "#!lua name=bench\n\
             redis.register_function('get', function(keys) return redis.call('get', keys[1]) end)",
        ]],
        commands: &["FCALL get 1 key:{key}"],
        ..STRINGS
    },
];
