//! What a replica does with what its master sends. The socket is in `net/link`.

use std::cell::Cell;
use std::collections::VecDeque;
use std::ops::Range;
use std::time::{Duration, Instant};
use std::{io, thread};

use larder_resp::{Limits, Parsed, RequestParser, Span};

use super::state::Phase;
use crate::commands::instance::random_id;
use crate::commands::prelude::*;
use crate::commands::{Instance, Listed};
use crate::keyspace::{Deadlines, Gate};
use crate::persist::FileError;
use crate::persist::disk::File;

/// How many commands' keys are prefetched together.
const WINDOW: usize = 32;

/// Why a link ends.
#[derive(Debug, thiserror::Error)]
pub enum LinkError {
    /// Another attempt may work.
    #[error(transparent)]
    Broken(#[from] io::Error),
    /// Another attempt would meet the same data.
    #[error("{0}")]
    Unusable(String),
    #[error("the role has changed")]
    Superseded,
}

/// Applies one master's stream, for one term.
pub struct Follower<'s> {
    pub cx: Context<'s>,
    term: u64,
    parser: RequestParser,
    /// The commands that have been parsed and not run: their words, and where each ends.
    commands: Vec<(Range<usize>, usize)>,
    spans: Vec<Span>,
    /// How many of those are outside any unfinished transaction.
    whole: usize,
    is_in_transaction: bool,
    /// The offset at which the master last asked for an acknowledgement, until one is sent.
    pub asked_at: Option<u64>,
}

impl<'s> Follower<'s> {
    pub fn new(server: &'s Instance, term: u64) -> Self {
        Self {
            cx: Context::new(server),
            term,
            parser: RequestParser::default(),
            commands: Vec::new(),
            spans: Vec::new(),
            whole: 0,
            is_in_transaction: false,
            asked_at: None,
        }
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
            server.replication.role.lock().stream_db = db;
            let mut feed = server.keyspace.journal.feed();
            (feed.id, feed.offset, feed.written) = (id.into(), offset, offset);
            feed.backlog = Some(VecDeque::new());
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
    pub fn apply(&mut self, input: &mut Vec<u8>) -> Result<(), LinkError> {
        self.parse(input)?;
        let Some(&(Range { end: words, .. }, end)) = self.commands[..self.whole].last() else {
            return Ok(());
        };
        let waits = Gate::NO_WRITES_YET | Gate::BACKLOG | Gate::LOG_FAILED | Gate::STOPPING;
        let keyspace = &self.cx.server.keyspace;
        loop {
            let is_open = || !keyspace.gates.closed().intersects(waits);
            if let Some(outcome) =
                self.in_term(|follower| is_open().then(|| follower.run_whole(input)))?
            {
                break outcome.map_err(LinkError::Unusable)?;
            }
            thread::sleep(Duration::from_millis(1));
        }
        input.drain(..end);
        self.commands.drain(..std::mem::take(&mut self.whole));
        self.spans.drain(..words);
        for (range, command_end) in &mut self.commands {
            (*range, *command_end) = (range.start - words..range.end - words, *command_end - end);
        }
        self.spans
            .iter_mut()
            .for_each(|span| *span = Span { start: span.start - end, end: span.end - end });
        Ok(())
    }

    fn parse(&mut self, input: &[u8]) -> Result<(), LinkError> {
        let limits = Limits { max_word: u32::MAX as usize, authenticated: true };
        loop {
            let (start, first) =
                (self.commands.last().map_or(0, |(_, end)| *end), self.spans.len());
            match self.parser.parse(input, start, limits, &mut self.spans) {
                Ok(Parsed::Incomplete) => return Ok(()),
                Ok(Parsed::Borrowed { end }) => self.commands.push((first..self.spans.len(), end)),
                _ => return Err(LinkError::Unusable("the master's stream is malformed".into())),
            }
            let name = self.spans.get(first).map_or(&[][..], |span| span.of(input));
            self.is_in_transaction |= name.eq_ignore_ascii_case(b"multi");
            self.is_in_transaction &= !name.eq_ignore_ascii_case(b"exec");
            if !self.is_in_transaction {
                self.whole = self.commands.len();
            }
        }
    }

    /// Runs the whole commands, and relays their bytes to this server's own replicas.
    fn run_whole(&mut self, input: &[u8]) -> Result<(), String> {
        let Self { cx, spans, asked_at, .. } = self;
        let (server, commands) = (cx.server, &self.commands[..self.whole]);
        let hashes = vec![Cell::new(0); spans.len()];
        let args_of = |words: &Range<usize>| {
            Args::new(&server.keyspace, input, &spans[words.clone()], &hashes[words.clone()])
        };
        // All are looked up first, so that an unknown one cannot leave half a transaction.
        let mut calls: Vec<(&Listed, Args)> = Vec::with_capacity(commands.len());
        for args in
            commands.iter().filter(|(words, _)| !words.is_empty()).map(|(words, _)| args_of(words))
        {
            let command = cx.logged_command(&args).filter(|command| command.takes(args.len()));
            let name = args.get(0)[..args.get(0).len().min(64)].escape_ascii();
            let command = command
                .ok_or_else(|| format!("Larder does not know the master's command '{name}'"))?;
            calls.push((command, args.calling(command)));
        }
        cx.db.selected = server.replication.role.lock().stream_db;
        // The master deletes what expires, and nothing that it sends blocks.
        (cx.db.deadlines, cx.caller) = (Deadlines::Ignored, Caller::Transaction);
        let mut is_asked = false;
        for window in calls.chunks_mut(WINDOW) {
            let keyed = window
                .iter()
                .filter(|(command, args)| (1..args.len()).contains(&command.likely_key));
            let db = cx.db.selected;
            cx.db.prefetch_while_roaming(
                keyed.map(|(command, args)| (db, args.key_at(command.likely_key).hash)),
            );
            for (command, args) in window {
                match command.name {
                    "multi" | "exec" | "ping" => {}
                    "replconf" => is_asked = true,
                    _ if cx.call(args) => cx.reply.clear(),
                    _ => {
                        let reply = cx.reply.to_vec();
                        let text = String::from_utf8_lossy(reply[1..].trim_ascii_end());
                        return Err(format!(
                            "the master's {} fails with: {text}",
                            command.full_name
                        ));
                    }
                }
            }
        }
        server.replication.role.lock().stream_db = cx.db.selected;
        let mut feed = server.keyspace.journal.feed();
        feed.push(&input[..commands.last().map_or(0, |(_, end)| *end)]);
        feed.written = feed.offset;
        *asked_at = is_asked.then_some(feed.offset).or(*asked_at);
        Ok(())
    }
}
