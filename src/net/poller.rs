//! Tells a worker which of its sockets have work.
//!
//! Every socket starts on mio. One that keeps sending short requests moves to an io_uring, where
//! the kernel allows one, which saves it a system call for each read. It moves back when much comes
//! at once, since reading in place copies less and lets TCP hold back a client that is too fast.
//! It also moves back when its receive ends for any other reason, so that closed and broken
//! sockets are dealt with in one place. The ring waits for mio's events as well.

use std::io::{self, ErrorKind};
use std::mem;
use std::os::fd::{AsRawFd, RawFd};
use std::time::Duration;

use mio::unix::SourceFd;
use mio::{Events, Interest, Poll, Token};
use socket2::Socket;

use super::listeners::LISTENER;
use super::ring::Ring;

/// A socket with more than this to read at once belongs on mio.
const BULK_BYTES: usize = 16 * 1024;

/// Short reads in a row after which a socket moves to the ring: for the first time, and again.
const FIRST_PROBATION: u8 = 3;
const LATER_PROBATION: u8 = 32;

/// Names one receive on the ring: the slot, and above it a serial number, as slots are reused.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) struct Ticket(pub u64);

/// What the ring has done.
#[cfg_attr(not(target_os = "linux"), expect(dead_code))]
pub(super) enum Completion<'b> {
    Received(Ticket, &'b [u8]),
    Ended(Ticket),
    Sent {
        place: usize,
        sent: io::Result<usize>,
    },
    /// mio has events.
    Polled,
}

/// Who reads a socket.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Reader {
    /// The worker, for so many more short reads.
    Worker {
        probation: u8,
    },
    Ring {
        ticket: Ticket,
        is_cancelled: bool,
    },
}

/// What is known of one socket. Events come only on edges, so each flag stays set until a read or
/// write has found that it no longer holds.
pub(super) struct Watch {
    descriptor: RawFd,
    reader: Reader,
    /// What mio has been asked to report.
    interest: Option<Interest>,
    /// Received by the ring, and not yet taken.
    arrived: Vec<u8>,
    socket_may_have_input: bool,
    /// The peer has closed its side, which only a further read reports.
    is_hanging_up: bool,
    pub may_write: bool,
}

impl Watch {
    pub fn is_on_ring(&self) -> bool {
        matches!(self.reader, Reader::Ring { .. })
    }

    pub fn may_read(&self) -> bool {
        !self.arrived.is_empty() || (self.socket_may_have_input && !self.is_on_ring())
    }

    /// Reads once into the spare capacity of `buffer`, which [`may_read`](Self::may_read) must
    /// allow. The end of the input is an error.
    #[inline]
    pub fn read(&mut self, socket: &Socket, buffer: &mut Vec<u8>) -> io::Result<usize> {
        let room = buffer.capacity() - buffer.len();
        if !self.arrived.is_empty() {
            let (taken, rest) = self.arrived.split_at(room.min(self.arrived.len()));
            buffer.extend_from_slice(taken);
            let len = taken.len();
            self.arrived = rest.to_vec();
            return Ok(len);
        }
        let outcome = socket.recv(buffer.spare_capacity_mut());
        match outcome {
            Ok(0) => return Err(ErrorKind::UnexpectedEof.into()),
            Ok(len) => {
                // SAFETY: `recv` has written this many bytes of the spare capacity.
                unsafe { buffer.set_len(buffer.len() + len) };
                // A short read has drained the socket, which saves asking again.
                self.socket_may_have_input = len == room || self.is_hanging_up;
                if let Reader::Worker { probation } = &mut self.reader {
                    let is_short = len <= BULK_BYTES / 2;
                    *probation =
                        if is_short { probation.saturating_sub(1) } else { LATER_PROBATION };
                }
            }
            Err(ref error) => self.socket_may_have_input = error.kind() != ErrorKind::WouldBlock,
        }
        outcome
    }
}

/// What has been reported, and not yet passed on to the worker.
#[derive(Default)]
struct News {
    /// One for each of the worker's slots.
    watches: Vec<Option<Watch>>,
    woken: Vec<usize>,
    overflowing: Vec<Ticket>,
    has_events: bool,
}

impl News {
    #[inline]
    fn note(&mut self, completion: Completion) {
        let (ticket, bytes) = match completion {
            Completion::Received(ticket, bytes) => (ticket, Some(bytes)),
            Completion::Ended(ticket) => (ticket, None),
            Completion::Polled => return self.has_events = true,
            Completion::Sent { .. } => return,
        };
        let slot = ticket.0 as u32 as usize;
        let Some(watch) = &mut self.watches[slot] else { return };
        match (&mut watch.reader, bytes) {
            (Reader::Ring { ticket: own, is_cancelled }, Some(bytes)) if *own == ticket => {
                watch.arrived.extend_from_slice(bytes);
                if watch.arrived.len() > BULK_BYTES && !mem::replace(is_cancelled, true) {
                    self.overflowing.push(ticket);
                }
            }
            (Reader::Ring { ticket: own, .. }, None) if *own == ticket => {
                watch.reader = Reader::Worker { probation: LATER_PROBATION };
                watch.socket_may_have_input = true;
            }
            _ => return,
        }
        self.woken.push(slot);
    }
}

pub(super) struct Poller {
    /// Made when a socket first needs it. It goes before `poll`, whose descriptor it uses.
    ring: Option<Ring>,
    may_make_ring: bool,
    poll: Poll,
    events: Events,
    news: News,
    tickets: u32,
}

impl Poller {
    pub fn new(poll: Poll, may_use_ring: bool) -> Self {
        let (events, news) = (Events::with_capacity(1024), News::default());
        Self { ring: None, may_make_ring: may_use_ring, poll, events, news, tickets: 0 }
    }

    /// Starts to watch a socket, from the next [`update`](Self::update) on.
    pub fn add(&mut self, slot: usize, socket: &Socket) {
        let watches = &mut self.news.watches;
        watches.resize_with(watches.len().max(slot + 1), || None);
        watches[slot] = Some(Watch {
            descriptor: socket.as_raw_fd(),
            reader: Reader::Worker { probation: FIRST_PROBATION },
            interest: None,
            arrived: Vec::new(),
            socket_may_have_input: false,
            is_hanging_up: false,
            may_write: true,
        });
    }

    /// Forgets a socket that is about to be closed.
    pub fn remove(&mut self, slot: usize) {
        let reader = self.news.watches[slot].take().map(|watch| watch.reader);
        if let (Some(Reader::Ring { ticket, .. }), Some(ring)) = (reader, &mut self.ring) {
            ring.cancel(ticket);
        }
    }

    #[inline]
    pub fn watch(&mut self, slot: usize) -> &mut Watch {
        self.news.watches[slot].as_mut().expect("a connection is watched")
    }

    /// Arranges to hear of a socket's input, and of room in it while that is lacking.
    #[inline]
    pub fn update(&mut self, slot: usize) -> io::Result<()> {
        if self.watch(slot).reader == (Reader::Worker { probation: 0 }) {
            self.move_to_ring(slot);
        }
        let watch = self.watch(slot);
        let wanted = match (watch.is_on_ring(), watch.may_write) {
            (true, true) => None,
            (true, false) => Some(Interest::WRITABLE),
            (false, true) => Some(Interest::READABLE),
            (false, false) => Some(Interest::READABLE | Interest::WRITABLE),
        };
        let (old, descriptor) = (mem::replace(&mut watch.interest, wanted), watch.descriptor);
        let (registry, source) = (self.poll.registry(), &mut SourceFd(&descriptor));
        match wanted {
            _ if wanted == old => Ok(()),
            Some(interest) if old.is_none() => registry.register(source, Token(slot), interest),
            Some(interest) => registry.reregister(source, Token(slot), interest),
            None => registry.deregister(source),
        }
    }

    fn move_to_ring(&mut self, slot: usize) {
        if mem::take(&mut self.may_make_ring) {
            self.ring = Ring::new().ok();
        }
        if let (Some(ring), Some(watch)) = (&mut self.ring, &mut self.news.watches[slot]) {
            // The top bit is the ring's own.
            self.tickets = (self.tickets + 1) % (1 << 31);
            let ticket = Ticket(u64::from(self.tickets) << 32 | slot as u64);
            ring.receive(watch.descriptor, ticket);
            watch.reader = Reader::Ring { ticket, is_cancelled: false };
        }
    }

    /// Waits for at most `timeout`, passes each slot that has work to `wake`, and tells whether a
    /// listener has. An interrupted wait reports nothing, and the next turn waits again.
    pub fn wait(&mut self, mut timeout: Duration, wake: impl FnMut(usize)) -> bool {
        let news = &mut self.news;
        if news.has_events || !news.woken.is_empty() {
            timeout = Duration::ZERO;
        }
        match self.ring.as_mut().filter(|ring| ring.is_receiving()) {
            Some(ring) => {
                news.overflowing.drain(..).for_each(|ticket| ring.cancel(ticket));
                ring.wait(self.poll.as_raw_fd(), mem::take(&mut timeout), |done| news.note(done));
            }
            None => news.has_events = true,
        }
        let mut may_accept = false;
        if mem::take(&mut news.has_events) {
            let _ = self.poll.poll(&mut self.events, Some(timeout));
            for event in &self.events {
                may_accept |= event.token() == LISTENER;
                if let Some(Some(watch)) = news.watches.get_mut(event.token().0) {
                    let is_hanging_up = event.is_read_closed() || event.is_error();
                    watch.socket_may_have_input |= event.is_readable() || is_hanging_up;
                    watch.may_write |= event.is_writable() || is_hanging_up;
                    watch.is_hanging_up |= is_hanging_up;
                    news.woken.push(event.token().0);
                }
            }
        }
        news.woken.drain(..).for_each(wake);
        may_accept
    }

    /// Whether [`send_all`](Self::send_all) does anything.
    #[inline]
    pub fn sends_in_batches(&self) -> bool {
        self.ring.is_some()
    }

    /// Sends on each socket what it takes without waiting, and passes on how much that was, with
    /// the send's place in the batch.
    pub fn send_all<'b>(
        &mut self,
        sends: impl Iterator<Item = (RawFd, &'b [u8])>,
        mut note_sent: impl FnMut(usize, io::Result<usize>),
    ) {
        let Some(ring) = &mut self.ring else { return };
        ring.send_all(sends, |completion| match completion {
            Completion::Sent { place, sent } => note_sent(place, sent),
            other => self.news.note(other),
        });
    }
}
