//! All that a server holds, as text that is equal for equal data on any server. The integration
//! tests include this file too.

use larder_resp::{Client, Value};

const DATABASES: u8 = 16;

/// What `XINFO STREAM FULL` says that a restart must keep.
const STREAM_FIELDS: &[&str] = &[
    "length",
    "last-generated-id",
    "max-deleted-entry-id",
    "entries-added",
    "entries",
    "groups",
    "name",
    "last-delivered-id",
    "pending",
    "consumers",
];

fn items(value: &Value) -> &[Value] {
    value.as_slice().unwrap_or_else(|| panic!("{value} is not an array"))
}

fn sorted(lines: impl Iterator<Item = String>) -> String {
    let mut lines: Vec<_> = lines.collect();
    lines.sort();
    lines.join(" ")
}

fn stream_state(info: &Value) -> String {
    let field = |pair: &[Value]| {
        let name = pair[0].as_str().filter(|name| STREAM_FIELDS.contains(name))?;
        Some(match name {
            "groups" | "consumers" => {
                format!("{name} [{}]", sorted(items(&pair[1]).iter().map(stream_state)))
            }
            _ => format!("{name} {}", pair[1]),
        })
    };
    sorted(items(info).chunks(2).filter_map(field))
}

fn describe_key(client: &mut Client, key: &[u8]) -> String {
    let mut call = |before: &str, after: &[&[u8]]| {
        let words: Vec<_> = before
            .split(' ')
            .map(str::as_bytes)
            .chain([key])
            .chain(after.iter().copied())
            .collect();
        client.call(words).unwrap()
    };
    let (kind, deadline) = (call("TYPE", &[]).to_string(), call("PEXPIRETIME", &[]));
    let value = match &*kind {
        "string" => call("GET", &[]).to_string(),
        "list" => call("LRANGE", &[b"0", b"-1"]).to_string(),
        "zset" => call("ZRANGE", &[b"0", b"-1", b"WITHSCORES"]).to_string(),
        "set" => sorted(items(&call("SMEMBERS", &[])).iter().map(Value::to_string)),
        "hash" => sorted(items(&call("HGETALL", &[])).chunks(2).map(|pair| {
            let deadline = call("HPEXPIRETIME", &[b"FIELDS", b"1", pair[0].as_bytes().unwrap()]);
            // Before 7.4, Redis lacks the command, as it does such deadlines.
            let deadline = deadline.as_slice().map_or(String::new(), |_| deadline.to_string());
            format!("{}={}{}", pair[0], pair[1], deadline.replace("[-1]", ""))
        })),
        _ => stream_state(&call("XINFO STREAM", &[b"FULL", b"COUNT", b"0"])),
    };
    format!("{} {kind} {deadline} {value}", key.escape_ascii())
}

/// One line for each key and each function library. The client must speak RESP2, and is left in
/// database 0.
pub fn describe(client: &mut Client) -> String {
    let libraries = client.call(["FUNCTION", "LIST", "WITHCODE"]).unwrap();
    let mut lines: Vec<_> = items(&libraries)
        .iter()
        .map(|library| format!("library {}\n", items(library).last().unwrap()))
        .collect();
    for db in (0..DATABASES).rev() {
        client.call(["SELECT", &db.to_string()]).unwrap();
        for key in items(&client.call(["KEYS", "*"]).unwrap()) {
            lines.push(format!("{db} {}\n", describe_key(client, key.as_bytes().unwrap())));
        }
    }
    lines.sort();
    lines.concat()
}

/// Fails with the first line that differs.
#[track_caller]
pub fn assert_same(found: &str, expected: &str) {
    found.lines().zip(expected.lines()).for_each(|(found, expected)| assert_eq!(found, expected));
    assert_eq!(found.lines().count(), expected.lines().count());
}
