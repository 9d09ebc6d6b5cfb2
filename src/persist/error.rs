//! Errors that name the file, and the place in it.

use std::io;
use std::path::{Path, PathBuf};

/// Why a data file cannot be used.
#[derive(Debug, thiserror::Error)]
pub enum FileError {
    #[error("{}: {error}", path.display())]
    Io { path: PathBuf, error: io::Error },
    #[error("{} is damaged at offset {offset}: {problem}", path.display())]
    Damaged { path: PathBuf, offset: u64, problem: String },
    /// The file may be sound, but loading it would leave something out.
    #[error("{} cannot be loaded: {problem}", path.display())]
    Refused { path: PathBuf, problem: String },
    #[error("{} is in use by another server", .0.display())]
    InUse(PathBuf),
    #[error("{0}. Nothing was changed. `larder check` says what a repair would drop")]
    NeedsRepair(Box<FileError>),
    /// The file that the configuration ignores holds writes that the other lacks.
    #[error("{0}")]
    Conflict(String),
    #[error("the server is stopping, or the job was called off")]
    Interrupted,
}

impl FileError {
    pub fn damaged(path: &Path, offset: u64, problem: impl ToString) -> Self {
        Self::Damaged { path: path.into(), offset, problem: problem.to_string() }
    }

    pub fn refused(path: &Path, problem: impl ToString) -> Self {
        Self::Refused { path: path.into(), problem: problem.to_string() }
    }
}

/// Adds the path to an I/O error.
pub trait AtPath<T> {
    fn at(self, path: &Path) -> Result<T, FileError>;
}

impl<T> AtPath<T> for io::Result<T> {
    fn at(self, path: &Path) -> Result<T, FileError> {
        self.map_err(|error| FileError::Io { path: path.into(), error })
    }
}
