//! Reading streams, alone or as a member of a group.

use larder_resp::Request;

use super::delivery::Delivery;
use super::open_group::OpenGroup;
use super::{no_such_key_or_group, parse_id, range_end, range_start, write_entries};
use crate::commands::prelude::*;
use crate::commands::table::Find;
use crate::types::Stream;
use crate::types::stream::StreamId;

const fn after_streams(from: isize) -> KeySpec {
    KeySpec::after("STREAMS", from, RO | ACCESS).finding(Find::Range {
        last: -1,
        step: 1,
        limit: 2,
    })
}

pub const FAMILY: Family = super::family(&[
    Command::read("xlen", 2, xlen).flags(FAST).key(RO).doc("key", "Count a stream's entries."),
    Command::read("xrange", -4, |cx, args| xrange(cx, args, false))
        .reach(Reach::Collection)
        .key(RO | ACCESS)
        .doc("key start end [COUNT count]", "Read entries between two IDs."),
    Command::read("xrevrange", -4, |cx, args| xrange(cx, args, true))
        .reach(Reach::Collection)
        .key(RO | ACCESS)
        .doc("key end start [COUNT count]", "Read entries between two IDs, newest first."),
    Command::read("xread", -4, |cx, args| xread(cx, args, false))
        .flags(BLOCKING)
        .keys(after_streams(1))
        .key_finder(stream_keys)
        .doc(
            "[COUNT count] [BLOCK milliseconds] STREAMS key... id...",
            "Read what follows given IDs, or wait for it.",
        ),
    Command::write("xreadgroup", -7, |cx, args| xread(cx, args, true))
        .flags(BLOCKING)
        .keys(after_streams(4))
        .key_finder(stream_keys)
        .doc(
            "GROUP group consumer [COUNT count] [BLOCK milliseconds] [CLAIM \
             min-idle-time] [NOACK] STREAMS key... id...",
            "Take entries as one of a group's consumers, or wait for them.",
        ),
]);

/// Steps over the options, since a group or consumer may be named `STREAMS`.
fn stream_keys(args: &Args) -> Vec<(usize, KeyFlags)> {
    let mut args = args.clone().calling(args.command());
    while let Some(keyword) = args.keyword() {
        match keyword.upper() {
            b"STREAMS" if args.remaining().is_multiple_of(2) => {
                return (args.position()..)
                    .take(args.remaining() / 2)
                    .map(|index| (index, RO | ACCESS))
                    .collect();
            }
            b"COUNT" | b"BLOCK" | b"CLAIM" => _ = args.take(1),
            b"GROUP" => _ = args.take(2),
            b"NOACK" => {}
            _ => break,
        }
    }
    Vec::new()
}

fn xlen(cx: &mut Context, args: &mut Args) -> Outcome {
    cx.reply.int(cx.db.get::<Stream>(args.key()?)?.map_or(0, |stream| stream.entries.len()) as i64);
    Ok(())
}

fn xrange(cx: &mut Context, args: &mut Args, is_reversed: bool) -> Outcome {
    let (key, first, second) = (args.key()?, args.bytes()?, args.bytes()?);
    let (start, end) = if is_reversed {
        (range_start(second)?, range_end(first)?)
    } else {
        (range_start(first)?, range_end(second)?)
    };
    let mut count = usize::MAX;
    while args.eat("COUNT") {
        count = args.int()?.max(0) as usize;
    }
    args.end()?;
    match cx.db.get::<Stream>(key)? {
        None => cx.reply.array(0),
        Some(_) if count == 0 => cx.reply.null_array(),
        Some(stream) if is_reversed => {
            _ = write_entries(&mut cx.reply, stream.entries.range_back(start, end).take(count))
        }
        Some(stream) => {
            _ = write_entries(&mut cx.reply, stream.entries.range(start, end).take(count))
        }
    }
    Ok(())
}

#[derive(Default)]
struct Options<'a> {
    count: Option<usize>,
    /// With `BLOCK`, its deadline.
    block: Option<Option<u64>>,
    /// The group and the consumer.
    member: Option<(&'a [u8], &'a [u8])>,
    no_ack: bool,
    claim_after: Option<i64>,
}

impl<'a> Options<'a> {
    /// Reads up to and including `STREAMS`.
    fn parse(cx: &Context, args: &mut Args<'a>, in_group: bool) -> Outcome<Self> {
        let mut options = Self::default();
        loop {
            let keyword = args.keyword().ok_or(SYNTAX)?;
            match (keyword.upper(), args.remaining()) {
                (b"COUNT", 1..) => {
                    options.count = usize::try_from(args.int()?).ok().filter(|&count| count > 0)
                }
                (b"BLOCK", 1..) => options.block = Some(cx.timeout_in_millis(args)?),
                (b"STREAMS", left @ 1..) if left % 2 == 1 => {
                    let (name, ids) =
                        (args.command().name, if in_group { " or '>'" } else { ", '+', or '$'" });
                    return Err(format!(
                        "ERR Unbalanced '{name}' list of streams: for each \
                         stream key an ID{ids} must be specified."
                    )
                    .into());
                }
                (b"STREAMS", 1..) if in_group && options.member.is_none() => {
                    return Err(error("ERR Missing GROUP option for XREADGROUP"));
                }
                (b"STREAMS", 1..) => return Ok(options),
                (b"GROUP", 2..) | (b"NOACK", _) | (b"CLAIM", 1..) if !in_group => {
                    return Err(CommandError::quoting(
                        "ERR The ",
                        keyword.upper(),
                        " option is only supported by XREADGROUP. You called XREAD instead.",
                    ));
                }
                (b"GROUP", 2..) => options.member = Some((args.bytes()?, args.bytes()?)),
                (b"NOACK", _) => options.no_ack = true,
                (b"CLAIM", 1..) => match args
                    .int_or(error("ERR min-idle-time is not an integer or out of range"))?
                {
                    ..0 => return Err(error("ERR min-idle-time must be a positive integer")),
                    millis => options.claim_after = Some(millis),
                },
                _ => return Err(SYNTAX),
            }
        }
    }
}

#[derive(Clone, Copy)]
enum Place {
    After(StreamId),
    /// `+`: the last entry, or else what follows this ID.
    Last(StreamId),
    /// `>`: what the group has not been given.
    Undelivered,
}

fn place(cx: &mut Context, key: Key, id: &[u8], options: &Options) -> Outcome<Place> {
    let stream = cx.db.get::<Stream>(key)?;
    let last_id = stream.as_ref().map_or(StreamId::MIN, |stream| stream.entries.last_id);
    match (id, options.member) {
        (_, Some((group, _))) if stream.is_none_or(|stream| stream.groups.get(group).is_none()) => {
            Err(no_such_key_or_group(key, group, " in XREADGROUP with GROUP option"))
        }
        (b"$" | b"+", Some(_)) => Err(format!(
            "ERR The {0} ID is meaningless in the context of XREADGROUP: you want to read the \
             history of this consumer by specifying a proper ID, or use the > ID to get new \
             messages. The {0} ID would just return an empty result set.",
            id.escape_ascii()
        )
        .into()),
        (b"$", None) => Ok(Place::After(last_id)),
        (b"+", None) => Ok(Place::Last(last_id)),
        (b">", Some(_)) => Ok(Place::Undelivered),
        (b">", None) => Err(error(
            "ERR The > ID can be specified only when calling XREADGROUP using the GROUP <group> \
             <consumer> option.",
        )),
        _ => parse_id(id, 0).map(Place::After),
    }
}

fn xread(cx: &mut Context, args: &mut Args, in_group: bool) -> Outcome {
    let options = Options::parse(cx, args, in_group)?;
    let keys = args.keys(args.remaining() / 2)?;
    let places = keys.iter().zip(args.rest()).map(|(&key, id)| place(cx, key, id, &options));
    let places = places.collect::<Outcome<Vec<_>>>()?;
    let (count, now) = (options.count.unwrap_or(usize::MAX), cx.db.now() as i64);
    let (start, mut served, mut next_claim) = (cx.reply.mark(), 0, None);
    for (&key, &place) in keys.iter().zip(&places) {
        let mark = cx.reply.mark();
        if !cx.reply.is_resp3() {
            cx.reply.array(2);
        }
        cx.reply.bulk(key.bytes);
        let has_reply = if let Some((group, consumer)) = options.member {
            let Options { no_ack, claim_after, .. } = options;
            let delivery = Delivery { consumer, count, no_ack, claim_after, now };
            let mut open = OpenGroup::new(&mut cx.db, key, group)?;
            let has_reply = match place {
                Place::After(id) => {
                    delivery.write_history(&mut open, id, &mut cx.reply);
                    true
                }
                _ => delivery.write_new(&mut open, &mut cx.reply) > 0,
            };
            next_claim = next_claim.into_iter().chain(delivery.next_claim(&open)).min();
            has_reply
        } else {
            read_alone(cx, key, place, count)? > 0
        };
        if has_reply { served += 1 } else { cx.reply.truncate(mark) }
    }
    match options.block {
        _ if served > 0 => cx.reply.insert(start, |header| {
            if header.is_resp3() { header.map(served) } else { header.array(served) }
        }),
        Some(deadline) if cx.can_block() => {
            let block = Block {
                wakes_on_removal: in_group,
                request: Some(with_fixed_places(args, &places)),
                retry_at: next_claim.map(|time| time.max(now) as u64),
                ..Block::on(&keys, Type::Stream, deadline)
            };
            cx.block(args, block);
        }
        _ => cx.reply.null_array(),
    }
    Ok(())
}

/// Writes an array of entries, and gives its length. The key has been looked up before.
fn read_alone(cx: &mut Context, key: Key, place: Place, count: usize) -> Outcome<usize> {
    let Some(item) = cx.db.lookup(key, Lookup::Silent) else { return Ok(0) };
    let (entries, reply) = (&item.typed::<Stream>()?.entries, &mut cx.reply);
    Ok(match place {
        Place::After(id) => id.next().map_or(0, |start| {
            write_entries(reply, entries.range(start, StreamId::MAX).take(count))
        }),
        _ => write_entries(reply, entries.range_back(StreamId::MIN, StreamId::MAX).take(1)),
    })
}

/// The request to run after a wait, when `$` and `+` must still mean what they do now.
fn with_fixed_places(args: &Args, places: &[Place]) -> Request {
    let mut request: Request = args.words().take(args.len() - places.len()).collect();
    for place in places {
        match place {
            Place::After(id) | Place::Last(id) => id.with_text(|id| request.push(id)),
            Place::Undelivered => request.push(b">"),
        }
    }
    request
}

#[cfg(test)]
mod tests {
    use crate::testing::transcript;

    #[test]
    fn a_blocked_reader_gets_what_follows_the_moment_that_it_asked() {
        transcript(
            r#"
            XADD log 1 n 1                          => "1-0"
            XREAD STREAMS log +                     => [["log", [["1-0", ["n", "1"]]]]]
            XREAD BLOCK 5 STREAMS log $             => (nil)
            bob: XREAD BLOCK 0 STREAMS other log $ $ => (blocks)
            XADD log 2 n 2                          => "2-0"
            bob:                                    => [["log", [["2-0", ["n", "2"]]]]]
            XREVRANGE log + (1-0                    => [["2-0", ["n", "2"]]]
            "#,
        );
    }

    #[test]
    fn history_shows_deleted_entries_and_claim_takes_idle_ones() {
        transcript(
            r#"
            XADD log 1 n 1                              => "1-0"
            XADD log 2 n 2                              => "2-0"
            XGROUP CREATE log team 0                    => OK
            XREADGROUP GROUP team a STREAMS log >       => *
            XDEL log 1                                  => 1
            XREADGROUP GROUP team a STREAMS log 0       => [["log", [["1-0", (nil)], ["2-0", ["n", "2"]]]]]
            XREADGROUP GROUP team b STREAMS log 0       => [["log", []]]
            XACK log team 1                             => 1
            XREADGROUP GROUP team b BLOCK 0 CLAIM 20 STREAMS log > => [["log", [["2-0", ["n", "2"], *, 2]]]]
            "#,
        );
    }
}
