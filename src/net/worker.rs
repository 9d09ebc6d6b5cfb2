//! A worker: one thread's loop over its own connections.
//!
//! A busy script calls back into [`Worker::turn`] to answer the other connections. So the loop's
//! state is never borrowed while a session runs, and a running connection is out of its slot.

use std::cell::RefCell;
use std::collections::{BTreeSet, VecDeque};
use std::io::Write;
use std::mem;
use std::sync::Arc;
use std::time::Duration;

use slab::Slab;

use super::connection::Connection;
use super::held::{Before, Hold};
use super::network::{Network, WorkerSeed};
use super::poller::Poller;
use super::upkeep::Upkeep;
use super::vigil::Vigil;
use crate::clients::Doorbell;
use crate::clients::stats::Stat;
use crate::commands::{Context, Instance};
use crate::session::{Executor, Session};

const READ_BUFFER_BYTES: usize = 64 * 1024;

/// Replies of up to this size wait for those of other connections, until there are so many.
const BATCHED_REPLY_BYTES: usize = 4096;
const SENDS_PER_BATCH: usize = 32;

/// A read this short is taken for a lone request. The keys of so many are prefetched together.
const LONE_REQUEST_BYTES: usize = 256;
const LONE_REQUESTS_PER_GROUP: usize = 16;

/// The longest sleep while a client waits for something that rings no doorbell.
const POLLING_INTERVAL: Duration = Duration::from_millis(10);

#[derive(Default)]
struct Slot {
    /// `None` while it runs.
    connection: Option<Box<Connection>>,
    is_queued: bool,
    is_polled: bool,
    was_missed: bool,
}

struct State {
    poller: Poller,
    slots: Slab<Slot>,
    /// Connections with work, in turn.
    queue: VecDeque<usize>,
    /// Connections that have read a lone request, and run once their group is prefetched.
    warming: VecDeque<usize>,
    /// Connections whose clients wait for something that must be looked at.
    polled: Vec<usize>,
    timers: BTreeSet<(u64, usize)>,
    /// Connections, out of their slots, whose replies wait for the append-only file. Oldest first.
    held: VecDeque<(usize, Box<Connection>, Hold)>,
    /// Connections, out of their slots, whose replies leave with the next batch.
    batch: Vec<(usize, Box<Connection>)>,
    /// Closed while a script was busy, and so still holding watches or a place in a queue.
    unreleased: Vec<Session>,
    may_accept: bool,
    /// Whether any connection had work in the last turn.
    had_work: bool,
    /// Whether the last read was of a lone request.
    sees_lone_requests: bool,
    vigil: Vigil,
}

impl Slot {
    /// Adds the slot to the queue, unless it is there.
    #[inline]
    fn enqueue(slots: &mut Slab<Slot>, queue: &mut VecDeque<usize>, slot: usize) {
        if slots.get_mut(slot).is_some_and(|slot| !mem::replace(&mut slot.is_queued, true)) {
            queue.push_back(slot);
        }
    }
}

impl State {
    fn enqueue(&mut self, slot: usize) {
        Slot::enqueue(&mut self.slots, &mut self.queue, slot);
    }

    fn is_idle(&self) -> bool {
        self.queue.is_empty() && self.batch.is_empty() && !self.may_accept
    }

    /// Queues the connections that have events, within `timeout`.
    fn wait(&mut self, timeout: Duration) {
        let enqueue = |slot| Slot::enqueue(&mut self.slots, &mut self.queue, slot);
        self.may_accept |= self.poller.wait(timeout, enqueue);
    }
}

pub(super) struct Worker<'s> {
    pub server: &'s Instance,
    network: &'s Network,
    pub index: usize,
    doorbell: Arc<Doorbell>,
    state: RefCell<State>,
}

/// Serves clients until the server stops.
pub fn run_worker(server: &Instance, network: &Network, seed: WorkerSeed) {
    let state = State {
        poller: Poller::new(seed.poll, server.config().io_uring),
        slots: Slab::new(),
        queue: VecDeque::new(),
        warming: VecDeque::new(),
        polled: Vec::new(),
        timers: BTreeSet::new(),
        held: VecDeque::new(),
        batch: Vec::new(),
        unreleased: Vec::new(),
        may_accept: false,
        had_work: false,
        sees_lone_requests: false,
        vigil: Vigil::default(),
    };
    let worker = Worker {
        server,
        network,
        index: seed.index,
        doorbell: seed.doorbell,
        state: RefCell::new(state),
    };
    let serve_others = || {
        worker.turn(
            &mut Executor::new(server),
            &mut Vec::with_capacity(READ_BUFFER_BYTES),
            Duration::ZERO,
        )
    };
    let (mut executor, mut buffer) = (Executor::new(server), Vec::with_capacity(READ_BUFFER_BYTES));
    executor.cx.serve_others = Some(&serve_others);
    let mut upkeep = Upkeep::new(&worker);
    while !server.is_stopping() {
        let rest = upkeep.run(&worker, &mut executor);
        worker.turn(&mut executor, &mut buffer, rest);
    }
    worker.send_released(&mut executor);
}

impl Worker<'_> {
    /// Waits for at most `longest_sleep`, and then gives each connection that has work one share.
    fn turn(&self, executor: &mut Executor, buffer: &mut Vec<u8>, longest_sleep: Duration) {
        self.gather(&mut executor.cx, longest_sleep);
        self.send_released(executor);
        self.accept(&executor.cx);
        let due = self.state.borrow().queue.len();
        self.state.borrow_mut().had_work = due > 0;
        for _ in 0..due {
            let Some(slot) = self.state.borrow_mut().queue.pop_front() else { break };
            self.start(slot, executor, buffer);
        }
        self.run_warming(executor);
        self.server.persistence.log.flush(&self.server.keyspace);
        self.send_released(executor);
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
        // In a host program, and beside the log's thread or a snapshot's, the core has better things
        // to do. Those threads would also keep it from an awake worker for a whole time slice.
        let may_stay_awake = cx.config.owns_process && !cx.config.appendonly && !sleep.is_zero();
        let mut has_waited = false;
        let expects_request = state.had_work && state.sees_lone_requests && state.is_idle();
        if may_stay_awake && expects_request && !self.server.persistence.may_have_job() {
            let mut vigil = mem::take(&mut state.vigil);
            vigil.keep(|| {
                state.wait(Duration::ZERO);
                !state.is_idle()
            });
            (state.vigil, has_waited) = (vigil, !state.is_idle());
        }
        if !has_waited {
            self.doorbell.wait(|may_sleep| {
                state.wait(if may_sleep && state.is_idle() { sleep } else { Duration::ZERO })
            });
        }
        self.doorbell.rung_slots().for_each(|slot| state.enqueue(slot));
        for slot in mem::take(&mut state.polled) {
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
        let state = &mut *self.state.borrow_mut();
        state.may_accept = state.may_accept && self.network.accept(cx);
        while let Some((stream, endpoints)) = self.network.next_arrival(self.index) {
            let slot = state.slots.vacant_key();
            match cx.admit_connection(self.index, slot, endpoints) {
                Ok(handle) => {
                    state.poller.add(slot, &stream.socket);
                    let connection = Connection::new(stream, Session::new(handle, cx));
                    if state.poller.update(slot).is_err() {
                        connection.session.kill_soon();
                    }
                    state
                        .slots
                        .insert(Slot { connection: Some(Box::new(connection)), ..Slot::default() });
                }
                Err(refusal) => {
                    if stream.tls.is_none() {
                        let _ = (&stream.socket).write(&[b"-", refusal.text(), b"\r\n"].concat());
                    }
                    self.network.note_departure(self.index);
                }
            }
        }
    }

    /// Takes a connection out of its slot, unless an outer turn is running it.
    fn take(&self, slot: usize) -> Option<Box<Connection>> {
        let mut state = self.state.borrow_mut();
        let slot = state.slots.get_mut(slot)?;
        slot.was_missed |= slot.connection.is_none();
        slot.connection.take()
    }

    /// Reads from a connection, and runs it now or once its key has been prefetched.
    fn start(&self, slot: usize, executor: &mut Executor, buffer: &mut Vec<u8>) {
        if let Some(slot) = self.state.borrow_mut().slots.get_mut(slot) {
            slot.is_queued = false;
        }
        let Some(mut connection) = self.take(slot) else { return };
        let mut state = self.state.borrow_mut();
        let watch = state.poller.watch(slot);
        let received = connection.read(&mut executor.cx, watch, buffer);
        if watch.is_on_ring() && !received.is_empty() {
            executor.cx.db.stats.add(Stat::RingReads, 1);
        }
        if !received.is_empty() {
            state.sees_lone_requests = received.len() < LONE_REQUEST_BYTES;
        }
        let is_alone = state.queue.is_empty() && state.warming.is_empty();
        if is_alone || !(1..LONE_REQUEST_BYTES).contains(&received.len()) {
            drop(state);
            return self.run(slot, connection, executor, received);
        }
        connection.session.accept(executor, received);
        state.slots[slot].connection = Some(connection);
        state.warming.push_back(slot);
        if state.warming.len() >= LONE_REQUESTS_PER_GROUP {
            drop(state);
            self.run_warming(executor);
        }
    }

    fn run_warming(&self, executor: &mut Executor) {
        executor.prefetch_accepted();
        loop {
            let Some(slot) = self.state.borrow_mut().warming.pop_front() else { return };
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

    /// Sends the replies that the log no longer holds back, and those that waited for a batch.
    fn send_released(&self, executor: &mut Executor) {
        loop {
            let released = self
                .state
                .borrow_mut()
                .held
                .pop_front_if(|(_, connection, hold)| hold.try_end(connection, &executor.cx));
            let Some((slot, connection, _)) = released else { return self.send_batch(executor) };
            self.send(slot, connection, executor);
        }
    }

    /// Sends a connection's replies, now or with the next batch.
    fn send(&self, slot: usize, connection: Box<Connection>, executor: &mut Executor) {
        let mut state = self.state.borrow_mut();
        let is_short = connection.has_plain_output(state.poller.watch(slot))
            && connection.session.output().len() <= BATCHED_REPLY_BYTES;
        if !(is_short && state.poller.sends_in_batches()) {
            return self.write(&mut state, slot, connection, executor);
        }
        state.batch.push((slot, connection));
        if state.batch.len() >= SENDS_PER_BATCH {
            drop(state);
            self.send_batch(executor);
        }
    }

    fn send_batch(&self, executor: &mut Executor) {
        let state = &mut *self.state.borrow_mut();
        let mut batch = mem::take(&mut state.batch);
        if batch.len() > 1 {
            let mut outcomes = [const { Ok(0) }; SENDS_PER_BATCH];
            let sends = batch.iter().map(|(_, connection)| connection.unsent());
            state.poller.send_all(sends, |place, outcome| outcomes[place] = outcome);
            for ((slot, connection), outcome) in batch.iter_mut().zip(outcomes) {
                connection.note_sent(&executor.cx, state.poller.watch(*slot), outcome);
            }
        }
        for (slot, connection) in batch.drain(..) {
            self.write(state, slot, connection, executor);
        }
        state.batch = batch;
    }

    fn write(
        &self,
        state: &mut State,
        slot: usize,
        mut connection: Box<Connection>,
        executor: &mut Executor,
    ) {
        connection.write(&executor.cx, state.poller.watch(slot));
        connection.session.rest(executor);
        self.put_back(state, slot, connection, &mut executor.cx);
    }

    /// Returns a connection to its slot, to be woken by whatever it needs next, or closes it.
    fn put_back(
        &self,
        state: &mut State,
        slot: usize,
        mut connection: Box<Connection>,
        cx: &mut Context,
    ) {
        let is_over = connection.is_over(cx) || state.poller.update(slot).is_err();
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
            state.poller.remove(slot);
            return self.network.note_departure(self.index);
        }
        if needs_polling && !mem::replace(&mut state.slots[slot].is_polled, true) {
            state.polled.push(slot);
        }
        // A turn inside this connection's own script may have queued it, and then found it gone.
        let was_missed = mem::take(&mut state.slots[slot].was_missed);
        if was_missed || connection.has_work(cx, state.poller.watch(slot)) {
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
