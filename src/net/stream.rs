//! A client's non-blocking socket, with or without TLS.

use std::io::{self, ErrorKind, IoSlice, Write};
use std::os::fd::AsRawFd;
use std::time::Duration;

use larder_resp::Reply;
use socket2::{SockAddr, Socket, TcpKeepalive};

use super::poller::Watch;
use super::tls::Layer;
use crate::clients::Endpoints;
use crate::config::Config;

const MAX_CHUNKS_PER_WRITE: usize = 64;

pub(super) fn set_tcp_options(socket: &Socket, config: &Config) -> io::Result<()> {
    socket.set_tcp_nodelay(true)?;
    if config.tcp_keepalive == 0 {
        return socket.set_keepalive(false);
    }
    // Linux takes no more seconds than this.
    let seconds = config.tcp_keepalive.min(i16::MAX as u64);
    let (idle, interval) =
        (Duration::from_secs(seconds), Duration::from_secs((seconds / 3).max(1)));
    socket.set_tcp_keepalive(
        &TcpKeepalive::new().with_time(idle).with_interval(interval).with_retries(3),
    )
}

pub(super) struct Stream {
    pub socket: Socket,
    pub tls: Option<Layer>,
}

impl Stream {
    /// Readies an accepted socket, and describes it.
    pub fn prepare(&self, remote: &SockAddr, config: &Config) -> io::Result<Endpoints> {
        let socket = &self.socket;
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
        // Linux passes them on from the listener.
        if cfg!(not(target_os = "linux")) {
            set_tcp_options(socket, config)?;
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

    /// Reads once, and adds that to `buffer`. The end of the input is an error.
    #[inline]
    pub fn read(&mut self, watch: &mut Watch, buffer: &mut Vec<u8>) -> io::Result<usize> {
        match &mut self.tls {
            Some(tls) => tls.read(|encrypted| watch.read(&self.socket, encrypted), buffer),
            None => watch.read(&self.socket, buffer),
        }
    }

    /// Takes one step in sending, and tells how much of `output` it has taken over.
    #[inline]
    pub fn write(&mut self, output: &Reply) -> io::Result<usize> {
        let chunks =
            || output.chunks().take(MAX_CHUNKS_PER_WRITE).map(IoSlice::new).collect::<Vec<_>>();
        match (&mut self.tls, output.as_slice()) {
            (None, Some(bytes)) => (&self.socket).write(bytes),
            (None, None) => (&self.socket).write_vectored(&chunks()),
            (Some(tls), _) if tls.has_unsent() => tls.send(&self.socket).map(|_| 0),
            (Some(tls), _) if tls.is_handshaking() => Err(ErrorKind::NotConnected.into()),
            (Some(tls), _) => tls.encrypt(&chunks()),
        }
    }

    /// Whether it holds bytes that the socket has yet to take.
    #[inline]
    pub fn has_unsent(&self) -> bool {
        self.tls.as_ref().is_some_and(Layer::has_unsent)
    }
}

impl Drop for Stream {
    fn drop(&mut self) {
        if let Some(tls) = &mut self.tls {
            tls.close(&self.socket);
        }
    }
}
