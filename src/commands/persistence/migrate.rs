//! `MIGRATE`. As in Redis, the keys stay locked until the target has answered or time is up.

use std::io;
use std::net::{TcpStream, ToSocketAddrs};
use std::time::Duration;

use larder_resp::{Client, Value};

use crate::commands::prelude::*;
use crate::commands::table::Find;
use crate::persist::rdb::payload;

const MOVED: KeyFlags = RW | ACCESS | DELETE;
const KEY_AT: usize = 3;
const OPTIONS_AT: usize = 6;

pub const FAMILY: Family = Family {
    group: "generic",
    categories: category::KEYSPACE | category::DANGEROUS,
    commands: &[Command::write("migrate", -6, migrate)
        .keys(KeySpec::at(KEY_AT, MOVED))
        .keys(KeySpec::after("KEYS", -2, MOVED | INCOMPLETE).finding(Find::Range { last: -1, step: 1, limit: 0 }))
        .key_finder(find_keys)
        .tips(UNREPEATABLE)
        .doc(
            "host port <key|\"\"> db timeout [COPY] [REPLACE] [AUTH password|AUTH2 user password] [KEYS key...]",
            "Move keys to another server.",
        )],
};

const UNWRITABLE: CommandError = error("IOERR error or timeout writing to target instance");
const UNREADABLE: CommandError = error("IOERR error or timeout reading to target instance");

fn find_keys(args: &Args) -> Vec<(usize, KeyFlags)> {
    let mut at = OPTIONS_AT;
    while let Some(word) = args.try_get(at) {
        match &word.to_ascii_uppercase()[..] {
            b"KEYS" if args.get(KEY_AT).is_empty() => {
                return (at + 1..args.len()).map(|at| (at, MOVED)).collect();
            }
            b"KEYS" => return Vec::new(),
            b"AUTH" => at += 2,
            b"AUTH2" => at += 3,
            _ => at += 1,
        }
    }
    vec![(KEY_AT, MOVED)]
}

struct Plan<'a> {
    copies: bool,
    replaces: bool,
    credentials: Vec<&'a [u8]>,
    keys: Vec<Key<'a>>,
}

fn plan<'a>(args: &mut Args<'a>) -> Outcome<Plan<'a>> {
    let mut plan = Plan {
        copies: false,
        replaces: false,
        credentials: Vec::new(),
        keys: vec![args.key_at(KEY_AT)],
    };
    while let Some(keyword) = args.keyword() {
        match keyword.upper() {
            b"COPY" => plan.copies = true,
            b"REPLACE" => plan.replaces = true,
            b"AUTH" => plan.credentials = vec![b"AUTH", args.bytes()?],
            b"AUTH2" => plan.credentials = vec![b"AUTH", args.bytes()?, args.bytes()?],
            b"KEYS" if args.get(KEY_AT).is_empty() => plan.keys = args.rest_as_keys().collect(),
            b"KEYS" => {
                return Err(error(
                    "ERR When using MIGRATE KEYS option, the key argument must be set to the empty string",
                ));
            }
            _ => return Err(SYNTAX),
        }
    }
    Ok(plan)
}

fn connect(host: &[u8], port: &[u8], timeout: Duration) -> io::Result<Client> {
    let port = String::from_utf8_lossy(port).parse().map_err(io::Error::other)?;
    let mut addresses = (&*String::from_utf8_lossy(host), port).to_socket_addrs()?;
    let stream = addresses.find_map(|address| TcpStream::connect_timeout(&address, timeout).ok());
    let stream = stream.ok_or(io::ErrorKind::NotConnected)?;
    stream.set_nodelay(true)?;
    stream.set_read_timeout(Some(timeout))?;
    stream.set_write_timeout(Some(timeout))?;
    Ok(Client::new(stream))
}

/// Reads the target's next reply, and gives the error that passes on a refusal.
fn refusal(target: &mut Client) -> Outcome<Option<CommandError>> {
    Ok(match target.receive().map_err(|_| UNREADABLE)? {
        Value::Error(text) => Some(CommandError::quoting(
            "ERR Target instance replied with error: ",
            text.as_ref(),
            "",
        )),
        _ => None,
    })
}

fn migrate(cx: &mut Context, args: &mut Args) -> Outcome {
    let (host, port, _key, db, timeout) =
        (args.bytes()?, args.bytes()?, args.bytes()?, args.bytes()?, args.bytes()?);
    let mut plan = plan(args)?;
    let millis = larder_resp::parse_int(timeout).ok_or(NOT_INTEGER)?;
    larder_resp::parse_int(db).ok_or(NOT_INTEGER)?;
    plan.keys.retain(|&key| cx.db.lookup(key, Lookup::Read).is_some());
    if plan.keys.is_empty() {
        cx.reply.status("NOKEY");
        return Ok(());
    }
    let timeout = Duration::from_millis(if millis > 0 { millis as u64 } else { 1000 });
    let mut target = connect(host, port, timeout).map_err(|_| UNWRITABLE)?;
    // No key is sent until it is certain to land in the right database.
    for request in
        [&plan.credentials[..], &[b"SELECT", db]].into_iter().filter(|request| !request.is_empty())
    {
        target.send(request);
        target.flush().map_err(|_| UNWRITABLE)?;
        refusal(&mut target)?.map_or(Ok(()), Err)?;
    }
    let mut deletion = vec![&b"DEL"[..]];
    let outcome = transfer(cx, &plan, &mut target, &mut deletion);
    if deletion.len() > 1 {
        cx.db.log(&deletion);
    }
    outcome?;
    cx.reply.ok();
    Ok(())
}

/// Sends the keys, and deletes those that the target took, adding their names to `deleted`.
fn transfer<'a>(
    cx: &mut Context,
    plan: &Plan<'a>,
    target: &mut Client,
    deleted: &mut Vec<&'a [u8]>,
) -> Outcome {
    let now = cx.db.now();
    for &key in &plan.keys {
        let item = cx.db.lookup(key, Lookup::Silent).ok_or(NO_SUCH_KEY)?;
        let ttl =
            item.deadline().map_or(0, |deadline| deadline.saturating_sub(now).max(1)).to_string();
        let words = [
            b"RESTORE",
            key.bytes,
            ttl.as_bytes(),
            &payload::dump(&item.value(), &cx.config),
            b"REPLACE",
        ];
        target.send(&words[..4 + usize::from(plan.replaces)]);
    }
    target.flush().map_err(|_| UNWRITABLE)?;
    let mut first_refusal = None;
    for &key in &plan.keys {
        match refusal(target)? {
            Some(refusal) => _ = first_refusal.get_or_insert(refusal),
            None if !plan.copies && cx.db.remove(key, Event::DEL) => deleted.push(key.bytes),
            None => {}
        }
    }
    first_refusal.map_or(Ok(()), Err)
}

#[cfg(test)]
mod tests {
    use larder_resp::Client;

    use crate::Server;
    use crate::testing::transcript;

    #[test]
    fn only_keys_that_the_target_took_are_deleted() {
        let target = Server::builder().set("requirepass", "secret").start().unwrap();
        let text = r#"
            MSET a 1 b 2 c 3                              => OK
            PEXPIRE b 90000                               => 1
            MIGRATE TARGET nothing 0 9000                 => NOKEY
            MIGRATE TARGET a 0 9000                       => (error) ERR Target instance replied with error: NOAUTH*
            MIGRATE TARGET a 0 9000 KEYS b                => (error) ERR When using MIGRATE KEYS*
            MIGRATE TARGET a 3 9000 COPY AUTH secret      => OK
            MIGRATE TARGET "" 3 9000 AUTH secret KEYS a b => (error) ERR Target instance replied with error: BUSYKEY*
            KEYS *                                        => unordered ["a", "c"]
            MIGRATE TARGET a 3 9000 REPLACE AUTH2 default secret => OK
            KEYS *                                        => ["c"]
        "#;
        transcript(&text.replace("TARGET", &format!("127.0.0.1 {}", target.port())));
        let mut client = Client::connect(("127.0.0.1", target.port())).unwrap();
        let replies = [["AUTH", "secret"], ["SELECT", "3"], ["TTL", "a"], ["TTL", "b"]]
            .map(|words| client.call(words).unwrap().as_int());
        assert!(matches!(replies[2..], [Some(-1), Some(1..=90)]));
    }
}
