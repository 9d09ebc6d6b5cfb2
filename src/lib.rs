//! Larder is a Redis-compatible in-memory server.

mod collections;
