//! A full sync on the master's side: the snapshot, and then the writes made since it began.

use std::sync::{Arc, OnceLock};
use std::time::{Duration, Instant};

use bytes::Bytes;

use super::state::apply_config;
use crate::clients::Mail;
use crate::commands::Context;
use crate::keyspace::{Dialect, Replica, Stage, StreamMark};
use crate::persist::disk::File;

const CHUNK_BYTES: usize = 512 << 10;
/// A spool only grows, so past this size the stream waits in memory again.
const MAX_SPOOL_BYTES: u64 = 4 << 30;
const KEEPALIVE_INTERVAL: Duration = Duration::from_secs(1);

/// A snapshot that all who asked for it before it began will share.
#[derive(Default)]
pub(in crate::commands) struct Snapshot {
    pub start: OnceLock<StreamMark>,
    /// The file and its size, or `None` if writing it failed.
    pub written: OnceLock<Option<(File, u64)>>,
}

/// A file that joins a replica's output a piece at a time.
struct Outgoing {
    file: File,
    size: u64,
    queued: u64,
}

impl Outgoing {
    fn left(&self) -> u64 {
        self.size - self.queued
    }

    fn queue(&mut self, cx: &mut Context, most: usize) -> Option<()> {
        let mut chunk = vec![0; self.left().min(most as u64) as usize];
        let read = self.file.read_at(self.queued, &mut chunk);
        read.inspect_err(|cause| complain(cx, cause)).ok()?;
        cx.reply.raw(&chunk);
        self.queued += chunk.len() as u64;
        Some(())
    }
}

fn complain(cx: &Context, cause: &dyn std::fmt::Display) {
    cx.server.log.warning(format_args!("A full sync has failed: {cause}"));
}

/// Looks at the current client as a replica, unless it has been dropped.
fn with_replica<R>(cx: &Context, look: impl FnOnce(&mut Replica) -> Option<R>) -> Option<R> {
    look(cx.server.keyspace.journal.feed().replica(cx.client.handle.id)?)
}

/// One replica's sync, which goes no faster than that reads.
pub(super) struct Transfer {
    awaited: Arc<Snapshot>,
    /// Whether it came by `PSYNC`, and has yet to be told where the snapshot stands.
    must_announce: bool,
    is_backup: bool,
    /// Set once the snapshot is written, and its header has joined the output.
    snapshot: Option<Outgoing>,
    /// The stream since the snapshot, kept out of memory while the replica cannot take it.
    spool: Option<Outgoing>,
    kept_alive_at: Instant,
}

impl Transfer {
    pub fn new(cx: &Context, dialect: Dialect, must_announce: bool, is_backup: bool) -> Self {
        let wanted = &mut cx.server.replication.role.lock().wanted;
        let shared = wanted.iter().find(|(of, _)| *of == dialect).map(|(_, it)| it.clone());
        let awaited =
            shared.unwrap_or_else(|| wanted.push_back_mut((dialect, Arc::default())).1.clone());
        let kept_alive_at = Instant::now();
        Self { awaited, must_announce, is_backup, snapshot: None, spool: None, kept_alive_at }
    }

    /// Tells whether it is complete, or gives `None` if it has failed.
    pub fn advance(&mut self, cx: &mut Context) -> Option<bool> {
        self.spool_stream(cx)?;
        let Some(snapshot) = &mut self.snapshot else {
            return self.await_snapshot(cx).map(|()| false);
        };
        let limit = cx.config.replica_output_limit().hard;
        let step = if limit == 0 { CHUNK_BYTES } else { CHUNK_BYTES.min(limit / 4) };
        if cx.reply.len() >= step {
            return Some(false);
        }
        let next =
            [Some(snapshot), self.spool.as_mut()].into_iter().flatten().find(|it| it.left() > 0);
        match next {
            Some(outgoing) => outgoing.queue(cx, step)?,
            None => return self.finish(cx).map(|()| true),
        }
        note_progress(cx).map(|()| false)
    }

    fn await_snapshot(&mut self, cx: &mut Context) -> Option<()> {
        let written = self.awaited.written.get();
        if let Some(StreamMark { id, offset, .. }) = self.awaited.start.get()
            && std::mem::take(&mut self.must_announce)
        {
            cx.reply.status(format!("FULLRESYNC {id} {offset}"));
        }
        if let Some(written) = written {
            let (file, size) = written.clone()?;
            cx.reply.raw(format!("${size}\r\n").as_bytes());
            self.snapshot = Some(Outgoing { file, size, queued: 0 });
            return note_progress(cx);
        } else if self.kept_alive_at.elapsed() >= KEEPALIVE_INTERVAL {
            self.kept_alive_at = Instant::now();
            cx.reply.raw(b"\n");
            return note_progress(cx);
        }
        Some(())
    }

    /// Moves what has gathered of the stream to the spool. A backup has no use for it.
    fn spool_stream(&mut self, cx: &Context) -> Option<()> {
        let (size, left) = self.spool.as_ref().map_or((0, 0), |spool| (spool.size, spool.left()));
        let bytes = with_replica(cx, |replica| {
            let Stage::Syncing { held, spooled } = &mut replica.stage else {
                return Some(Vec::new());
            };
            let is_due = held.len() >= CHUNK_BYTES && size < MAX_SPOOL_BYTES;
            let bytes = if is_due { std::mem::take(held) } else { Vec::new() };
            *spooled = left as usize + bytes.len();
            Some(bytes)
        })?;
        if bytes.is_empty() || self.is_backup {
            return Some(());
        }
        if self.spool.is_none() {
            let file = cx.passing_file().inspect_err(|cause| complain(cx, cause)).ok()?;
            self.spool = Some(Outgoing { file, size: 0, queued: 0 });
        }
        let spool = self.spool.as_mut()?;
        spool.size += bytes.len() as u64;
        spool.file.write_at(size, &bytes).inspect_err(|cause| complain(cx, cause)).ok()
    }

    fn finish(&self, cx: &mut Context) -> Option<()> {
        if self.is_backup {
            cx.client.is_closing = true;
            return Some(());
        }
        let (stage, name) = with_replica(cx, |replica| {
            let name = format!("{}:{}", replica.host, replica.port);
            Some((std::mem::replace(&mut replica.stage, Stage::Online), name))
        })?;
        let Stage::Syncing { held, .. } = stage else { return None };
        cx.reply.raw(&held);
        cx.server.log.notice(format_args!("Synchronization with replica {name} succeeded"));
        apply_config(&cx.server.keyspace, &cx.server.config());
        Some(())
    }
}

/// Keeps `repl-timeout` from a replica that is not the one to hold the sync up.
fn note_progress(cx: &Context) -> Option<()> {
    // Mail earns another turn at once.
    cx.client.handle.send(Mail::Raw(Bytes::new()));
    with_replica(cx, |replica| {
        replica.heard_at = Instant::now();
        Some(())
    })
}

impl Context<'_> {
    /// Picks the snapshot to write next, and starts its replicas' stream at this instant. The unit
    /// must be roaming, and takes every shard.
    pub(in crate::commands) fn begin_full_sync(&mut self) -> (Dialect, Arc<Snapshot>) {
        self.db.lock_all();
        let (dialect, snapshot) =
            self.server.replication.role.lock().wanted.pop_front().unwrap_or_default();
        if !self.is_replica() {
            self.start_feeding();
        }
        let mut feed = self.server.keyspace.journal.feed();
        let is_served =
            |it: &&mut Replica| matches!(it.stage, Stage::Waiting) && it.dialect == dialect;
        for replica in feed.replicas.iter_mut().filter(is_served) {
            replica.stage = Stage::Syncing { held: Vec::new(), spooled: 0 };
        }
        (dialect, snapshot)
    }
}
