//! Writing values as RDB, and reading them back.

use super::payload::{self, Refusal};
use super::*;
use crate::config::Config;
use crate::types::stream::{NodeLimits, Pending, StreamId};
use crate::types::{Stream, Value};

fn sealed(body: &[u8], version: u16) -> Vec<u8> {
    let checked = [body, &version.to_le_bytes()].concat();
    [&checked[..], &crc_fast::checksum(CRC, &checked).to_le_bytes()].concat()
}

fn restore(body: &[u8], version: u16) -> Result<Value, Refusal> {
    payload::restore(&sealed(body, version), &Config::default())
}

fn dumped(value: &Value) -> (Vec<u8>, u16) {
    let mut payload = payload::dump(value, &Config { rdbcompression: false, ..Config::default() });
    let trailer = payload.split_off(payload.len() - 10);
    (payload, u16::from_le_bytes([trailer[0], trailer[1]]))
}

/// `a`, then 7.
const ZIPLIST: &[u8] = b"\x10\x10\0\0\0\x0d\0\0\0\x02\0\0\x01a\x03\xf8\xff";
const LISTPACK: &[u8] = b"\x0c\x0c\0\0\0\x02\0\x81a\x02\x07\x01\xff";

fn stream(has_producer: bool, has_release: bool) -> Value {
    let mut stream = Stream::default();
    let id = |ms| StreamId { ms, seq: 9 - ms };
    for (ms, name) in (1..).zip(["a", "a", "b", "a"]) {
        stream.entries.append(
            id(ms),
            &[name, "value"],
            NodeLimits { max_bytes: 0, max_entries: 3 },
        );
    }
    stream.entries.delete(id(1));
    let mut group = stream.groups.create(b"group").unwrap();
    let owner = Some(group.add_consumer(b"ann", 5).0);
    group.set_pending(id(2), Pending { owner, delivered_at: 5, deliveries: 1 });
    group.set_pending(
        id(3),
        Pending { owner: owner.filter(|_| !has_release), delivered_at: 0, deliveries: 2 },
    );
    drop(group);
    has_producer.then(|| stream.producers.record(b"producer", b"message", id(4), 100));
    stream.into()
}

/// Bodies in the encodings that Larder reads but does not write, each with what it writes instead.
fn older_encodings() -> Vec<(Vec<u8>, Vec<u8>)> {
    let (list, deadline) = ([b"\x12\x01\x02", LISTPACK].concat(), (1u64 << 44).to_le_bytes());
    let triple =
        [&b"\x16\x16\0\0\0\x03\0\x81a\x02\x07\x01\xf4"[..], &deadline, b"\x09\xff"].concat();
    let expiring = [&b"\x19"[..], &deadline, &triple].concat();
    vec![
        (b"\x01\x02\x01a\xc0\x07".into(), list.clone()),
        ([b"\x0a", ZIPLIST].concat(), list.clone()),
        ([b"\x0e\x01", ZIPLIST].concat(), list),
        (b"\x02\x02\x01a\x017".into(), [b"\x14", LISTPACK].concat()),
        (b"\x03\x01\x01a\x017".into(), [b"\x11", LISTPACK].concat()),
        ([&b"\x05\x01\x01a"[..], &7f64.to_le_bytes()].concat(), [b"\x11", LISTPACK].concat()),
        ([b"\x0c", ZIPLIST].concat(), [b"\x11", LISTPACK].concat()),
        (b"\x04\x01\x01a\x017".into(), [b"\x10", LISTPACK].concat()),
        ([b"\x0d", ZIPLIST].concat(), [b"\x10", LISTPACK].concat()),
        ([&b"\x16\x01\x01a\x017"[..], &deadline].concat(), expiring.clone()),
        ([&b"\x18"[..], &deadline, b"\x01\x01\x01a\x017"].concat(), expiring),
    ]
}

#[test]
fn older_encodings_give_the_same_values() {
    for (old, new) in older_encodings() {
        assert_eq!(dumped(&restore(&old, VALKEY_VERSION).unwrap()).0, new, "kind {}", old[0]);
    }
}

#[test]
fn a_stream_takes_the_lowest_version_that_holds_it() {
    for (value, lowest) in
        [(stream(false, false), 11), (stream(true, false), 13), (stream(false, true), 14)]
    {
        let (body, version) = dumped(&value);
        assert_eq!(version, lowest);
        assert_eq!(dumped(&restore(&body, version).unwrap()).0, body);
    }
}

#[test]
fn impossible_values_are_refused() {
    for body in [
        &b"\x02\x02\x01a\x01a"[..],
        b"\x02\x00",
        b"\x03\x01\x01a\xfd",
        b"\x04\x02\x01a\x00\x01a\x00",
        b"\x1c\x00",
    ] {
        assert_eq!(restore(body, 11).err(), Some(Refusal::Malformed));
    }
    assert_eq!(restore(b"\x00\x00", NEWEST_VERSION + 1).err(), Some(Refusal::VersionOrChecksum));
}

#[test]
fn a_damaged_payload_is_refused_or_gives_a_value_that_can_be_saved_again() {
    let mut random = fastrand::Rng::with_seed(1);
    let mut bodies: Vec<_> = older_encodings().into_iter().flat_map(<[_; 2]>::from).collect();
    bodies.extend([
        dumped(&stream(true, true)).0,
        b"\x0b\x0c\x02\0\0\0\x02\0\0\0\x01\0\x02\0".into(),
    ]);
    for body in bodies {
        (0..body.len())
            .for_each(|length| assert!(restore(&body[..length], VALKEY_VERSION).is_err()));
        for _ in 0..60 * body.len() {
            let mut damaged = body.clone();
            for _ in 0..random.u8(1..3) {
                let choices = [0, 1, 0x80, 0x81, 0xff, random.u8(..)];
                damaged[random.usize(..body.len())] = choices[random.usize(..choices.len())];
            }
            if let Ok(value) = restore(&damaged, VALKEY_VERSION) {
                let (again, version) = dumped(&value);
                assert!(restore(&again, version).is_ok(), "{}", damaged.escape_ascii());
            }
        }
    }
}
