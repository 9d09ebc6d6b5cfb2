//! The load generator: one thread, one write and one read for each batch.

use std::collections::VecDeque;
use std::io::{ErrorKind, Read, Write};
use std::time::{Duration, Instant};

use anyhow::{Result, bail, ensure};
use hdrhistogram::Histogram;
use mio::unix::SourceFd;
use mio::{Events, Interest, Poll, Token};

use super::process::PATIENCE;
use super::replies::ReplyCounter;
use super::requests::Requests;
use super::wire::{Target, Wire};

const READ_BYTES: usize = 256 * 1024;

/// Connections to one server.
pub struct Load {
    target: Target,
    poll: Poll,
    connections: Vec<Connection>,
    /// A client with a core of its own never sleeps, so the server never pays for waking it.
    spins: bool,
    /// Whether each batch gets a new connection.
    pub reconnects: bool,
    /// Nanoseconds from when a batch was due to its last reply, over all runs.
    pub latency: Histogram<u64>,
}

/// What one run got done.
pub struct Run {
    pub operations: u64,
    pub elapsed: Duration,
}

struct Connection {
    wire: Box<dyn Wire>,
    requests: Vec<u8>,
    written: usize,
    replies: ReplyCounter,
}

impl Load {
    pub fn connect(target: impl Into<Target>, clients: usize, spins: bool) -> Result<Load> {
        let latency = Histogram::new_with_max(PATIENCE.as_nanos() as u64, 3)?;
        let (target, poll, connections) = (target.into(), Poll::new()?, Vec::new());
        let mut load = Load { target, poll, connections, spins, reconnects: false, latency };
        load.connections = (0..clients).map(|number| load.open(number)).collect::<Result<_>>()?;
        Ok(load)
    }

    fn open(&self, number: usize) -> Result<Connection> {
        let (descriptor, wire) = self.target.connect()?;
        let interest = Interest::READABLE | Interest::WRITABLE;
        self.poll.registry().register(&mut SourceFd(&descriptor), Token(number), interest)?;
        Ok(Connection { wire, requests: Vec::new(), written: 0, replies: ReplyCounter::default() })
    }

    /// Keeps one batch of `pipeline` requests in flight on each connection, until they or the time
    /// run out, and awaits every reply.
    pub fn run(&mut self, requests: &mut Requests, pipeline: usize, time: Duration) -> Result<Run> {
        self.run_teams(std::slice::from_mut(requests), pipeline, time)
    }

    /// Sends all of a sweep.
    pub fn fill(&mut self, mut requests: Requests) -> Result<Run> {
        let pipeline = (READ_BYTES / requests.longest_bytes()).clamp(1, 64);
        self.run(&mut requests, pipeline, Duration::MAX)
    }

    /// As [`run`](Self::run), for teams with a connection for each role. A team starts its next
    /// batch when all its members have their replies, and each reply counts as an operation.
    pub fn run_teams(
        &mut self,
        roles: &mut [Requests],
        pipeline: usize,
        time: Duration,
    ) -> Result<Run> {
        let (started, size) = (Instant::now(), roles.len());
        // When each team's batch was sent, and how many of its members still wait.
        let mut teams = vec![(started, size); self.connections.len() / size];
        let (mut operations, mut in_flight, mut last_event) = (0, 0, started);
        for (number, team) in teams.iter_mut().enumerate() {
            team.0 = Instant::now();
            let count = self.send_batch(number, roles, pipeline)?;
            operations += count;
            in_flight += usize::from(count > 0);
        }
        let (mut events, mut buffer) = (Events::with_capacity(1024), vec![0; READ_BYTES]);
        while in_flight > 0 {
            self.wait(&mut events, last_event, PATIENCE)?;
            for event in &events {
                let number = event.token().0;
                let connection = &mut self.connections[number];
                connection.write()?;
                if connection.replies.is_done() || !event.is_readable() {
                    continue;
                }
                connection.read(&mut buffer)?;
                let (sent_at, waiting) = &mut teams[number / size];
                *waiting -= usize::from(connection.replies.is_done());
                if *waiting > 0 {
                    continue;
                }
                last_event = Instant::now();
                self.latency.saturating_record((last_event - *sent_at).as_nanos() as u64);
                (*sent_at, *waiting) = (last_event, size);
                let wanted = if last_event - started < time { pipeline } else { 0 };
                let count = self.send_batch(number / size, roles, wanted)?;
                operations += count;
                in_flight -= usize::from(count == 0);
            }
        }
        Ok(Run { operations: operations as u64, elapsed: started.elapsed() })
    }

    fn send_batch(
        &mut self,
        team: usize,
        roles: &mut [Requests],
        pipeline: usize,
    ) -> Result<usize> {
        let (first, mut count) = (team * roles.len(), 0);
        for (number, requests) in (first..).zip(roles) {
            if self.reconnects && pipeline > 0 {
                self.connections[number] = self.open(number)?;
            }
            count += self.connections[number].send(requests, team, pipeline)?;
        }
        Ok(count)
    }

    /// Sends single requests at a fixed rate, on the connections in turn, whether or not earlier
    /// ones have been answered. Latency counts from when each was due, so that a stall is charged
    /// to every request that it delays. Stops when `is_over`, and awaits every reply.
    pub fn offer(
        &mut self,
        requests: &mut Requests,
        per_second: f64,
        is_over: impl Fn() -> bool,
    ) -> Result<Run> {
        let (started, interval) = (Instant::now(), Duration::from_secs(1).div_f64(per_second));
        let mut due_times = vec![VecDeque::new(); self.connections.len()];
        let (mut sent, mut answered, mut next, mut last_event) = (0, 0, started, started);
        let (mut events, mut buffer) = (Events::with_capacity(1024), vec![0; READ_BYTES]);
        let mut is_sending = true;
        while is_sending || answered < sent {
            if is_sending && next <= Instant::now() {
                let number = sent % due_times.len();
                self.connections[number].send(requests, number, 1)?;
                due_times[number].push_back(next);
                (sent, next, is_sending) = (sent + 1, next + interval, !is_over());
            }
            self.wait(&mut events, last_event, next.saturating_duration_since(Instant::now()))?;
            for event in &events {
                let (connection, due) =
                    (&mut self.connections[event.token().0], &mut due_times[event.token().0]);
                connection.write()?;
                connection.read(&mut buffer)?;
                last_event = Instant::now();
                for due in due.drain(..due.len() - connection.replies.outstanding()) {
                    self.latency.saturating_record((last_event - due).as_nanos() as u64);
                    answered += 1;
                }
            }
        }
        Ok(Run { operations: sent as u64, elapsed: started.elapsed() })
    }

    fn wait(&mut self, events: &mut Events, last_event: Instant, longest: Duration) -> Result<()> {
        match self.poll.poll(events, Some(if self.spins { Duration::ZERO } else { longest })) {
            Err(error) if error.kind() == ErrorKind::Interrupted => {}
            polled => polled?,
        }
        ensure!(!events.is_empty() || last_event.elapsed() < PATIENCE, "the server is silent");
        Ok(())
    }
}

impl Connection {
    fn send(&mut self, requests: &mut Requests, team: usize, count: usize) -> Result<usize> {
        self.requests.drain(..std::mem::take(&mut self.written));
        let count = requests.append(count, team, &mut self.requests);
        self.replies.expect(count);
        self.write()?;
        Ok(count)
    }

    fn write(&mut self) -> Result<()> {
        let mut write_all = || {
            while self.written < self.requests.len() {
                self.written += self.wire.write(&self.requests[self.written..])?;
            }
            self.wire.flush()
        };
        match write_all() {
            Err(error) if error.kind() == ErrorKind::WouldBlock => Ok(()),
            written => Ok(written?),
        }
    }

    fn read(&mut self, buffer: &mut [u8]) -> Result<()> {
        while !self.replies.is_done() {
            match self.wire.read(buffer) {
                Err(error) if error.kind() == ErrorKind::WouldBlock => break,
                Ok(0) => bail!("the server closed a connection"),
                count => self.replies.feed(&buffer[..count?])?,
            }
        }
        Ok(())
    }
}
