//! Cache-aside with a lease, on the redis crate: `cargo run --example cached`.

use redis::{Connection, cmd};

type Result<T> = std::result::Result<T, Box<dyn std::error::Error>>;

fn cached(
    client: &mut Connection,
    key: &str,
    seconds: u64,
    load: impl FnOnce() -> Result<String>,
) -> Result<String> {
    let (value, token): (Option<String>, Option<String>) =
        cmd("CACHE.GET").arg(key).query(client)?;
    let lease = (key, token.unwrap_or_default());
    if let Some(value) = value {
        return Ok(value);
    }
    let fresh = load().inspect_err(|_| _ = cmd("CACHE.RELEASE").arg(&lease).exec(client))?;
    cmd("CACHE.SET").arg(&lease).arg((&fresh, "EX", seconds, "JITTER", 10)).exec(client)?;
    Ok(fresh)
}

fn main() -> Result<()> {
    let server = larder::Server::start()?;
    let client = &mut redis::Client::open(server.url())?.get_connection()?;
    assert!(cached(client, "row", 60, || Err("the origin is down".into())).is_err());
    assert_eq!(cached(client, "row", 60, || Ok("first".into()))?, "first");
    assert_eq!(cached(client, "row", 60, || Ok("second".into()))?, "first");
    Ok(())
}
