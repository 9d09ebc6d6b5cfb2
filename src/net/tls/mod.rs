//! TLS on top of a non-blocking socket.

mod client;
mod settings;

use std::io::{self, Read, Write};
use std::sync::Arc;

use rustls::{ServerConfig, ServerConnection};
use socket2::Socket;

pub use self::client::connect;
use crate::config::Config;

/// With the one record that may be left over from the last read, this fits a worker's buffer.
const READ_BYTES: usize = 32 * 1024;

/// What new TLS connections start from.
#[derive(Clone)]
pub struct Acceptor(Arc<ServerConfig>);

impl Acceptor {
    /// Reads the certificates and the key.
    pub fn new(config: &Config) -> io::Result<Self> {
        settings::server_config(config).map(|settings| Self(Arc::new(settings)))
    }

    pub fn accept(&self) -> io::Result<Layer> {
        ServerConnection::new(self.0.clone())
            .map(|connection| Layer(Box::new(connection)))
            .map_err(io::Error::other)
    }
}

pub struct Layer(Box<ServerConnection>);

impl Layer {
    /// Decrypts what one call of `receive` gives, adds that to `plain`, and tells its length.
    pub fn read(
        &mut self,
        receive: impl FnOnce(&mut Vec<u8>) -> io::Result<usize>,
        plain: &mut Vec<u8>,
    ) -> io::Result<usize> {
        let (mut encrypted, start) = (Vec::with_capacity(READ_BYTES), plain.len());
        receive(&mut encrypted)?;
        let mut rest = &encrypted[..];
        // After the peer's closing alert, nothing more is taken.
        while !rest.is_empty() && self.0.read_tls(&mut rest)? > 0 {
            let state = self.0.process_new_packets().map_err(io::Error::other)?;
            let len = plain.len();
            plain.resize(len + state.plaintext_bytes_to_read(), 0);
            self.0.reader().read_exact(&mut plain[len..])?;
        }
        Ok(plain.len() - start)
    }

    /// Encrypts as much as there is room for, and tells how much that was.
    pub fn encrypt(&mut self, chunks: &[io::IoSlice]) -> io::Result<usize> {
        self.0.writer().write_vectored(chunks)
    }

    pub fn has_unsent(&self) -> bool {
        self.0.wants_write()
    }

    pub fn send(&mut self, mut socket: &Socket) -> io::Result<usize> {
        self.0.write_tls(&mut socket)
    }

    /// Says goodbye, if the socket has room for that.
    pub fn close(&mut self, socket: &Socket) {
        self.0.send_close_notify();
        let _ = self.send(socket);
    }

    pub fn is_handshaking(&self) -> bool {
        self.0.is_handshaking()
    }

    /// The common name in the client's certificate, which has been verified.
    pub fn common_name(&self) -> Option<Vec<u8>> {
        const COMMON_NAME: &[u8] = b"\x06\x03\x55\x04\x03";
        let certificate =
            webpki::EndEntityCert::try_from(self.0.peer_certificates()?.first()?).ok()?;
        let mut attributes = contents(certificate.subject()).flat_map(contents);
        attributes
            .find_map(|attribute| contents(attribute.strip_prefix(COMMON_NAME)?).next())
            .map(<[u8]>::to_vec)
    }
}

/// What each of a run of DER values holds.
fn contents(mut der: &[u8]) -> impl Iterator<Item = &[u8]> {
    std::iter::from_fn(move || {
        let content;
        (content, der) = match *der {
            [_, len @ 0..=0x7f, ref rest @ ..] | [_, 0x81, len, ref rest @ ..] => {
                rest.split_at_checked(len.into())?
            }
            [_, 0x82, high, low, ref rest @ ..] => {
                rest.split_at_checked(u16::from_be_bytes([high, low]).into())?
            }
            _ => return None,
        };
        Some(content)
    })
}
