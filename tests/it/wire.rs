//! Talking to a server in this process.

use std::net::TcpStream;
use std::time::{Duration, Instant};

use larder::Server;
use larder_resp::{Client, Value};

/// Only a failing test waits this long.
pub const PATIENCE: Duration = Duration::from_secs(30);

/// A server with four workers, and these directives.
pub fn start(directives: &[(&str, &str)]) -> Server {
    let builder = Server::builder().set("io-threads", "4").set("enable-debug-command", "yes");
    directives
        .iter()
        .fold(builder, |builder, (name, value)| builder.set(name, value))
        .start()
        .unwrap()
}

pub fn socket(server: &Server) -> TcpStream {
    let socket = TcpStream::connect(("127.0.0.1", server.port())).unwrap();
    socket.set_nodelay(true).unwrap();
    socket.set_read_timeout(Some(PATIENCE)).unwrap();
    socket.set_write_timeout(Some(PATIENCE)).unwrap();
    socket
}

/// A client whose requests are lines of words between spaces.
pub struct Line(pub Client);

impl Line {
    pub fn to(server: &Server) -> Self {
        Self(Client::new(socket(server)))
    }

    #[track_caller]
    pub fn ask(&mut self, line: impl AsRef<str>) -> Value {
        self.0.call(larder_resp::split_words(line.as_ref().as_bytes()).unwrap()).unwrap()
    }

    /// Sends all of `lines` before it reads, and gives the replies.
    pub fn pipeline(&mut self, lines: impl IntoIterator<Item = impl AsRef<str>>) -> Vec<Value> {
        let count = lines
            .into_iter()
            .map(|line| self.0.send(line.as_ref().split(' ').collect::<Vec<_>>()))
            .count();
        (0..count).map(|_| self.0.receive().unwrap()).collect()
    }

    #[track_caller]
    pub fn int(&mut self, line: impl AsRef<str>) -> i64 {
        number(&self.ask(line))
    }

    #[track_caller]
    pub fn info(&mut self, field: &str) -> i64 {
        let info = self.ask("INFO");
        let value = info
            .as_str()
            .unwrap()
            .lines()
            .find_map(|line| line.strip_prefix(field)?.strip_prefix(':'));
        value.unwrap().parse().unwrap()
    }
}

/// An integer, or a string that holds one.
#[track_caller]
pub fn number(value: &Value) -> i64 {
    value
        .as_int()
        .or_else(|| value.as_str()?.parse().ok())
        .unwrap_or_else(|| panic!("{value} is not a number"))
}

#[track_caller]
pub fn eventually(mut condition: impl FnMut() -> bool) {
    let started = Instant::now();
    while !condition() {
        assert!(started.elapsed() < PATIENCE, "the condition never held");
        std::thread::sleep(Duration::from_millis(5));
    }
}

/// Runs `work` on `count` connections at once, and gives each one's result.
pub fn together<R: Send>(
    server: &Server,
    count: usize,
    work: impl Fn(usize, &mut Line) -> R + Sync,
) -> Vec<R> {
    let work = &work;
    std::thread::scope(|scope| {
        let threads: Vec<_> = (0..count)
            .map(|index| scope.spawn(move || work(index, &mut Line::to(server))))
            .collect();
        threads.into_iter().map(|thread| thread.join().unwrap()).collect()
    })
}
