//! One client's socket, and what is known of its readiness.

use std::io::{self, ErrorKind};
use std::os::fd::AsRawFd;
use std::time::Duration;

use mio::unix::SourceFd;
use mio::{Interest, Registry, Token};
use socket2::{SockAddr, Socket, TcpKeepalive};

use super::stream::Stream;
use super::tls::Layer;
use crate::clients::Endpoints;
use crate::commands::Context;
use crate::config::{CertificateUser, Config};
use crate::session::Session;

/// How much one connection may send in one turn.
const MAX_BYTES_PER_TURN: usize = 1 << 20;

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
    stream: Stream,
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
    pub fn new(stream: Stream, session: Session) -> Self {
        Self {
            stream,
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
            .register(
                &mut SourceFd(&self.stream.socket.as_raw_fd()),
                Token(slot),
                Interest::READABLE,
            )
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
    pub fn read<'b>(&mut self, cx: &mut Context, buffer: &'b mut [u8]) -> &'b [u8] {
        if !self.should_read() {
            return &[];
        }
        let was_handshaking = self.stream.tls.as_ref().is_some_and(Layer::is_handshaking);
        match self.stream.read(buffer) {
            Ok((len, has_more)) => {
                self.may_read = has_more || self.is_hanging_up;
                if was_handshaking {
                    self.log_in_by_certificate(cx);
                }
                return &buffer[..len];
            }
            Err(error) if error.kind() == ErrorKind::WouldBlock => self.may_read = false,
            Err(error) if error.kind() == ErrorKind::Interrupted => {}
            Err(error) => {
                if was_handshaking {
                    cx.server
                        .log
                        .verbose(format_args!("Error accepting a client connection: {error}"));
                }
                self.has_read_all = true;
            }
        }
        &[]
    }

    fn log_in_by_certificate(&mut self, cx: &mut Context) {
        let established = self.stream.tls.as_ref().filter(|tls| !tls.is_handshaking());
        if cx.config.tls_auth_clients_user != CertificateUser::Off
            && let Some(name) = established.and_then(Layer::common_name)
        {
            self.session.log_in_by_certificate(cx, &name);
        }
    }

    /// Sends as much of the session's output as the socket and the turn allow.
    pub fn write(&mut self, cx: &Context) {
        let mut sent = 0;
        while self.should_write() && sent < MAX_BYTES_PER_TURN {
            if self.is_broken {
                return self.session.discard_output();
            }
            match self.stream.write(self.session.output()) {
                Ok(0) => {}
                Ok(len) => {
                    self.session.note_sent(cx, len);
                    sent += len;
                }
                Err(error) if error.kind() == ErrorKind::WouldBlock => self.may_write = false,
                Err(error) => self.is_broken = error.kind() != ErrorKind::Interrupted,
            }
        }
    }

    fn has_unsent(&self) -> bool {
        !self.session.output().is_empty() || (self.stream.has_unsent() && !self.is_broken)
    }

    fn should_write(&self) -> bool {
        self.may_write && self.has_unsent() && !self.session.is_killed()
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
                .reregister(&mut SourceFd(&self.stream.socket.as_raw_fd()), Token(slot), interest)
                .is_err();
        }
    }

    /// Whether another turn would get on with no further event.
    pub fn has_work(&self, cx: &Context) -> bool {
        self.should_read() || self.should_write() || self.session.is_runnable(cx)
    }

    /// A client that has closed its side still has its requests run and answered, unless they wait.
    pub fn is_over(&self, cx: &Context) -> bool {
        let has_no_requests =
            !self.session.wants_input() || (self.has_read_all && !self.session.is_runnable(cx));
        self.session.is_killed()
            || (self.has_read_all && self.session.wait().is_some())
            || (has_no_requests && !self.has_unsent())
    }
}
