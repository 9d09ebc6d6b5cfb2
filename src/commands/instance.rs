//! What all of one server's threads share.

use std::sync::Arc;
use std::sync::atomic::Ordering::{Acquire, Release};
use std::sync::atomic::{AtomicBool, AtomicU64};
use std::time::Instant;

use parking_lot::Mutex;

use super::acl::Access;
use super::admin::Observatory;
use super::controls::Faults;
use super::scripting::Scripts;
use super::table::Table;
use super::{FAMILIES, Pause, Persistence, Replication};
use crate::clients::{Clients, Stats};
use crate::clock::Clock;
use crate::config::{Config, SetError};
use crate::keyspace::{Gate, Keyspace};
use crate::log::Log;
use crate::persist::disk::Disk;
use crate::system::SmallPages;

/// What commands need from the layers above them.
pub trait Host: Send + Sync {
    /// Applies a `CONFIG SET` to the sockets, or leaves them as they were.
    /// `reloads_tls` has the certificates read again, even from the same paths.
    fn reconfigure(&self, old: &Config, new: &Config, reloads_tls: bool) -> Result<(), SetError>;
}

pub struct Instance {
    pub commands: Table,
    pub access: Access,
    pub keyspace: Keyspace,
    pub clients: Arc<Clients>,
    pub stats: Stats,
    pub log: Log,
    pub host: Arc<dyn Host>,
    pub observatory: Observatory,
    pub pause: Pause,
    pub faults: Faults,
    pub persistence: Persistence,
    pub replication: Replication,
    pub scripts: Scripts,
    /// Held until the data is large enough to gain from huge pages.
    pub small_pages: Mutex<Option<SmallPages>>,
    pub started: Instant,
    pub run_id: String,
    config: Mutex<Arc<Config>>,
    /// Moves on with each change, so that workers need not lock to see that there was none.
    config_version: AtomicU64,
    is_stopping: AtomicBool,
}

/// Forty random hexadecimal digits.
pub fn random_id() -> String {
    std::iter::repeat_with(|| fastrand::digit(16)).take(40).collect()
}

impl Instance {
    pub fn new(
        config: Config,
        log: Log,
        clients: Arc<Clients>,
        host: Arc<dyn Host>,
        disk: Arc<dyn Disk>,
        clock: Clock,
    ) -> Result<Self, String> {
        let commands = Table::new(FAMILIES, &config.renamed_commands)?;
        let keyspace = Keyspace::new(clients.clone(), clock);
        keyspace.gates.set(Gate::CLUSTER, config.cluster_enabled);
        Ok(Self {
            persistence: Persistence::new(disk, &config, keyspace.refresh_time()),
            replication: Replication::new(&keyspace, &config)?,
            access: Access::new(&commands, &config)?,
            stats: Stats::new(commands.all().len()),
            commands,
            keyspace,
            clients,
            log,
            host,
            observatory: Observatory::default(),
            pause: Pause::default(),
            faults: Faults::default(),
            scripts: Scripts::default(),
            small_pages: Mutex::new(config.owns_process.then(SmallPages::enforce).flatten()),
            started: Instant::now(),
            run_id: random_id(),
            config: Mutex::new(Arc::new(config)),
            config_version: 0.into(),
            is_stopping: false.into(),
        })
    }

    pub fn config(&self) -> Arc<Config> {
        self.config.lock().clone()
    }

    #[inline]
    pub fn config_version(&self) -> u64 {
        self.config_version.load(Acquire)
    }

    /// Replaces the configuration with what `update` makes of it. Updates run one at a time.
    pub fn update_config<E>(
        &self,
        update: impl FnOnce(&Config) -> Result<Config, E>,
    ) -> Result<(), E> {
        let mut config = self.config.lock();
        *config = Arc::new(update(&config)?);
        self.config_version.fetch_add(1, Release);
        self.clients.wake_workers();
        Ok(())
    }

    /// Tells every thread of the server to end.
    pub fn stop(&self) {
        self.keyspace.gates.set(Gate::STOPPING, true);
        self.is_stopping.store(true, Release);
        self.persistence.stop();
        self.replication.wake_link();
        self.clients.wake_workers();
    }

    pub fn is_stopping(&self) -> bool {
        self.is_stopping.load(Acquire) || self.has_panicked()
    }

    pub fn has_panicked(&self) -> bool {
        self.keyspace.gates.closed().contains(Gate::PANICKED)
    }
}
