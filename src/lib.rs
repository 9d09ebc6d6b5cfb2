//! Larder is a Redis-compatible in-memory server.
//!
//! ```
//! let server = larder::Server::start()?;
//! assert!(server.url().starts_with("redis://127.0.0.1:"));
//! # Ok::<(), larder::StartError>(())
//! ```

mod clients;
mod clock;
mod collections;
mod commands;
#[doc(hidden)]
pub mod config;
mod glob;
mod keyspace;
#[doc(hidden)]
pub mod log;
mod net;
mod number;
mod persist;
mod script;
mod server;
mod session;
mod system;
#[cfg(test)]
mod testing;
mod types;

#[doc(hidden)]
pub use persist::check::check;
#[doc(hidden)]
pub use server::Handle;
pub use server::{Builder, Server, StartError};

/// The version of Redis that Larder matches, and gives as its own to clients.
pub const REDIS_VERSION: &str = "8.8.0";
