//! The operating system's files.

use std::fs::{self, OpenOptions};
use std::io;
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::sync::{Arc, Weak};

use parking_lot::{Mutex, RwLock};

use super::{Access, Disk, DiskFile, File, FolderLock, Readable, Scratch};

/// Remembers how much of each open file is synced, for `DEBUG POWERCUT`.
#[derive(Default)]
pub struct RealDisk {
    power: Arc<Power>,
    writable: Mutex<Vec<Weak<RealFile>>>,
    scratch: Option<Arc<Scratch>>,
}

impl RealDisk {
    /// A disk that makes `scratch` before it creates anything else.
    pub fn with_scratch(scratch: Option<Arc<Scratch>>) -> Self {
        Self { scratch, ..Self::default() }
    }

    fn make_scratch(&self) -> io::Result<()> {
        self.scratch.as_deref().map_or(Ok(()), Scratch::create)
    }
}

#[derive(Default)]
struct Power {
    is_cut: RwLock<bool>,
}

impl Power {
    /// Runs a change wholly before the cut, or not at all.
    fn run<T>(&self, change: impl FnOnce() -> io::Result<T>) -> io::Result<T> {
        let is_cut = self.is_cut.read();
        if *is_cut { Err(io::Error::other("the power is cut")) } else { change() }
    }
}

struct RealFile {
    file: fs::File,
    power: Arc<Power>,
    written: AtomicU64,
    synced: AtomicU64,
}

struct Locked(fs::File);

impl Drop for Locked {
    /// Closing is not enough while another thread's child process briefly shares the descriptor.
    fn drop(&mut self) {
        let _ = self.0.unlock();
    }
}

impl Disk for RealDisk {
    fn open(&self, path: &Path, access: Access) -> io::Result<File> {
        let (write, create) = (access != Access::Read, access == Access::Create);
        if create {
            self.make_scratch()?;
        }
        let mut options = OpenOptions::new();
        options.read(true).write(write).create(create).truncate(create);
        let file = self.power.run(|| options.open(path))?;
        let size = file.metadata()?.len();
        let power = self.power.clone();
        let file = Arc::new(RealFile { file, power, written: size.into(), synced: size.into() });
        if write {
            let mut writable = self.writable.lock();
            writable.retain(|file| file.strong_count() > 0);
            writable.push(Arc::downgrade(&file));
        }
        Ok(file)
    }

    fn exists(&self, path: &Path) -> io::Result<bool> {
        fs::exists(path)
    }

    fn list(&self, folder: &Path) -> io::Result<Vec<PathBuf>> {
        fs::read_dir(folder)?.map(|entry| Ok(entry?.path())).collect()
    }

    fn rename(&self, from: &Path, to: &Path) -> io::Result<()> {
        self.power.run(|| fs::rename(from, to))
    }

    fn remove(&self, path: &Path) -> io::Result<()> {
        self.power.run(|| fs::remove_file(path))
    }

    fn create_folder(&self, folder: &Path) -> io::Result<()> {
        self.make_scratch()?;
        fs::create_dir_all(folder)
    }

    fn sync_folder(&self, folder: &Path) -> io::Result<()> {
        fs::File::open(folder)?.sync_all()
    }

    fn lock(&self, path: &Path) -> io::Result<FolderLock> {
        let file = fs::File::open(path)?;
        file.try_lock()?;
        Ok(Box::new(Locked(file)))
    }

    fn cut_power(&self) -> io::Result<()> {
        *self.power.is_cut.write() = true;
        let writable = self.writable.lock();
        let mut files = writable.iter().filter_map(Weak::upgrade);
        files.try_for_each(|open| open.file.set_len(open.synced.load(Relaxed)))
    }
}

impl Readable for RealFile {
    fn read_at(&self, offset: u64, buffer: &mut [u8]) -> io::Result<()> {
        self.file.read_exact_at(buffer, offset)
    }
}

impl DiskFile for RealFile {
    #[cfg(target_os = "linux")]
    fn write_behind(&self, range: std::ops::Range<u64>) {
        let descriptor = std::os::fd::AsRawFd::as_raw_fd(&self.file);
        let (start, length) = (range.start as _, (range.end - range.start) as _);
        // SAFETY: the call takes no pointer, and the descriptor is open.
        unsafe { libc::sync_file_range(descriptor, start, length, libc::SYNC_FILE_RANGE_WRITE) };
    }

    fn size(&self) -> io::Result<u64> {
        Ok(self.file.metadata()?.len())
    }

    fn write_at(&self, offset: u64, bytes: &[u8]) -> io::Result<()> {
        self.power.run(|| {
            self.file.write_all_at(bytes, offset)?;
            self.written.fetch_max(offset + bytes.len() as u64, Relaxed);
            Ok(())
        })
    }

    fn truncate(&self, size: u64) -> io::Result<()> {
        self.power.run(|| {
            self.file.set_len(size)?;
            self.written.store(size, Relaxed);
            self.synced.fetch_min(size, Relaxed);
            Ok(())
        })
    }

    fn sync(&self) -> io::Result<()> {
        let covered = self.written.load(Relaxed);
        self.file.sync_data()?;
        // A sync that the cut overtakes counts for nothing.
        self.power.run(|| {
            self.synced.fetch_max(covered, Relaxed);
            Ok(())
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_power_cut_keeps_only_what_was_synced() {
        let folder = tempfile::tempdir().unwrap();
        let (disk, path) = (RealDisk::default(), folder.path().join("log"));
        let file = disk.open(&path, Access::Create).unwrap();
        file.write_at(0, b"kept").unwrap();
        file.sync().unwrap();
        file.write_at(4, b"lost").unwrap();
        disk.cut_power().unwrap();
        assert!(file.write_at(4, b"late").is_err());
        assert_eq!(fs::read(path).unwrap(), b"kept");
    }

    #[test]
    fn a_folder_has_one_holder_at_a_time() {
        let folder = tempfile::tempdir().unwrap();
        let _held = RealDisk::default().lock(folder.path()).unwrap();
        let refusal = RealDisk::default().lock(folder.path()).unwrap_err();
        assert_eq!(refusal.kind(), io::ErrorKind::WouldBlock);
    }
}
