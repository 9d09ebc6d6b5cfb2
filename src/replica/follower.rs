//! What a replica does with what its master sends.

use std::cell::Cell;
use std::io;
use std::ops::Range;
use std::time::Instant;

use super::LinkError;
use super::batch::Batch;
use crate::commands::{Args, Caller, Context, Instance, Listed, Phase, random_id};
use crate::keyspace::{Deadlines, Gate, StreamMark};
use crate::persist::FileError;
use crate::persist::disk::File;

/// How many commands' keys are prefetched together.
const WINDOW: usize = 32;

/// Applies one master's stream, for one term.
pub(super) struct Follower<'s> {
    pub cx: Context<'s>,
    term: u64,
    batch: Batch,
    /// The offset at which the master last asked for an acknowledgement, until one is sent.
    pub asked_at: Option<u64>,
}

impl<'s> Follower<'s> {
    pub fn new(server: &'s Instance, term: u64) -> Self {
        Self { cx: Context::new(server), term, batch: Batch::default(), asked_at: None }
    }

    pub fn check_term(&self) -> Result<(), LinkError> {
        let server = self.cx.server;
        let is_current = server.replication.term() == self.term && !server.is_stopping();
        if is_current { Ok(()) } else { Err(LinkError::Superseded) }
    }

    /// Runs `work` while roaming, which keeps the role as it is.
    fn in_term<R>(&mut self, work: impl FnOnce(&mut Self) -> R) -> Result<R, LinkError> {
        self.cx.refresh();
        self.cx.db.begin_roaming().ok_or(LinkError::Superseded)?;
        let outcome = self.check_term().map(|()| work(self));
        self.cx.finish_unit();
        self.cx.db.report_memory();
        self.cx.server.persistence.log.flush(&self.cx.server.keyspace);
        outcome
    }

    /// Also notes that the master has just been heard.
    pub fn enter(&self, phase: Phase) {
        let server = self.cx.server;
        let mut role = server.replication.role.lock();
        if let Some(master) = role.master.as_mut().filter(|_| self.check_term().is_ok()) {
            if master.phase != phase {
                server.keyspace.gates.set(Gate::STALE, phase != Phase::Up);
                master.lost_at = (master.phase == Phase::Up).then(Instant::now).or(master.lost_at);
            }
            (master.phase, master.heard_at) = (phase, Instant::now());
        }
    }

    /// The arguments of `PSYNC`.
    pub fn request(&self) -> Vec<String> {
        let keyspace = &self.cx.server.keyspace;
        let feed = keyspace.journal.feed();
        let mut words = match feed.backlog {
            Some(_) => vec![feed.id.clone(), (feed.offset + 1).to_string()],
            None => vec!["?".into(), "-1".into()],
        };
        words.extend(
            keyspace.gates.closed().contains(Gate::FAILING_OVER).then(|| "FAILOVER".into()),
        );
        words
    }

    /// Notes that the master has accepted `PSYNC`, which completes a failover.
    pub fn note_accepted(&mut self) -> Result<(), LinkError> {
        self.in_term(|follower| follower.cx.end_failover())
    }

    /// Goes on where the stream was left, perhaps under the new name that a promotion gave it.
    pub fn resume(&mut self, id: Option<&str>) -> Result<(), LinkError> {
        self.in_term(|follower| {
            let mut feed = follower.cx.server.keyspace.journal.feed();
            if let Some(id) = id.filter(|&id| id != feed.id) {
                feed.rename(id.into());
            }
        })
    }

    /// Replaces all data with a snapshot, unless that is unsound. Calls `tick` often meanwhile.
    pub fn adopt(
        &mut self,
        file: &File,
        id: &str,
        offset: u64,
        tick: &mut dyn FnMut(),
    ) -> Result<(), LinkError> {
        let explain = |cause| match cause {
            FileError::Interrupted => LinkError::Superseded,
            FileError::Refused { .. } => LinkError::Unusable(cause.to_string()),
            _ => io::Error::other(cause.to_string()).into(),
        };
        let server = self.cx.server;
        let is_empty = self.in_term(|follower| follower.cx.holds_nothing())?;
        let libraries = if is_empty {
            Vec::new()
        } else {
            self.cx.vet_snapshot(file, tick).map_err(explain)?
        };
        self.in_term(|follower| {
            follower.cx.clear_for_snapshot(&libraries)?;
            server.keyspace.journal.feed().forget(random_id());
            Ok(())
        })?
        .map_err(explain)?;
        // No command can change the role while the gate is closed.
        let loaded = self.cx.load_snapshot(file, tick).map(|db| {
            server.keyspace.journal.feed().continue_from(StreamMark { id: id.into(), offset, db });
        });
        server.keyspace.gates.set(Gate::LOADING, false);
        loaded.map_err(explain)
    }

    /// Ends an attempt. A stream that could not be applied is never continued.
    pub fn give_up(&mut self, cause: &LinkError) {
        let _ = self.in_term(|follower| {
            let server = follower.cx.server;
            if server.keyspace.gates.closed().contains(Gate::FAILING_OVER) {
                follower.cx.abort_failover(&cause.to_string());
            } else if let LinkError::Unusable(cause) = cause {
                server.log.warning(format_args!(
                    "Replication has stopped, until the next REPLICAOF: {cause}"
                ));
                server.keyspace.journal.feed().forget(random_id());
                follower.enter(Phase::Stopped(cause.clone()));
            } else {
                server.log.warning(format_args!("The link to the master is down: {cause}"));
                follower.enter(Phase::Down);
            }
        });
    }

    /// Applies the whole commands and transactions at the start of `input`, and removes them.
    /// Gives `false` if they must wait, as writes are paused or cannot be logged.
    pub fn apply(&mut self, input: &mut Vec<u8>) -> Result<bool, LinkError> {
        let malformed = || LinkError::Unusable("the master's stream is malformed".into());
        self.batch.parse(input).ok_or_else(malformed)?;
        if self.batch.whole_bytes() == 0 {
            return Ok(true);
        }
        let waits = Gate::NO_WRITES_YET | Gate::BACKLOG | Gate::LOG_FAILED | Gate::STOPPING;
        let keyspace = &self.cx.server.keyspace;
        let outcome = self.in_term(|follower| {
            let is_open = !keyspace.gates.closed().intersects(waits);
            // No snapshot may take data that a failure has left for a place in the stream.
            let forget = |_: &String| keyspace.journal.feed().forget(random_id());
            is_open.then(|| follower.run_batch(input).inspect_err(forget)).transpose()
        })?;
        let has_run = outcome.map_err(LinkError::Unusable)?.is_some();
        if has_run {
            self.batch.remove_whole(input);
        }
        Ok(has_run)
    }

    /// Runs the whole commands, and relays their bytes to this server's own replicas.
    fn run_batch(&mut self, input: &[u8]) -> Result<(), String> {
        let Self { cx, batch, asked_at, .. } = self;
        let keyspace = &cx.server.keyspace;
        let hashes = vec![Cell::new(0); batch.spans.len()];
        // All are looked up first, so that an unknown one cannot leave half a transaction.
        let look_up = |words: Range<usize>| {
            let args = Args::new(keyspace, input, &batch.spans[words.clone()], &hashes[words]);
            match cx.logged_command(&args).filter(|command| command.takes(args.len())) {
                Some(command) => Ok((command, args.calling(command))),
                None => {
                    let name = args.get(0)[..args.get(0).len().min(64)].escape_ascii();
                    Err(format!("Larder does not replay the master's command '{name}'"))
                }
            }
        };
        let mut calls = batch.whole_commands().map(look_up).collect::<Result<Vec<_>, _>>()?;
        cx.db.selected = keyspace.journal.feed().db;
        if cx.db.selected >= cx.config.databases {
            return Err(format!("the master uses database {}, past `databases`", cx.db.selected));
        }
        // The master deletes what expires, and nothing that it sends blocks.
        (cx.db.deadlines, cx.caller) = (Deadlines::Ignored, Caller::Transaction);
        let mut is_asked = false;
        for window in calls.chunks_mut(WINDOW) {
            is_asked |= run_window(cx, window)?;
        }
        let mut feed = keyspace.journal.feed();
        feed.push(&input[..batch.whole_bytes()]);
        feed.db = cx.db.selected;
        *asked_at = is_asked.then_some(feed.offset).or(*asked_at);
        Ok(())
    }
}

/// Tells whether the master asks for an acknowledgement.
fn run_window(cx: &mut Context, calls: &mut [(&Listed, Args)]) -> Result<bool, String> {
    let keyed =
        calls.iter().filter(|(command, args)| (1..args.len()).contains(&command.likely_key));
    let (db, mut is_asked) = (cx.db.selected, false);
    cx.db.prefetch_while_roaming(
        keyed.map(|(command, args)| (db, args.key_at(command.likely_key).hash)),
    );
    for (command, args) in calls {
        match command.name {
            "multi" | "exec" | "ping" => {}
            "replconf" => is_asked = true,
            _ if cx.call(args) => cx.reply.clear(),
            _ => {
                let reply = cx.reply.to_vec();
                let text = String::from_utf8_lossy(reply[1..].trim_ascii_end());
                return Err(format!("the master's {} fails with: {text}", command.full_name));
            }
        }
    }
    Ok(is_asked)
}
