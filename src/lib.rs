//! Larder is a Redis-compatible in-memory server.
//!
//! A test starts one of its own in a line, and gives [`Server::url`] to any Redis client. It needs
//! no async runtime, and dropping it frees all that it holds.
//!
//! ```
//! use std::time::Duration;
//!
//! let server = larder::Server::start()?;
//! assert!(server.url().starts_with("redis://127.0.0.1:"));
//! server.advance_clock(Duration::from_secs(3600))?;
//! server.add_fault(larder::Fault::drop_after().command("INCR").times(1))?;
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```

mod clients;
mod clock;
mod collections;
mod commands;
#[doc(hidden)]
pub mod config;
#[cfg(fuzzing)]
pub mod fuzzing;
#[cfg(all(test, not(fuzzing)))]
mod fuzzing;
mod glob;
mod keyspace;
#[doc(hidden)]
pub mod log;
mod net;
mod number;
mod persist;
mod replica;
mod script;
mod server;
mod session;
#[doc(hidden)]
pub mod system;
#[cfg(test)]
mod testing;
mod types;

pub use commands::Fault;
#[doc(hidden)]
pub use persist::check::check;
#[doc(hidden)]
pub use persist::survey::{SavedKey, survey};
#[doc(hidden)]
pub use server::Handle;
pub use server::{Builder, ControlError, Server, StartError};

/// The version of Redis that Larder matches, and gives as its own to clients.
pub const REDIS_VERSION: &str = "8.8.0";
