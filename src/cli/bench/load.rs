//! The load generator: one thread, a closed loop, one write and one read for each batch.

use std::io::{ErrorKind, Read, Write};
use std::net::SocketAddr;
use std::time::{Duration, Instant};

use anyhow::{Result, bail, ensure};
use hdrhistogram::Histogram;
use mio::net::TcpStream;
use mio::{Events, Interest, Poll, Token};

use super::process::PATIENCE;
use super::replies::ReplyCounter;
use super::requests::Requests;

/// Connections to one server, each with one batch of requests in flight.
pub struct Load {
    poll: Poll,
    connections: Vec<Connection>,
    /// A client with a core of its own never sleeps, so the server never pays for waking it.
    spins: bool,
    /// Nanoseconds from sending a batch to its last reply, over all runs.
    pub latency: Histogram<u64>,
}

/// What one run got done.
pub struct Run {
    pub operations: u64,
    pub elapsed: Duration,
}

struct Connection {
    stream: TcpStream,
    batch: Vec<u8>,
    written: usize,
    sent_at: Instant,
    replies: ReplyCounter,
}

impl Load {
    pub fn connect(address: SocketAddr, clients: usize, spins: bool) -> Result<Load> {
        let poll = Poll::new()?;
        let connect = |number| {
            let stream = std::net::TcpStream::connect(address)?;
            stream.set_nodelay(true)?;
            stream.set_nonblocking(true)?;
            let mut stream = TcpStream::from_std(stream);
            let interest = Interest::READABLE | Interest::WRITABLE;
            poll.registry().register(&mut stream, Token(number), interest)?;
            let (sent_at, replies) = (Instant::now(), ReplyCounter::default());
            Ok(Connection { stream, batch: Vec::new(), written: 0, sent_at, replies })
        };
        let connections = (0..clients).map(connect).collect::<Result<_>>()?;
        let latency = Histogram::new_with_max(PATIENCE.as_nanos() as u64, 3)?;
        Ok(Load { poll, connections, spins, latency })
    }

    /// Sends batches of `pipeline` requests until they or the time run out, and awaits every reply.
    pub fn run(&mut self, requests: &mut Requests, pipeline: usize, time: Duration) -> Result<Run> {
        let started = Instant::now();
        let (mut operations, mut in_flight, mut last_event) = (0, 0, started);
        for connection in &mut self.connections {
            let count = connection.send_batch(requests, pipeline)?;
            operations += count;
            in_flight += usize::from(count > 0);
        }
        let mut events = Events::with_capacity(self.connections.len());
        let mut buffer = vec![0; 256 * 1024];
        let timeout = if self.spins { Duration::ZERO } else { PATIENCE };
        while in_flight > 0 {
            match self.poll.poll(&mut events, Some(timeout)) {
                Err(error) if error.kind() == ErrorKind::Interrupted => continue,
                polled => polled?,
            }
            ensure!(!events.is_empty() || last_event.elapsed() < PATIENCE, "the server is silent");
            for event in &events {
                let connection = &mut self.connections[event.token().0];
                connection.write()?;
                if !event.is_readable() || !connection.read(&mut buffer)? {
                    continue;
                }
                last_event = Instant::now();
                self.latency.saturating_record((last_event - connection.sent_at).as_nanos() as u64);
                let wanted = if last_event - started < time { pipeline } else { 0 };
                let count = connection.send_batch(requests, wanted)?;
                operations += count;
                in_flight -= usize::from(count == 0);
            }
        }
        Ok(Run { operations: operations as u64, elapsed: started.elapsed() })
    }

    /// Sends all of a sweep.
    pub fn fill(&mut self, mut requests: Requests) -> Result<Run> {
        self.run(&mut requests, 64, Duration::MAX)
    }
}

impl Connection {
    fn send_batch(&mut self, requests: &mut Requests, pipeline: usize) -> Result<usize> {
        self.batch.clear();
        let count = requests.append(pipeline, &mut self.batch);
        self.replies.expect(count);
        (self.written, self.sent_at) = (0, Instant::now());
        self.write()?;
        Ok(count)
    }

    fn write(&mut self) -> Result<()> {
        while self.written < self.batch.len() {
            match self.stream.write(&self.batch[self.written..]) {
                Err(error) if error.kind() == ErrorKind::WouldBlock => break,
                written => self.written += written?,
            }
        }
        Ok(())
    }

    /// Tells whether this read completed the batch.
    fn read(&mut self, buffer: &mut [u8]) -> Result<bool> {
        loop {
            match self.stream.read(buffer) {
                Err(error) if error.kind() == ErrorKind::WouldBlock => return Ok(false),
                Ok(0) => bail!("the server closed a connection"),
                count => self.replies.feed(&buffer[..count?])?,
            }
            if self.replies.is_done() {
                return Ok(true);
            }
        }
    }
}
