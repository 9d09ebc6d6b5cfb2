//! Writing the keyspace to files, and the background thread that does it, one job at a time.

mod full_sync;
mod rewrite;
mod save;
mod shutdown;

use std::time::{Duration, Instant};

use super::state::{History, Job, Jobs, Order};
use crate::commands::Context;
use crate::config::SavePoint;
use crate::keyspace::Gate;
use crate::persist::FileError;
use crate::system::SmallPages;

const ROUND: Duration = Duration::from_millis(100);

impl History {
    /// After failures, a job that nobody asked for waits one second, then two, up to a minute.
    fn may_retry(&self) -> bool {
        let pause = Duration::from_secs(1 << self.failures.saturating_sub(1).min(6));
        self.failures == 0 || self.ended.is_none_or(|ended| ended.elapsed() >= pause)
    }
}

impl Context<'_> {
    /// Runs jobs until the server stops.
    pub fn run_jobs(&mut self) {
        let server = self.server;
        let persistence = &server.persistence;
        loop {
            let mut jobs = persistence.jobs.lock();
            if jobs.order.is_none() && !server.is_stopping() {
                persistence.jobs_changed.wait_for(&mut jobs, ROUND);
            }
            let order = jobs.order.take();
            drop(jobs);
            self.refresh();
            match order {
                Some(order) => self.carry_out(order),
                None if server.is_stopping() => return,
                None => {}
            }
            self.start_due_job();
        }
    }

    fn carry_out(&mut self, order: Order) {
        let (log, persistence) = (&self.server.log, &self.server.persistence);
        self.apply_job_state();
        // Copying on write takes fresh memory, and one huge page can take a virtual machine tens of
        // milliseconds to supply, all inside a client's command.
        let _small_pages = self.config.owns_process.then(SmallPages::enforce);
        let (job, name, outcome) = match order {
            Order::Save(capture, mut walk) => {
                (Job::Save, "Background saving", self.finish_save(&capture, &mut walk))
            }
            Order::Sync => (Job::Sync, "The snapshot for replicas", self.write_for_replicas()),
            Order::Rewrite => {
                log.notice("Background append only file rewriting started");
                (Job::Rewrite, "Background AOF rewrite", self.rewrite())
            }
        };
        let mut jobs = persistence.jobs.lock();
        let took = jobs.running.take().map(|(_, started)| started.elapsed());
        let history = jobs.history(job);
        (history.took, history.ended) = (took, Some(Instant::now()));
        match outcome {
            Ok(()) => {
                history.failures = 0;
                log.notice(format_args!("{name} terminated with success"));
            }
            Err(FileError::Interrupted) => log.notice(format_args!("{name} was called off")),
            Err(cause) => {
                history.failures += 1;
                log.warning(format_args!("{name} error: {cause}"));
            }
        }
        self.apply_job_state_to(&jobs);
        persistence.jobs_changed.notify_all();
    }

    fn start_due_job(&mut self) {
        let (keyspace, persistence) = (&self.server.keyspace, &self.server.persistence);
        let now = self.refresh();
        if !self.config.appendonly {
            // `appendonly` may have been turned off while the AOF was loading.
            if keyspace.journal.is_for_file() && self.db.begin_roaming().is_some() {
                self.refresh();
                (!self.config.appendonly).then(|| self.stop_log());
                self.db.finish();
            }
            persistence
                .folder
                .try_lock()
                .filter(|_| !keyspace.journal.is_for_file())
                .map(|mut folder| folder.take());
        }
        let mut jobs = persistence.jobs.lock();
        if jobs.running.is_some()
            || keyspace.gates.closed().intersects(Gate::STOPPING | Gate::LOADING)
        {
        } else if self.is_rewrite_owed(&jobs) {
            persistence.start(&mut jobs, Order::Rewrite);
        } else if self.server.replication.is_snapshot_wanted() {
            persistence.start(&mut jobs, Order::Sync);
        } else if self.is_save_due(&jobs, now) {
            drop(jobs);
            if self.db.begin_roaming().is_some() {
                (!keyspace.gates.closed().contains(Gate::STOPPING)).then(|| self.begin_save());
                self.db.finish();
            }
        } else if self.has_log_grown(&jobs) {
            // Last, as heavy writes can make this true again by the end of each rewrite.
            persistence.start(&mut jobs, Order::Rewrite);
        }
    }

    /// Whether one was asked for, or the log is of no use without one.
    fn is_rewrite_owed(&self, jobs: &Jobs) -> bool {
        let is_needed = self.config.appendonly && self.server.persistence.log.needs_rewrite();
        jobs.rewrites.is_scheduled || (is_needed && jobs.rewrites.may_retry())
    }

    fn has_log_grown(&self, jobs: &Jobs) -> bool {
        let (config, log) = (&self.config, &self.server.persistence.log);
        let size = log.status(&self.server.keyspace).size;
        let growth = size.saturating_sub(jobs.base_size) * 100 / jobs.base_size.max(1);
        let has_grown = size > config.auto_aof_rewrite_min_size as u64
            && (1..=growth).contains(&(config.auto_aof_rewrite_percentage as u64));
        config.appendonly && has_grown && log.is_whole() && jobs.rewrites.may_retry()
    }

    fn is_save_due(&self, jobs: &Jobs, now: u64) -> bool {
        let (changes, seconds) =
            (self.total_changes() - jobs.saved_changes, now.saturating_sub(jobs.saved_at) / 1000);
        let is_met = |rule: &SavePoint| changes >= rule.changes && seconds >= rule.seconds;
        jobs.saves.is_scheduled || (self.config.save.iter().any(is_met) && jobs.saves.may_retry())
    }
}
