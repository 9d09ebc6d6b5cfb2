//! Sockets and worker loops. They only move bytes.

mod connection;
mod held;
mod listeners;
mod metrics;
mod network;
mod poller;
mod residency;
#[cfg_attr(not(target_os = "linux"), path = "ring/absent.rs")]
mod ring;
mod stream;
#[cfg_attr(not(feature = "tls"), path = "tls/absent.rs")]
pub mod tls;
mod upkeep;
mod vigil;
mod worker;

pub use listeners::ListenError;
pub use metrics::MetricsEndpoint;
pub use network::{Network, WorkerSeed};
pub use worker::run_worker;

/// A blocking connection, with or without TLS.
pub trait Duplex: std::io::Read + std::io::Write {}

impl<T: std::io::Read + std::io::Write> Duplex for T {}
