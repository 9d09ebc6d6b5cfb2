//! What the workers of one server share: the listeners, and the way of a new connection to the
//! worker that has the fewest.

use std::io;
use std::sync::Arc;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;

use crossbeam::queue::SegQueue;
use mio::{Poll, Token, Waker};

use super::listeners::{ListenError, Listeners};
use super::stream::Stream;
use crate::clients::{Doorbell, Endpoints};
use crate::commands::{Context, Host};
use crate::config::{Config, SetError};

const WAKER: Token = Token(usize::MAX);
const ACCEPTS_PER_TURN: usize = 256;

pub struct Network {
    pub listeners: Listeners,
    /// One for each worker.
    arrivals: Box<[Arrivals]>,
}

#[derive(Default)]
struct Arrivals {
    /// Connections that the worker has yet to take on.
    waiting: SegQueue<(Stream, Endpoints)>,
    /// How many it has in all.
    load: AtomicUsize,
}

/// What a worker's thread starts from.
pub struct WorkerSeed {
    pub(super) index: usize,
    pub(super) poll: Poll,
    pub doorbell: Arc<Doorbell>,
}

impl WorkerSeed {
    pub fn new(index: usize) -> io::Result<Self> {
        let poll = Poll::new()?;
        let waker = Waker::new(poll.registry(), WAKER)?;
        // Waking fails only if the worker has gone.
        Ok(Self { index, poll, doorbell: Arc::new(Doorbell::new(move || _ = waker.wake())) })
    }
}

impl Network {
    /// The first worker accepts for all. See [`Listeners::open`] for `any_port`.
    pub fn open(
        config: &mut Config,
        any_port: bool,
        workers: &[WorkerSeed],
    ) -> Result<Self, ListenError> {
        let listeners = Listeners::open(config, any_port, workers[0].poll.registry())?;
        Ok(Self { listeners, arrivals: workers.iter().map(|_| Default::default()).collect() })
    }

    /// Hands some waiting connections to workers, and tells whether more may be waiting.
    pub(super) fn accept(&self, cx: &Context) -> bool {
        for _ in 0..ACCEPTS_PER_TURN {
            match self.listeners.accept() {
                Ok(Some((stream, remote))) => {
                    let Ok(endpoints) = stream.prepare(&remote, &cx.config) else { continue };
                    let (worker, Arrivals { waiting, load }) = (self.arrivals.iter().enumerate())
                        .min_by_key(|(_, arrivals)| arrivals.load.load(Relaxed))
                        .expect("a server has a worker");
                    load.fetch_add(1, Relaxed);
                    waiting.push((stream, endpoints));
                    if worker != 0 {
                        cx.server.clients.doorbells[worker].wake();
                    }
                }
                Ok(None) => return false,
                Err(error) if error.kind() == io::ErrorKind::ConnectionAborted => {}
                // With no descriptor left, those that wait are tried again by the upkeep.
                Err(error) => {
                    cx.server.log.warning(format_args!("Accepting client connection: {error}"));
                    return false;
                }
            }
        }
        true
    }

    #[inline]
    pub(super) fn next_arrival(&self, worker: usize) -> Option<(Stream, Endpoints)> {
        self.arrivals[worker].waiting.pop()
    }

    pub(super) fn note_departure(&self, worker: usize) {
        self.arrivals[worker].load.fetch_sub(1, Relaxed);
    }
}

impl Host for Network {
    fn reconfigure(&self, old: &Config, new: &Config, reloads_tls: bool) -> Result<(), SetError> {
        self.listeners.reconfigure(old, new, reloads_tls)
    }
}
