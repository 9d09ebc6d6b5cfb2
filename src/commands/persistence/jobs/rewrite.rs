//! Starting, compacting and stopping the append-only file.

use std::sync::atomic::Ordering::SeqCst;

use crate::commands::persistence::state::{Job, Order};
use crate::commands::{Caller, Context};
use crate::config::{Config, SetError};
use crate::keyspace::Gate;
use crate::persist::FileError;
use crate::persist::aof::{Folder, Layout, Part};
use crate::persist::disk::File;

impl Context<'_> {
    pub fn claim_folder<'f>(
        &self,
        slot: &'f mut Option<Folder>,
        config: &Config,
    ) -> Result<&'f mut Folder, FileError> {
        let folder = slot.take().map_or_else(
            || Folder::claim(self.server.persistence.disk.clone(), Layout::of(config)),
            Ok,
        )?;
        Ok(slot.insert(folder))
    }

    /// Replaces the AOF with a snapshot and, if `appendonly` is on, a file that continues it.
    /// The unit must hold nothing.
    ///
    /// While the log is whole, the new file joins the manifest at once, so no write is ever
    /// outside the AOF. Otherwise it counts only from the moment that the snapshot is complete.
    pub fn rewrite(&mut self) -> Result<(), FileError> {
        let persistence = &self.server.persistence;
        let mut slot = persistence.folder.lock();
        let folder = self.claim_folder(&mut slot, &self.config)?;
        let continues = persistence.log.is_whole();
        let increment = match self.config.appendonly {
            true if continues => Some(folder.add_increment()?),
            true => Some(folder.create_increment()?),
            false => None,
        };
        let written = folder.create_base().and_then(|(base, file)| {
            let size = self.write_base(
                folder,
                &base,
                file,
                increment.as_ref().map(|(_, file)| file),
                continues,
            );
            Ok((size.inspect_err(|_| folder.discard(&base))?, base))
        });
        let (size, base) = written.inspect_err(|_| {
            increment.as_ref().filter(|_| !continues).inspect(|(part, _)| folder.discard(part));
        })?;
        let (part, file) = increment.unzip();
        folder.replace_all(base, part)?;
        file.inspect(|file| persistence.log.mark_listed(&self.server.keyspace, file, size));
        persistence.jobs.lock().base_size = size;
        Ok(())
    }

    /// Turns the log to `increment`, and writes that same instant to the base.
    fn write_base(
        &mut self,
        folder: &Folder,
        base: &Part,
        file: File,
        increment: Option<&File>,
        continues: bool,
    ) -> Result<u64, FileError> {
        let (keyspace, persistence) = (&self.server.keyspace, &self.server.persistence);
        // Writes wait while the old file is synced, so most of that is done beforehand.
        let _ = persistence.log.settle(keyspace);
        self.db.begin_roaming().ok_or(FileError::Interrupted)?;
        if persistence.is_cancelled.load(SeqCst) {
            self.db.finish();
            return Err(FileError::Interrupted);
        }
        let (capture, mut walk) = (self.capture(true), self.db.begin_walk());
        let switch = persistence.log.begin_switch(keyspace);
        self.cut_journal(increment.is_some(), self.position());
        self.db.finish();
        let written = if switch.finish(increment.cloned(), 0, continues && increment.is_some()) {
            self.write_walk(&capture, &mut walk, file, &folder.path(base))
        } else {
            Err(FileError::Interrupted)
        };
        self.abandon_walk(&mut walk);
        written
    }

    /// Syncs and closes the log. The unit must be roaming, and takes every shard.
    pub fn stop_log(&mut self) {
        let (keyspace, persistence) = (&self.server.keyspace, &self.server.persistence);
        self.db.lock_all();
        persistence.cancel(Job::Rewrite);
        persistence.jobs.lock().rewrites.is_scheduled = false;
        persistence.log.begin_switch(keyspace).finish(None, 0, false);
        self.cut_journal(false, self.position());
    }

    /// Refuses a `CONFIG SET` that turns on an AOF that cannot be had.
    pub fn check_persistence_change(&self, old: &Config, new: &Config) -> Result<(), SetError> {
        let slot =
            (new.appendonly && !old.appendonly).then(|| self.server.persistence.folder.try_lock());
        match slot.flatten().map(|mut slot| self.claim_folder(&mut slot, new).map(drop)) {
            Some(Err(cause)) => Err(SetError::Refused {
                name: "appendonly".into(),
                reason: format!("Unable to turn on AOF: {cause}"),
            }),
            _ => Ok(()),
        }
    }

    /// Acts on a `CONFIG SET` that has been made. The unit must be roaming.
    pub fn apply_persistence_change(&mut self, old: &Config) {
        self.apply_job_state();
        let persistence = &self.server.persistence;
        if self.config.appendonly == old.appendonly
            || self.server.keyspace.gates.closed().contains(Gate::LOADING)
        {
            return;
        } else if !self.config.appendonly {
            return self.stop_log();
        }
        let mut jobs = persistence.jobs.lock();
        if jobs.running.is_none() && self.caller == Caller::Client {
            persistence.start(&mut jobs, Order::Rewrite);
        } else {
            jobs.rewrites.is_scheduled = true;
        }
    }
}
