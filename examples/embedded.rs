//! A server inside a test: `cargo run --example embedded`. Any Redis client can take `server.url()`.

use std::time::Duration;

use larder::{Fault, Server};
use larder_resp::{Client, Value};

fn main() -> Result<(), Box<dyn std::error::Error>> {
    let server = Server::start()?;
    let mut client = Client::connect((server.host(), server.port()))?;

    client.call(["SET", "session", "ann", "EX", "3600"])?;
    server.advance_clock(Duration::from_secs(3601))?;
    assert_eq!(client.call(["GET", "session"])?, Value::Null);

    server.add_fault(Fault::error("LOADING not yet").command("INCR").times(1))?;
    assert_eq!(client.call(["INCR", "visits"])?, Value::Error("LOADING not yet".into()));
    assert_eq!(client.call(["INCR", "visits"])?, Value::Int(1));

    println!("{} let an hour pass and failed once", server.url());
    Ok(())
}
