//! What a unit did, as commands that give the same result whenever they are replayed.

use larder_resp::encode_request;

use super::{Journal, Offsets, StreamMark, Unit};

#[derive(Default)]
pub(super) struct Effects {
    commands: Vec<u8>,
    count: usize,
    /// Commands for replicas alone, which follow the others.
    relayed: Vec<u8>,
    /// The database of the first command, and of the last.
    first_db: usize,
    last_db: usize,
    /// Whether the running command has said how it is to be logged.
    is_overridden: bool,
    /// Whether the commands need no `MULTI` around them.
    are_independent: bool,
    /// A script has asked that its writes be left out.
    is_muted: bool,
}

/// Appends the command that switches a log to database `number`.
pub(super) fn encode_select(out: &mut Vec<u8>, number: usize) {
    encode_request(out, ["SELECT", itoa::Buffer::new().format(number)]);
}

impl Effects {
    #[inline]
    pub fn is_empty(&self) -> bool {
        self.count | self.relayed.len() == 0
    }

    #[inline]
    fn push<'w>(&mut self, db: usize, words: impl ExactSizeIterator<Item = &'w [u8]>) {
        if self.count == 0 {
            self.first_db = db;
        } else if db != self.last_db {
            encode_select(&mut self.commands, db);
        }
        self.last_db = db;
        self.count += 1;
        encode_request(&mut self.commands, words);
    }

    /// Moves `end` to where they end.
    pub fn move_to(&mut self, journal: &Journal, end: &mut Offsets) {
        if self.count > 0 {
            let is_transaction = self.count > 1 && !std::mem::take(&mut self.are_independent);
            *end = journal.append(self.first_db, self.last_db, &self.commands, is_transaction);
        }
        if !self.relayed.is_empty() {
            end.stream = journal.relay(&std::mem::take(&mut self.relayed));
        }
        self.count = 0;
        self.commands.clear();
        self.commands.shrink_to(1 << 16);
    }
}

impl Unit<'_> {
    /// Whether effects are recorded. Ask only to skip costly work for [`log`](Self::log).
    #[inline]
    pub fn is_logging(&self) -> bool {
        self.keyspace.journal.is_on() && !self.effects.is_muted
    }

    pub fn mute_log(&mut self, is_muted: bool) {
        self.effects.is_muted = is_muted;
    }

    /// Logs this in place of the running command, which is otherwise logged as it was sent if it
    /// changed anything. It may be called many times.
    #[inline]
    pub fn log(&mut self, words: &[&[u8]]) {
        self.log_nothing();
        self.log_aside(words);
    }

    /// As [`log`](Self::log), with `time` as the last word.
    #[inline]
    pub fn log_with_time(&mut self, words: &[&[u8]], time: u64) {
        self.log_nothing();
        if self.is_logging() {
            let mut digits = itoa::Buffer::new();
            let time = digits.format(time).as_bytes();
            self.effects.push(
                self.selected,
                (0..words.len() + 1).map(|index| *words.get(index).unwrap_or(&time)),
            );
        }
    }

    /// Has replicas run a command that changes no data.
    #[inline]
    pub fn relay(&mut self, words: &[&[u8]]) {
        if self.keyspace.journal.is_feeding() && !self.effects.is_muted {
            encode_request(&mut self.effects.relayed, words);
        }
    }

    /// Logs the unit's effects, which are complete, each on its own and not as a transaction.
    pub fn log_separately(&mut self) {
        self.effects.are_independent = self.effects.count > 1;
    }

    /// Where the data stands in the replication stream, unless the unit has changed it beyond that.
    /// Every shard must be held.
    pub fn stream_mark(&self) -> Option<StreamMark> {
        self.keyspace.journal.mark().filter(|_| self.effects.is_empty())
    }

    /// Forgets the unit's effects, because they came from the log.
    pub fn discard_effects(&mut self) {
        self.effects = Effects::default();
    }

    /// Keeps the running command, as it was sent, out of the log.
    #[inline]
    pub fn log_nothing(&mut self) {
        self.effects.is_overridden = true;
    }

    /// Logs something that happened beside the running command, such as an expiry.
    #[inline]
    pub(super) fn log_aside(&mut self, words: &[&[u8]]) {
        if self.is_logging() {
            self.effects.push(self.selected, words.iter().copied());
        }
    }

    /// Ends a command that began when [`changes`](Self::changes) was `changes_before`, and tells
    /// whether its words are still to be logged.
    #[inline(always)]
    pub fn end_command(&mut self, changes_before: u64) -> bool {
        !std::mem::take(&mut self.effects.is_overridden)
            && self.changes != changes_before
            && self.is_logging()
    }

    #[inline]
    pub fn log_words<'w>(&mut self, words: impl ExactSizeIterator<Item = &'w [u8]>) {
        self.effects.push(self.selected, words);
    }
}
