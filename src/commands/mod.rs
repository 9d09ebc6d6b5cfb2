//! Redis's commands: one file or folder for each family, with its table rows, handlers and tests.

mod acl;
mod admin;
mod args;
mod bitmaps;
mod cache;
mod client;
mod client_state;
mod cluster;
mod collection;
mod connection;
mod context;
mod controls;
mod databases;
mod engine;
mod error;
mod geo;
mod hashes;
mod hyperloglog;
mod instance;
mod keys;
mod lists;
#[cfg(test)]
mod manual;
mod pause;
mod persistence;
mod pubsub;
mod replication;
mod scripting;
mod sets;
mod sort;
mod sorted_sets;
mod streams;
mod strings;
mod table;
mod transactions;

pub use args::Args;
pub use client_state::Client;
pub use context::{Caller, Context};
pub use controls::{Fault, check_test_mode};
pub use engine::Wait;
pub use error::{CommandError, Outcome};
pub use instance::{Host, Instance, random_id};
use pause::Pause;
pub use persistence::Persistence;
pub use replication::{Address, Phase, Replication};
pub use table::{Listed, Reach};

const FAMILIES: &[&table::Family] = &[
    &strings::plain::FAMILY,
    &strings::set::FAMILY,
    &strings::counters::FAMILY,
    &strings::lcs::FAMILY,
    &cache::FAMILY,
    &bitmaps::FAMILY,
    &hyperloglog::FAMILY,
    &streams::write::FAMILY,
    &streams::idempotence::FAMILY,
    &streams::read::FAMILY,
    &streams::remove::FAMILY,
    &streams::groups::FAMILY,
    &streams::claim::FAMILY,
    &streams::info::FAMILY,
    &keys::general::FAMILY,
    &keys::expiry::FAMILY,
    &keys::object::FAMILY,
    &keys::scan::FAMILY,
    &hashes::fields::FAMILY,
    &hashes::deadlines::FAMILY,
    &hashes::with_options::FAMILY,
    &lists::ends::FAMILY,
    &lists::inside::FAMILY,
    &sets::members::FAMILY,
    &sets::algebra::FAMILY,
    &sorted_sets::members::FAMILY,
    &sorted_sets::pops::FAMILY,
    &sorted_sets::ranges::FAMILY,
    &sorted_sets::algebra::FAMILY,
    &geo::places::FAMILY,
    &geo::search::FAMILY,
    &sort::FAMILY,
    &transactions::FAMILY,
    &scripting::eval::FAMILY,
    &scripting::functions::FAMILY,
    &pubsub::FAMILY,
    &connection::FAMILY,
    &acl::AUTH,
    &acl::FAMILY,
    &client::FAMILY,
    &databases::FAMILY,
    &controls::FAMILY,
    &persistence::FAMILY,
    &persistence::dump::FAMILY,
    &persistence::migrate::FAMILY,
    &replication::FAMILY,
    &replication::wait::FAMILY,
    &cluster::FAMILY,
    &cluster::TRIMMING,
    &admin::config::FAMILY,
    &admin::debug::FAMILY,
    &admin::info::FAMILY,
    &admin::introspection::FAMILY,
    &admin::hotkeys::FAMILY,
    &admin::latency::FAMILY,
    &admin::memory::FAMILY,
    &admin::modules::FAMILY,
    &admin::lifecycle::FAMILY,
    &admin::monitor::FAMILY,
    &admin::slowlog::FAMILY,
];

/// What nearly every family needs.
mod prelude {
    pub use super::engine::Block;
    pub use super::error::*;
    pub use super::table::flag::*;
    pub use super::table::key_flag::*;
    pub use super::table::tip::*;
    pub use super::table::{Command, Family, Flags, Handler, KeyFlags, KeySpec, Reach, category};
    pub use super::{Args, Caller, Context};
    pub use crate::keyspace::{Event, Expiry, Key, Lookup};
    pub use crate::types::Type;
}
