//! One server's log, in Redis's line format.

use std::fmt::Display;
use std::fs::{File, OpenOptions};
use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::{AtomicU8, Ordering};

use crate::config::{Config, LogLevel};

/// A cheap handle to the log; clones share the destination and the level.
#[derive(Clone, Debug)]
pub struct Log(Arc<Shared>);

#[derive(Debug)]
struct Shared {
    destination: Destination,
    level: AtomicU8,
}

#[derive(Debug)]
enum Destination {
    Nowhere,
    Stdout,
    /// Opened for each line, so that a rotated file is let go without a signal.
    File(PathBuf),
}

impl Log {
    /// Logs to `logfile`, or to standard output if there is none.
    pub fn open(config: &Config) -> io::Result<Log> {
        let Some(file) = &config.logfile else {
            return Ok(Log::new(Destination::Stdout, config.loglevel));
        };
        let path = config.dir.join(file);
        append_to(&path)?;
        Ok(Log::new(Destination::File(path), config.loglevel))
    }

    /// A log that discards everything.
    pub fn silent() -> Log {
        Log::new(Destination::Nowhere, LogLevel::Nothing)
    }

    fn new(destination: Destination, level: LogLevel) -> Log {
        Log(Arc::new(Shared { destination, level: AtomicU8::new(level as u8) }))
    }

    pub fn set_level(&self, level: LogLevel) {
        self.0.level.store(level as u8, Ordering::Relaxed);
    }

    pub fn debug(&self, message: impl Display) {
        self.write(LogLevel::Debug, &message);
    }

    pub fn verbose(&self, message: impl Display) {
        self.write(LogLevel::Verbose, &message);
    }

    pub fn notice(&self, message: impl Display) {
        self.write(LogLevel::Notice, &message);
    }

    pub fn warning(&self, message: impl Display) {
        self.write(LogLevel::Warning, &message);
    }

    pub fn write(&self, level: LogLevel, message: &dyn Display) {
        if (level as u8) < self.0.level.load(Ordering::Relaxed) {
            return;
        }
        let emit = |out: &mut dyn Write| out.write_all(line(level, message).as_bytes());
        // A log that cannot be written must not stop the server, and has nowhere to say so.
        let _ = match &self.0.destination {
            Destination::Nowhere => Ok(()),
            Destination::Stdout => emit(&mut io::stdout()),
            Destination::File(path) => append_to(path).and_then(|mut file| emit(&mut file)),
        };
    }
}

fn append_to(path: &Path) -> io::Result<File> {
    OpenOptions::new().create(true).append(true).open(path)
}

/// Control characters are escaped, so that a client's text cannot forge a line.
fn line(level: LogLevel, message: &dyn Display) -> String {
    let mark = match level {
        LogLevel::Debug => '.',
        LogLevel::Verbose => '-',
        LogLevel::Notice => '*',
        LogLevel::Warning | LogLevel::Nothing => '#',
    };
    let time = chrono::Local::now().format("%d %b %Y %H:%M:%S%.3f");
    let mut line = format!("{}:M {time} {mark} ", std::process::id());
    for character in message.to_string().chars() {
        if character.is_control() {
            line.extend(character.escape_default());
        } else {
            line.push(character);
        }
    }
    line + "\n"
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn filters_escapes_and_follows_rotation() {
        let folder = tempfile::tempdir().unwrap();
        let path = folder.path().join("log");
        let config = Config { logfile: Some(path.clone()), ..Config::default() };
        let log = Log::open(&config).unwrap();

        log.notice("before");
        std::fs::remove_file(&path).unwrap();
        log.verbose("too quiet");
        log.warning("one\nline");

        let text = std::fs::read_to_string(&path).unwrap();
        assert_eq!(text.lines().count(), 1);
        assert!(text.ends_with(" # one\\nline\n"), "{text}");
    }
}
