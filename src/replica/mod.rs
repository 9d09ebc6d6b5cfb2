//! The thread by which a replica follows its master. `link` speaks the protocol over a `wire`, and
//! `follower` acts on what comes: a snapshot, or a `batch` of commands.

mod batch;
mod follower;
mod link;
mod wire;

use std::time::{Duration, Instant};
use std::{io, thread};

use self::follower::Follower;
use crate::commands::Instance;

/// Between attempts to connect, and between signs of life.
const BEAT: Duration = Duration::from_secs(1);

/// Why a link ends.
#[derive(Debug, thiserror::Error)]
enum LinkError {
    /// Another attempt may work.
    #[error(transparent)]
    Broken(#[from] io::Error),
    /// Another attempt would meet the same data.
    #[error("{0}")]
    Unusable(String),
    #[error("the role has changed")]
    Superseded,
}

fn broken(cause: impl Into<String>) -> LinkError {
    io::Error::other(cause.into()).into()
}

/// Follows whichever master the server has, until it stops.
pub fn run_link(server: &Instance) {
    while let Some((address, term)) = server.replication.await_master(|| server.is_stopping()) {
        let (mut follower, started) = (Follower::new(server, term), Instant::now());
        let Err(cause) = link::follow(&mut follower, &address);
        follower.give_up(&cause);
        while started.elapsed() < BEAT && follower.check_term().is_ok() {
            thread::sleep(Duration::from_millis(10));
        }
    }
}
