//! The snapshot that a master writes for its replicas.

use std::io;
use std::sync::Arc;

use super::save::TEMPORARY_PREFIX;
use crate::commands::{Context, random_id};
use crate::keyspace::Dialect;
use crate::persist::disk::{Access, DiskFile, File, Readable};
use crate::persist::rdb::{Preamble, Writer};
use crate::persist::{AtPath, FileError, Position};

/// A file that nobody will look for after a crash, and so is never synced.
struct Passing(File);

impl Readable for Passing {
    fn read_at(&self, offset: u64, buffer: &mut [u8]) -> io::Result<()> {
        self.0.read_at(offset, buffer)
    }
}

impl DiskFile for Passing {
    fn size(&self) -> io::Result<u64> {
        self.0.size()
    }

    fn write_at(&self, offset: u64, bytes: &[u8]) -> io::Result<()> {
        self.0.write_at(offset, bytes)
    }

    fn truncate(&self, size: u64) -> io::Result<()> {
        self.0.truncate(size)
    }

    fn sync(&self) -> io::Result<()> {
        Ok(())
    }
}

impl Context<'_> {
    /// A file in `dir` that has no name, and so goes when it is closed.
    pub fn passing_file(&self) -> Result<File, FileError> {
        let disk = &self.server.persistence.disk;
        let name = format!("{TEMPORARY_PREFIX}{}-{}.rdb", &self.server.run_id[..16], random_id());
        let path = self.config.dir.join(name);
        let file = disk.open(&path, Access::Create).at(&path)?;
        disk.remove(&path).at(&path)?;
        Ok(Arc::new(Passing(file)))
    }

    /// What `redis-cli --functions-rdb` asks for.
    pub fn snapshot_without_keys(&self, has_functions: bool) -> Result<Vec<u8>, FileError> {
        let preamble = Preamble {
            // No file of this server's may be taken for an older state than this.
            position: Position::new_history(),
            unix_millis: self.db.now(),
            is_aof_base: false,
            dialect: Dialect::Redis,
            stream: None,
            libraries: if has_functions { self.server.scripts.library_sources() } else { vec![] },
            census: Vec::new(),
        };
        let (file, folder) = (self.passing_file()?, &self.config.dir);
        let size = Writer::new(file.clone(), &preamble, self.config.clone()).finish().at(folder)?;
        let mut bytes = vec![0; size as usize];
        file.read_at(0, &mut bytes).at(folder)?;
        Ok(bytes)
    }

    /// Writes the snapshot that replicas wait for. The unit must hold nothing.
    pub(super) fn write_for_replicas(&mut self) -> Result<(), FileError> {
        self.db.begin_roaming().ok_or(FileError::Interrupted)?;
        let (dialect, snapshot) = self.begin_full_sync();
        let (mut capture, mut walk) = (self.capture(false), self.db.begin_walk());
        self.db.finish();
        capture.preamble.dialect = dialect;
        let written = self.passing_file().and_then(|file| {
            // A replica that has no history any more has dropped those who asked.
            let start = capture.preamble.stream.clone().ok_or(FileError::Interrupted)?;
            snapshot.start.get_or_init(|| start);
            let name = "the snapshot for replicas".as_ref();
            Ok((file.clone(), self.write_walk(&capture, &mut walk, file, name)?))
        });
        self.abandon_walk(&mut walk);
        snapshot.written.get_or_init(|| written.as_ref().ok().cloned());
        self.server.clients.wake_workers();
        written.map(drop)
    }
}
