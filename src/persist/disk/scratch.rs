//! A temporary folder that is made only when a file needs it.

use std::fs::{self, DirBuilder};
use std::os::unix::fs::DirBuilderExt;
use std::path::{Path, PathBuf};
use std::{env, io};

use parking_lot::Mutex;

/// Dropping it removes the folder with all that it holds.
pub struct Scratch {
    path: PathBuf,
    exists: Mutex<bool>,
}

impl Scratch {
    pub fn new() -> io::Result<Self> {
        let name = format!(
            "larder-{:016x}",
            getrandom::u64().map_err(|it| io::Error::other(it.to_string()))?
        );
        Ok(Self { path: std::path::absolute(env::temp_dir().join(name))?, exists: false.into() })
    }

    pub fn path(&self) -> &Path {
        &self.path
    }

    pub fn exists(&self) -> bool {
        *self.exists.lock()
    }

    pub fn create(&self) -> io::Result<()> {
        let mut exists = self.exists.lock();
        if !*exists {
            DirBuilder::new().mode(0o700).create(&self.path)?;
            *exists = true;
        }
        Ok(())
    }
}

impl Drop for Scratch {
    fn drop(&mut self) {
        if self.exists() {
            let _ = fs::remove_dir_all(&self.path);
        }
    }
}
