//! `larder bench`. Every server under test is a child process on loopback.

mod compare;
mod eviction;
mod load;
mod machine;
mod persistence;
mod process;
mod replication;
mod replies;
mod report;
mod requests;
mod stampede;
mod startup;
mod svg;
mod wire;
mod workloads;
mod zipf;

#[derive(clap::Subcommand)]
pub enum Bench {
    /// Throughput, latency and memory, beside Redis or Valkey
    Compare(compare::Options),
    /// The hit ratio of each eviction policy, beside Redis or Valkey
    Eviction(eviction::Options),
    /// Origin calls and callers' latency when a hot key expires
    Stampede(stampede::Options),
    /// What each durability mode costs on this disk, and what it loses in a crash
    Persistence(persistence::Options),
    /// The time and memory of a full sync, and what a replica costs its master
    Replication(replication::Options),
    /// The time and memory that starting a server takes, embedded and as a process
    Startup(startup::Options),
}

impl Bench {
    pub fn run(self) -> anyhow::Result<()> {
        match self {
            Bench::Compare(options) => compare::run(&options),
            Bench::Eviction(options) => eviction::run(&options),
            Bench::Stampede(options) => stampede::run(&options),
            Bench::Replication(options) => replication::run(&options),
            Bench::Startup(options) => startup::run(&options),
            Bench::Persistence(options) => persistence::run(&options),
        }
    }
}
