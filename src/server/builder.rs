//! Starting a server inside another program.

use std::sync::Arc;

use super::{Server, StartError};
use crate::config::Config;
use crate::log::Log;
use crate::persist::disk::RealDisk;

/// Collects directives for a [`Server`]. Unless they say otherwise, it takes a free loopback port,
/// runs one worker, touches no files and logs nothing.
#[derive(Clone, Default)]
pub struct Builder {
    directives: Vec<(String, Vec<u8>)>,
}

impl Builder {
    /// Sets any directive of redis.conf. A bad one fails [`start`](Self::start).
    #[must_use]
    pub fn set(mut self, name: &str, value: impl AsRef<[u8]>) -> Self {
        self.directives.push((name.to_owned(), value.as_ref().to_vec()));
        self
    }

    pub fn start(self) -> Result<Server, StartError> {
        let mut config = Config {
            bind: vec!["127.0.0.1".into()],
            io_threads: 1,
            save: Vec::new(),
            ..Config::default()
        };
        for (name, value) in &self.directives {
            config.set(name, value)?;
        }
        let log = if config.logfile.is_some() { Log::open(&config)? } else { Log::silent() };
        let any_port = !self.directives.iter().any(|(name, _)| name.eq_ignore_ascii_case("port"));
        let names_files = |name: &str| {
            ["dir", "dbfilename", "save", "appendonly"].contains(&&*name.to_ascii_lowercase())
        };
        let loads_files = self.directives.iter().any(|(name, _)| names_files(name));
        Server::launch(config, log, Arc::new(RealDisk::default()), any_port, loads_files)
    }
}
