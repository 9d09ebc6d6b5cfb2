//! `larder bench`. Every server under test is a child process on loopback.

mod compare;
mod load;
mod machine;
mod process;
mod replies;
mod report;
mod requests;
mod scenarios;
mod workloads;

#[derive(clap::Subcommand)]
pub enum Bench {
    /// Throughput, latency and memory, beside Redis or Valkey
    Compare(compare::Options),
}

impl Bench {
    pub fn run(self) -> anyhow::Result<()> {
        match self {
            Bench::Compare(options) => compare::run(&options),
        }
    }
}
