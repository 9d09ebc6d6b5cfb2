//! A worker: one thread's loop over its own connections.
//!
//! A busy script calls back into [`Worker::turn`] to answer the other connections. So the loop's
//! state is never borrowed while a session runs, and a running connection is out of its slot.

use std::cell::RefCell;
use std::collections::{BTreeSet, VecDeque};
use std::io::{self, Write};
use std::sync::Arc;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use crossbeam::queue::SegQueue;
use mio::{Events, Poll, Registry, Token, Waker};
use slab::Slab;

use super::connection::{self, Connection, Readiness};
use super::held::{Before, Hold};
use super::listeners::{LISTENER, ListenError, Listeners};
use super::stream::Stream;
use super::upkeep::Upkeep;
use crate::clients::stats::Stat;
use crate::clients::{Doorbell, Endpoints};
use crate::commands::{Context, Host, Instance};
use crate::config::{Config, SetError};
use crate::session::{Executor, Session};

const WAKER: Token = Token(usize::MAX);
const READ_BUFFER_BYTES: usize = 64 * 1024;
const ACCEPTS_PER_TURN: usize = 256;

/// A read this short is taken for a lone request, whose key is prefetched while the next
/// `PREFETCH_DISTANCE` connections are read.
const LONE_REQUEST_BYTES: usize = 256;
const PREFETCH_DISTANCE: usize = 2;

/// The longest sleep while a client waits for something that rings no doorbell.
const POLLING_INTERVAL: Duration = Duration::from_millis(10);

/// What the workers of one server share.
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
    index: usize,
    poll: Poll,
    registry: Arc<Registry>,
    pub doorbell: Arc<Doorbell>,
}

impl WorkerSeed {
    pub fn new(index: usize) -> io::Result<Self> {
        let poll = Poll::new()?;
        let waker = Waker::new(poll.registry(), WAKER)?;
        // Waking fails only if the worker has gone.
        Ok(Self {
            index,
            registry: Arc::new(poll.registry().try_clone()?),
            poll,
            doorbell: Arc::new(Doorbell::new(move || _ = waker.wake())),
        })
    }
}

impl Network {
    /// The first worker accepts for all. See [`Listeners::open`] for `any_port`.
    pub fn open(
        config: &mut Config,
        any_port: bool,
        workers: &[WorkerSeed],
    ) -> Result<Self, ListenError> {
        let listeners = Listeners::open(config, any_port, workers[0].registry.clone())?;
        Ok(Self { listeners, arrivals: workers.iter().map(|_| Default::default()).collect() })
    }
}

impl Host for Network {
    fn reconfigure(&self, old: &Config, new: &Config, reloads_tls: bool) -> Result<(), SetError> {
        self.listeners.reconfigure(old, new, reloads_tls)
    }
}

#[derive(Default)]
struct Slot {
    /// `None` while it runs.
    connection: Option<Box<Connection>>,
    readiness: Readiness,
    is_queued: bool,
    is_polled: bool,
    was_missed: bool,
}

struct State {
    poll: Poll,
    events: Events,
    slots: Slab<Slot>,
    /// Connections with work, in turn.
    queue: VecDeque<usize>,
    /// Connections that have read a lone request, with the database and hash being prefetched.
    warming: VecDeque<(usize, Option<(usize, u64)>)>,
    /// Connections whose clients wait for something that must be looked at.
    polled: Vec<usize>,
    timers: BTreeSet<(u64, usize)>,
    /// Connections, out of their slots, whose replies wait for the append-only file. Oldest first.
    held: VecDeque<(usize, Box<Connection>, Hold)>,
    /// Closed while a script was busy, and so still holding watches or a place in a queue.
    unreleased: Vec<Session>,
    may_accept: bool,
    /// Whether any connection had work in the last turn.
    had_work: bool,
}

impl State {
    fn enqueue(&mut self, slot: usize) {
        if self
            .slots
            .get_mut(slot)
            .is_some_and(|slot| !std::mem::replace(&mut slot.is_queued, true))
        {
            self.queue.push_back(slot);
        }
    }
}

pub(super) struct Worker<'s> {
    pub server: &'s Instance,
    network: &'s Network,
    pub index: usize,
    doorbell: Arc<Doorbell>,
    registry: Arc<Registry>,
    state: RefCell<State>,
}

/// Serves clients until the server stops.
pub fn run_worker(server: &Instance, network: &Network, seed: WorkerSeed) {
    let state = State {
        poll: seed.poll,
        events: Events::with_capacity(1024),
        slots: Slab::new(),
        queue: VecDeque::new(),
        warming: VecDeque::new(),
        polled: Vec::new(),
        timers: BTreeSet::new(),
        held: VecDeque::new(),
        unreleased: Vec::new(),
        may_accept: false,
        had_work: false,
    };
    let worker = Worker {
        server,
        network,
        index: seed.index,
        doorbell: seed.doorbell,
        registry: seed.registry,
        state: RefCell::new(state),
    };
    let serve_others =
        || worker.turn(&mut Executor::new(server), &mut vec![0; READ_BUFFER_BYTES], Duration::ZERO);
    let (mut executor, mut buffer) = (Executor::new(server), vec![0; READ_BUFFER_BYTES]);
    executor.cx.serve_others = Some(&serve_others);
    let mut upkeep = Upkeep::new(&worker);
    while !server.is_stopping() {
        let rest = upkeep.run(&worker, &mut executor);
        worker.turn(&mut executor, &mut buffer, rest);
    }
    worker.release_held(&mut executor);
}

impl Worker<'_> {
    /// Waits for at most `longest_sleep`, and then gives each connection that has work one share.
    fn turn(&self, executor: &mut Executor, buffer: &mut [u8], longest_sleep: Duration) {
        self.gather(&mut executor.cx, longest_sleep);
        self.release_held(executor);
        self.accept(&executor.cx);
        let due = self.state.borrow().queue.len();
        self.state.borrow_mut().had_work = due > 0;
        for _ in 0..due {
            let Some(slot) = self.state.borrow_mut().queue.pop_front() else { break };
            self.start(slot, executor, buffer);
            self.finish_warming(executor, PREFETCH_DISTANCE);
        }
        self.finish_warming(executor, 0);
        self.server.persistence.log.flush(&self.server.keyspace);
        self.release_held(executor);
        executor.cx.db.stats.add(Stat::Turns, 1);
    }

    pub fn had_work(&self) -> bool {
        self.state.borrow().had_work
    }

    /// Queues the connections that have events, mail, a lapsed timer or a wait to look at.
    fn gather(&self, cx: &mut Context, longest_sleep: Duration) {
        let state = &mut *self.state.borrow_mut();
        state.unreleased.retain_mut(|session| !session.close(cx));
        let until_timer = state.timers.first().map(|(deadline, _)| {
            Duration::from_millis(
                (deadline + 1).saturating_sub(self.server.keyspace.refresh_time()).max(1),
            )
        });
        let sleep = longest_sleep
            .min(until_timer.unwrap_or(Duration::MAX))
            .min(if state.polled.is_empty() { Duration::MAX } else { POLLING_INTERVAL });
        let is_idle = state.queue.is_empty() && !state.may_accept;
        // An interrupted wait reports no events, and the next turn waits again.
        let _ = self.doorbell.wait(|may_sleep| {
            state.poll.poll(
                &mut state.events,
                Some(if may_sleep && is_idle { sleep } else { Duration::ZERO }),
            )
        });

        let events = std::mem::replace(&mut state.events, Events::with_capacity(0));
        for event in &events {
            state.may_accept |= event.token() == LISTENER;
            if let Some(Slot { readiness, .. }) = state.slots.get_mut(event.token().0) {
                readiness.readable |= event.is_readable();
                readiness.writable |= event.is_writable();
                readiness.hanging_up |= event.is_read_closed() || event.is_error();
                state.enqueue(event.token().0);
            }
        }
        state.events = events;
        self.doorbell.rung_slots().for_each(|slot| state.enqueue(slot));
        for slot in std::mem::take(&mut state.polled) {
            if let Some(slot) = state.slots.get_mut(slot) {
                slot.is_polled = false;
            }
            state.enqueue(slot);
        }
        let now = cx.refresh();
        cx.db.lock_nothing();
        let lapsed: Vec<usize> = state.timers.range(..(now, 0)).map(|&(_, slot)| slot).collect();
        lapsed.into_iter().for_each(|slot| state.enqueue(slot));
    }

    fn accept(&self, cx: &Context) {
        for _ in 0..ACCEPTS_PER_TURN {
            if !self.state.borrow().may_accept {
                break;
            }
            match self.network.listeners.accept() {
                Ok(Some((stream, remote))) => {
                    let Ok(endpoints) = connection::prepare(&stream.socket, &remote, &cx.config)
                    else {
                        continue;
                    };
                    let workers = self.network.arrivals.iter().enumerate();
                    let (index, Arrivals { waiting, load }) = workers
                        .min_by_key(|(_, worker)| worker.load.load(Relaxed))
                        .expect("a server has a worker");
                    load.fetch_add(1, Relaxed);
                    waiting.push((stream, endpoints));
                    if index != self.index {
                        self.server.clients.doorbells[index].wake();
                    }
                }
                Err(error) if error.kind() == io::ErrorKind::ConnectionAborted => {}
                // With no descriptor left, those that wait are tried again by the upkeep.
                outcome => {
                    outcome
                        .inspect_err(|error| {
                            self.server
                                .log
                                .warning(format_args!("Accepting client connection: {error}"))
                        })
                        .ok();
                    self.state.borrow_mut().may_accept = false;
                }
            }
        }
        while let Some((stream, endpoints)) = self.network.arrivals[self.index].waiting.pop() {
            let slots = &mut self.state.borrow_mut().slots;
            match cx.admit_connection(self.index, slots.vacant_key(), endpoints) {
                Ok(handle) => {
                    let mut connection = Connection::new(stream, Session::new(handle, cx));
                    connection.register(&self.registry, slots.vacant_key());
                    slots
                        .insert(Slot { connection: Some(Box::new(connection)), ..Slot::default() });
                }
                Err(refusal) => {
                    if stream.tls.is_none() {
                        let _ = (&stream.socket).write(&[b"-", refusal.text(), b"\r\n"].concat());
                    }
                    self.network.arrivals[self.index].load.fetch_sub(1, Relaxed);
                }
            }
        }
    }

    /// Takes a connection out of its slot, unless an outer turn is running it.
    fn take(&self, slot: usize) -> Option<Box<Connection>> {
        let mut state = self.state.borrow_mut();
        let slot = state.slots.get_mut(slot)?;
        slot.was_missed |= slot.connection.is_none();
        let mut connection = slot.connection.take()?;
        connection.note(std::mem::take(&mut slot.readiness));
        Some(connection)
    }

    /// Reads from a connection, and runs it now or once its key has been prefetched.
    fn start(&self, slot: usize, executor: &mut Executor, buffer: &mut [u8]) {
        if let Some(slot) = self.state.borrow_mut().slots.get_mut(slot) {
            slot.is_queued = false;
        }
        let Some(mut connection) = self.take(slot) else { return };
        let received = connection.read(&mut executor.cx, buffer);
        let mut state = self.state.borrow_mut();
        if let Some(&(_, Some((db, hash)))) = state.warming.back() {
            executor.cx.db.prefetch_entries(db, &[hash]);
        }
        if (1..LONE_REQUEST_BYTES).contains(&received.len())
            && !(state.queue.is_empty() && state.warming.is_empty())
        {
            let wanted = connection.session.accept(executor, received);
            wanted.inspect(|&(db, hash)| executor.cx.db.prefetch_buckets(db, &[hash]));
            state.slots[slot].connection = Some(connection);
            state.warming.push_back((slot, wanted));
        } else {
            drop(state);
            self.run(slot, connection, executor, received);
        }
    }

    fn finish_warming(&self, executor: &mut Executor, keep: usize) {
        while self.state.borrow().warming.len() > keep {
            let Some((slot, _)) = self.state.borrow_mut().warming.pop_front() else { break };
            if let Some(connection) = self.take(slot) {
                self.run(slot, connection, executor, &[]);
            }
        }
    }

    fn run(
        &self,
        slot: usize,
        mut connection: Box<Connection>,
        executor: &mut Executor,
        received: &[u8],
    ) {
        let before = Before::run_of(&connection, &executor.cx);
        connection.session.run(executor, received);
        match before.hold(&mut connection, &executor.cx) {
            Some(hold) => self.state.borrow_mut().held.push_back((slot, connection, hold)),
            None => self.send(slot, connection, executor),
        }
    }

    fn release_held(&self, executor: &mut Executor) {
        loop {
            let released = self
                .state
                .borrow_mut()
                .held
                .pop_front_if(|(_, connection, hold)| hold.try_end(connection, &executor.cx));
            let Some((slot, connection, _)) = released else { return };
            self.send(slot, connection, executor);
        }
    }

    fn send(&self, slot: usize, mut connection: Box<Connection>, executor: &mut Executor) {
        connection.write(&executor.cx);
        connection.session.rest(executor);
        self.put_back(slot, connection, &mut executor.cx);
    }

    /// Returns a connection to its slot, to be woken by whatever it needs next, or closes it.
    fn put_back(&self, slot: usize, mut connection: Box<Connection>, cx: &mut Context) {
        let state = &mut *self.state.borrow_mut();
        let is_over = connection.is_over(cx);
        let wait = connection.session.wait().filter(|_| !is_over);
        let (deadline, needs_polling) =
            (wait.and_then(|wait| wait.deadline()), wait.is_some_and(|wait| wait.needs_polling()));
        if connection.timer != deadline {
            connection.timer.map(|old| state.timers.remove(&(old, slot)));
            state.timers.extend(deadline.map(|deadline| (deadline, slot)));
            connection.timer = deadline;
        }
        if is_over {
            // The client is forgotten before its socket closes, so its peer never sees it listed.
            let is_released = connection.session.close(cx);
            state.unreleased.extend((!is_released).then_some(connection.session));
            state.slots.remove(slot);
            self.network.arrivals[self.index].load.fetch_sub(1, Relaxed);
            return;
        }
        if needs_polling && !std::mem::replace(&mut state.slots[slot].is_polled, true) {
            state.polled.push(slot);
        }
        connection.update_interest(&self.registry, slot);
        // A turn inside this connection's own script may have queued it, and then found it gone.
        let was_missed = std::mem::take(&mut state.slots[slot].was_missed);
        if was_missed || connection.has_work(cx) {
            state.enqueue(slot);
        }
        state.slots[slot].connection = Some(connection);
    }

    /// Applies the limits that time alone can break, and looks again for connections to accept.
    pub fn check_connections(&self, cx: &Context, now: u64) {
        let state = &mut *self.state.borrow_mut();
        state.may_accept |= self.index == 0;
        let mut over = Vec::new();
        for (slot, Slot { connection, .. }) in &mut state.slots {
            if let Some(Connection { session, .. }) = connection.as_deref_mut() {
                session.check_time_limits(cx, now);
                over.extend(session.is_killed().then_some(slot));
            }
        }
        over.into_iter().for_each(|slot| state.enqueue(slot));
    }
}
