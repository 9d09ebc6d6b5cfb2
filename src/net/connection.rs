//! One client's socket, and what is known of its readiness.

use std::io::{self, ErrorKind, IoSlice, Read, Write};
use std::os::fd::AsRawFd;
use std::time::Duration;

use mio::unix::SourceFd;
use mio::{Interest, Registry, Token};
use socket2::{SockAddr, Socket, TcpKeepalive};

use crate::clients::Endpoints;
use crate::commands::Context;
use crate::config::Config;
use crate::session::Session;

/// How much one connection may send in one turn.
const MAX_BYTES_PER_TURN: usize = 1 << 20;
const MAX_CHUNKS_PER_WRITE: usize = 64;

/// Readies an accepted socket, and describes it.
pub(super) fn prepare(
    socket: &Socket,
    remote: &SockAddr,
    config: &Config,
) -> io::Result<Endpoints> {
    socket.set_nonblocking(true)?;
    let (descriptor, local) = (socket.as_raw_fd(), socket.local_addr()?);
    let (Some(remote), Some(local)) = (remote.as_socket(), local.as_socket()) else {
        let path = format!("{}:0", local.as_pathname().unwrap_or("".as_ref()).display());
        return Ok(Endpoints {
            remote: path.clone(),
            local: path,
            descriptor,
            is_unix: true,
            is_local: true,
        });
    };
    socket.set_tcp_nodelay(true)?;
    if config.tcp_keepalive > 0 {
        // Linux takes no more seconds than this.
        let seconds = config.tcp_keepalive.min(i16::MAX as u64);
        let interval = Duration::from_secs((seconds / 3).max(1));
        socket.set_tcp_keepalive(
            &TcpKeepalive::new()
                .with_time(Duration::from_secs(seconds))
                .with_interval(interval)
                .with_retries(3),
        )?;
    }
    let is_local = remote.ip().to_canonical().is_loopback();
    Ok(Endpoints {
        remote: remote.to_string(),
        local: local.to_string(),
        descriptor,
        is_unix: false,
        is_local,
    })
}

pub(super) struct Connection {
    socket: Socket,
    pub session: Session,
    /// Events come only on edges, so this stays set until a read has drained the socket.
    may_read: bool,
    /// The peer has closed its side, which only a further read reports.
    is_hanging_up: bool,
    has_read_all: bool,
    may_write: bool,
    /// Nothing more can be sent.
    is_broken: bool,
    awaits_writability: bool,
    /// The deadline under which the worker has a timer for this connection.
    pub timer: Option<u64>,
}

/// What has been reported of a socket.
#[derive(Clone, Copy, Default)]
pub(super) struct Readiness {
    pub readable: bool,
    pub writable: bool,
    pub hanging_up: bool,
}

impl Connection {
    pub fn new(socket: Socket, session: Session) -> Self {
        Self {
            socket,
            session,
            may_read: false,
            is_hanging_up: false,
            has_read_all: false,
            may_write: true,
            is_broken: false,
            awaits_writability: false,
            timer: None,
        }
    }

    pub fn register(&mut self, registry: &Registry, slot: usize) {
        if registry
            .register(&mut SourceFd(&self.socket.as_raw_fd()), Token(slot), Interest::READABLE)
            .is_err()
        {
            self.session.kill_soon();
        }
    }

    pub fn note(&mut self, readiness: Readiness) {
        self.may_read |= readiness.readable || readiness.hanging_up;
        self.may_write |= readiness.writable || readiness.hanging_up;
        self.is_hanging_up |= readiness.hanging_up;
    }

    fn should_read(&self) -> bool {
        self.may_read && !self.has_read_all && self.session.wants_input()
    }

    /// Reads once, if there may be anything to read.
    pub fn read<'b>(&mut self, buffer: &'b mut [u8]) -> &'b [u8] {
        if !self.should_read() {
            return &[];
        }
        match (&self.socket).read(buffer) {
            Ok(len @ 1..) => {
                // A short read has drained the socket, which saves asking again.
                self.may_read = len == buffer.len() || self.is_hanging_up;
                return &buffer[..len];
            }
            Err(error) if error.kind() == ErrorKind::WouldBlock => self.may_read = false,
            Err(error) if error.kind() == ErrorKind::Interrupted => {}
            Ok(0) | Err(_) => self.has_read_all = true,
        }
        &[]
    }

    /// Sends as much of the session's output as the socket and the turn allow.
    pub fn write(&mut self, cx: &Context) {
        let mut sent = 0;
        while self.should_write() && sent < MAX_BYTES_PER_TURN {
            let output = self.session.output();
            let written = match output.as_slice() {
                _ if self.is_broken => return self.session.discard_output(),
                Some(bytes) => (&self.socket).write(bytes),
                None => (&self.socket).write_vectored(
                    &output
                        .chunks()
                        .take(MAX_CHUNKS_PER_WRITE)
                        .map(IoSlice::new)
                        .collect::<Vec<_>>(),
                ),
            };
            match written {
                Ok(len) => {
                    self.session.note_sent(cx, len);
                    sent += len;
                }
                Err(error) if error.kind() == ErrorKind::WouldBlock => self.may_write = false,
                Err(error) => self.is_broken = error.kind() != ErrorKind::Interrupted,
            }
        }
    }

    fn should_write(&self) -> bool {
        self.may_write && !self.session.output().is_empty() && !self.session.is_over()
    }

    /// Asks to hear of room in the socket only while output is waiting for it.
    pub fn update_interest(&mut self, registry: &Registry, slot: usize) {
        if self.awaits_writability == self.may_write {
            self.awaits_writability = !self.may_write;
            let interest = if self.may_write {
                Interest::READABLE
            } else {
                Interest::READABLE | Interest::WRITABLE
            };
            self.is_broken |= registry
                .reregister(&mut SourceFd(&self.socket.as_raw_fd()), Token(slot), interest)
                .is_err();
        }
    }

    /// Whether another turn would get on with no further event.
    pub fn has_work(&self, cx: &Context) -> bool {
        self.should_read() || self.should_write() || self.session.is_runnable(cx)
    }

    /// A client that has closed its side still has its requests run and answered, unless they wait.
    pub fn is_over(&self, cx: &Context) -> bool {
        let is_spent = || {
            self.session.wait().is_some()
                || (self.session.output().is_empty() && !self.session.is_runnable(cx))
        };
        self.session.is_over() || (self.has_read_all && is_spent())
    }
}
