//! Reads data files from end to end, for a server that starts or for a check.

use std::path::{Path, PathBuf};

use super::aof::scan::{self, Cut, Ending};
use super::disk::{Access, Disk, DiskFile};
use super::rdb::{self, Piece};
use super::{AtPath, FileError, Position};
use crate::config::Config;
use crate::keyspace::{Records, StreamMark};

/// Where the content goes. `offset` is how far the file has been read.
pub trait Target {
    /// Must empty the batch.
    fn keys(&mut self, path: &Path, offset: u64, batch: &mut Records) -> Result<(), FileError>;
    fn expect_keys(&mut self, _db: usize, _count: usize) {}
    fn library(&mut self, _path: &Path, _source: Vec<u8>) -> Result<(), FileError> {
        Ok(())
    }
    /// Whole commands that start at `offset`. See [`scan::Apply`].
    fn commands(&mut self, path: &Path, offset: u64, commands: &[u8]) -> Result<(), FileError>;
    /// The next file starts in database 0, after this one's `size` bytes.
    fn end_file(&mut self, _size: u64) {}
}

pub struct Snapshot {
    /// Only Larder's own files have one.
    pub position: Option<Position>,
    pub checksum: u64,
    pub version: u16,
    pub stream_db: usize,
    end: u64,
}

pub fn snapshot(
    path: &Path,
    file: &dyn DiskFile,
    config: &Config,
    target: &mut dyn Target,
) -> Result<Snapshot, FileError> {
    let (mut reader, mut batch, mut position) =
        (rdb::Reader::new(path, file, config)?, Records::default(), None);
    loop {
        let piece = reader.next(&mut batch)?;
        target.keys(path, reader.offset(), &mut batch)?;
        match piece {
            Piece::Keys => {}
            Piece::Position(found) => position = Some(found),
            Piece::Library(source) => target.library(path, source)?,
            Piece::Size { db, keys } => target.expect_keys(db, keys),
            Piece::End(checksum) => {
                return Ok(Snapshot {
                    position,
                    checksum,
                    version: reader.version,
                    stream_db: reader.stream_db.unwrap_or(0),
                    end: reader.offset(),
                });
            }
        }
    }
}

/// Where a snapshot stands in a replication stream, which it says ahead of its data.
pub fn stream_mark(
    path: &Path,
    file: &dyn DiskFile,
    config: &Config,
) -> Result<Option<StreamMark>, FileError> {
    let mut reader = rdb::Reader::new(path, file, config)?;
    while let Piece::Position(_) = reader.next(&mut Records::default())? {}
    Ok(reader.stream_mark())
}

/// The end of a file that is not whole units.
pub struct Tail {
    pub path: PathBuf,
    pub cut: Cut,
    pub size: u64,
    /// Why it cannot be put down to a crash, if it cannot.
    pub damage: Option<FileError>,
    /// Files after it that hold something, and that were not read.
    pub later_files: Vec<PathBuf>,
}

impl Tail {
    /// Moves the tail into a side file, which it names.
    pub fn set_aside(&self, disk: &dyn Disk) -> Result<PathBuf, FileError> {
        let aside = disk.copy_aside(&self.path, self.cut.offset, "tail")?;
        self.cut.apply(&*disk.open(&self.path, Access::Update).at(&self.path)?).at(&self.path)?;
        Ok(aside)
    }
}

pub struct Replayed {
    pub position: Option<Position>,
    pub tail: Option<Tail>,
}

/// Reads an AOF's files in order, up to the first thing that is not a whole unit.
pub fn log(
    disk: &dyn Disk,
    paths: &[PathBuf],
    config: &Config,
    target: &mut dyn Target,
) -> Result<Replayed, FileError> {
    let files = paths.iter().map(|path| {
        let file = disk.open(path, Access::Read).at(path)?;
        Ok((path, file.size().at(path)?, file))
    });
    let (files, mut position) = (files.collect::<Result<Vec<_>, FileError>>()?, None);
    for (index, &(path, size, ref file)) in files.iter().enumerate() {
        let mut start = 0;
        if rdb::is_rdb(&**file).at(path)? {
            Snapshot { position, end: start, .. } = snapshot(path, &**file, config, target)?;
        }
        let mut apply = |offset, commands: &[u8]| target.commands(path, offset, commands);
        let ending = scan::scan(path, &**file, start, &mut position, &mut apply)?;
        target.end_file(size);
        // A rewrite lists its new file a moment before the old one has ended.
        let later = files[index + 1..].iter().filter(|(_, size, _)| *size > 0);
        let later_files: Vec<_> = later.map(|(path, ..)| path.to_path_buf()).collect();
        let (cut, damage) = match ending {
            Ending::Whole => continue,
            Ending::Torn(cut) if later_files.is_empty() => (cut, None),
            Ending::Torn(cut) => (
                cut,
                Some(FileError::damaged(
                    path,
                    cut.offset,
                    "it is cut short, yet later files hold writes",
                )),
            ),
            Ending::Damaged(cut, damage) => (cut, Some(damage)),
        };
        return Ok(Replayed {
            position,
            tail: Some(Tail { path: path.clone(), cut, size, damage, later_files }),
        });
    }
    Ok(Replayed { position, tail: None })
}

/// The position that files reach, as far as they can be read, without loading them.
pub fn position_of(disk: &dyn Disk, paths: &[PathBuf], config: &Config) -> Option<Position> {
    let mut position = None;
    let mut skim = |path: &Path| -> Result<(), FileError> {
        let file = disk.open(path, Access::Read).at(path)?;
        if !rdb::is_rdb(&*file).at(path)? {
            return scan::scan(path, &*file, 0, &mut position, &mut |_, _| Ok(())).map(drop);
        }
        // Larder writes the position first.
        if let Ok(Piece::Position(found)) =
            rdb::Reader::new(path, &*file, config)?.next(&mut Records::default())
        {
            position = Some(found);
        }
        Ok(())
    };
    let _ = paths.iter().try_for_each(|path| skim(path));
    position
}
