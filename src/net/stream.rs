//! A client's non-blocking socket, with or without TLS.

use std::io::{self, ErrorKind, IoSlice, Read, Write};

use larder_resp::Reply;
use socket2::Socket;

use super::tls::Layer;

const MAX_CHUNKS_PER_WRITE: usize = 64;

pub(super) struct Stream {
    pub socket: Socket,
    pub tls: Option<Layer>,
}

impl Stream {
    /// Reads once. Gives the length, and whether the socket may have more. The end is an error.
    #[inline]
    pub fn read(&mut self, buffer: &mut [u8]) -> io::Result<(usize, bool)> {
        match &mut self.tls {
            Some(tls) => tls.read(&self.socket, buffer),
            // A short read has drained the socket, which saves asking again.
            None => match (&self.socket).read(buffer)? {
                0 => Err(ErrorKind::UnexpectedEof.into()),
                len => Ok((len, len == buffer.len())),
            },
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
