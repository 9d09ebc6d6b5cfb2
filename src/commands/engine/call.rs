//! Calling a handler, and all that is owed to every call.

use std::time::Instant;

use larder_resp::Mark;

use crate::commands::client_state::TrackedReads;
use crate::commands::table::{Listed, flag};
use crate::commands::{Args, CommandError, Context};
use crate::keyspace::Gate;

/// Reading the clock twice costs as much as a quick command, so after their first calls those are
/// timed one time in `TIMING_INTERVAL`, unless they could be slow enough to log.
const ALWAYS_TIMED_CALLS: u64 = 128;
const TIMING_INTERVAL: u64 = 64;
const BRIEF_REQUEST_BYTES: usize = 1024;
const BRIEF_MICROS: u64 = 1000;

impl Context<'_> {
    /// Runs an admitted command inside the current unit, writes its reply or error, and tells
    /// whether it succeeded.
    #[inline(always)]
    pub fn call(&mut self, args: &mut Args) -> bool {
        let (gates, is_timed) = (self.server.keyspace.gates.closed(), self.should_time(args));
        if is_timed
            || gates.intersects(Gate::MONITORED | Gate::SURVEYED | Gate::REPLICA)
            || self.client.modes.caching.is_some()
        {
            return self.call_observed(args, gates, is_timed);
        }
        self.run_and_count(args)
    }

    #[inline(always)]
    fn should_time(&self, args: &Args) -> bool {
        let command = args.command();
        let calls = self.db.stats.commands[command.id].calls.get();
        !command.has(flag::FAST | flag::BRIEF)
            || (command.has(flag::OPEN_ENDED) && args.len() > 2)
            || args.byte_len() >= BRIEF_REQUEST_BYTES
            || (self.config.slowlog_log_slower_than as u64) < BRIEF_MICROS
            || calls < ALWAYS_TIMED_CALLS
            || calls.is_multiple_of(TIMING_INTERVAL)
    }

    #[inline(always)]
    fn run_and_count(&mut self, args: &mut Args) -> bool {
        let succeeded = self.run_handler(args);
        self.db.stats.commands[args.command().id].calls.add(1);
        self.client.total_commands += 1;
        succeeded
    }

    /// A call that is timed, or that something else must hear of.
    #[inline(never)]
    fn call_observed(&mut self, args: &mut Args, gates: Gate, is_timed: bool) -> bool {
        let command = args.command();
        let (is_monitored, is_surveyed) =
            (gates.contains(Gate::MONITORED), gates.contains(Gate::SURVEYED));
        // One that runs other commands is shown before them.
        if is_monitored && command.has(flag::SKIP_MONITOR) {
            self.feed_monitors(args);
        }
        let (started, reply_len) = ((is_timed || is_surveyed).then(Instant::now), self.reply.len());
        let succeeded = self.run_and_count(args);
        if let Some(duration) = started.map(|started| started.elapsed()) {
            self.record_duration(args, duration);
            if is_surveyed {
                self.survey(args, duration, self.reply.len().saturating_sub(reply_len));
            }
        }
        if is_monitored && !command.has(flag::SKIP_MONITOR) {
            self.feed_monitors(args);
        }
        if gates.contains(Gate::REPLICA) && command.has(flag::WRITE) {
            self.note_write_on_replica(args);
        }
        if self.client.modes.caching.is_some() && command.has(flag::READONLY) {
            self.track_reads(args);
        }
        succeeded
    }

    #[inline(always)]
    pub(super) fn run_handler(&mut self, args: &mut Args) -> bool {
        let (command, mark, changes) = (args.command(), self.reply.mark(), self.db.changes());
        let outcome = (command.handler)(self, args);
        if self.db.end_command(changes) {
            self.log_as_sent(args);
        }
        let Err(error) = outcome else { return true };
        self.fail(command, mark, error);
        false
    }

    /// Commands are logged under their own names, so that any server can replay them.
    #[inline(never)]
    fn log_as_sent(&mut self, args: &Args) {
        let command = args.command();
        self.db.log_words(args.words().enumerate().map(|(index, word)| {
            if index == 0 && command.parent.is_none() { command.name.as_bytes() } else { word }
        }));
    }

    /// Puts the error in place of what the command has replied since `mark`.
    #[cold]
    fn fail(&mut self, command: &Listed, mark: Mark, error: CommandError) {
        self.reply.truncate(mark);
        self.reply_error(&error);
        self.db.stats.commands[command.id].failed.add(1);
    }

    fn track_reads(&mut self, args: &Args) {
        let Some(caching) = &self.client.modes.caching else { return };
        let is_wanted = match caching.reads {
            TrackedReads::All => true,
            TrackedReads::OptIn => caching.is_inverted,
            TrackedReads::OptOut => !caching.is_inverted,
            TrackedReads::Broadcast => false,
        };
        // A read-only script's own commands say what it read.
        if is_wanted && !args.command().has(flag::SKIP_MONITOR) {
            let (client, max_keys) = (self.client.handle.id, self.config.tracking_table_max_keys);
            args.command().visit_keys(args, |index, _| {
                self.db.outbox.track(args.get(index), client, max_keys)
            });
        }
    }

    /// `CLIENT CACHING` holds for one command, or one transaction.
    pub(super) fn end_caching_choice(&mut self, command: &Listed) {
        let modes = &mut self.client.modes;
        if let Some(caching) = &mut modes.caching
            && modes.transaction.is_none()
            && !command.full_name.starts_with("client|")
        {
            caching.is_inverted = false;
        }
    }
}
