//! Tests that use Larder as its users do: over the wire, or as a program.

mod cache;
#[cfg(feature = "cli")]
mod command_line;
#[cfg(all(feature = "cli", target_os = "linux"))]
mod compaction;
mod concurrency;
mod differential;
mod embedding;
#[cfg(feature = "cli")]
mod exec;
mod insight;
mod layers;
mod limits;
mod linearizability;
mod loops;
mod memory_limit;
mod persistence;
mod replication;
#[path = "../../src/testing/scale.rs"]
mod scale;
#[cfg(feature = "tls")]
mod tls;
mod wire;
