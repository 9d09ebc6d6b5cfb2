//! A replica's blocking connection to its master.

use std::io::{self, ErrorKind, Read, Write};
use std::net::{TcpStream, ToSocketAddrs};
use std::os::fd::AsRawFd;
use std::time::{Duration, Instant};

use larder_resp::encode_request;

use super::{Follower, LinkError, broken};
use crate::clients::Endpoints;
use crate::commands::Address;
use crate::config::Config;
use crate::net::{Duplex, tls};

/// How long a read waits before the link looks at anything else.
const PATIENCE: Duration = Duration::from_millis(50);
/// A change of role, or a stop, waits this long at most for a connection attempt.
const CONNECT_TIMEOUT: Duration = Duration::from_secs(2);
const READ_BYTES: usize = 128 << 10;
const MAX_LINE_BYTES: usize = 4096;

pub(super) struct Wire {
    stream: Box<dyn Duplex>,
    /// The socket under `stream`, and its read timeout if that is shorter than usual.
    socket: TcpStream,
    haste: Option<Duration>,
    pub endpoints: Endpoints,
    /// Received, and not yet used.
    pub input: Vec<u8>,
    buffer: Box<[u8]>,
    pub heard_at: Instant,
}

impl Wire {
    pub fn connect(Address { host, port }: &Address, config: &Config) -> io::Result<Self> {
        let mut socket = Err(ErrorKind::AddrNotAvailable.into());
        for address in (host.as_str(), *port).to_socket_addrs()? {
            socket = socket
                .or_else(|_: io::Error| TcpStream::connect_timeout(&address, CONNECT_TIMEOUT));
        }
        let socket = socket?;
        socket.set_nodelay(true)?;
        socket.set_write_timeout(Some(CONNECT_TIMEOUT))?;
        socket.set_read_timeout(Some(CONNECT_TIMEOUT))?;
        let endpoints = Endpoints {
            remote: socket.peer_addr()?.to_string(),
            local: socket.local_addr()?.to_string(),
            descriptor: socket.as_raw_fd(),
            ..Endpoints::default()
        };
        let stream: Box<dyn Duplex> = match config.tls_replication {
            true => tls::connect(config, host, socket.try_clone()?)?,
            false => Box::new(socket.try_clone()?),
        };
        socket.set_read_timeout(Some(PATIENCE))?;
        let buffer = vec![0; READ_BYTES].into();
        Ok(Self {
            stream,
            socket,
            haste: None,
            endpoints,
            input: Vec::new(),
            buffer,
            heard_at: Instant::now(),
        })
    }

    /// Has reads wait only this long or, with `None`, as long as usual.
    pub fn hurry(&mut self, haste: Option<Duration>) -> io::Result<()> {
        if std::mem::replace(&mut self.haste, haste) != haste {
            self.socket.set_read_timeout(haste.or(Some(PATIENCE)))?;
        }
        Ok(())
    }

    pub fn write(&mut self, bytes: &[u8]) -> io::Result<()> {
        self.stream.write_all(bytes)?;
        self.stream.flush()
    }

    pub fn send(&mut self, words: &[impl AsRef<[u8]>]) -> io::Result<()> {
        let mut request = Vec::new();
        encode_request(&mut request, words);
        self.write(&request)
    }

    /// Waits a moment for more input, and tells whether any came.
    pub fn receive(&mut self, follower: &Follower) -> Result<bool, LinkError> {
        follower.check_term()?;
        match self.stream.read(&mut self.buffer) {
            Ok(0) => Err(broken("the master closed the connection")),
            Ok(len) => {
                self.input.extend_from_slice(&self.buffer[..len]);
                self.heard_at = Instant::now();
                Ok(true)
            }
            Err(error)
                if !matches!(error.kind(), ErrorKind::WouldBlock | ErrorKind::Interrupted) =>
            {
                Err(error.into())
            }
            Err(_)
                if self.heard_at.elapsed().as_secs()
                    >= follower.cx.server.config().repl_timeout =>
            {
                Err(broken("the master has been silent for repl-timeout"))
            }
            Err(_) => Ok(false),
        }
    }

    /// The next line with anything on it. A busy master sends empty ones to show that it lives.
    pub fn line(&mut self, follower: &Follower) -> Result<String, LinkError> {
        loop {
            match memchr::memchr(b'\n', &self.input) {
                Some(end) => {
                    let line = String::from_utf8_lossy(self.input[..end].trim_ascii()).into_owned();
                    self.input.drain(..=end);
                    if !line.is_empty() {
                        return Ok(line);
                    }
                }
                None if self.input.len() > MAX_LINE_BYTES => {
                    return Err(broken("the master's reply is too long"));
                }
                None => _ = self.receive(follower)?,
            }
        }
    }

    pub fn ask(
        &mut self,
        follower: &Follower,
        words: &[impl AsRef<[u8]>],
    ) -> Result<String, LinkError> {
        self.send(words)?;
        self.line(follower)
    }
}
