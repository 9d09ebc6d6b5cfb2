//! The traffic that `bench compare` can send. `requests.rs` explains the `{...}` parts.

mod collections;
mod conditions;
mod scripts;
mod strings;

use super::wire::Transport;

pub const SET: &str = "SET key:{key} {value}";
pub const GET: &str = "GET key:{key}";

pub struct Workload {
    pub name: &'static str,
    /// How many keys or elements it holds, given `--keys`.
    pub size: fn(u64) -> u64,
    /// Elements in each key.
    pub items: u64,
    /// How many connections it has, given `--clients`.
    pub clients: fn(usize) -> usize,
    /// These two take the place of the options, where they are set.
    pub value_size: Option<usize>,
    pub pipeline: Option<usize>,
    pub transport: Transport,
    pub directives: &'static [(&'static str, &'static str)],
    /// Run once. In `commands`, `{setup}` becomes the reply to the last of these.
    pub setup: &'static [&'static [&'static str]],
    /// Run for each item of each key, before measuring.
    pub fill: &'static [&'static str],
    /// Measured, in turn.
    pub commands: &'static [&'static str],
    pub style: Style,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Style {
    Plain,
    Zipf,
    Resp3,
    /// Each batch on a new connection.
    Churn,
    /// Each sender has so many listeners, which send `greeting` once and then `command`.
    Teams {
        listeners: usize,
        greeting: &'static str,
        command: &'static str,
    },
    /// One client follows the cursor, and each key counts.
    Scan,
    /// The server has work left when a turn ends, which the next server's turn waits out.
    Lingering,
    /// As `Lingering`, with `maxmemory` at what half of the keys take.
    Evicting,
    /// A turn lasts as long as the background job that this command starts.
    During(&'static str),
}

/// GET and SET on strings, from which the others differ.
const USUAL: Workload = Workload {
    name: "get-set",
    size: |keys| keys,
    items: 1,
    clients: |clients| clients,
    value_size: None,
    pipeline: None,
    transport: Transport::Tcp,
    directives: &[],
    setup: &[],
    fill: &[SET],
    commands: &[GET, SET],
    style: Style::Plain,
};

pub fn all() -> impl Iterator<Item = &'static Workload> {
    [strings::WORKLOADS, conditions::WORKLOADS, collections::WORKLOADS, scripts::WORKLOADS]
        .into_iter()
        .flatten()
}
