//! A disk in memory that can crash, tear, fill, stall or fail at any operation.

use std::collections::{BTreeMap, BTreeSet};
use std::io::{self, ErrorKind};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use parking_lot::Mutex;

use super::{Access, Disk, DiskFile, File, FolderLock, Readable, folder_of};

#[derive(Clone, Copy, PartialEq, Eq, Debug)]
pub enum Operation {
    Create,
    Write,
    Truncate,
    Sync,
    Rename,
    Remove,
    SyncFolder,
}

/// What becomes of unsynced changes.
#[derive(Clone, Copy, PartialEq, Eq, Debug)]
pub enum Crash {
    /// The process dies, and the kernel keeps everything.
    Kill,
    /// The power fails, and nothing unsynced survives.
    Drop,
    /// The power fails. Each file keeps part of its unsynced bytes, perhaps followed by zeros, and
    /// each unsynced change of name survives or not, as the seed decides.
    Tear(u64),
}

/// Runs before each change. It may fail it, stall it, or take a [`SimulatedDisk::crashed`] copy.
type Hook = Arc<dyn Fn(&SimulatedDisk, Operation, &Path) -> io::Result<()> + Send + Sync>;

#[derive(Clone, Default)]
pub struct SimulatedDisk(Arc<Mutex<State>>);

#[derive(Clone, Default)]
struct Content {
    bytes: Vec<u8>,
    synced: Vec<u8>,
}

/// One atomic change of names: each path comes to mean a file, or nothing.
type Relink = Vec<(PathBuf, Option<usize>)>;
type Names = BTreeMap<PathBuf, usize>;

#[derive(Default)]
struct State {
    files: Vec<Content>,
    names: Names,
    synced_names: Names,
    unsynced: Vec<Relink>,
    locked: BTreeSet<PathBuf>,
    free: Option<usize>,
    hook: Option<Hook>,
}

fn apply(names: &mut Names, change: &Relink) {
    for (path, file) in change {
        match file {
            Some(file) => names.insert(path.clone(), *file),
            None => names.remove(path),
        };
    }
}

impl State {
    fn find(&self, path: &Path) -> io::Result<usize> {
        self.names.get(path).copied().ok_or(ErrorKind::NotFound.into())
    }

    fn relink(&mut self, change: Relink) {
        apply(&mut self.names, &change);
        self.unsynced.push(change);
    }
}

impl SimulatedDisk {
    pub fn before_each_change(
        &self,
        hook: impl Fn(&Self, Operation, &Path) -> io::Result<()> + Send + Sync + 'static,
    ) {
        self.0.lock().hook = Some(Arc::new(hook));
    }

    /// Lets files grow by only so many more bytes.
    pub fn set_free_space(&self, bytes: Option<usize>) {
        self.0.lock().free = bytes;
    }

    /// Places a durable file.
    pub fn put(&self, path: impl AsRef<Path>, bytes: &[u8]) {
        let mut state = self.0.lock();
        let file = state.files.len();
        state.files.push(Content { bytes: bytes.into(), synced: bytes.into() });
        state.names.insert(path.as_ref().into(), file);
        state.synced_names.insert(path.as_ref().into(), file);
    }

    pub fn contents(&self) -> BTreeMap<PathBuf, Vec<u8>> {
        let state = self.0.lock();
        let files = state.names.iter();
        files.map(|(path, &file)| (path.clone(), state.files[file].bytes.clone())).collect()
    }

    /// The disk that a restart would find if the crash came now.
    pub fn crashed(&self, crash: Crash) -> Self {
        let state = self.0.lock();
        let mut random = fastrand::Rng::with_seed(if let Crash::Tear(n) = crash { n } else { 0 });
        let mut names = state.synced_names.clone();
        for change in &state.unsynced {
            if crash == Crash::Kill || (crash != Crash::Drop && random.bool()) {
                apply(&mut names, change);
            }
        }
        let survivor = Self::default();
        for (path, file) in names {
            let Content { bytes, synced } = &state.files[file];
            match crash {
                Crash::Kill => survivor.put(path, bytes),
                Crash::Tear(_) if bytes.starts_with(synced) => {
                    let mut torn = bytes[..random.usize(synced.len()..=bytes.len())].to_vec();
                    if random.bool() {
                        torn.resize(bytes.len(), 0);
                    }
                    survivor.put(path, &torn);
                }
                Crash::Tear(_) if bytes.len() == synced.len() => {
                    let sectors = bytes.chunks(512).zip(synced.chunks(512));
                    survivor.put(
                        path,
                        &sectors
                            .map(|(new, old)| if random.bool() { new } else { old })
                            .collect::<Vec<_>>()
                            .concat(),
                    );
                }
                Crash::Tear(_) if random.bool() => survivor.put(path, bytes),
                Crash::Tear(_) | Crash::Drop => survivor.put(path, synced),
            }
        }
        survivor
    }

    fn change<T>(
        &self,
        operation: Operation,
        path: &Path,
        change: impl FnOnce(&mut State) -> io::Result<T>,
    ) -> io::Result<T> {
        let hook = self.0.lock().hook.clone();
        hook.map_or(Ok(()), |hook| hook(self, operation, path))?;
        change(&mut self.0.lock())
    }
}

struct Lock(SimulatedDisk, PathBuf);

impl Drop for Lock {
    fn drop(&mut self) {
        self.0.0.lock().locked.remove(&self.1);
    }
}

impl Disk for SimulatedDisk {
    fn open(&self, path: &Path, access: Access) -> io::Result<File> {
        let file = match access {
            Access::Read | Access::Update => self.0.lock().find(path)?,
            Access::Create => self.change(Operation::Create, path, |state| {
                if let Ok(file) = state.find(path) {
                    state.files[file].bytes.clear();
                    return Ok(file);
                }
                state.relink(vec![(path.into(), Some(state.files.len()))]);
                state.files.push(Content::default());
                Ok(state.files.len() - 1)
            })?,
        };
        Ok(Arc::new(SimulatedFile { disk: self.clone(), path: path.into(), file }))
    }

    fn exists(&self, path: &Path) -> io::Result<bool> {
        Ok(self.0.lock().names.keys().any(|name| name.starts_with(path)))
    }

    fn list(&self, folder: &Path) -> io::Result<Vec<PathBuf>> {
        Ok(self.0.lock().names.keys().filter(|name| folder_of(name) == folder).cloned().collect())
    }

    fn rename(&self, from: &Path, to: &Path) -> io::Result<()> {
        self.change(Operation::Rename, to, |state| {
            state.relink(vec![(to.into(), Some(state.find(from)?)), (from.into(), None)]);
            Ok(())
        })
    }

    fn remove(&self, path: &Path) -> io::Result<()> {
        self.change(Operation::Remove, path, |state| {
            state.find(path)?;
            state.relink(vec![(path.into(), None)]);
            Ok(())
        })
    }

    fn create_folder(&self, _: &Path) -> io::Result<()> {
        Ok(())
    }

    fn sync_folder(&self, folder: &Path) -> io::Result<()> {
        self.change(Operation::SyncFolder, folder, |state| {
            for change in state.unsynced.extract_if(.., |change| folder_of(&change[0].0) == folder)
            {
                apply(&mut state.synced_names, &change);
            }
            Ok(())
        })
    }

    fn lock(&self, path: &Path) -> io::Result<FolderLock> {
        if !self.0.lock().locked.insert(path.into()) {
            return Err(ErrorKind::WouldBlock.into());
        }
        Ok(Box::new(Lock(self.clone(), path.into())))
    }

    fn cut_power(&self) -> io::Result<()> {
        Err(ErrorKind::Unsupported.into())
    }
}

struct SimulatedFile {
    disk: SimulatedDisk,
    path: PathBuf,
    file: usize,
}

impl Readable for SimulatedFile {
    fn read_at(&self, offset: u64, buffer: &mut [u8]) -> io::Result<()> {
        self.disk.0.lock().files[self.file].bytes.as_slice().read_at(offset, buffer)
    }
}

impl DiskFile for SimulatedFile {
    fn size(&self) -> io::Result<u64> {
        Ok(self.disk.0.lock().files[self.file].bytes.len() as u64)
    }

    fn write_at(&self, offset: u64, bytes: &[u8]) -> io::Result<()> {
        self.disk.change(Operation::Write, &self.path, |state| {
            let (content, start) = (&mut state.files[self.file].bytes, offset as usize);
            let wanted = (start + bytes.len()).saturating_sub(content.len());
            let granted = state.free.map_or(wanted, |free| free.min(wanted));
            state.free = state.free.map(|free| free - granted);
            content.resize(content.len() + granted, 0);
            io::Write::write_all(&mut content.get_mut(start..).unwrap_or_default(), bytes)
                .map_err(|_| ErrorKind::StorageFull.into())
        })
    }

    fn truncate(&self, size: u64) -> io::Result<()> {
        self.disk.change(Operation::Truncate, &self.path, |state| {
            state.files[self.file].bytes.resize(size as usize, 0);
            Ok(())
        })
    }

    fn sync(&self) -> io::Result<()> {
        self.disk.change(Operation::Sync, &self.path, |state| {
            let content = &mut state.files[self.file];
            content.synced.clone_from(&content.bytes);
            Ok(())
        })
    }
}
