//! The folder of a multi-part AOF.
//!
//! The manifest is the only commit point: a file is complete and synced before a manifest names
//! it, and is deleted only once no manifest that might survive a crash does.

use std::io::ErrorKind;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use super::{Manifest, Part};
use crate::config::Config;
use crate::persist::disk::{Access, Disk, File, FolderLock, folder_of};
use crate::persist::{AtPath, FileError};

/// Where the configuration puts the AOF.
#[derive(Clone)]
pub struct Layout {
    pub folder: PathBuf,
    prefix: String,
    pub manifest: PathBuf,
    /// The one file that Redis 6.2 and earlier keep instead.
    pub single_file: PathBuf,
}

impl Layout {
    pub fn of(config: &Config) -> Self {
        let (folder, prefix) =
            (config.dir.join(&config.appenddirname), config.appendfilename.clone());
        let manifest = folder.join(format!("{prefix}.manifest"));
        Self { single_file: config.dir.join(&prefix), folder, prefix, manifest }
    }

    fn next_manifest(&self) -> PathBuf {
        self.folder.join(format!("temp-{}.manifest", self.prefix))
    }

    /// Whether this is a name that the AOF's base and incremental files get.
    fn is_part(&self, path: &Path) -> bool {
        let name = path.file_name().and_then(|name| name.to_str()?.strip_prefix(&self.prefix));
        name.and_then(|name| name.strip_prefix('.')?.split_once('.')).is_some_and(
            |(sequence, kind)| {
                sequence.parse::<u64>().is_ok()
                    && matches!(kind, "base.rdb" | "base.aof" | "incr.aof")
            },
        )
    }

    pub fn read_manifest(&self, disk: &dyn Disk) -> Result<Option<Manifest>, FileError> {
        let path = &self.manifest;
        disk.exists(path)
            .at(path)?
            .then(|| Manifest::parse(path, &disk.read_whole(path)?))
            .transpose()
    }
}

/// The folder, locked against other servers.
pub struct Folder {
    disk: Arc<dyn Disk>,
    pub layout: Layout,
    /// Empty if there is no AOF yet.
    pub manifest: Manifest,
    /// Numbers are never reused, as a manifest whose commit failed may still be on the disk.
    next_base: u64,
    next_increment: u64,
    _lock: FolderLock,
}

impl Folder {
    pub fn claim(disk: Arc<dyn Disk>, layout: Layout) -> Result<Self, FileError> {
        let folder = &layout.folder;
        disk.create_folder(folder).and_then(|()| disk.sync_folder(folder_of(folder))).at(folder)?;
        let lock = match disk.lock(folder) {
            Err(error) if error.kind() == ErrorKind::WouldBlock => {
                return Err(FileError::InUse(folder.clone()));
            }
            outcome => outcome.at(folder)?,
        };
        let manifest = layout.read_manifest(&*disk)?.unwrap_or_default();
        let (next_base, next_increment) = (manifest.next_base(), manifest.next_increment());
        Ok(Self { disk, layout, manifest, next_base, next_increment, _lock: lock })
    }

    pub fn is_empty(&self) -> bool {
        self.manifest.parts().next().is_none()
    }

    pub fn path(&self, part: &Part) -> PathBuf {
        self.layout.folder.join(&part.name)
    }

    /// Refuses data files that have lost their manifest, which a new AOF would overwrite.
    pub fn check_for_orphans(&self) -> Result<(), FileError> {
        let Layout { folder, manifest, .. } = &self.layout;
        let files = self.disk.list(folder).at(folder)?;
        let was_being_created = files.contains(&self.layout.next_manifest());
        match files.iter().find(|path| self.layout.is_part(path)) {
            Some(part) if self.is_empty() && !was_being_created => {
                let problem = format!(
                    "it is missing, yet {} is there. Restore it, or move the folder away",
                    part.display()
                );
                Err(FileError::refused(manifest, problem))
            }
            _ => Ok(()),
        }
    }

    pub fn create_base(&mut self) -> Result<(Part, File), FileError> {
        self.next_base += 1;
        self.create(self.next_base - 1, "base.rdb")
    }

    pub fn create_increment(&mut self) -> Result<(Part, File), FileError> {
        self.next_increment += 1;
        self.create(self.next_increment - 1, "incr.aof")
    }

    fn create(&self, sequence: u64, kind: &str) -> Result<(Part, File), FileError> {
        if self.is_empty() {
            // Marks the files of a first rewrite as unfinished rather than orphaned.
            let marker = self.layout.next_manifest();
            self.disk
                .open(&marker, Access::Create)
                .and_then(|_| self.disk.sync_folder(&self.layout.folder))
                .at(&marker)?;
        }
        let part = Part { name: format!("{}.{sequence}.{kind}", self.layout.prefix), sequence };
        let path = self.path(&part);
        Ok((part, self.disk.open(&path, Access::Create).at(&path)?))
    }

    /// Creates an empty incremental file, and lists it after the others.
    pub fn add_increment(&mut self) -> Result<(Part, File), FileError> {
        let (part, file) = self.create_increment()?;
        let mut manifest = self.manifest.clone();
        manifest.increments.push(part.clone());
        self.commit(manifest)?;
        Ok((part, file))
    }

    fn commit(&mut self, manifest: Manifest) -> Result<(), FileError> {
        let (folder, next) = (&self.layout.folder, self.layout.next_manifest());
        let file = self.disk.open(&next, Access::Create).at(&next)?;
        file.write_at(0, manifest.to_text().as_bytes()).and_then(|()| file.sync()).at(&next)?;
        self.disk.sync_folder(folder).at(folder)?;
        self.disk.publish(&next, &self.layout.manifest)?;
        self.manifest = manifest;
        Ok(())
    }

    /// Makes a new base and the file that continues it the whole AOF, and deletes the rest.
    pub fn replace_all(&mut self, base: Part, increment: Option<Part>) -> Result<(), FileError> {
        let old: Vec<_> = self
            .manifest
            .parts()
            .chain(&self.manifest.history)
            .map(|part| self.path(part))
            .collect();
        self.commit(Manifest {
            base: Some(base),
            increments: increment.into_iter().collect(),
            history: Vec::new(),
        })?;
        let kept: Vec<_> = self.manifest.parts().map(|part| self.path(part)).collect();
        for path in self.disk.list(&self.layout.folder).unwrap_or_default() {
            if (self.layout.is_part(&path) || old.contains(&path)) && !kept.contains(&path) {
                // One that stays is tried again after the next rewrite.
                let _ = self.disk.remove(&path);
            }
        }
        Ok(())
    }

    /// Deletes a file that no manifest has ever named.
    pub fn discard(&self, part: &Part) {
        let _ = self.disk.remove(&self.path(part));
    }
}
