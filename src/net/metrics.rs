//! The HTTP endpoint on `metrics-port`: one request for each connection.

use std::io;
use std::sync::Arc;
use std::time::Duration;

use socket2::Socket;
use tokio::io::{AsyncBufReadExt, AsyncReadExt, AsyncWriteExt, BufReader};
use tokio::net::{TcpListener, TcpStream};
use tokio::runtime::{self, Runtime};
use tokio::sync::Semaphore;
use tokio::time::{sleep, timeout};

use super::ListenError;
use super::listeners::{bind_tcp, on_each_address};
use crate::commands::{Context, Instance};
use crate::config::Config;

const MAX_CONNECTIONS: usize = 64;
const MAX_REQUEST_BYTES: u64 = 16 << 10;
const MAX_EXCHANGE_TIME: Duration = Duration::from_secs(10);

/// How soon a stop is noticed, and how soon a failed accept is tried again.
const PAUSE: Duration = Duration::from_millis(20);

pub struct MetricsEndpoint {
    listeners: Vec<TcpListener>,
    runtime: Runtime,
}

impl MetricsEndpoint {
    pub fn listen(config: &Config) -> Result<Vec<Socket>, ListenError> {
        on_each_address(config, config.metrics_port, |host| {
            let socket = bind_tcp(host, config.metrics_port)?;
            socket.listen(config.tcp_backlog as i32)?;
            socket.set_nonblocking(true)?;
            Ok(socket)
        })
    }

    pub fn new(sockets: Vec<Socket>) -> io::Result<Self> {
        let runtime = runtime::Builder::new_current_thread().enable_all().build()?;
        let listeners = {
            let _inside = runtime.enter();
            sockets.into_iter().map(|socket| TcpListener::from_std(socket.into())).collect()
        };
        io::Result::map(listeners, |listeners| Self { listeners, runtime })
    }

    /// Serves until the server stops.
    pub fn run(self, server: &Arc<Instance>) {
        for listener in self.listeners {
            self.runtime.spawn(accept(listener, server.clone()));
        }
        self.runtime.block_on(async {
            while !server.is_stopping() {
                sleep(PAUSE).await;
            }
        });
    }
}

async fn accept(listener: TcpListener, server: Arc<Instance>) {
    let places = Arc::new(Semaphore::new(MAX_CONNECTIONS));
    while let Ok(place) = places.clone().acquire_owned().await {
        let Ok((stream, remote)) = listener.accept().await else {
            sleep(PAUSE).await;
            continue;
        };
        let (server, is_local) = (server.clone(), remote.ip().to_canonical().is_loopback());
        tokio::spawn(async move {
            let _ = timeout(MAX_EXCHANGE_TIME, exchange(stream, is_local, &server)).await;
            drop(place);
        });
    }
}

async fn exchange(mut stream: TcpStream, is_local: bool, server: &Instance) -> io::Result<()> {
    let mut lines = BufReader::new((&mut stream).take(MAX_REQUEST_BYTES)).split(b'\n');
    let request = lines.next_segment().await?.unwrap_or_default();
    // Closing with headers unread would reset the connection, and could lose the response.
    while lines.next_segment().await?.is_some_and(|line| !line.trim_ascii().is_empty()) {}
    stream.write_all(respond(&request, is_local, server).as_bytes()).await?;
    stream.shutdown().await
}

fn respond(request: &[u8], is_local: bool, server: &Instance) -> String {
    let mut cx = Context::new(server);
    let mut words = request.split(|byte| b" ?".contains(byte));
    let (method, path) = (words.next().unwrap_or_default(), words.next().unwrap_or_default());
    let (status, body) = match (method, path) {
        _ if !is_local && cx.is_protected() => ("403 Forbidden", "Protected mode is on.\n".into()),
        (b"GET" | b"HEAD", b"/metrics") => ("200 OK", cx.metrics()),
        (b"GET" | b"HEAD", _) => ("404 Not Found", "The metrics are at /metrics.\n".into()),
        _ => ("405 Method Not Allowed", String::new()),
    };
    format!(
        "HTTP/1.1 {status}\r\nContent-Type: text/plain; version=0.0.4; charset=utf-8\r\n\
         Content-Length: {}\r\nAllow: GET, HEAD\r\nConnection: close\r\n\r\n{}",
        body.len(),
        if method == b"HEAD" { "" } else { &body }
    )
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn protected_mode_keeps_other_machines_from_the_metrics() {
        let answer = |name, value, is_local| {
            let server = crate::Server::builder().set(name, value).start().unwrap();
            respond(b"GET /metrics HTTP/1.1", is_local, server.instance())
        };
        let refusal = answer("protected-mode", "yes", false);
        assert!(refusal.starts_with("HTTP/1.1 403") && !refusal.contains("larder_"), "{refusal}");
        assert!(answer("protected-mode", "yes", true).starts_with("HTTP/1.1 200"));
        assert!(answer("protected-mode", "no", false).starts_with("HTTP/1.1 200"));
        assert!(answer("requirepass", "secret", false).starts_with("HTTP/1.1 200"));
    }
}
