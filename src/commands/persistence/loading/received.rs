//! Loading the snapshot that a replica has received, in place of its data.

use std::path::Path;

use super::replay::Loader;
use crate::commands::Context;
use crate::commands::scripting::Policy;
use crate::keyspace::{Deadlines, Gate, Records};
use crate::persist::disk::File;
use crate::persist::load::{self, Target};
use crate::persist::{AtPath, FileError};

/// What errors call a file that has no name.
const NAME: &str = "the master's snapshot";

/// Takes a snapshot's keys into the keyspace or, with no loader, only reads them.
struct Receiver<'a, 's> {
    loader: Option<Loader<'a, 's>>,
    libraries: Vec<Vec<u8>>,
    tick: &'a mut dyn FnMut(),
}

impl Target for Receiver<'_, '_> {
    fn keys(&mut self, path: &Path, offset: u64, batch: &mut Records) -> Result<(), FileError> {
        (self.tick)();
        match &mut self.loader {
            Some(loader) => return loader.keys(path, offset, batch),
            None => batch.clear(),
        }
        Ok(())
    }

    fn expect_keys(&mut self, db: usize, count: usize) {
        if let Some(loader) = &mut self.loader {
            loader.expect_keys(db, count);
        }
    }

    fn library(&mut self, path: &Path, source: Vec<u8>) -> Result<(), FileError> {
        match &mut self.loader {
            Some(loader) => return loader.library(path, source),
            None => self.libraries.push(source),
        }
        Ok(())
    }

    fn commands(&mut self, path: &Path, offset: u64, _: &[u8]) -> Result<(), FileError> {
        Err(FileError::damaged(path, offset, "a snapshot holds no commands"))
    }
}

impl Context<'_> {
    /// The unit must be roaming.
    pub fn holds_nothing(&mut self) -> bool {
        self.db.census().is_empty() && self.server.scripts.library_sources().is_empty()
    }

    /// Reads a snapshot to its end without keeping it, and gives its function libraries.
    pub fn vet_snapshot(
        &self,
        file: &File,
        tick: &mut dyn FnMut(),
    ) -> Result<Vec<Vec<u8>>, FileError> {
        let mut receiver = Receiver { loader: None, libraries: Vec::new(), tick };
        load::snapshot(NAME.as_ref(), &**file, &self.config, &mut receiver)?;
        Ok(receiver.libraries)
    }

    /// Drops all data and closes [`Gate::LOADING`], unless the new libraries fail. The AOF stays
    /// as it is until a rewrite replaces it. The unit must be roaming.
    pub fn clear_for_snapshot(&mut self, libraries: &[Vec<u8>]) -> Result<(), FileError> {
        self.db.lock_all();
        self.load_libraries(libraries, Policy::Flush).map_err(|error| {
            let cause = String::from_utf8_lossy(error.text());
            FileError::refused(NAME.as_ref(), format!("a function library fails: {cause}"))
        })?;
        self.server.keyspace.gates.set(Gate::LOADING, true);
        self.stop_log();
        self.db.flush(None);
        Ok(())
    }

    /// Loads all of a snapshot or none, and gives the database in which its stream goes on.
    pub fn load_snapshot(
        &mut self,
        file: &File,
        tick: &mut dyn FnMut(),
    ) -> Result<usize, FileError> {
        let (server, config, path) = (self.server, self.config.clone(), Path::new(NAME));
        let loaded = file.size().at(path).and_then(|size| {
            let mut loader = Loader::new(self, size, Deadlines::Ignored);
            loader.merges = true;
            let mut receiver =
                Receiver { loader: Some(loader), libraries: Vec::new(), tick: &mut *tick };
            load::snapshot(path, &**file, &config, &mut receiver)
        });
        if loaded.is_ok() {
            server.persistence.jobs.lock().saves.is_scheduled |= !config.save.is_empty();
        } else {
            self.db.while_roaming(|unit| unit.flush(None));
            server.scripts.flush_libraries();
        }
        Ok(loaded?.stream_db)
    }
}
