//! The public API: a server inside a test.

use std::net::TcpStream;
use std::os::unix::net::UnixStream;
use std::path::PathBuf;
use std::time::{Duration, UNIX_EPOCH};

use larder::{Fault, Server};
use larder_resp::Client;

fn call(server: &Server, line: &str) -> String {
    let mut client = Client::connect((server.host(), server.port())).unwrap();
    client.call(line.split(' ').collect::<Vec<_>>()).unwrap().to_string()
}

fn data_folder(server: &Server) -> PathBuf {
    call(server, "CONFIG GET dir").split('"').nth(3).unwrap().into()
}

#[test]
fn servers_share_neither_data_nor_clocks_nor_faults() {
    let (one, other) = (Server::start().unwrap(), Server::start().unwrap());
    for server in [&one, &other] {
        assert_eq!(call(server, "SET key v NX EX 1000"), "OK");
    }
    one.advance_clock(Duration::from_secs(1001)).unwrap();
    one.add_fault(Fault::error("NOPE").times(2)).unwrap();
    assert_eq!(call(&other, "DBSIZE"), "1");
    assert_eq!(call(&one, "DBSIZE"), "(error) NOPE");
    assert_eq!(one.faults(), [Fault::error("NOPE").times(1)]);
    one.clear_faults();
    assert_eq!(call(&one, "DBSIZE"), "0");
}

#[test]
fn a_restart_keeps_the_port_the_clock_and_what_was_to_be_saved() {
    for (name, value, ttl) in
        [("appendonly", "yes", "60"), ("save", "900 1", "60"), ("save", "", "-2")]
    {
        let mut server = Server::builder().set(name, value).start().unwrap();
        let url = server.url();
        server.freeze_clock().unwrap();
        server.set_clock(UNIX_EPOCH + Duration::from_secs(1_000_000)).unwrap();
        call(&server, "SET key v EX 60");
        server.restart().unwrap();
        assert_eq!((server.url(), call(&server, "TTL key")), (url, ttl.into()), "{name} {value}");
    }
}

#[test]
fn a_given_folder_outlives_the_server() {
    let folder = tempfile::tempdir().unwrap();
    let builder = Server::builder().dir(&folder).set("appendonly", "yes");
    call(&builder.clone().start().unwrap(), "SET key v");
    assert_eq!(call(&builder.start().unwrap(), "GET key"), "\"v\"");
}

#[test]
fn files_appear_only_when_asked_for_and_go_with_the_server() {
    let server = Server::start().unwrap();
    let folder = data_folder(&server);
    assert!(!folder.exists());
    assert_eq!(call(&server, "SAVE"), "OK");
    assert!(folder.join("dump.rdb").exists());
    let mut client = Client::new(TcpStream::connect((server.host(), server.port())).unwrap());
    drop(server);
    assert!(!folder.exists());
    assert!(client.call(["PING"]).is_err());
}

#[test]
fn the_builder_takes_any_line_and_names_a_bad_one() {
    let builder =
        Server::builder().set("rename-command", "KEYS \"\"").set("user", "ann on >secret +@all");
    let server = builder.set("port", "0").start().unwrap();
    assert!(call(&server, "KEYS *").contains("unknown command"));
    assert_eq!(call(&server, "AUTH ann secret"), "OK");

    let error = Server::builder().set("maxclient", "1").start().err().unwrap();
    assert!(error.to_string().contains("did you mean 'maxclients'"), "{error}");
}

#[test]
fn the_url_names_the_socket_when_tcp_is_off() {
    let folder = tempfile::tempdir().unwrap();
    let server = Server::builder()
        .dir(&folder)
        .set("port", "0")
        .set("unixsocket", "socket")
        .start()
        .unwrap();
    let socket = UnixStream::connect(server.url().strip_prefix("unix://").unwrap()).unwrap();
    assert_eq!(Client::new(socket).call(["PING"]).unwrap().to_string(), "PONG");
}

#[test]
fn controls_need_test_mode() {
    let server = Server::builder().set("test-mode", "no").start().unwrap();
    assert!(server.freeze_clock().unwrap_err().to_string().contains("test-mode"));
    assert!(server.add_fault(Fault::drop()).is_err());
}
