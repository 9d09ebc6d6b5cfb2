//! Redis's `tls-*` directives, in rustls's terms.

use std::fmt::Display;
use std::io;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use rustls::crypto::{CryptoProvider, ring};
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer};
use rustls::server::{NoServerSessionStorage, ServerSessionMemoryCache, WebPkiClientVerifier};
use rustls::sign::{CertifiedKey, SingleCertAndKey};
use rustls::{
    InconsistentKeys, RootCertStore, ServerConfig, SupportedCipherSuite, SupportedProtocolVersion,
    version,
};

use crate::config::{ClientCertificates, Config};

fn in_file(path: &Path, cause: impl Display) -> io::Error {
    io::Error::other(format!("{}: {cause}", path.display()))
}

fn required(config: &Config, name: &str, path: &Option<PathBuf>) -> io::Result<PathBuf> {
    path.as_ref()
        .map(|path| config.dir.join(path))
        .ok_or_else(|| io::Error::other(format!("No {name} configured")))
}

fn certificates(path: &Path) -> io::Result<Vec<CertificateDer<'static>>> {
    CertificateDer::pem_file_iter(path)
        .and_then(Iterator::collect)
        .map_err(|cause| in_file(path, cause))
}

pub(super) fn identity(config: &Config, provider: &CryptoProvider) -> io::Result<CertifiedKey> {
    let (chain, key) = (
        required(config, "tls-cert-file", &config.tls_cert_file)?,
        required(config, "tls-key-file", &config.tls_key_file)?,
    );
    let secret = PrivateKeyDer::from_pem_file(&key).map_err(|cause| in_file(&key, cause))?;
    let identity = CertifiedKey::new(
        certificates(&chain)?,
        provider.key_provider.load_private_key(secret).map_err(|cause| in_file(&key, cause))?,
    );
    match identity.keys_match() {
        Err(
            cause @ (rustls::Error::InconsistentKeys(InconsistentKeys::KeyMismatch)
            | rustls::Error::NoCertificatesPresented),
        ) => Err(in_file(&chain, cause)),
        // Whether an old-style certificate will do is for the clients to say.
        _ => Ok(identity),
    }
}

pub(super) fn authorities(config: &Config) -> io::Result<RootCertStore> {
    let mut roots = RootCertStore::empty();
    if let Some(path) = &config.tls_ca_cert_file {
        roots.add_parsable_certificates(certificates(&config.dir.join(path))?);
    }
    if let Some(folder) = &config.tls_ca_cert_dir {
        for file in config.dir.join(folder).read_dir().map_err(|cause| in_file(folder, cause))? {
            roots.add_parsable_certificates(certificates(&file?.path()).unwrap_or_default());
        }
    }
    if roots.is_empty() {
        return Err(io::Error::other(
            "Either tls-ca-cert-file or tls-ca-cert-dir must hold a certificate when tls-auth-clients or tls-replication is on",
        ));
    }
    Ok(roots)
}

/// Versions before 1.2 may be named, and are never offered.
pub(super) fn versions(config: &Config) -> io::Result<Vec<&'static SupportedProtocolVersion>> {
    let names = String::from_utf8_lossy(&config.tls_protocols).to_lowercase();
    let named = names.split_whitespace().filter_map(|name| match name {
        "tlsv1" | "tlsv1.1" => None,
        "tlsv1.2" => Some(Ok(&version::TLS12)),
        "tlsv1.3" => Some(Ok(&version::TLS13)),
        _ => Some(Err(io::Error::other(format!("Invalid tls-protocols: '{name}'")))),
    });
    if names.is_empty() { Ok(rustls::DEFAULT_VERSIONS.to_vec()) } else { named.collect() }
}

/// Whether an OpenSSL cipher list allows a suite. Every suite here is a strong one, so OpenSSL's
/// broad classes allow them all, and its names for weak ones exclude none.
fn is_listed(suite: &SupportedCipherSuite, config: &Config) -> bool {
    let (name, is_modern) = (suite.suite().as_str().unwrap_or_default(), suite.tls13().is_some());
    let list = String::from_utf8_lossy(if is_modern {
        &config.tls_ciphersuites
    } else {
        &config.tls_ciphers
    });
    let name = match is_modern {
        true => name.replace("TLS13_", "TLS_"),
        false => name
            .replace("TLS_", "")
            .replace("WITH_", "")
            .replace("AES_", "AES")
            .replace("1305_SHA256", "1305")
            .replace('_', "-"),
    };
    let has = |wanted: &str| list.split([':', ',', ' ']).any(|word| word == wanted);
    list.is_empty()
        || (["DEFAULT", "ALL", "HIGH", &name].into_iter().any(has) && !has(&format!("!{name}")))
}

pub(super) fn provider(config: &Config) -> Arc<CryptoProvider> {
    #[allow(deprecated, reason = "ring has no post-quantum key exchange, but builds in seconds")]
    let mut provider = ring::default_provider();
    provider.cipher_suites.retain(|suite| is_listed(suite, config));
    Arc::new(provider)
}

pub(super) fn server_config(config: &Config) -> io::Result<ServerConfig> {
    let provider = provider(config);
    let verifier = match config.tls_auth_clients {
        ClientCertificates::No => WebPkiClientVerifier::no_client_auth(),
        mode => {
            let builder = WebPkiClientVerifier::builder_with_provider(
                authorities(config)?.into(),
                provider.clone(),
            );
            (if mode == ClientCertificates::Optional {
                builder.allow_unauthenticated()
            } else {
                builder
            })
            .build()
            .map_err(io::Error::other)?
        }
    };
    let mut settings = ServerConfig::builder_with_provider(provider.clone())
        .with_protocol_versions(&versions(config)?)
        .map_err(io::Error::other)?
        .with_client_cert_verifier(verifier)
        .with_cert_resolver(Arc::new(SingleCertAndKey::from(identity(config, &provider)?)));
    settings.ignore_client_order = config.tls_prefer_server_ciphers;
    settings.session_storage = match config.tls_session_caching {
        // The cache sets its room aside at once, so a size without limit gets the default.
        true => ServerSessionMemoryCache::new(
            Some(config.tls_session_cache_size)
                .filter(|size| (1..1 << 20).contains(size))
                .unwrap_or(20_480),
        ),
        false => Arc::new(NoServerSessionStorage {}),
    };
    Ok(settings)
}
