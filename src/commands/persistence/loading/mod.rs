//! Filling the keyspace from files: at start-up, for `DEBUG`, and from a master's snapshot.

mod received;
mod replay;
mod sources;
mod start_up;
