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

pub const WORKLOADS: &[Workload] = &[
    Workload { name: "get-set", commands: &["GET key:{key}", SET], ..STRINGS },
    Workload { name: "set-ex", commands: &["SET key:{key} {value} EX 3600"], ..STRINGS },
    Workload { name: "incr", fill: &["SET key:{key} 1"], commands: &["INCR key:{key}"], ..STRINGS },
    Workload { name: "multi", commands: &["MULTI", "GET key:{key}", SET, "EXEC"], ..STRINGS },
    Workload {
        name: "hash-small",
        items: 10,
        setup: &[],
        fill: &["HSET key:{key} f{item} {value}"],
        commands: &["HGET key:{key} f{item}", "HSET key:{key} f{item} {value}"],
    },
    Workload {
        name: "hash-large",
        items: 100_000,
        setup: &[],
        fill: &["HSET key:{key} f{item} {value}"],
        commands: &["HGET key:{key} f{item}", "HSET key:{key} f{item} {value}"],
    },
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
