//! Start-up: choosing between the files, loading one, and opening the AOF.

use std::time::Instant;

use super::sources::{Loaded, Sources};
use crate::commands::Context;
use crate::config::{AppendFsync, Config};
use crate::persist::aof::Folder;
use crate::persist::disk::Access;
use crate::persist::load;
use crate::persist::{AtPath, FileError, Position};

/// What the chosen mode can lose.
fn promise(config: &Config) -> &'static str {
    match (config.appendonly, config.appendfsync) {
        (true, AppendFsync::Always) => {
            "AOF, synced always: neither a crash nor a power cut loses an acknowledged write"
        }
        (true, AppendFsync::Everysec) => {
            "AOF, synced every second: a crash loses no acknowledged write, and a power cut about one second of them, at most two"
        }
        (true, AppendFsync::No) => {
            "AOF, never synced: a crash loses no acknowledged write, and a power cut whatever the OS has not flushed"
        }
        (false, _) if config.save.is_empty() => {
            "none: any stop loses every write that SAVE or BGSAVE has not saved"
        }
        (false, _) => {
            "snapshots only: a crash or a power cut loses every write since the last snapshot"
        }
    }
}

impl Context<'_> {
    /// Loads the data and opens the AOF. A refusal changes no file.
    pub fn recover(&mut self) -> Result<(), FileError> {
        let (server, config, started) = (self.server, self.config.clone(), Instant::now());
        let persistence = &server.persistence;
        if config.appendonly {
            self.claim_folder(&mut persistence.folder.lock(), &config)?.check_for_orphans()?;
        }
        let mut sources = self.find_sources()?;
        let uses_aof = config.appendonly && !sources.aof.is_empty();
        let (loaded, tail) = if uses_aof {
            self.load_aof(&sources.aof)?
        } else {
            self.resume_history(&sources)?;
            (self.load_dump(&sources.dump, false)?, None)
        };
        let position = self.settle_position(loaded, &sources, uses_aof)?;
        if let Some(tail) = tail {
            let aside = tail.set_aside(&*persistence.disk)?;
            let (name, offset) = (tail.path.display(), tail.cut.offset);
            server.log.warning(format_args!(
                "{name} was not whole from offset {offset} on. Those bytes are now in {}",
                aside.display()
            ));
        }
        if !matches!(loaded, Loaded::Nothing) {
            let source = if uses_aof { "append only file" } else { "disk" };
            server.log.notice(format_args!(
                "DB loaded from {source}: {:.3} seconds",
                started.elapsed().as_secs_f64()
            ));
        }
        self.cut_journal(false, position);
        persistence.jobs.lock().saved_changes = self.total_changes();
        if config.appendonly {
            self.open_aof(&mut sources, !matches!(loaded, Loaded::Own(_)))?;
        }
        server.log.notice(format_args!("Persistence is {}", promise(&config)));
        Ok(())
    }

    /// Takes up the replication stream where the snapshot left it, so that a restart needs no
    /// full sync.
    fn resume_history(&self, sources: &Sources) -> Result<(), FileError> {
        let [path] = &sources.dump[..] else { return Ok(()) };
        let file = self.server.persistence.disk.open(path, Access::Read).at(path)?;
        if let Some(mark) = load::stream_mark(path, &*file, &self.config)? {
            self.continue_stream(mark);
        }
        Ok(())
    }

    /// Refuses to go on if the file that was not loaded holds writes that the other lacks.
    fn settle_position(
        &self,
        loaded: Loaded,
        sources: &Sources,
        uses_aof: bool,
    ) -> Result<Position, FileError> {
        let Sources { layout, dump, aof, .. } = sources;
        let aof_name = if aof.first() == Some(&layout.single_file) {
            &layout.single_file
        } else {
            &layout.folder
        };
        let (ignored, dump_name) =
            (if uses_aof { dump } else { aof }, self.config.dir.join(&self.config.dbfilename));
        let other = load::position_of(&*self.server.persistence.disk, ignored, &self.config);
        if other.is_none() && !uses_aof && !aof.is_empty() {
            self.server
                .log
                .warning(format_args!("{} is not loaded, as appendonly is no", aof_name.display()));
        }
        let chosen = match (loaded, other) {
            (Loaded::Nothing, _) => {
                other.map_or_else(Position::new_history, |other| Position { offset: 0, ..other })
            }
            // Another server's file cannot be put in order, so the configuration decides, for good.
            (Loaded::Foreign(own), Some(other)) if own.history != other.history => other.after(1),
            (Loaded::Own(own) | Loaded::Foreign(own), _) => own,
        };
        let Some(other) = other.filter(|other| {
            other.offset > if other.history == chosen.history { chosen.offset } else { 0 }
        }) else {
            return Ok(chosen);
        };
        let (aof, dump) = (aof_name.display(), dump_name.display());
        let writes =
            if other.history == chosen.history { "later writes than" } else { "other data than" };
        Err(FileError::Conflict(if uses_aof {
            format!(
                "{dump} holds {writes} {aof}, which `appendonly yes` would load. To use the snapshot, move {aof} away: \
                 a new AOF is then made from it. To use the AOF, move {dump} away"
            )
        } else {
            format!(
                "{aof} holds {writes} {dump}, which `appendonly no` would load. To use the AOF, start with \
                 `--appendonly yes`. To do without its writes, move {aof} away"
            )
        }))
    }

    /// Goes on at the end of the AOF, or makes one from the data.
    fn open_aof(&mut self, sources: &mut Sources, needs_position: bool) -> Result<(), FileError> {
        let (server, persistence) = (self.server, &self.server.persistence);
        let mut slot = persistence.folder.lock();
        let folder = self.claim_folder(&mut slot, &self.config)?;
        if let Some(base) = sources.unfinished_move.take() {
            persistence.disk.publish(&sources.layout.single_file, &base)?;
            persistence.disk.sync_folder(&self.config.dir).at(&self.config.dir)?;
            sources.aof = vec![base];
        }
        if !folder.is_empty() {
            return self.continue_aof(folder, sources, needs_position);
        }
        drop(slot);
        server.log.notice("Creating the AOF from the data that is loaded");
        self.rewrite()?;
        if let [single_file] = &sources.aof[..] {
            let aside = single_file.with_added_extension("upgraded");
            persistence.disk.publish(single_file, &aside)?;
            server.log.notice(format_args!(
                "The AOF is now in {}, and {} can be deleted",
                sources.layout.folder.display(),
                aside.display()
            ));
        }
        Ok(())
    }

    fn continue_aof(
        &self,
        folder: &mut Folder,
        sources: &Sources,
        needs_position: bool,
    ) -> Result<(), FileError> {
        let (keyspace, persistence) = (&self.server.keyspace, &self.server.persistence);
        let total_size = self.total_size(&sources.aof)?;
        // What a killed server left unsynced must reach the disk before anything that follows it.
        for path in &sources.aof {
            persistence.disk.open(path, Access::Read).and_then(|file| file.sync()).at(path)?;
        }
        let last = folder.manifest.increments.last().cloned();
        let path = last
            .map_or_else(|| folder.add_increment().map(|(part, _)| part), Ok)
            .map(|part| folder.path(&part))?;
        let file = persistence.disk.open(&path, Access::Update).at(&path)?;
        let earlier_size = total_size - file.size().at(&path)?;
        if needs_position {
            let line = format!("{}{}\r\n", Position::TAG, self.position());
            file.write_at(total_size - earlier_size, line.as_bytes())
                .and_then(|()| file.sync())
                .at(&path)?;
        }
        persistence.log.begin_switch(keyspace).finish(
            Some(file.clone()),
            file.size().at(&path)?,
            false,
        );
        persistence.log.mark_listed(keyspace, &file, earlier_size);
        persistence.jobs.lock().base_size = total_size;
        self.cut_journal(true, self.position());
        Ok(())
    }
}
