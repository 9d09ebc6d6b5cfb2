//! A running server: its threads, and how it starts and stops.

mod builder;

use std::io;
use std::sync::Arc;
use std::thread::{self, JoinHandle};

pub use builder::Builder;

use crate::clients::Clients;
use crate::commands::{Context, Instance};
use crate::config::{Config, SetError, ShutdownFlags};
use crate::log::Log;
use crate::net::{ListenError, Network, WorkerSeed, run_worker};

/// Why a server did not start.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum StartError {
    #[error(transparent)]
    Directive(#[from] SetError),
    #[error("{0}")]
    Config(String),
    #[error(transparent)]
    Listen(#[from] ListenError),
    #[error(transparent)]
    Io(#[from] io::Error),
}

/// A server running on threads of its own. Dropping it stops it.
pub struct Server {
    instance: Arc<Instance>,
    network: Arc<Network>,
    threads: Vec<JoinHandle<()>>,
}

/// Lets another thread stop a server.
#[derive(Clone)]
pub struct Handle(Arc<Instance>);

impl Handle {
    /// Does what `SHUTDOWN` does. If that fails, the log says why and the server goes on.
    pub fn request_shutdown(&self, flags: ShutdownFlags) {
        let _ = Context::new(&self.0).shut_down(flags);
    }

    /// The configuration as `CONFIG SET` has left it.
    pub fn config(&self) -> Arc<Config> {
        self.0.config()
    }
}

impl Server {
    /// Starts a server for a test: on a free loopback port, with one worker and no files.
    pub fn start() -> Result<Self, StartError> {
        Self::builder().start()
    }

    pub fn builder() -> Builder {
        Builder::default()
    }

    /// Starts a server exactly as configured.
    #[doc(hidden)]
    pub fn with_config(config: Config, log: Log) -> Result<Self, StartError> {
        Self::launch(config, log, false)
    }

    fn launch(mut config: Config, log: Log, any_port: bool) -> Result<Self, StartError> {
        let seeds = (0..config.io_threads).map(WorkerSeed::new).collect::<io::Result<Vec<_>>>()?;
        let network = Arc::new(Network::open(&mut config, any_port, &seeds)?);
        let clients =
            Arc::new(Clients::new(seeds.iter().map(|seed| seed.doorbell.clone()).collect()));
        let instance = Arc::new(
            Instance::new(config, log, clients, network.clone()).map_err(StartError::Config)?,
        );
        let mut server = Self { instance, network, threads: Vec::new() };
        for seed in seeds {
            let (instance, network) = (server.instance.clone(), server.network.clone());
            let work = move || {
                // A worker that panics takes the server with it, rather than leave it half alive.
                let _stop = StopOnExit(&instance, &network);
                run_worker(&instance, &network, seed);
            };
            server.threads.push(
                thread::Builder::new()
                    .name("larder-worker".into())
                    .stack_size(8 << 20)
                    .spawn(work)?,
            );
        }
        server.announce();
        Ok(server)
    }

    fn announce(&self) {
        let (config, log) = (self.instance.config(), &self.instance.log);
        if config.port != 0 {
            log.notice("Ready to accept connections tcp");
        }
        if config.unixsocket.is_some() {
            log.notice("Ready to accept connections unix");
        }
    }

    /// The TCP port, or 0 if TCP is off.
    pub fn port(&self) -> u16 {
        self.instance.config().port
    }

    /// `redis://127.0.0.1:PORT`, which clients take.
    pub fn url(&self) -> String {
        format!("redis://127.0.0.1:{}", self.port())
    }

    #[doc(hidden)]
    pub fn handle(&self) -> Handle {
        Handle(self.instance.clone())
    }

    /// Waits until the server has been shut down, and tells whether it stopped cleanly.
    pub fn wait(mut self) -> bool {
        self.join()
    }

    fn join(&mut self) -> bool {
        self.threads.drain(..).map(JoinHandle::join).filter(Result::is_err).count() == 0
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        if !self.instance.is_stopping() {
            self.handle().request_shutdown(ShutdownFlags::FORCE | ShutdownFlags::NOW);
        }
        self.instance.stop();
        self.join();
    }
}

struct StopOnExit<'a>(&'a Instance, &'a Network);

impl Drop for StopOnExit<'_> {
    fn drop(&mut self) {
        self.0.stop();
        self.1.listeners.close();
    }
}
