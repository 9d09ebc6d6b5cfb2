//! The few file operations that persistence needs.
//!
//! What is assumed of a disk: a file's bytes survive a power cut only once the file is synced, and
//! its name only once its folder is; a rename is atomic; unsynced bytes may come back as any prefix
//! of themselves, possibly followed by zeros; each overwritten sector is either old or new.

mod real;
mod scratch;
#[cfg(any(test, fuzzing))]
#[cfg_attr(fuzzing, allow(dead_code))]
pub mod simulated;

use std::any::Any;
use std::io;
use std::ops::Range;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use super::{AtPath, FileError};
pub use real::RealDisk;
pub use scratch::Scratch;

/// An open file, which one thread may sync while another writes.
pub type File = Arc<dyn DiskFile>;

/// Keeps other servers out of a folder until it is dropped or the process dies.
pub type FolderLock = Box<dyn Any + Send + Sync>;

#[derive(Clone, Copy, PartialEq, Eq, Debug)]
pub enum Access {
    Read,
    /// Reads and writes a file that exists.
    Update,
    /// Creates the file, or empties it.
    Create,
}

pub trait Disk: Send + Sync {
    fn open(&self, path: &Path, access: Access) -> io::Result<File>;
    fn exists(&self, path: &Path) -> io::Result<bool>;
    fn list(&self, folder: &Path) -> io::Result<Vec<PathBuf>>;
    fn rename(&self, from: &Path, to: &Path) -> io::Result<()>;
    fn remove(&self, path: &Path) -> io::Result<()>;
    /// Succeeds if the folder is already there.
    fn create_folder(&self, folder: &Path) -> io::Result<()>;
    fn sync_folder(&self, folder: &Path) -> io::Result<()>;
    /// Locks a folder or a file. Fails with `WouldBlock` if someone else holds it.
    fn lock(&self, path: &Path) -> io::Result<FolderLock>;
    /// Discards every unsynced byte of the open files, and fails all later writes.
    fn cut_power(&self) -> io::Result<()>;
}

pub trait Readable {
    /// Fills the whole buffer, or fails.
    fn read_at(&self, offset: u64, buffer: &mut [u8]) -> io::Result<()>;
}

impl Readable for &[u8] {
    fn read_at(&self, offset: u64, buffer: &mut [u8]) -> io::Result<()> {
        io::Read::read_exact(&mut self.get(offset as usize..).unwrap_or_default(), buffer)
    }
}

pub trait DiskFile: Readable + Send + Sync {
    fn size(&self) -> io::Result<u64>;
    /// After a failure, any prefix of the bytes may have been written.
    fn write_at(&self, offset: u64, bytes: &[u8]) -> io::Result<()>;
    fn truncate(&self, size: u64) -> io::Result<()>;
    fn sync(&self) -> io::Result<()>;
    /// A hint to start writing these bytes out, so that a later sync has little left to do.
    fn write_behind(&self, _range: Range<u64>) {}
}

impl dyn Disk + '_ {
    pub fn read_whole(&self, path: &Path) -> Result<Vec<u8>, FileError> {
        let file = self.open(path, Access::Read).at(path)?;
        let mut bytes = vec![0; file.size().at(path)? as usize];
        file.read_at(0, &mut bytes).at(path)?;
        Ok(bytes)
    }

    /// Gives a synced file its final name, for good.
    pub fn publish(&self, temporary: &Path, path: &Path) -> Result<(), FileError> {
        self.rename(temporary, path).at(path)?;
        self.sync_folder(folder_of(path)).at(folder_of(path))
    }

    /// Durably copies a file from `offset` on into `<path>.<label>`, numbered if that name is taken.
    pub fn copy_aside(&self, path: &Path, offset: u64, label: &str) -> Result<PathBuf, FileError> {
        const STEP: u64 = 1 << 20;
        let mut aside = path.with_added_extension(label);
        let mut number = 1;
        while self.exists(&aside).at(&aside)? {
            number += 1;
            aside = path.with_added_extension(format!("{label}.{number}"));
        }
        let source = self.open(path, Access::Read).at(path)?;
        let copy = self.open(&aside, Access::Create).at(&aside)?;
        let size = source.size().at(path)?;
        let mut buffer = Vec::new();
        for from in (offset..size).step_by(STEP as usize) {
            buffer.resize(STEP.min(size - from) as usize, 0);
            source.read_at(from, &mut buffer).at(path)?;
            copy.write_at(from - offset, &buffer).at(&aside)?;
        }
        copy.sync().at(&aside)?;
        self.sync_folder(folder_of(path)).at(path)?;
        Ok(aside)
    }
}

pub fn folder_of(path: &Path) -> &Path {
    path.parent().filter(|folder| !folder.is_empty()).unwrap_or(Path::new("."))
}
