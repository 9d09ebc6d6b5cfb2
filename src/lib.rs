//! Larder is a Redis-compatible in-memory server.

mod collections;
pub mod config;
mod glob;
pub mod log;
#[cfg(test)]
mod testing;
mod types;
