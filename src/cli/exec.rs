//! `larder exec`: a throwaway server for the life of one command.

use std::ffi::OsString;
use std::io::ErrorKind;
use std::os::unix::process::ExitStatusExt;
use std::process::{Child, Command, ExitCode, ExitStatus};

use anyhow::{Context, Result};
use larder::Builder;
use signal_hook::consts::{SIGCHLD, SIGHUP, SIGINT, SIGQUIT, SIGTERM, SIGUSR1, SIGUSR2};
use signal_hook::iterator::SignalsInfo;
use signal_hook::iterator::exfiltrator::WithRawSiginfo;

use super::daemon;

/// Exit codes as a shell gives them.
const CANNOT_RUN: u8 = 126;
const NOT_FOUND: u8 = 127;
const BY_SIGNAL: i32 = 128;

#[derive(clap::Args)]
#[command(override_usage = "larder exec [--directive value ...] -- COMMAND ...")]
pub struct Exec {
    /// Directives for the server, then `--` and the command, which is given REDIS_URL, REDIS_HOST
    /// and REDIS_PORT
    #[arg(required = true, trailing_var_arg = true, allow_hyphen_values = true)]
    arguments: Vec<OsString>,
}

impl Exec {
    pub fn run(&self) -> Result<ExitCode> {
        let (flags, command) = self.split();
        let (program, arguments) =
            command.split_first().context("expected `-- COMMAND` after the directives")?;
        let signals =
            SignalsInfo::new([SIGCHLD, SIGHUP, SIGINT, SIGQUIT, SIGTERM, SIGUSR1, SIGUSR2])?;
        let server = Builder::from_flags(flags)?.start()?;
        let spawned = Command::new(program)
            .args(arguments)
            .env("REDIS_URL", server.url())
            .env("REDIS_HOST", server.host())
            .env("REDIS_PORT", server.port().to_string())
            .spawn();
        let child = match spawned {
            Ok(child) => child,
            Err(error) => {
                eprintln!("larder: cannot run {}: {error}", program.display());
                return Ok(if error.kind() == ErrorKind::NotFound {
                    NOT_FOUND
                } else {
                    CANNOT_RUN
                }
                .into());
            }
        };
        // Only now, so that the command keeps the limit that it was meant to have.
        let _ = daemon::raise_file_limit();
        let status = wait_passing_on(signals, child)?;
        let code = status.code().or(status.signal().map(|signal| BY_SIGNAL + signal));
        Ok(code.map_or(ExitCode::FAILURE, |code| ExitCode::from(code as u8)))
    }

    /// The directives and the command. clap has dropped a `--` that came first.
    fn split(&self) -> (&[OsString], &[OsString]) {
        let all = &self.arguments[..];
        if !all[0].as_encoded_bytes().starts_with(b"--") {
            return (&[], all);
        }
        all.iter()
            .position(|word| word == "--")
            .map_or((all, &[]), |at| (&all[..at], &all[at + 1..]))
    }
}

fn wait_passing_on(
    mut signals: SignalsInfo<WithRawSiginfo>,
    mut child: Child,
) -> Result<ExitStatus> {
    loop {
        if let Some(status) = child.try_wait()? {
            return Ok(status);
        }
        for signal in signals.wait().filter(|it| it.si_signo != SIGCHLD && !is_from_keyboard(it)) {
            // SAFETY: the id is that of our child, which has not been waited for.
            unsafe { libc::kill(child.id().cast_signed(), signal.si_signo) };
        }
    }
}

/// The terminal sends these to the command too, which must not see Ctrl-C twice.
#[cfg(target_os = "linux")]
fn is_from_keyboard(signal: &libc::siginfo_t) -> bool {
    matches!(signal.si_signo, SIGINT | SIGQUIT) && signal.si_code == libc::SI_KERNEL
}

#[cfg(not(target_os = "linux"))]
fn is_from_keyboard(_: &libc::siginfo_t) -> bool {
    false
}
