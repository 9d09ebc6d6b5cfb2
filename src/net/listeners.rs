//! The listening sockets.

use std::fs;
use std::io::{self, ErrorKind};
use std::net::{SocketAddr, ToSocketAddrs};
use std::os::fd::AsRawFd;
use std::os::unix::fs::{FileTypeExt, PermissionsExt};
use std::os::unix::net::UnixStream;
use std::path::{Path, PathBuf};

use mio::unix::SourceFd;
use mio::{Interest, Registry, Token};
use parking_lot::Mutex;
use socket2::{Domain, SockAddr, Socket, Type};

use super::stream::{Stream, set_tcp_options};
use super::tls::Acceptor;
use crate::config::{Config, ListenAddress, SetError};

/// Every listener reports under this token.
pub(super) const LISTENER: Token = Token(usize::MAX - 1);

#[derive(Debug, thiserror::Error)]
#[error("Failed listening on {address}: {source}")]
pub struct ListenError {
    address: String,
    source: io::Error,
}

/// The sockets that one worker accepts from.
pub struct Listeners {
    registry: Registry,
    /// Each with its TLS settings, if it is for TLS.
    tcp: Mutex<Vec<(Socket, Option<Acceptor>)>>,
    unix: Option<(Socket, PathBuf)>,
}

fn acceptor(config: &Config) -> Result<Option<Acceptor>, ListenError> {
    let failed = |source| ListenError { address: format!("TLS port {}", config.tls_port), source };
    (config.tls_port != 0).then(|| Acceptor::new(config).map_err(failed)).transpose()
}

#[cfg(target_os = "linux")]
fn accept_nonblocking(listener: &Socket) -> io::Result<(Socket, SockAddr)> {
    listener.accept4(libc::SOCK_CLOEXEC | libc::SOCK_NONBLOCK)
}

#[cfg(not(target_os = "linux"))]
fn accept_nonblocking(listener: &Socket) -> io::Result<(Socket, SockAddr)> {
    let (socket, remote) = listener.accept()?;
    socket.set_nonblocking(true).map(|()| (socket, remote))
}

pub(super) fn bind_tcp(host: &str, port: u16) -> io::Result<Socket> {
    let address: SocketAddr = (host, port)
        .to_socket_addrs()?
        .min_by_key(SocketAddr::is_ipv6)
        .ok_or(ErrorKind::AddrNotAvailable)?;
    let socket = Socket::new(Domain::for_address(address), Type::STREAM, None)?;
    socket.set_reuse_address(true)?;
    if address.is_ipv6() {
        socket.set_only_v6(true)?;
    }
    socket.bind(&address.into())?;
    Ok(socket)
}

/// Opens a socket for each address of `bind`, but for optional ones that are unavailable.
pub(super) fn on_each_address(
    config: &Config,
    port: u16,
    open: impl Fn(&str) -> io::Result<Socket>,
) -> Result<Vec<Socket>, ListenError> {
    let mut sockets = Vec::new();
    for ListenAddress { host, optional } in config.listen_addresses() {
        match open(&host) {
            Ok(socket) => sockets.push(socket),
            Err(error) if optional && error.kind() != ErrorKind::AddrInUse => {}
            Err(source) => {
                return Err(ListenError { address: format!("{host} port {port}"), source });
            }
        }
    }
    Ok(sockets)
}

impl Listeners {
    /// With `any_port`, listens on a port that the system chooses, and notes it in `config`.
    pub(super) fn open(
        config: &mut Config,
        any_port: bool,
        registry: &Registry,
    ) -> Result<Self, ListenError> {
        let registry = registry
            .try_clone()
            .map_err(|source| ListenError { address: "anything".into(), source })?;
        let mut listeners = Self { registry, tcp: Mutex::default(), unix: None };
        if any_port {
            // The first address alone, since the port may be taken on the others.
            let address = config
                .listen_addresses()
                .into_iter()
                .next()
                .map_or("127.0.0.1".into(), |address| address.host);
            let failed = |source| ListenError { address: address.clone(), source };
            let socket = listeners.listen_tcp(&address, 0, config).map_err(failed)?;
            config.port =
                socket.local_addr().map_err(failed)?.as_socket().map_or(0, |local| local.port());
            listeners.tcp.get_mut().push((socket, None));
        }
        let others = listeners.listen_on_all(config, if any_port { 0 } else { config.port })?;
        listeners.tcp.get_mut().extend(others);
        if let Some(path) = &config.unixsocket {
            let path = config.dir.join(path);
            let socket = listeners
                .listen_unix(&path, config)
                .map_err(|source| ListenError { address: path.display().to_string(), source })?;
            listeners.unix = Some((socket, path));
        }
        if listeners.unix.is_none() && listeners.tcp.get_mut().is_empty() {
            return Err(ListenError {
                address: "anything".into(),
                source: io::Error::other("Configured to not listen anywhere"),
            });
        }
        Ok(listeners)
    }

    /// Listens on `plain_port` and on the TLS port, unless they are 0.
    fn listen_on_all(
        &self,
        config: &Config,
        plain_port: u16,
    ) -> Result<Vec<(Socket, Option<Acceptor>)>, ListenError> {
        let (mut sockets, tls) = (Vec::new(), acceptor(config)?);
        for (port, tls) in
            [(plain_port, None), (config.tls_port, tls)].into_iter().filter(|&(port, _)| port != 0)
        {
            let opened = on_each_address(config, port, |host| self.listen_tcp(host, port, config))?;
            sockets.extend(opened.into_iter().map(|socket| (socket, tls.clone())));
        }
        Ok(sockets)
    }

    fn listen_tcp(&self, host: &str, port: u16, config: &Config) -> io::Result<Socket> {
        let socket = bind_tcp(host, port)?;
        set_tcp_options(&socket, config)?;
        self.start(socket, config)
    }

    fn listen_unix(&self, path: &Path, config: &Config) -> io::Result<Socket> {
        // Only a socket that a dead server left behind is removed, never a file or a live socket.
        if fs::symlink_metadata(path).is_ok_and(|file| file.file_type().is_socket())
            && UnixStream::connect(path).is_err()
        {
            fs::remove_file(path)?;
        }
        let socket = Socket::new(Domain::UNIX, Type::STREAM, None)?;
        socket.bind(&SockAddr::unix(path)?)?;
        if config.unixsocketperm != 0 {
            fs::set_permissions(path, fs::Permissions::from_mode(config.unixsocketperm))?;
        }
        self.start(socket, config)
    }

    fn start(&self, socket: Socket, config: &Config) -> io::Result<Socket> {
        socket.listen(config.tcp_backlog as i32)?;
        socket.set_nonblocking(true)?;
        self.registry.register(&mut SourceFd(&socket.as_raw_fd()), LISTENER, Interest::READABLE)?;
        Ok(socket)
    }

    /// Follows a change of ports, addresses or TLS settings, or keeps to the old ones if that fails.
    pub fn reconfigure(
        &self,
        old: &Config,
        new: &Config,
        reloads_tls: bool,
    ) -> Result<(), SetError> {
        let refused = |name: &str, reason: String| SetError::Refused { name: name.into(), reason };
        let mut tcp = self.tcp.lock();
        if old.tcp_keepalive != new.tcp_keepalive {
            let outcome = tcp.iter().try_for_each(|(socket, _)| set_tcp_options(socket, new));
            outcome.map_err(|error| refused("tcp-keepalive", error.to_string()))?;
        }
        if reloads_tls {
            let tls = acceptor(new).map_err(|error| {
                refused(
                    "tls-cert-file",
                    format!("Unable to update TLS configuration: {}", error.source),
                )
            })?;
            if tls.is_some() {
                tcp.iter_mut()
                    .filter(|(_, old)| old.is_some())
                    .for_each(|(_, old)| old.clone_from(&tls));
            }
        }
        let (name, reason) = match () {
            () if old.port != new.port => ("port", "Unable to listen on this port"),
            () if old.tls_port != new.tls_port => ("tls-port", "Unable to listen on this port"),
            () if old.bind != new.bind => ("bind", "Failed to bind to specified addresses."),
            () => return Ok(()),
        };
        tcp.clear();
        let outcome = self.listen_on_all(new, new.port).map(|sockets| *tcp = sockets);
        outcome.map_err(|_| {
            *tcp = self.listen_on_all(old, old.port).unwrap_or_default();
            refused(name, reason.into())
        })
    }

    /// The next waiting connection, if any.
    pub(super) fn accept(&self) -> io::Result<Option<(Stream, SockAddr)>> {
        let tcp = self.tcp.lock();
        for (listener, tls) in tcp
            .iter()
            .map(|(socket, tls)| (socket, tls.as_ref()))
            .chain(self.unix.iter().map(|(socket, _)| (socket, None)))
        {
            match accept_nonblocking(listener) {
                Ok((socket, remote)) => {
                    return Ok(Some((
                        Stream { socket, tls: tls.map(Acceptor::accept).transpose()? },
                        remote,
                    )));
                }
                Err(error) if error.kind() == ErrorKind::WouldBlock => {}
                Err(error) => return Err(error),
            }
        }
        Ok(None)
    }

    /// Stops listening, and removes the Unix socket.
    pub fn close(&self) {
        self.tcp.lock().clear();
        if let Some((_, path)) = &self.unix {
            let _ = fs::remove_file(path);
        }
    }
}
