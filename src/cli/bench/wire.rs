//! The ways to reach a server: TCP, a Unix socket or TLS.

use std::io::{Read, Write};
use std::net::{Ipv4Addr, SocketAddr, TcpListener, TcpStream};
use std::os::fd::{AsRawFd, RawFd};
use std::os::unix::net::UnixStream;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use anyhow::Result;
use rustls::{ClientConfig, ClientConnection, RootCertStore, StreamOwned};
use socket2::SockRef;

#[derive(Clone, Copy)]
pub enum Transport {
    Tcp,
    Unix,
    Tls,
}

/// Where a server listens.
#[derive(Clone)]
pub enum Target {
    Tcp(SocketAddr),
    Unix(PathBuf),
    Tls(SocketAddr, Arc<ClientConfig>),
}

pub trait Wire: Read + Write {}

impl<Stream: Read + Write> Wire for Stream {}

pub type Directives = Vec<(&'static str, String)>;

pub fn free_address() -> Result<SocketAddr> {
    Ok(TcpListener::bind((Ipv4Addr::LOCALHOST, 0))?.local_addr()?)
}

impl From<SocketAddr> for Target {
    fn from(address: SocketAddr) -> Target {
        Target::Tcp(address)
    }
}

impl Transport {
    /// Gives the directives that make a server listen so, with its files in `dir`, and where it
    /// then listens, unless that is its usual port.
    pub fn prepare(self, dir: &Path) -> Result<(Directives, Option<Target>)> {
        let path_of = |name| dir.join(name).display().to_string();
        Ok(match self {
            Transport::Tcp => (Vec::new(), None),
            Transport::Unix => {
                (vec![("unixsocket", path_of("socket"))], Some(Target::Unix(dir.join("socket"))))
            }
            Transport::Tls => {
                let identity = rcgen::generate_simple_self_signed(["localhost".into()])?;
                std::fs::write(dir.join("cert.pem"), identity.cert.pem())?;
                std::fs::write(dir.join("key.pem"), identity.signing_key.serialize_pem())?;
                let (mut roots, address) = (RootCertStore::empty(), free_address()?);
                roots.add(identity.cert.der().clone())?;
                #[expect(deprecated, reason = "the server uses ring too")]
                let provider = rustls::crypto::ring::default_provider();
                let config = ClientConfig::builder_with_provider(provider.into())
                    .with_safe_default_protocol_versions()?
                    .with_root_certificates(roots)
                    .with_no_client_auth();
                let directives = vec![
                    ("tls-port", address.port().to_string()),
                    ("tls-cert-file", path_of("cert.pem")),
                    ("tls-key-file", path_of("key.pem")),
                    ("tls-auth-clients", "no".into()),
                ];
                (directives, Some(Target::Tls(address, Arc::new(config))))
            }
        })
    }
}

impl Target {
    /// Opens a non-blocking connection.
    pub fn connect(&self) -> Result<(RawFd, Box<dyn Wire>)> {
        let connect_tcp = |address| {
            let stream = TcpStream::connect(address)?;
            stream.set_nodelay(true)?;
            // Closing resets it, or else churn would use up the ports.
            SockRef::from(&stream).set_linger(Some(Duration::ZERO))?;
            anyhow::Ok(stream)
        };
        Ok(match self {
            Target::Tcp(address) => {
                let stream = connect_tcp(address)?;
                stream.set_nonblocking(true)?;
                (stream.as_raw_fd(), Box::new(stream))
            }
            Target::Unix(path) => {
                let stream = UnixStream::connect(path)?;
                stream.set_nonblocking(true)?;
                (stream.as_raw_fd(), Box::new(stream))
            }
            Target::Tls(address, config) => {
                let mut stream = connect_tcp(address)?;
                let mut tls = ClientConnection::new(config.clone(), "localhost".try_into()?)?;
                tls.complete_io(&mut stream)?;
                stream.set_nonblocking(true)?;
                (stream.as_raw_fd(), Box::new(StreamOwned::new(tls, stream)))
            }
        })
    }
}
