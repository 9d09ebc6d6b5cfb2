//! Starting a server inside another program.

use std::ffi::OsString;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;
use std::sync::Arc;

use super::{Server, StartError};
use crate::clock::Clock;
use crate::config::{self, Config, Line, LoadError};
use crate::log::Log;
use crate::persist::disk::{RealDisk, Scratch};

/// Collects directives for a [`Server`]. Unless they say otherwise, it takes a free loopback port,
/// runs one worker in test mode, touches no files and logs nothing.
///
/// ```
/// let server = larder::Server::builder().set("maxmemory", "10mb").set("appendonly", "yes").start()?;
/// # Ok::<(), larder::StartError>(())
/// ```
#[derive(Clone, Default)]
#[must_use]
pub struct Builder {
    lines: Vec<Line>,
}

/// What a server starts from, each time.
#[derive(Clone)]
pub(super) struct Recipe {
    config: Config,
    takes_any_port: bool,
    clock: Clock,
    /// The data folder, unless one was given.
    scratch: Option<Arc<Scratch>>,
}

impl Builder {
    /// Adds any line of redis.conf. A bad one fails [`start`](Self::start).
    pub fn set(mut self, name: &str, value: impl AsRef<[u8]>) -> Self {
        self.lines.push(config::line_of(name, value.as_ref()));
        self
    }

    /// Sets `dir`, the folder that data is loaded from and saved in. Without one, anything that
    /// the server saves goes to a temporary folder, which is removed with the server.
    pub fn dir(self, folder: impl AsRef<Path>) -> Self {
        self.set("dir", folder.as_ref().as_os_str().as_bytes())
    }

    /// Takes `--directive value ...`.
    #[doc(hidden)]
    pub fn from_flags(flags: &[OsString]) -> Result<Self, LoadError> {
        Ok(Self { lines: config::group_flags(flags)? })
    }

    /// Starts the server, which takes connections once this returns.
    pub fn start(self) -> Result<Server, StartError> {
        let defaults = Config {
            bind: vec!["127.0.0.1".into()],
            port: 0,
            io_threads: 1,
            save: Vec::new(),
            test_mode: true,
            ..Config::default()
        };
        let working_folder = defaults.dir.clone();
        let mut config = defaults
            .with_lines(&self.lines)
            .map_err(|error| StartError::Config(error.to_string()))?;

        let has_dir = self.names("dir") || config.dir != working_folder;
        let scratch = (!has_dir).then(Scratch::new).transpose()?.map(Arc::new);
        if let Some(scratch) = &scratch {
            config.move_data_to(scratch.path());
        }
        let is_tcp_off =
            self.names("port") && (config.unixsocket.is_some() || config.tls_port != 0);
        let (takes_any_port, clock) =
            (config.port == 0 && !is_tcp_off, Clock::new(config.test_mode));
        Recipe { config, takes_any_port, clock, scratch }.start()
    }

    fn names(&self, directive: &str) -> bool {
        let mut names = self.lines.iter().filter_map(|line| line.first());
        names.any(|name| name.eq_ignore_ascii_case(directive.as_bytes()))
    }
}

impl Recipe {
    fn start(mut self) -> Result<Server, StartError> {
        let config = self.config.clone();
        let log = Log::open_quietly(&config)?;
        let loads_files = config.appendonly || self.scratch.as_ref().is_none_or(|it| it.exists());
        let disk = Arc::new(RealDisk::with_scratch(self.scratch.clone()));
        let mut server = Server::launch(
            config,
            log,
            disk,
            self.clock.clone(),
            self.takes_any_port,
            loads_files,
        )?;
        (self.config.port, self.takes_any_port) = (server.port(), false);
        server.recipe = Some(Box::new(self));
        Ok(server)
    }
}

impl Server {
    /// Shuts the server down, and starts it again from the same directives. It keeps its port, its
    /// clock and its data folder, so data survives if it is configured to be saved. Connections
    /// are closed, and faults are gone.
    pub fn restart(&mut self) -> Result<(), StartError> {
        let recipe =
            self.recipe.clone().ok_or(StartError::Config("only a built server restarts".into()))?;
        self.stop();
        *self = recipe.start()?;
        Ok(())
    }
}
