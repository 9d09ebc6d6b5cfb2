//! Stream commands.

pub mod claim;
mod delivery;
pub mod groups;
pub mod idempotence;
pub mod info;
mod open_group;
pub mod read;
pub mod remove;
pub mod write;

use larder_resp::Reply;

use super::prelude::*;

use crate::types::stream::{Entry, References, StreamId};

const INVALID_ID: CommandError =
    error("ERR Invalid stream ID specified as stream command argument");

const fn family(commands: &'static [Command]) -> Family {
    Family { group: "stream", categories: category::STREAM, commands }
}

fn parse_number(text: &[u8]) -> Option<u64> {
    str::from_utf8(text).ok()?.trim_ascii_start().parse().ok()
}

/// Parses `ms-seq`, or `ms` alone with `missing_seq`.
fn parse_id(text: &[u8], missing_seq: u64) -> Outcome<StreamId> {
    let (ms, seq) = match memchr::memchr(b'-', text) {
        Some(dash) => (&text[..dash], parse_number(&text[dash + 1..])),
        None => (text, Some(missing_seq)),
    };
    parse_number(ms)
        .zip(seq)
        .filter(|_| text.len() < 128)
        .map(|(ms, seq)| StreamId { ms, seq })
        .ok_or(INVALID_ID)
}

/// As [`parse_id`], and takes `-` and `+` too.
fn parse_bound(text: &[u8], missing_seq: u64) -> Outcome<StreamId> {
    match text {
        b"-" => Ok(StreamId::MIN),
        b"+" => Ok(StreamId::MAX),
        _ => parse_id(text, missing_seq),
    }
}

fn parse_ids<'a>(words: impl Iterator<Item = &'a [u8]>) -> Outcome<Vec<StreamId>> {
    words.map(|word| parse_id(word, 0)).collect()
}

/// The first ID of a range; a leading `(` leaves it out.
fn range_start(text: &[u8]) -> Outcome<StreamId> {
    match text {
        [b'(', id @ ..] if !id.is_empty() => {
            parse_id(id, 0)?.next().ok_or(error("ERR invalid start ID for the interval"))
        }
        _ => parse_bound(text, 0),
    }
}

fn range_end(text: &[u8]) -> Outcome<StreamId> {
    match text {
        [b'(', id @ ..] if !id.is_empty() => {
            parse_id(id, u64::MAX)?.previous().ok_or(error("ERR invalid end ID for the interval"))
        }
        _ => parse_bound(text, u64::MAX),
    }
}

fn references_named(keyword: &[u8]) -> Option<References> {
    match keyword {
        b"KEEPREF" => Some(References::Keep),
        b"DELREF" => Some(References::Delete),
        b"ACKED" => Some(References::Respect),
        _ => None,
    }
}

fn no_such_key_or_group(key: Key, group: &[u8], context: &str) -> CommandError {
    [
        b"NOGROUP No such key '",
        until_zero(key.bytes),
        b"' or consumer group '",
        until_zero(group),
        b"'",
        context.as_bytes(),
    ]
    .concat()
    .into()
}

fn no_such_group(key: Key, group: &[u8]) -> CommandError {
    [
        b"NOGROUP No such consumer group '",
        until_zero(group),
        b"' for key name '",
        until_zero(key.bytes),
        b"'",
    ]
    .concat()
    .into()
}

#[inline]
fn write_id(reply: &mut Reply, id: StreamId) {
    id.with_text(|text| reply.bulk(text));
}

/// Writes an entry as an array with room for `extra` more elements.
#[inline]
fn write_entry(reply: &mut Reply, entry: &Entry, extra: usize) {
    reply.array(2 + extra);
    write_id(reply, entry.id);
    let fields = entry.fields();
    reply.array(fields.len() * 2);
    for (name, value) in fields {
        name.with_text(|text| reply.bulk(text));
        value.with_text(|text| reply.bulk(text));
    }
}

/// Writes an array of what `write` makes of each item, and tells how many there were.
fn write_all<T>(
    reply: &mut Reply,
    items: impl Iterator<Item = T>,
    mut write: impl FnMut(&mut Reply, T),
) -> usize {
    let mark = reply.mark();
    let len = items.map(|item| write(reply, item)).count();
    reply.insert(mark, |header| header.array(len));
    len
}

fn write_entries<'a>(reply: &mut Reply, entries: impl Iterator<Item = Entry<'a>>) -> usize {
    write_all(reply, entries, |reply, entry| write_entry(reply, &entry, 0))
}
