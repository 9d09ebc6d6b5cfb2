//! A running server: its threads, and how it starts and stops.

mod builder;
#[cfg(test)]
mod clock_steps;
mod controls;
mod local;
#[cfg(test)]
mod panics;
#[cfg(test)]
mod tests;

use std::io;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;
use std::thread::{self, JoinHandle};
use std::time::Duration;

pub use builder::Builder;
pub use controls::ControlError;

use crate::clients::Clients;
use crate::clock::Clock;
use crate::commands::{Context, Instance};
use crate::config::{Config, ShutdownFlags};
use crate::keyspace::Gate;
use crate::log::Log;
use crate::net::{ListenError, MetricsEndpoint, Network, WorkerSeed, run_worker};
use crate::persist::FileError;
use crate::persist::disk::{Disk, RealDisk};
use crate::replica::run_link;

/// A load that is done by then is never seen by a client that connects at once.
const QUIET_LOAD: Duration = Duration::from_millis(250);

/// Why a server did not start.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum StartError {
    /// A directive is unknown, or its value is refused.
    #[error("{0}")]
    Config(String),
    /// A port or socket could not be opened.
    #[error(transparent)]
    Listen(#[from] ListenError),
    /// The system gave no thread, descriptor or log file.
    #[error(transparent)]
    Io(#[from] io::Error),
    /// A data file is damaged, in use, or at odds with another.
    #[error("{0}")]
    Data(String),
}

/// A server running on threads of its own. Dropping it stops it.
pub struct Server {
    instance: Arc<Instance>,
    network: Arc<Network>,
    /// Each tells whether it ended cleanly.
    threads: Vec<JoinHandle<bool>>,
    recipe: Option<Box<builder::Recipe>>,
}

/// Lets another thread stop a server.
#[derive(Clone)]
pub struct Handle(Arc<Instance>);

impl Handle {
    /// Does what `SHUTDOWN` does. If that fails, the log says why and the server goes on.
    pub fn request_shutdown(&self, flags: ShutdownFlags) {
        // A panic in the last save stops the server, and is not the caller's to bear.
        let _ = catch_unwind(AssertUnwindSafe(|| Context::new(&self.0).shut_down(flags)))
            .inspect_err(|_| self.0.keyspace.note_panic());
    }

    /// The configuration as `CONFIG SET` has left it.
    pub fn config(&self) -> Arc<Config> {
        self.0.config()
    }
}

impl Server {
    #[cfg(test)]
    pub(crate) fn instance(&self) -> &Instance {
        &self.instance
    }

    /// Starts a server for a test: on a free loopback port, with one worker and no files.
    pub fn start() -> Result<Self, StartError> {
        Self::builder().start()
    }

    /// Prepares a server with other directives.
    pub fn builder() -> Builder {
        Builder::default()
    }

    /// Starts a server exactly as configured, in a process of its own.
    #[doc(hidden)]
    pub fn with_config(config: Config, log: Log) -> Result<Self, StartError> {
        let clock = Clock::new(config.test_mode);
        Self::launch(
            Config { owns_process: true, ..config },
            log,
            Arc::new(RealDisk::default()),
            clock,
            false,
            true,
        )
    }

    fn launch(
        mut config: Config,
        log: Log,
        disk: Arc<dyn Disk>,
        clock: Clock,
        any_port: bool,
        loads_files: bool,
    ) -> Result<Self, StartError> {
        let seeds = (0..config.io_threads).map(WorkerSeed::new).collect::<io::Result<Vec<_>>>()?;
        let network = Arc::new(Network::open(&mut config, any_port, &seeds)?);
        let metrics =
            (config.metrics_port != 0).then(|| MetricsEndpoint::listen(&config)).transpose()?;
        let clients =
            Arc::new(Clients::new(seeds.iter().map(|seed| seed.doorbell.clone()).collect()));
        let instance = Arc::new(
            Instance::new(config, log, clients, network.clone(), disk, clock)
                .map_err(StartError::Config)?,
        );
        let mut server = Self { instance, network, threads: Vec::new(), recipe: None };
        let instance = server.instance.clone();
        instance.log.notice("Server initialized");
        instance.keyspace.gates.set(Gate::LOADING, true);
        let (loading, loaded) = crossbeam::channel::bounded::<()>(0);
        for seed in seeds {
            let loaded = loaded.clone();
            server.spawn("larder-worker", move |instance, network| {
                let _ = loaded.recv_timeout(QUIET_LOAD);
                run_worker(instance, network, seed);
                true
            })?;
        }
        if let Some(sockets) = metrics {
            let (endpoint, instance) = (MetricsEndpoint::new(sockets)?, instance.clone());
            server.spawn("larder-metrics", move |_, _| {
                endpoint.run(&instance);
                true
            })?;
        }
        match if loads_files { Context::new(&instance).recover() } else { Ok(()) } {
            Ok(()) => {}
            // A client has shut the server down.
            Err(FileError::Interrupted) => return Ok(server),
            Err(cause) => return Err(StartError::Data(cause.to_string())),
        }
        server.spawn("larder-sync", |instance, _| {
            instance.persistence.log.run(&instance.keyspace, &instance.log)
        })?;
        server.spawn("larder-save", |instance, _| {
            crate::system::give_way(5);
            Context::new(instance).run_jobs();
            true
        })?;
        instance.keyspace.gates.set(Gate::LOADING, false);
        server.spawn("larder-link", |instance, _| {
            run_link(instance);
            true
        })?;
        drop(loading);
        server.announce();
        Ok(server)
    }

    fn spawn(
        &mut self,
        name: &str,
        work: impl FnOnce(&Instance, &Network) -> bool + Send + 'static,
    ) -> io::Result<()> {
        let (instance, network) = (self.instance.clone(), self.network.clone());
        let work = move || {
            // A thread that panics takes the server with it, rather than leave it half alive.
            let _stop = StopOnExit(&instance, &network);
            work(&instance, &network)
        };
        self.threads
            .push(thread::Builder::new().name(name.into()).stack_size(8 << 20).spawn(work)?);
        Ok(())
    }

    fn announce(&self) {
        let (config, log) = (self.instance.config(), &self.instance.log);
        if config.port != 0 {
            log.notice("Ready to accept connections tcp");
        }
        if config.tls_port != 0 {
            log.notice("Ready to accept connections tls");
        }
        if config.unixsocket.is_some() {
            log.notice("Ready to accept connections unix");
        }
    }

    /// The TCP port, or 0 if TCP is off.
    pub fn port(&self) -> u16 {
        self.instance.config().port
    }

    /// The address to connect to: `127.0.0.1`, unless `bind` says otherwise.
    pub fn host(&self) -> String {
        let first = self.instance.config().listen_addresses().into_iter().next();
        match first.map(|address| address.host) {
            Some(host) if host == "::" => "::1".into(),
            Some(host) if host != "0.0.0.0" => host,
            _ => "127.0.0.1".into(),
        }
    }

    /// `redis://HOST:PORT`, which clients take. If plain TCP is off, it is `unix://PATH` or
    /// `rediss://HOST:PORT`. It never holds a password.
    pub fn url(&self) -> String {
        let (config, host) = (self.instance.config(), self.host());
        let host = if host.contains(':') { format!("[{host}]") } else { host };
        match (config.port, &config.unixsocket) {
            (0, Some(path)) => format!("unix://{}", config.dir.join(path).display()),
            (0, None) => format!("rediss://{host}:{}", config.tls_port),
            (port, _) => format!("redis://{host}:{port}"),
        }
    }

    #[doc(hidden)]
    pub fn handle(&self) -> Handle {
        Handle(self.instance.clone())
    }

    /// Waits until the server has been shut down, and tells whether it stopped cleanly.
    pub fn wait(mut self) -> bool {
        self.join()
    }

    /// Saves as configured, ends the threads, and lets go of the ports and the data folder.
    fn stop(&mut self) {
        if !self.instance.is_stopping() {
            self.handle().request_shutdown(ShutdownFlags::FORCE | ShutdownFlags::NOW);
        }
        self.instance.stop();
        self.join();
        self.instance.persistence.release_folder();
    }

    fn join(&mut self) -> bool {
        let count = self.threads.len();
        self.threads
            .drain(..)
            .filter_map(|thread| thread.join().ok().filter(|&is_clean| is_clean))
            .count()
            == count
            && !self.instance.has_panicked()
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        self.stop();
    }
}

struct StopOnExit<'a>(&'a Instance, &'a Network);

impl Drop for StopOnExit<'_> {
    fn drop(&mut self) {
        if thread::panicking() {
            self.0.keyspace.note_panic();
            self.0.log.warning("Stopping without saving, as a thread has panicked");
        }
        self.0.stop();
        self.1.listeners.close();
    }
}
