//! TLS towards a master.

use std::io;
use std::net::TcpStream;
use std::sync::Arc;

use rustls::client::danger::{HandshakeSignatureValid, ServerCertVerified, ServerCertVerifier};
use rustls::client::verify_server_cert_signed_by_trust_anchor;
use rustls::crypto::{self, WebPkiSupportedAlgorithms};
use rustls::pki_types::{CertificateDer, ServerName, UnixTime};
use rustls::server::ParsedCertificate;
use rustls::sign::SingleCertAndKey;
use rustls::{
    ClientConfig, ClientConnection, DigitallySignedStruct, Error, RootCertStore, SignatureScheme,
    StreamOwned,
};

use super::settings::{authorities, identity, provider, versions};
use crate::config::Config;
use crate::net::Duplex;

/// As in Redis, a master needs a certificate from a trusted authority, under any name: Sentinel
/// points replicas at bare addresses.
#[derive(Debug)]
struct AnyName(RootCertStore, WebPkiSupportedAlgorithms);

impl ServerCertVerifier for AnyName {
    fn verify_server_cert(
        &self,
        certificate: &CertificateDer,
        chain: &[CertificateDer],
        _: &ServerName,
        _: &[u8],
        now: UnixTime,
    ) -> Result<ServerCertVerified, Error> {
        let certificate = ParsedCertificate::try_from(certificate)?;
        verify_server_cert_signed_by_trust_anchor(&certificate, &self.0, chain, now, self.1.all)?;
        Ok(ServerCertVerified::assertion())
    }

    fn verify_tls12_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, Error> {
        crypto::verify_tls12_signature(message, certificate, signature, &self.1)
    }

    fn verify_tls13_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, Error> {
        crypto::verify_tls13_signature(message, certificate, signature, &self.1)
    }

    fn supported_verify_schemes(&self) -> Vec<SignatureScheme> {
        self.1.supported_schemes()
    }
}

/// Shakes hands over a blocking socket.
pub fn connect(config: &Config, host: &str, mut socket: TcpStream) -> io::Result<Box<dyn Duplex>> {
    let (provider, mut config) = (provider(config), config.clone());
    if config.tls_client_cert_file.is_some() {
        config.tls_cert_file = config.tls_client_cert_file.take();
        config.tls_key_file = config.tls_client_key_file.take();
    }
    let verifier = AnyName(authorities(&config)?, provider.signature_verification_algorithms);
    let settings = ClientConfig::builder_with_provider(provider.clone())
        .with_protocol_versions(&versions(&config)?)
        .map_err(io::Error::other)?
        .dangerous()
        .with_custom_certificate_verifier(Arc::new(verifier))
        .with_client_cert_resolver(Arc::new(SingleCertAndKey::from(identity(&config, &provider)?)));
    let name = ServerName::try_from(host.to_owned()).map_err(io::Error::other)?;
    let mut connection =
        ClientConnection::new(Arc::new(settings), name).map_err(io::Error::other)?;
    connection.complete_io(&mut socket)?;
    Ok(Box::new(StreamOwned::new(connection, socket)))
}
