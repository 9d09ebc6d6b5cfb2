//! TLS, with certificates made for the test.

use std::net::{TcpListener, TcpStream};
use std::sync::Arc;

use larder_resp::Client;
use rcgen::{BasicConstraints, CertificateParams, CertifiedIssuer, DnType, IsCa, KeyPair};
use rustls::{ClientConfig, ClientConnection, RootCertStore, StreamOwned};

use crate::wire::{Line, PATIENCE, start};

fn authority() -> CertifiedIssuer<'static, KeyPair> {
    let mut parameters = CertificateParams::default();
    parameters.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
    CertifiedIssuer::self_signed(parameters, KeyPair::generate().unwrap()).unwrap()
}

fn issue(authority: &CertifiedIssuer<KeyPair>, name: &str) -> (rcgen::Certificate, KeyPair) {
    let (mut parameters, key) =
        (CertificateParams::new([name.into()]).unwrap(), KeyPair::generate().unwrap());
    parameters.distinguished_name.push(DnType::CommonName, name);
    (parameters.signed_by(&key, authority).unwrap(), key)
}

#[test]
fn only_a_trusted_certificate_gets_in_and_it_may_name_the_user() {
    let (trusted, folder) = (authority(), tempfile::tempdir().unwrap());
    let (certificate, key) = issue(&trusted, "localhost");
    for (name, text) in [
        ("ca.pem", trusted.pem()),
        ("server.pem", certificate.pem()),
        ("key.pem", key.serialize_pem()),
    ] {
        std::fs::write(folder.path().join(name), text).unwrap();
    }
    let server = start(&[
        ("dir", folder.path().to_str().unwrap()),
        ("tls-ca-cert-file", "ca.pem"),
        ("tls-cert-file", "server.pem"),
        ("tls-key-file", "key.pem"),
        ("tls-auth-clients-user", "CN"),
    ]);
    let mut plain = Line::to(&server);
    plain.ask("ACL SETUSER ann on ~* +@all");
    // Another test may take a port between its being found free and its use.
    let mut free_ports = std::iter::repeat_with(|| {
        TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap().port()
    });
    let port = free_ports
        .by_ref()
        .take(20)
        .find(|port| plain.ask(format!("CONFIG SET tls-port {port}")).as_str() == Some("OK"))
        .unwrap();
    assert!(
        plain
            .ask("CONFIG SET tls-key-file ca.pem")
            .to_string()
            .contains("Unable to update TLS configuration")
    );

    let connect = |identity: Option<(rcgen::Certificate, KeyPair)>| {
        let mut roots = RootCertStore::empty();
        roots.add(trusted.der().clone()).unwrap();
        #[allow(deprecated, reason = "ring is the only provider that is built")]
        let builder = ClientConfig::builder().with_root_certificates(roots);
        let settings = match identity {
            Some((certificate, key)) => {
                builder.with_client_auth_cert(vec![certificate.into()], key.into()).unwrap()
            }
            None => builder.with_no_client_auth(),
        };
        let socket = TcpStream::connect(("127.0.0.1", port)).unwrap();
        socket.set_read_timeout(Some(PATIENCE)).unwrap();
        Client::new(StreamOwned::new(
            ClientConnection::new(Arc::new(settings), "localhost".try_into().unwrap()).unwrap(),
            socket,
        ))
    };
    assert!(connect(None).call(["PING"]).is_err());
    assert!(connect(Some(issue(&authority(), "ann"))).call(["PING"]).is_err());

    let (mut ann, value) = (connect(Some(issue(&trusted, "ann"))), "0123456789".repeat(500_000));
    assert_eq!(ann.call(["ACL", "WHOAMI"]).unwrap().as_str(), Some("ann"));
    ann.call(["SET", "k", &value]).unwrap();
    assert!(ann.call(["GET", "k"]).unwrap().as_str() == Some(&value));
}

#[test]
fn a_replica_follows_its_master_over_tls() {
    let (trusted, folder) = (authority(), tempfile::tempdir().unwrap());
    let (certificate, key) = issue(&trusted, "any-name");
    for (name, text) in [
        ("ca.pem", trusted.pem()),
        ("own.pem", certificate.pem()),
        ("key.pem", key.serialize_pem()),
    ] {
        std::fs::write(folder.path().join(name), text).unwrap();
    }
    let servers = [(); 2].map(|()| {
        start(&[
            ("dir", folder.path().to_str().unwrap()),
            ("tls-ca-cert-file", "ca.pem"),
            ("tls-cert-file", "own.pem"),
            ("tls-key-file", "key.pem"),
            ("tls-replication", "yes"),
        ])
    });
    let [mut master, mut replica] = servers.each_ref().map(Line::to);
    let port = (0..20)
        .map(|_| TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap().port())
        .find(|port| master.ask(format!("CONFIG SET tls-port {port}")).as_str() == Some("OK"))
        .unwrap();
    replica.ask(format!("REPLICAOF 127.0.0.1 {port}"));
    master.ask("SET k v");
    assert_eq!(master.ask("WAIT 1 0").as_int(), Some(1));
    assert_eq!(replica.ask("GET k").as_str(), Some("v"));
}
