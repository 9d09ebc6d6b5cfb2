//! Moves the journal into the current incremental file, and says when replies may leave.
//!
//! Under `everysec` and `no`, workers write at the end of each turn. Under `always`, the sync
//! thread writes and syncs whatever has gathered, for all waiting clients at once.

use std::io;
use std::sync::atomic::Ordering::SeqCst;
use std::sync::atomic::{AtomicBool, AtomicU64};
use std::time::{Duration, Instant};

use parking_lot::{Condvar, Mutex, MutexGuard};

use super::writer::Writer;
use crate::config::AppendFsync;
use crate::keyspace::{Gate, Keyspace};
use crate::log::Log;
use crate::persist::disk::File;

const SYNC_INTERVAL: Duration = Duration::from_secs(1);
/// Under `everysec`, replies wait while a write has gone unsynced for this long.
const MAX_UNSYNCED_AGE: Duration = Duration::from_secs(2);

#[derive(Clone, Copy)]
pub struct Settings {
    pub policy: AppendFsync,
    /// Whether a `#TS` line marks each second.
    pub timestamps: bool,
}

/// Whether the journal has got far enough for a reply to leave.
#[derive(PartialEq, Eq)]
pub enum Progress {
    Reached,
    Pending,
    Failed,
}

struct Failure {
    cause: String,
    /// After a failed sync nobody knows what the file holds, so only a rewrite makes it whole.
    needs_rewrite: bool,
    is_fatal: bool,
}

struct State {
    settings: Settings,
    file: Option<File>,
    /// Whether the manifest names the file, so that a restart would read it.
    is_listed: bool,
    /// Offsets in the journal.
    written: u64,
    synced: u64,
    /// When the oldest write was made that no sync has begun to cover, and that one is covering.
    dirty_since: Option<Instant>,
    syncing_since: Option<Instant>,
    failure: Option<Failure>,
    /// Of all the AOF's files.
    total_size: u64,
    delayed_syncs: u64,
    is_stopping: bool,
}

pub struct AppendLog {
    /// Held while writing, and taken before `state`.
    writer: Mutex<Writer>,
    /// Held while syncing, as the kernel reports a failure to only one of two syncs.
    syncer: Mutex<()>,
    state: Mutex<State>,
    wake: Condvar,
    /// Replies that depend on nothing beyond this offset may leave.
    released: AtomicU64,
    has_failed: AtomicBool,
}

/// The figures that INFO shows.
pub struct Status {
    pub size: u64,
    pub unwritten: u64,
    pub unsynced: u64,
    pub is_syncing: bool,
    pub delayed_syncs: u64,
}

impl AppendLog {
    pub fn new(settings: Settings) -> Self {
        let state = State {
            settings,
            file: None,
            is_listed: false,
            written: 0,
            synced: 0,
            dirty_since: None,
            syncing_since: None,
            failure: None,
            total_size: 0,
            delayed_syncs: 0,
            is_stopping: false,
        };
        Self {
            writer: Mutex::default(),
            syncer: Mutex::default(),
            state: Mutex::new(state),
            wake: Condvar::new(),
            released: 0.into(),
            has_failed: false.into(),
        }
    }

    pub fn configure(&self, settings: Settings) {
        self.state.lock().settings = settings;
        self.wake.notify_one();
    }

    #[inline]
    pub fn progress(&self, offset: u64) -> Progress {
        if offset <= self.released.load(SeqCst) {
            Progress::Reached
        } else if self.has_failed.load(SeqCst) {
            Progress::Failed
        } else {
            Progress::Pending
        }
    }

    /// Whether a restart after a power cut would find everything up to `offset`.
    pub fn has_synced(&self, offset: u64) -> bool {
        let state = self.state.lock();
        state.is_listed && state.synced >= offset
    }

    /// Whether the files that the manifest names hold all that has been written.
    pub fn is_whole(&self) -> bool {
        let state = self.state.lock();
        state.is_listed && state.failure.is_none()
    }

    pub fn needs_rewrite(&self) -> bool {
        !self.state.lock().is_listed
    }

    pub fn failure(&self) -> Option<String> {
        self.state.lock().failure.as_ref().map(|failure| failure.cause.clone())
    }

    pub fn status(&self, keyspace: &Keyspace) -> Status {
        let state = self.state.lock();
        Status {
            size: state.total_size,
            unwritten: keyspace.journal.end() - state.written,
            unsynced: state.file.as_ref().map_or(0, |_| keyspace.journal.end() - state.synced),
            is_syncing: state.syncing_since.is_some(),
            delayed_syncs: state.delayed_syncs,
        }
    }

    /// Gets the journal on its way to the disk. A worker calls this at the end of each turn.
    #[inline]
    pub fn flush(&self, keyspace: &Keyspace) {
        if self.progress(keyspace.journal.end()) != Progress::Pending {
            return;
        }
        let state = self.state.lock();
        let is_for_sync_thread =
            state.settings.policy == AppendFsync::Always && state.file.is_some();
        drop(state);
        if is_for_sync_thread {
            self.wake.notify_one();
        } else {
            // A failure is recorded, and the sync thread tries again.
            let _ = self.write(&mut self.writer.lock(), keyspace);
        }
    }

    /// Writes a batch that failed earlier, if there is one, and then all that has gathered.
    fn write(&self, writer: &mut Writer, keyspace: &Keyspace) -> io::Result<()> {
        let is_retry = !writer.batch.is_empty();
        let state = self.state.lock();
        let (size, Settings { policy, timestamps }) = (writer.size, state.settings);
        let may_pad = policy == AppendFsync::Always && state.synced == state.written && !is_retry;
        drop(state);
        let second = if timestamps { keyspace.refresh_time() / 1000 } else { 0 };
        let mut outcome = if is_retry { writer.write_batch(false) } else { Ok(()) };
        if outcome.is_ok() {
            writer.batch_end = keyspace.journal.take(&mut writer.batch);
            if writer.file.is_some() {
                writer.frame_batch(second);
            }
            outcome = writer.write_batch(may_pad);
        }
        let mut state = self.state.lock();
        state.total_size += writer.size - size;
        if let Err(error) = &outcome {
            self.fail(&mut state, keyspace, error, false);
        } else if writer.file.is_some() {
            if std::mem::replace(&mut state.written, writer.batch_end) < writer.batch_end {
                state.dirty_since.get_or_insert_with(Instant::now);
            }
            if is_retry && state.failure.as_ref().is_some_and(|failure| !failure.needs_rewrite) {
                self.heal(&mut state, keyspace);
            }
            self.release(&state);
        } else if state.failure.is_none() {
            // A transaction that turned the log off has left its first half, which nothing waits for.
            (state.written, state.synced) = (writer.batch_end, writer.batch_end);
            self.release(&state);
        }
        outcome
    }

    /// Lets go of the replies that the policy allows, and tells whether there were any.
    fn release(&self, state: &State) -> bool {
        let is_overdue = |since: Instant| since.elapsed() >= MAX_UNSYNCED_AGE;
        let offset = match state.settings.policy {
            _ if state.failure.is_some() => 0,
            AppendFsync::Always => state.synced,
            AppendFsync::Everysec
                if state.syncing_since.or(state.dirty_since).is_some_and(is_overdue) =>
            {
                state.synced
            }
            AppendFsync::Everysec | AppendFsync::No => state.written,
        };
        self.released.fetch_max(offset, SeqCst) < offset
    }

    fn fail(&self, state: &mut State, keyspace: &Keyspace, error: &io::Error, needs_rewrite: bool) {
        let is_fatal = state.is_listed && state.settings.policy == AppendFsync::Always;
        let failure = state.failure.get_or_insert(Failure {
            cause: error.to_string(),
            needs_rewrite,
            is_fatal,
        });
        if needs_rewrite {
            (failure.needs_rewrite, state.is_listed) = (true, false);
        }
        keyspace.gates.set(Gate::LOG_FAILED, true);
        self.has_failed.store(true, SeqCst);
        keyspace.clients.wake_workers();
        self.wake.notify_one();
    }

    fn heal(&self, state: &mut State, keyspace: &Keyspace) {
        state.failure = None;
        self.release(state);
        self.has_failed.store(false, SeqCst);
        keyspace.gates.set(Gate::LOG_FAILED, false);
    }

    /// Syncs what has been written.
    fn sync(&self, keyspace: &Keyspace) -> io::Result<()> {
        let _alone = self.syncer.lock();
        let mut state = self.state.lock();
        let (covered, file) = (state.written, state.file.clone());
        let Some(file) = file.filter(|_| covered > state.synced) else { return Ok(()) };
        state.syncing_since = state.dirty_since.take();
        let outcome = MutexGuard::unlocked(&mut state, || file.sync());
        let since = state.syncing_since.take();
        state.delayed_syncs +=
            u64::from(since.is_some_and(|since| since.elapsed() >= MAX_UNSYNCED_AGE));
        match &outcome {
            Ok(()) => state.synced = covered,
            Err(error) => {
                state.file = None;
                self.fail(&mut state, keyspace, error, true);
            }
        }
        self.release(&state);
        drop(state);
        keyspace.clients.wake_workers();
        outcome
    }

    /// Writes and syncs all of the journal so far.
    pub fn settle(&self, keyspace: &Keyspace) -> io::Result<()> {
        let written = self.write(&mut self.writer.lock(), keyspace);
        written.and(self.sync(keyspace))
    }

    /// Holds up all writing. Call it with every shard held, at the instant where a file is to end.
    pub fn begin_switch<'a>(&'a self, keyspace: &'a Keyspace) -> Switch<'a> {
        let mut writer = self.writer.lock();
        let is_written = self.write(&mut writer, keyspace).is_ok();
        if !is_written {
            // The snapshot that is taken at this instant holds what is dropped here.
            writer.batch = Vec::new();
            writer.batch_end = keyspace.journal.take(&mut Vec::new());
        }
        Switch { log: self, keyspace, writer, is_written }
    }

    /// Notes that the manifest now names the current file, after `earlier_size` bytes of others.
    pub fn mark_listed(&self, keyspace: &Keyspace, file: &File, earlier_size: u64) {
        let (writer, mut state) = (self.writer.lock(), self.state.lock());
        if state.file.as_ref().is_some_and(|current| File::ptr_eq(current, file)) {
            (state.is_listed, state.total_size) = (true, earlier_size + writer.size);
            match &mut state.failure {
                Some(failure) if !writer.batch.is_empty() => failure.needs_rewrite = false,
                _ => self.heal(&mut state, keyspace),
            }
        }
        keyspace.clients.wake_workers();
    }

    /// Runs the sync thread until [`stop`](Self::stop). Gives `false` if the server must exit.
    pub fn run(&self, keyspace: &Keyspace, log: &Log) -> bool {
        let (mut next_round, mut was_failing) = (Instant::now() + SYNC_INTERVAL, false);
        let mut state = self.state.lock();
        while !state.is_stopping {
            match (&state.failure, std::mem::replace(&mut was_failing, state.failure.is_some())) {
                (Some(Failure { cause, is_fatal: true, .. }), _) => {
                    log.warning(format_args!(
                        "Exiting, as appendfsync always cannot be honoured: {cause}"
                    ));
                    return false;
                }
                (Some(Failure { cause, .. }), false) => log.warning(format_args!(
                    "Refusing writes, as the AOF cannot be written: {cause}"
                )),
                (None, true) => log.notice("The AOF is whole again, and writes are accepted"),
                _ => {}
            }
            let policy = state.settings.policy;
            let is_awaited = policy == AppendFsync::Always
                && !was_failing
                && state.file.is_some()
                && keyspace.journal.end() > state.synced;
            if !is_awaited && Instant::now() < next_round {
                if self.release(&state) {
                    keyspace.clients.wake_workers();
                }
                self.wake.wait_until(&mut state, next_round);
                continue;
            }
            next_round = Instant::now() + SYNC_INTERVAL;
            // Failures are recorded in the state.
            let _ = MutexGuard::unlocked(&mut state, || match policy {
                AppendFsync::No => self.write(&mut self.writer.lock(), keyspace),
                AppendFsync::Everysec | AppendFsync::Always => self.settle(keyspace),
            });
        }
        true
    }

    pub fn stop(&self) {
        self.state.lock().is_stopping = true;
        self.wake.notify_one();
    }
}

/// The log between two files.
pub struct Switch<'a> {
    log: &'a AppendLog,
    keyspace: &'a Keyspace,
    writer: MutexGuard<'a, Writer>,
    is_written: bool,
}

impl Switch<'_> {
    /// Goes on in `file`, after the `size` bytes that it has, or ends the log.
    ///
    /// If `continues`, the manifest already names the file after the old one. The old one is synced
    /// first, or a power cut could keep later writes and lose earlier ones. If that fails the log
    /// ends instead, and this gives `false`.
    pub fn finish(mut self, file: Option<File>, size: u64, continues: bool) -> bool {
        let Self { log, keyspace, .. } = self;
        let is_whole = log.sync(keyspace).is_ok() && self.is_written && log.is_whole();
        let (_alone, mut state) = (log.syncer.lock(), log.state.lock());
        let (end, is_off) = (self.writer.batch_end, file.is_none());
        let file = file.filter(|_| is_whole || !continues);
        *self.writer = Writer::new(file.clone(), size, end);
        (state.file, state.is_listed) = (file, is_whole && continues);
        (state.written, state.synced, state.dirty_since) = (end, end, None);
        if is_off {
            log.heal(&mut state, keyspace);
        } else if let Some(failure) = &mut state.failure {
            failure.needs_rewrite = true;
        }
        is_whole || !continues
    }
}
