//! Living as a system service: detaching, the pid file, systemd and resource limits.

use std::ffi::OsString;
use std::fs::{self, File};
use std::io::{self, PipeWriter, Read, Write};
use std::os::fd::AsRawFd;
use std::os::unix::ffi::OsStringExt;
use std::path::PathBuf;
use std::{env, process};

use larder::config::Supervisor;
use larder::log::Log;
use socket2::{Domain, SockAddr, Socket, Type};

fn checked(result: libc::c_int) -> io::Result<libc::c_int> {
    if result < 0 { Err(io::Error::last_os_error()) } else { Ok(result) }
}

/// A process that has gone to the background, while its parent waits to hear that it has started.
/// So a failed start still shows its error and exit code.
pub struct Detaching(PipeWriter);

impl Detaching {
    /// Returns in the child alone. No other thread may exist yet.
    pub fn start() -> io::Result<Detaching> {
        let (mut from_child, to_parent) = io::pipe()?;
        // SAFETY: the process has one thread, so the child inherits no lock that is held.
        if checked(unsafe { libc::fork() })? != 0 {
            drop(to_parent);
            process::exit(from_child.read_exact(&mut [0]).is_err().into());
        }
        // SAFETY: the call takes no arguments.
        checked(unsafe { libc::setsid() })?;
        Ok(Detaching(to_parent))
    }

    /// Lets go of the terminal, and lets the parent exit with success.
    pub fn finish(mut self) -> io::Result<()> {
        let null = File::options().read(true).write(true).open("/dev/null")?;
        for standard_stream in 0..3 {
            // SAFETY: both descriptors are open, and the standard streams stay open.
            checked(unsafe { libc::dup2(null.as_raw_fd(), standard_stream) })?;
        }
        // A parent that is gone needs no word.
        let _ = self.0.write_all(&[0]);
        Ok(())
    }
}

/// Holds the process id until dropped.
pub struct PidFile(PathBuf);

impl PidFile {
    /// As in Redis, a file that cannot be written is only a warning.
    pub fn create(path: PathBuf, log: &Log) -> Option<PidFile> {
        let written = std::path::absolute(path).and_then(|path| {
            fs::write(&path, format!("{}\n", process::id())).map(|()| PidFile(path))
        });
        written.inspect_err(|it| log.warning(format_args!("Failed to write PID file: {it}"))).ok()
    }
}

impl Drop for PidFile {
    fn drop(&mut self) {
        let _ = fs::remove_file(&self.0);
    }
}

/// The socket on which systemd hears how the service is doing.
pub struct Systemd(OsString);

impl Systemd {
    pub fn find(supervisor: Supervisor, log: &Log) -> Option<Systemd> {
        match (supervisor, env::var_os("NOTIFY_SOCKET")) {
            (Supervisor::Systemd | Supervisor::Auto, Some(socket)) => {
                let mut path = socket.into_vec();
                if let [abstract_mark @ b'@', ..] = &mut path[..] {
                    *abstract_mark = 0;
                }
                return Some(Systemd(OsString::from_vec(path)));
            }
            (Supervisor::Systemd, None) => {
                log.warning("supervised systemd: NOTIFY_SOCKET is unset")
            }
            (Supervisor::Upstart, _) => {
                log.warning("supervised upstart: only systemd is supported")
            }
            (Supervisor::Auto | Supervisor::No, _) => {}
        }
        None
    }

    pub fn notify(&self, state: &str, log: &Log) {
        let sent = Socket::new(Domain::UNIX, Type::DGRAM, None)
            .and_then(|socket| socket.send_to(state.as_bytes(), &SockAddr::unix(&self.0)?));
        if let Err(error) = sent {
            log.warning(format_args!("Cannot notify systemd: {error}"));
        }
    }
}

/// Allows as many open files as the system will, and says how many that is.
pub fn raise_file_limit() -> io::Result<usize> {
    rlimit::increase_nofile_limit(1 << 24).map(|limit| usize::try_from(limit).unwrap_or(usize::MAX))
}
