//! Runs the server as a process of its own.

use std::ffi::OsString;
use std::process::ExitCode;
use std::{env, io, thread};

use anyhow::Context;
use larder::config::Config;
use larder::log::Log;
use larder::{Handle, Server};
use signal_hook::consts::{SIGHUP, SIGINT, SIGTERM, SIGXFSZ};
use signal_hook::iterator::Signals;

use super::daemon::{self, Detaching, PidFile, Systemd};

pub fn run(arguments: &[OsString]) -> anyhow::Result<ExitCode> {
    let mut config = Config::from_arguments(arguments, io::stdin())?;
    env::set_current_dir(&config.dir).with_context(|| config.dir.display().to_string())?;
    let log = Log::open(&config).context("cannot open the log file")?;
    let systemd = Systemd::find(config.supervised, &log);
    let detaching = (config.daemonize && systemd.is_none()).then(Detaching::start).transpose()?;
    // SIGHUP and SIGXFSZ are caught only so that they do not end the process.
    let signals = Signals::new([SIGINT, SIGTERM, SIGHUP, SIGXFSZ])?;

    let (version, pid) = (env!("CARGO_PKG_VERSION"), std::process::id());
    log.notice(format_args!("Larder {version} is starting, PID: {pid}"));
    fit_clients_to_file_limit(&mut config, &log)?;
    let (pid_path, logs_to_file) = (config.pidfile.clone(), config.logfile.is_some());
    let server = Server::with_config(config, log.clone()).inspect_err(|error| {
        if logs_to_file {
            log.warning(error);
        }
    })?;
    // Only now, so that a start that fails leaves a running server's file alone.
    let _pid_file = pid_path.and_then(|path| PidFile::create(path, &log));
    detaching.map(Detaching::finish).transpose()?;
    if let Some(systemd) = &systemd {
        systemd.notify("STATUS=Ready to accept connections\nREADY=1\n", &log);
    }

    let (handle, signal_log) = (server.handle(), log.clone());
    thread::spawn(move || obey_signals(signals, &handle, &signal_log));
    let stopped_cleanly = server.wait();
    if let Some(systemd) = &systemd {
        systemd.notify("STOPPING=1\n", &log);
    }
    Ok(if stopped_cleanly { ExitCode::SUCCESS } else { ExitCode::FAILURE })
}

fn obey_signals(mut signals: Signals, server: &Handle, log: &Log) {
    for signal in &mut signals {
        let (name, flags) = match signal {
            SIGINT => ("SIGINT", server.config().shutdown_on_sigint),
            SIGTERM => ("SIGTERM", server.config().shutdown_on_sigterm),
            _ => continue,
        };
        log.notice(format_args!("Received {name}, shutting down"));
        server.request_shutdown(flags);
    }
}

fn fit_clients_to_file_limit(config: &mut Config, log: &Log) -> anyhow::Result<()> {
    let limit = daemon::raise_file_limit().context("cannot read the limit on open files")?;
    let room = larder::system::room_for_clients(config.io_threads);
    if room < config.maxclients {
        log.warning(format_args!(
            "maxclients is reduced to {room}, as only {limit} files may be open; raise `ulimit -n`"
        ));
        config.maxclients = room;
    }
    Ok(())
}
