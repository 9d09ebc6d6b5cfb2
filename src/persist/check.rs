//! Verifies, and on request repairs, data files that no server is using.

use std::io::ErrorKind;
use std::path::{Path, PathBuf};

use super::aof::{Manifest, syntax};
use super::disk::{Access, Disk, RealDisk, folder_of};
use super::load::{self, Tail, Target};
use super::{AtPath, FileError, rdb};
use crate::config::Config;
use crate::keyspace::Records;

/// What a check found, a line at a time.
#[derive(Default)]
pub struct Findings {
    pub lines: Vec<String>,
    /// Whether everything is whole, or has been made so.
    pub is_sound: bool,
}

/// Checks an RDB file, an AOF file, a manifest, an AOF's folder, or a server's `dir`.
pub fn check(path: &Path, fix: bool) -> Findings {
    let config = Config { databases: usize::MAX, ..Config::default() };
    let mut checker = Checker {
        disk: &RealDisk::default(),
        config,
        fix,
        findings: Findings { lines: Vec::new(), is_sound: true },
    };
    let paths = checker.data_in(path);
    for path in paths.unwrap_or_else(|error| checker.fail(&error)) {
        checker.check(&path).unwrap_or_else(|error| checker.fail(&error))
    }
    checker.findings
}

#[derive(Default)]
struct Tally {
    keys: usize,
    commands: usize,
}

impl Target for Tally {
    fn keys(&mut self, _: &Path, _: u64, batch: &mut Records) -> Result<(), FileError> {
        self.keys += batch.len();
        batch.clear();
        Ok(())
    }

    fn commands(&mut self, _: &Path, _: u64, commands: &[u8]) -> Result<(), FileError> {
        self.commands +=
            std::iter::successors(Some(0), |&at| syntax::command(commands, at, drop).ok()).count()
                - 1;
        Ok(())
    }
}

struct Checker<'a> {
    disk: &'a dyn Disk,
    config: Config,
    fix: bool,
    findings: Findings,
}

fn has_extension(path: &Path, extension: &str) -> bool {
    path.extension().is_some_and(|found| found.eq_ignore_ascii_case(extension))
}

impl Checker<'_> {
    fn say(&mut self, line: String) {
        self.findings.lines.push(line);
    }

    fn fail<T: Default>(&mut self, error: &FileError) -> T {
        self.findings.is_sound = false;
        self.say(error.to_string());
        T::default()
    }

    /// The files and manifests that a path stands for.
    fn data_in(&self, path: &Path) -> Result<Vec<PathBuf>, FileError> {
        let mut found = match self.disk.list(path) {
            Err(error) if error.kind() == ErrorKind::NotADirectory => return Ok(vec![path.into()]),
            listed => listed.at(path)?,
        };
        found.retain(|path| {
            !path.file_name().is_some_and(|name| name.as_encoded_bytes().starts_with(b"temp-"))
        });
        if found.iter().any(|path| has_extension(path, "manifest")) {
            found.retain(|path| has_extension(path, "manifest"));
        } else {
            let inner: Vec<_> =
                found.iter().flat_map(|path| self.disk.list(path)).flatten().collect();
            found.retain(|path| has_extension(path, "rdb") || has_extension(path, "aof"));
            found.extend(inner.into_iter().filter(|path| has_extension(path, "manifest")));
        }
        found.sort();
        if found.is_empty() {
            Err(FileError::refused(path, "it holds no RDB file and no AOF"))
        } else {
            Ok(found)
        }
    }

    fn check(&mut self, path: &Path) -> Result<(), FileError> {
        let (folder, name, mut tally) = (folder_of(path), path.display(), Tally::default());
        let file = self.disk.open(path, Access::Read).at(path)?;
        if has_extension(path, "rdb")
            || (!has_extension(path, "aof") && rdb::is_rdb(&*file).at(path)?)
        {
            let version = load::snapshot(path, &*file, &self.config, &mut tally)?.version;
            self.say(format!("{name} is sound: RDB version {version}, {} keys", tally.keys));
            return Ok(());
        }
        let _lock = match self.fix.then(|| self.disk.lock(folder)).transpose() {
            Err(error) if error.kind() == ErrorKind::WouldBlock => {
                return Err(FileError::InUse(folder.into()));
            }
            outcome => outcome.at(folder)?,
        };
        let mut paths = vec![path.to_path_buf()];
        if has_extension(path, "manifest") {
            let manifest = Manifest::parse(path, &self.disk.read_whole(path)?)?;
            paths = manifest.parts().map(|part| folder.join(&part.name)).collect();
        }
        let tail = load::log(self.disk, &paths, &self.config, &mut tally)?.tail;
        let content = format!("{} keys in its base, then {} commands", tally.keys, tally.commands);
        match tail {
            None => self.say(format!("{name} is sound: {content}")),
            Some(tail) => self.mend(&tail, &content)?,
        }
        Ok(())
    }

    fn mend(&mut self, tail: &Tail, content: &str) -> Result<(), FileError> {
        let (name, offset) = (tail.path.display(), tail.cut.offset);
        self.say(match &tail.damage {
            Some(damage) => damage.to_string(),
            None => format!("{name} is torn at offset {offset}, as a crash can leave it"),
        });
        self.say(format!("Whole before that: {content}"));
        let mut dropped =
            format!("the last {} bytes of {name}, from offset {offset} on", tail.size - offset);
        tail.later_files
            .iter()
            .for_each(|path| dropped += &format!(", and all of {}", path.display()));
        if !self.fix {
            self.findings.is_sound = false;
            self.say(format!("--fix would keep a backup and drop {dropped}"));
            return Ok(());
        }
        // Last first, so that being interrupted leaves no gap in the middle.
        for path in tail.later_files.iter().rev().chain([&tail.path]) {
            let backup = self.disk.copy_aside(path, 0, "backup")?;
            self.say(format!("Kept a backup in {}", backup.display()));
            let file = self.disk.open(path, Access::Update).at(path)?;
            if *path == tail.path {
                tail.cut.apply(&*file)
            } else {
                file.truncate(0).and_then(|()| file.sync())
            }
            .at(path)?;
        }
        self.say(format!("Dropped {dropped}"));
        Ok(())
    }
}
