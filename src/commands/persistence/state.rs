//! What a server's threads share about its files.

use std::sync::Arc;
use std::sync::atomic::Ordering::SeqCst;
use std::sync::atomic::{AtomicBool, AtomicU64};
use std::time::{Duration, Instant};

use parking_lot::{Condvar, Mutex};

use crate::clients::stats::Stat;
use crate::commands::error::error;
use crate::commands::{CommandError, Context};
use crate::config::{AppendFsync, Config};
use crate::keyspace::{Gate, LoadCounts, Walk};
use crate::persist::Position;
use crate::persist::aof::{AppendLog, Folder, Settings};
use crate::persist::disk::Disk;
use crate::persist::rdb::Preamble;

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Job {
    Save,
    Rewrite,
    /// A snapshot for replicas.
    Sync,
}

/// All of a snapshot's instant but its keys.
pub(super) struct Capture {
    pub preamble: Preamble,
    pub config: Arc<Config>,
    pub changes: u64,
    pub number: u64,
}

/// Work for the background thread.
pub(super) enum Order {
    Save(Box<Capture>, Box<Walk>),
    Rewrite,
    Sync,
}

/// How one kind of job has fared.
#[derive(Default)]
pub(super) struct History {
    pub is_scheduled: bool,
    pub count: u64,
    /// Since the last success.
    pub failures: u32,
    pub ended: Option<Instant>,
    pub took: Option<Duration>,
}

/// How far a load has got.
#[derive(Clone, Copy)]
pub(super) struct Loading {
    pub started: Instant,
    pub total_bytes: u64,
    pub loaded_bytes: u64,
}

/// Taken after the shards, never before.
#[derive(Default)]
pub(super) struct Jobs {
    pub running: Option<(Job, Instant)>,
    pub order: Option<Order>,
    pub saves: History,
    pub rewrites: History,
    pub syncs: History,
    /// The Unix millisecond of the last snapshot, and the count of changes that it holds.
    pub saved_at: u64,
    pub saved_changes: u64,
    /// The size of the AOF after the last rewrite or start.
    pub base_size: u64,
    pub loading: Option<Loading>,
    pub last_load: LoadCounts,
}

impl Jobs {
    pub fn is_running(&self, job: Job) -> bool {
        self.running.is_some_and(|(running, _)| running == job)
    }

    /// As in Redis, a snapshot for replicas counts.
    pub fn is_saving(&self) -> bool {
        self.is_running(Job::Save) || self.is_running(Job::Sync)
    }

    pub fn history(&mut self, job: Job) -> &mut History {
        match job {
            Job::Save => &mut self.saves,
            Job::Rewrite => &mut self.rewrites,
            Job::Sync => &mut self.syncs,
        }
    }
}

/// A position, and the counts from which later ones are worked out.
struct Origin {
    position: Position,
    journal_end: u64,
    changes: u64,
}

pub struct Persistence {
    pub(super) disk: Arc<dyn Disk>,
    pub log: AppendLog,
    pub(super) jobs: Mutex<Jobs>,
    /// Signalled when a job is ordered, and when one ends.
    pub(super) jobs_changed: Condvar,
    pub(super) is_cancelled: AtomicBool,
    /// How many keys the running job has written, and of how many.
    pub(super) keys_done: AtomicU64,
    pub(super) keys_total: AtomicU64,
    /// Held throughout a rewrite.
    pub(super) folder: Mutex<Option<Folder>>,
    /// Snapshots are numbered by their instant, and an older one never replaces a newer.
    pub(super) snapshots_taken: AtomicU64,
    pub(super) snapshot_published: Mutex<u64>,
    origin: Mutex<Origin>,
}

pub(super) fn log_settings(config: &Config, is_job_running: bool) -> Settings {
    let skips_syncs = is_job_running && config.no_appendfsync_on_rewrite;
    let policy = if skips_syncs { AppendFsync::No } else { config.appendfsync };
    Settings { policy, timestamps: config.aof_timestamp_enabled }
}

impl Persistence {
    /// Whether a snapshot or rewrite may be running. It never waits.
    pub fn may_have_job(&self) -> bool {
        self.jobs.try_lock().is_none_or(|jobs| jobs.running.is_some())
    }

    /// Lets another server claim the AOF's folder. This one must have stopped.
    pub fn release_folder(&self) {
        *self.folder.lock() = None;
    }

    pub fn new(disk: Arc<dyn Disk>, config: &Config, unix_millis: u64) -> Self {
        Self {
            disk,
            log: AppendLog::new(log_settings(config, false)),
            jobs: Mutex::new(Jobs { saved_at: unix_millis, ..Jobs::default() }),
            jobs_changed: Condvar::new(),
            is_cancelled: false.into(),
            keys_done: 0.into(),
            keys_total: 0.into(),
            folder: Mutex::default(),
            snapshots_taken: 0.into(),
            snapshot_published: Mutex::default(),
            origin: Mutex::new(Origin {
                position: Position::new_history(),
                journal_end: 0,
                changes: 0,
            }),
        }
    }

    /// Hands a job to the background thread, which must have none.
    pub(super) fn start(&self, jobs: &mut Jobs, order: Order) {
        let job = match order {
            Order::Save(..) => Job::Save,
            Order::Rewrite => Job::Rewrite,
            Order::Sync => Job::Sync,
        };
        (jobs.running, jobs.order) = (Some((job, Instant::now())), Some(order));
        let history = jobs.history(job);
        (history.is_scheduled, history.count) = (false, history.count + 1);
        self.is_cancelled.store(false, SeqCst);
        self.jobs_changed.notify_all();
    }

    /// Keeps save rules on time, when the clock goes back by `step` milliseconds.
    pub fn set_back(&self, step: u64) {
        let mut jobs = self.jobs.lock();
        jobs.saved_at = jobs.saved_at.saturating_sub(step);
    }

    /// Has the background thread look for work.
    pub fn wake(&self) {
        let _jobs = self.jobs.lock();
        self.jobs_changed.notify_all();
    }

    pub(super) fn cancel(&self, job: Job) {
        let jobs = self.jobs.lock();
        self.is_cancelled.fetch_or(jobs.is_running(job), SeqCst);
    }

    /// Calls off a snapshot for replicas, if one is being written.
    pub fn cancel_full_sync(&self) {
        self.cancel(Job::Sync);
    }

    /// Ends the background threads.
    pub fn stop(&self) {
        let _jobs = self.jobs.lock();
        self.is_cancelled.store(true, SeqCst);
        self.jobs_changed.notify_all();
        self.log.stop();
    }

    /// The error for a write while [`Gate::LOG_FAILED`] or [`Gate::SAVE_FAILED`] is closed.
    pub fn refusal(&self, gates: Gate) -> CommandError {
        if gates.contains(Gate::LOG_FAILED) {
            return format!(
                "MISCONF Errors writing to the AOF file: {}",
                self.log.failure().unwrap_or_default()
            )
            .into();
        }
        error(
            "MISCONF Redis is configured to save RDB snapshots, but it's currently unable to persist to disk. Commands \
             that may modify the data set are disabled, because this instance is configured to report errors during \
             writes if RDB snapshotting fails (stop-writes-on-bgsave-error option). Please check the Redis logs for \
             details about the RDB error.",
        )
    }
}

impl Context<'_> {
    pub(super) fn total_changes(&self) -> u64 {
        self.server.stats.total(Stat::Changes)
    }

    /// Where the data stands. Exact with every shard held.
    pub(super) fn position(&self) -> Position {
        let (journal, origin) =
            (&self.server.keyspace.journal, self.server.persistence.origin.lock());
        let distance = if journal.is_for_file() {
            journal.end() - origin.journal_end
        } else {
            self.total_changes() - origin.changes
        };
        origin.position.after(distance)
    }

    /// Turns the journal on or off, or cuts it, at `position`. Every shard must be held.
    pub(super) fn cut_journal(&self, is_on: bool, position: Position) {
        let journal = &self.server.keyspace.journal;
        journal.cut(is_on);
        *self.server.persistence.origin.lock() =
            Origin { position, journal_end: journal.end(), changes: self.total_changes() };
    }

    /// Brings all that depends on both the configuration and the jobs up to date.
    pub(super) fn apply_job_state(&self) {
        self.apply_job_state_to(&self.server.persistence.jobs.lock());
    }

    pub(super) fn apply_job_state_to(&self, jobs: &Jobs) {
        let config = self.server.config();
        let stops_writes = jobs.saves.failures > 0
            && config.stop_writes_on_bgsave_error
            && !config.save.is_empty();
        self.server.keyspace.gates.set(Gate::SAVE_FAILED, stops_writes);
        self.server.persistence.log.configure(log_settings(&config, jobs.running.is_some()));
    }
}
