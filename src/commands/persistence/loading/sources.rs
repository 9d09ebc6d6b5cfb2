//! Finding the files that the configuration points to, and loading them.

use std::path::PathBuf;

use super::replay::Loader;
use crate::commands::Context;
use crate::keyspace::Deadlines;
use crate::persist::aof::Layout;
use crate::persist::disk::Access;
use crate::persist::load::{self, Tail};
use crate::persist::{AtPath, FileError, Position};

/// The data that the configuration points to, each as the files to read in order.
pub(super) struct Sources {
    pub layout: Layout,
    pub dump: Vec<PathBuf>,
    pub aof: Vec<PathBuf>,
    /// Where the single file belongs, if Redis stopped between listing it and moving it there.
    pub unfinished_move: Option<PathBuf>,
}

/// What was loaded.
#[derive(Clone, Copy)]
pub(super) enum Loaded {
    Nothing,
    Own(Position),
    /// Another server's file. A dump is known by its checksum, so that an AOF made from it can be
    /// seen to continue it.
    Foreign(Position),
}

impl Context<'_> {
    pub(super) fn find_sources(&self) -> Result<Sources, FileError> {
        let (disk, layout) = (&*self.server.persistence.disk, Layout::of(&self.config));
        let if_there =
            |path: PathBuf| Ok(Vec::from_iter(disk.exists(&path).at(&path)?.then_some(path)));
        let aof = layout.read_manifest(disk).and_then(|manifest| match manifest {
            Some(manifest) => {
                Ok(manifest.parts().map(|part| layout.folder.join(&part.name)).collect())
            }
            None => if_there(layout.single_file.clone()),
        });
        let mut aof = if self.config.appendonly { aof? } else { aof.unwrap_or_default() };
        let mut unfinished_move = None;
        if let [base] = &mut aof[..]
            && *base == layout.folder.join(&self.config.appendfilename)
            && if_there(base.clone())?.is_empty()
            && !if_there(layout.single_file.clone())?.is_empty()
        {
            unfinished_move = Some(std::mem::replace(base, layout.single_file.clone()));
        }
        let dump = if_there(self.config.dir.join(&self.config.dbfilename))?;
        Ok(Sources { layout, dump, aof, unfinished_move })
    }

    pub(super) fn total_size(&self, paths: &[PathBuf]) -> Result<u64, FileError> {
        let disk = &self.server.persistence.disk;
        paths
            .iter()
            .map(|path| disk.open(path, Access::Read).and_then(|file| file.size()).at(path))
            .sum()
    }

    pub(super) fn load_dump(
        &mut self,
        paths: &[PathBuf],
        merges: bool,
    ) -> Result<Loaded, FileError> {
        let [path] = paths else { return Ok(Loaded::Nothing) };
        let (file, config) =
            (self.server.persistence.disk.open(path, Access::Read).at(path)?, self.config.clone());
        // A replica's master may yet rescue a key, and will delete it if not.
        let deadlines = if self.is_replica() { Deadlines::Ignored } else { Deadlines::Enforced };
        let mut loader = Loader::new(self, file.size().at(path)?, deadlines);
        loader.merges = merges;
        let snapshot = load::snapshot(path, &*file, &config, &mut loader)?;
        Ok(snapshot.position.map_or(
            Loaded::Foreign(Position { history: snapshot.checksum, offset: 1 }),
            Loaded::Own,
        ))
    }

    /// Also gives a tail that the configuration allows to be dropped.
    pub(super) fn load_aof(
        &mut self,
        paths: &[PathBuf],
    ) -> Result<(Loaded, Option<Tail>), FileError> {
        let (disk, config, size) =
            (&*self.server.persistence.disk, self.config.clone(), self.total_size(paths)?);
        let mut replayed =
            load::log(disk, paths, &config, &mut Loader::new(self, size, Deadlines::Ignored))?;
        if let Some(Tail { path, cut, size, damage, later_files }) = &mut replayed.tail {
            let may_drop = later_files.is_empty()
                && *size - cut.offset <= config.aof_load_corrupt_tail_max_size as u64;
            match damage.take() {
                Some(damage) if !may_drop => return Err(FileError::NeedsRepair(Box::new(damage))),
                None if !config.aof_load_truncated => {
                    let torn = FileError::damaged(
                        path,
                        cut.offset,
                        "it is cut short, and aof-load-truncated is no",
                    );
                    return Err(FileError::NeedsRepair(Box::new(torn)));
                }
                _ => {}
            }
        }
        let loaded = replayed
            .position
            .map_or(Loaded::Foreign(Position::new_history().after(1)), Loaded::Own);
        Ok((loaded, replayed.tail))
    }

    /// Loads again for `DEBUG RELOAD` and `DEBUG LOADAOF`.
    pub fn reload(&mut self, from_aof: bool, merges: bool) -> Result<(), FileError> {
        let Sources { layout, dump, aof, .. } = self.find_sources()?;
        match from_aof {
            true if !aof.is_empty() => self.load_aof(&aof).map(drop),
            false if !dump.is_empty() => self.load_dump(&dump, merges).map(drop),
            true => Err(FileError::refused(&layout.manifest, "it is missing")),
            false => Err(FileError::refused(self.config.dbfilename.as_ref(), "it is missing")),
        }
    }
}
