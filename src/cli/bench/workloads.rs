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
];
