//! One server's log, in Redis's line format.

use std::fmt::Display;
use std::fs::{File, OpenOptions};
use std::io::{self, Write};
use std::os::unix::net::UnixDatagram;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::{AtomicU8, Ordering};

use crate::config::{Config, Facility, LogLevel};

const SYSLOG_SOCKET: &str = if cfg!(target_os = "macos") { "/var/run/syslog" } else { "/dev/log" };

/// A cheap handle to the log; clones share the destination and the level.
#[derive(Clone, Debug)]
pub struct Log(Arc<Shared>);

#[derive(Debug)]
struct Shared {
    destination: Destination,
    syslog: Option<Syslog>,
    level: AtomicU8,
}

#[derive(Debug)]
enum Destination {
    Nowhere,
    Stdout,
    /// Opened for each line, so that a rotated file is let go without a signal.
    File(PathBuf),
}

/// The system's logger. `syslog(3)` would make its name and facility the whole process's.
#[derive(Debug)]
struct Syslog {
    socket: PathBuf,
    ident: String,
    facility: Facility,
}

impl Syslog {
    /// A logger that has fallen behind loses the line, and does not hold the server up.
    fn send(&self, level: LogLevel, text: &str) -> io::Result<()> {
        // The numbers are those of RFC 3164.
        let facility = if self.facility == Facility::User { 1 } else { 15 + self.facility as u8 };
        let priority = facility * 8 + 7 - (level as u8).min(LogLevel::Warning as u8);
        let line = format!("<{priority}>{}[{}]: {text}", self.ident, std::process::id());
        let sender = UnixDatagram::unbound()?;
        sender.set_nonblocking(true)?;
        sender.send_to(line.as_bytes(), &self.socket).map(drop)
    }
}

impl Log {
    /// Logs where the directives say, and to standard output if there is no `logfile`.
    pub fn open(config: &Config) -> io::Result<Log> {
        Log::open_or(config, Destination::Stdout)
    }

    /// Logs only where the directives say.
    pub fn open_quietly(config: &Config) -> io::Result<Log> {
        Log::open_or(config, Destination::Nowhere)
    }

    /// A log that discards everything.
    #[cfg(any(test, fuzzing))]
    pub fn silent() -> Log {
        Log::new(Destination::Nowhere, None, LogLevel::Nothing)
    }

    fn open_or(config: &Config, fallback: Destination) -> io::Result<Log> {
        let path = config.logfile.as_ref().map(|file| config.dir.join(file));
        path.as_deref().map(append_to).transpose()?;
        let syslog = config.syslog_enabled.then(|| Syslog {
            socket: SYSLOG_SOCKET.into(),
            ident: config.syslog_ident.escape_ascii().to_string(),
            facility: config.syslog_facility,
        });
        Ok(Log::new(path.map_or(fallback, Destination::File), syslog, config.loglevel))
    }

    fn new(destination: Destination, syslog: Option<Syslog>, level: LogLevel) -> Log {
        Log(Arc::new(Shared { destination, syslog, level: AtomicU8::new(level as u8) }))
    }

    pub fn set_level(&self, level: LogLevel) {
        self.0.level.store(level as u8, Ordering::Relaxed);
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
        let text = escaped(message);
        let emit = |out: &mut dyn Write| out.write_all(line(level, &text).as_bytes());
        // A log that cannot be written must not stop the server, and has nowhere to say so.
        let _ = match &self.0.destination {
            Destination::Nowhere => Ok(()),
            Destination::Stdout => emit(&mut io::stdout()),
            Destination::File(path) => append_to(path).and_then(|mut file| emit(&mut file)),
        };
        if let Some(syslog) = &self.0.syslog {
            let _ = syslog.send(level, &text);
        }
    }
}

fn append_to(path: &Path) -> io::Result<File> {
    OpenOptions::new().create(true).append(true).open(path)
}

fn line(level: LogLevel, text: &str) -> String {
    let mark = match level {
        LogLevel::Debug => '.',
        LogLevel::Verbose => '-',
        LogLevel::Notice => '*',
        LogLevel::Warning | LogLevel::Nothing => '#',
    };
    let time = chrono::Local::now().format("%d %b %Y %H:%M:%S%.3f");
    format!("{}:M {time} {mark} {text}\n", std::process::id())
}

/// Control characters are escaped, so that a client's text cannot forge a line.
fn escaped(message: &dyn Display) -> String {
    let mut text = String::new();
    for character in message.to_string().chars() {
        if character.is_control() {
            text.extend(character.escape_default());
        } else {
            text.push(character);
        }
    }
    text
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

    #[test]
    fn the_system_logger_gets_facility_severity_and_name() {
        let folder = tempfile::tempdir().unwrap();
        let socket = folder.path().join("log");
        let logger = UnixDatagram::bind(&socket).unwrap();
        let syslog = Syslog { socket, ident: "jar".into(), facility: Facility::Local1 };
        Log::new(Destination::Nowhere, Some(syslog), LogLevel::Notice).warning("full\n");

        let mut datagram = [0; 64];
        let len = logger.recv(&mut datagram).unwrap();
        assert_eq!(
            datagram[..len],
            *format!("<140>jar[{}]: full\\n", std::process::id()).as_bytes()
        );
    }
}
