//! Writing snapshots, in the background or while everyone waits.

use std::io::ErrorKind;
use std::path::Path;
use std::sync::atomic::Ordering::{Relaxed, SeqCst};
use std::thread;
use std::time::{Duration, Instant};

use crate::commands::persistence::state::{Capture, Job, Order};
use crate::commands::{Caller, Context};
use crate::config::Config;
use crate::keyspace::{Dialect, Gate, Records, Walk};
use crate::persist::disk::{Access, File};
use crate::persist::rdb::{Preamble, Writer};
use crate::persist::{AtPath, FileError};

pub(super) const TEMPORARY_PREFIX: &str = "temp-larder-";

impl Context<'_> {
    /// Takes every shard. The unit must be roaming.
    pub(super) fn capture(&mut self, is_aof_base: bool) -> Capture {
        let (census, persistence) = (self.db.census(), &self.server.persistence);
        let libraries = self.server.scripts.library_sources();
        Capture {
            preamble: Preamble {
                position: self.position(),
                unix_millis: self.db.now(),
                is_aof_base,
                dialect: Dialect::Redis,
                libraries,
                stream: self.db.stream_mark().filter(|_| !is_aof_base),
                census,
            },
            config: self.config.clone(),
            changes: self.total_changes(),
            number: persistence.snapshots_taken.fetch_add(1, SeqCst) + 1,
        }
    }

    /// Saves the data as it is now. The unit must be roaming, and takes every shard.
    pub fn save_now(&mut self) -> Result<(), FileError> {
        let capture = self.capture(false);
        let saved = self.replace_dump(&capture, |cx, file, path| {
            let mut writer = Writer::new(file, &capture.preamble, capture.config.clone());
            cx.db.visit_all(|record| {
                writer.add(record);
                !writer.has_failed()
            });
            writer.finish().at(path)
        });
        self.server.persistence.jobs.lock().saves.count += 1;
        saved.inspect_err(|cause| {
            self.server.log.warning(format_args!("Error saving the DB on disk: {cause}"))
        })
    }

    /// Starts a background save of this instant, unless a job is running. The unit must be roaming.
    pub fn begin_save(&mut self) -> bool {
        let (capture, server) = (self.capture(false), self.server);
        let mut jobs = server.persistence.jobs.lock();
        if jobs.running.is_some() {
            return false;
        }
        server
            .persistence
            .start(&mut jobs, Order::Save(capture.into(), self.db.begin_walk().into()));
        server.log.notice("Background saving started");
        true
    }

    pub(super) fn finish_save(
        &mut self,
        capture: &Capture,
        walk: &mut Walk,
    ) -> Result<(), FileError> {
        let saved =
            self.replace_dump(capture, |cx, file, path| cx.write_walk(capture, walk, file, path));
        self.abandon_walk(walk);
        saved
    }

    /// As in Redis, a crash after FLUSHALL does not bring the keys back if save rules are set.
    pub fn save_after_flush(&mut self) {
        let persistence = &self.server.persistence;
        persistence.cancel(Job::Save);
        if self.config.save.is_empty()
            || self.server.keyspace.gates.closed().contains(Gate::LOADING)
        {
        } else if self.caller == Caller::Client {
            self.db.log(&[b"flushall"]);
            self.db.commit();
            // A failure is logged, and the save rules try again.
            let _ = self.save_now();
        } else {
            persistence.jobs.lock().saves.is_scheduled = true;
        }
    }

    /// Has `write` fill and sync a new file, which then takes the place of the old at a stroke.
    fn replace_dump(
        &mut self,
        capture: &Capture,
        write: impl FnOnce(&mut Self, File, &Path) -> Result<u64, FileError>,
    ) -> Result<(), FileError> {
        let (server, Config { dir, dbfilename, .. }) = (self.server, &*capture.config);
        let (persistence, disk) = (&server.persistence, &*server.persistence.disk);
        self.remove_abandoned_files(dir);
        let temporary =
            dir.join(format!("{TEMPORARY_PREFIX}{}-{}.rdb", &server.run_id[..16], capture.number));
        let file = disk.open(&temporary, Access::Create).at(&temporary)?;
        // Without the lock the save only risks failing, should another server tidy up meanwhile.
        let _in_use = disk.lock(&temporary);
        let saved = write(self, file, &temporary).and_then(|_| {
            // A power cut must not leave the snapshot ahead of the AOF, which reports its own failures.
            let _ = persistence.log.settle(&server.keyspace);
            let mut published = persistence.snapshot_published.lock();
            if *published > capture.number {
                return Err(FileError::Interrupted);
            }
            *published = capture.number;
            disk.publish(&temporary, &dir.join(dbfilename))?;
            let mut jobs = persistence.jobs.lock();
            (jobs.saved_at, jobs.saved_changes) = (server.keyspace.refresh_time(), capture.changes);
            jobs.saves.failures = 0;
            Ok(())
        });
        match saved {
            Ok(()) => server.log.notice("DB saved on disk"),
            Err(_) => drop(disk.remove(&temporary)),
        }
        self.apply_job_state();
        saved
    }

    /// Deletes the unfinished snapshots of servers that were killed.
    fn remove_abandoned_files(&self, dir: &Path) {
        let disk = &self.server.persistence.disk;
        for path in disk.list(dir).unwrap_or_default() {
            let name =
                path.file_name().and_then(|name| name.to_str()?.strip_prefix(TEMPORARY_PREFIX));
            let is_ours = name.is_some_and(|name| name.starts_with(&self.server.run_id[..16]));
            if name.is_some()
                && !is_ours
                && !disk.lock(&path).is_err_and(|error| error.kind() == ErrorKind::WouldBlock)
            {
                let _ = disk.remove(&path);
            }
        }
    }

    /// Writes a snapshot while others go on writing. The unit must hold nothing.
    pub(super) fn write_walk(
        &mut self,
        capture: &Capture,
        walk: &mut Walk,
        file: File,
        path: &Path,
    ) -> Result<u64, FileError> {
        let persistence = &self.server.persistence;
        persistence
            .keys_total
            .store(capture.preamble.census.iter().map(|db| db.keys as u64).sum(), Relaxed);
        persistence.keys_done.store(0, Relaxed);
        let mut writer = Writer::new(file, &capture.preamble, capture.config.clone());
        let (mut batch, mut has_more) = (Records::default(), true);
        while has_more && !writer.has_failed() {
            has_more = self.db.continue_walk(walk, &mut batch);
            batch.iter().for_each(|record| writer.add(record));
            persistence.keys_done.fetch_add(batch.len() as u64, Relaxed);
            self.dawdle(capture.config.rdb_key_save_delay, batch.len());
            batch.clear();
            if persistence.is_cancelled.load(SeqCst) {
                return Err(FileError::Interrupted);
            }
        }
        writer.finish().at(path)
    }

    /// Takes a walk to its end, if it is not there yet.
    pub fn abandon_walk(&mut self, walk: &mut Walk) {
        let mut batch = Records::default();
        while !self.server.is_stopping() && self.db.continue_walk(walk, &mut batch) {
            batch.clear();
        }
    }

    /// Follows `rdb-key-save-delay`: microseconds a key or, if negative, keys a microsecond.
    fn dawdle(&self, delay: i64, keys: usize) {
        let micros = match delay {
            0 => return,
            ..0 => keys as u64 / delay.unsigned_abs(),
            1.. => (keys as u64).saturating_mul(delay as u64),
        };
        let (started, pause) = (Instant::now(), Duration::from_micros(micros));
        while started.elapsed() < pause && !self.server.persistence.is_cancelled.load(SeqCst) {
            thread::sleep(pause.min(Duration::from_millis(2)));
        }
    }
}
