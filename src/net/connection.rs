//! Moves bytes between one client's socket and its session.

use std::io::{self, ErrorKind};
use std::os::fd::{AsRawFd, RawFd};

use super::poller::Watch;
use super::stream::Stream;
use super::tls::Layer;
use crate::commands::Context;
use crate::config::CertificateUser;
use crate::session::Session;

/// How much one connection may send in one turn.
const MAX_BYTES_PER_TURN: usize = 1 << 20;

pub(super) struct Connection {
    stream: Stream,
    pub session: Session,
    has_read_all: bool,
    /// Nothing more can be sent.
    is_broken: bool,
    /// The deadline under which the worker has a timer for this connection.
    pub timer: Option<u64>,
}

impl Connection {
    pub fn new(stream: Stream, session: Session) -> Self {
        Self { stream, session, has_read_all: false, is_broken: false, timer: None }
    }

    fn should_read(&self, watch: &Watch) -> bool {
        watch.may_read() && !self.has_read_all && self.session.wants_input()
    }

    /// Reads once, if there may be anything to read, and gives what the session has yet to see.
    pub fn read<'b>(
        &mut self,
        cx: &mut Context,
        watch: &mut Watch,
        buffer: &'b mut Vec<u8>,
    ) -> &'b [u8] {
        if !self.should_read(watch) {
            return &[];
        }
        let was_handshaking = self.stream.tls.as_ref().is_some_and(Layer::is_handshaking);
        buffer.clear();
        // What is decrypted may not fit the room that was left for it.
        let room = self.session.room_for_long_word().filter(|_| self.stream.tls.is_none());
        let is_in_place = room.is_some();
        match self.stream.read(watch, room.unwrap_or(buffer)) {
            Ok(len) if is_in_place => self.session.note_received(cx, len),
            Ok(_) => {
                if was_handshaking {
                    self.log_in_by_certificate(cx);
                }
                return buffer;
            }
            Err(error)
                if matches!(error.kind(), ErrorKind::WouldBlock | ErrorKind::Interrupted) => {}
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
    pub fn write(&mut self, cx: &Context, watch: &mut Watch) {
        let mut sent = 0;
        while self.should_write(watch) && sent < MAX_BYTES_PER_TURN {
            if self.is_broken {
                return self.session.discard_output();
            }
            let outcome = self.stream.write(self.session.output());
            sent += self.note_sent(cx, watch, outcome);
        }
    }

    /// Whether all that [`write`](Self::write) has to do is to send [`unsent`](Self::unsent).
    #[inline]
    pub fn has_plain_output(&self, watch: &Watch) -> bool {
        let is_plain = self.stream.tls.is_none() && self.session.output().as_slice().is_some();
        is_plain && self.should_write(watch) && !self.is_broken
    }

    /// The socket, and the output if that lies in one piece.
    #[inline]
    pub fn unsent(&self) -> (RawFd, &[u8]) {
        (self.stream.socket.as_raw_fd(), self.session.output().as_slice().unwrap_or_default())
    }

    /// Takes note of one send, and tells how much of the output that took.
    #[inline]
    pub fn note_sent(
        &mut self,
        cx: &Context,
        watch: &mut Watch,
        outcome: io::Result<usize>,
    ) -> usize {
        match outcome {
            Ok(0) => {}
            Ok(len) => {
                self.session.note_sent(cx, len);
                return len;
            }
            Err(error) if error.kind() == ErrorKind::WouldBlock => watch.may_write = false,
            Err(error) => self.is_broken = error.kind() != ErrorKind::Interrupted,
        }
        0
    }

    fn has_unsent(&self) -> bool {
        !self.session.output().is_empty() || (self.stream.has_unsent() && !self.is_broken)
    }

    fn should_write(&self, watch: &Watch) -> bool {
        watch.may_write && self.has_unsent() && !self.session.is_killed()
    }

    /// Whether another turn would get on with no further event.
    pub fn has_work(&self, cx: &Context, watch: &Watch) -> bool {
        self.should_read(watch) || self.should_write(watch) || self.session.is_runnable(cx)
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
