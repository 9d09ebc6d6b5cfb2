//! Reading streams, alone or as a member of a group.

use larder_resp::{Reply, Request};

use super::groups::OpenGroup;
use super::{
    no_such_key_or_group, parse_id, range_end, range_start, write_entries, write_entry, write_id,
};
use crate::commands::prelude::*;
use crate::commands::table::{Find, KeyFlags};
use crate::types::Stream;
use crate::types::stream::{ConsumerId, Entries, Group, Pending, StreamId};

const fn after_streams(from: isize) -> KeySpec {
    KeySpec::after("STREAMS", from, RO | ACCESS).finding(Find::Range {
        last: -1,
        step: 1,
        limit: 2,
    })
}

pub const FAMILY: Family = super::family(&[
    Command::read("xlen", 2, xlen).flags(FAST).key(RO).doc("key", "Count a stream's entries."),
    Command::read("xrange", -4, |cx, args| xrange(cx, args, false)).key(RO | ACCESS).doc("key start end [COUNT count]", "Read entries between two IDs."),
    Command::read("xrevrange", -4, |cx, args| xrange(cx, args, true))
        .key(RO | ACCESS)
        .doc("key end start [COUNT count]", "Read entries between two IDs, newest first."),
    Command::read("xread", -4, |cx, args| xread(cx, args, false))
        .flags(BLOCKING)
        .keys(after_streams(1))
        .key_finder(stream_keys)
        .doc("[COUNT count] [BLOCK milliseconds] STREAMS key... id...", "Read what follows given IDs, or wait for it."),
    Command::write("xreadgroup", -7, |cx, args| xread(cx, args, true)).flags(BLOCKING).keys(after_streams(4)).key_finder(stream_keys).doc(
        "GROUP group consumer [COUNT count] [BLOCK milliseconds] [CLAIM min-idle-time] [NOACK] STREAMS key... id...",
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
                    return Err(format!("ERR Unbalanced '{name}' list of streams: for each stream key an ID{ids} must be specified.").into());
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
        (&[sign @ (b'$' | b'+')], Some(_)) => Err(format!(
            "ERR The {0} ID is meaningless in the context of XREADGROUP: you want to read the history of this consumer by specifying \
             a proper ID, or use the > ID to get new messages. The {0} ID would just return an empty result set.",
            char::from(sign)
        )
        .into()),
        (b"$", None) => Ok(Place::After(last_id)),
        (b"+", None) => Ok(Place::Last(last_id)),
        (b">", Some(_)) => Ok(Place::Undelivered),
        (b">", None) => Err(error("ERR The > ID can be specified only when calling XREADGROUP using the GROUP <group> <consumer> option.")),
        _ => parse_id(id, 0).map(Place::After),
    }
}

fn xread(cx: &mut Context, args: &mut Args, in_group: bool) -> Outcome {
    let options = Options::parse(cx, args, in_group)?;
    let keys = args.keys(args.remaining() / 2)?;
    let places = keys
        .iter()
        .zip(args.rest())
        .map(|(&key, id)| place(cx, key, id, &options))
        .collect::<Outcome<Vec<_>>>()?;
    let (start, mut served, now) = (cx.reply.mark(), 0, cx.db.now() as i64);
    let mut next_claim = options.claim_after.map(|millis| now.saturating_add(millis));
    for (&key, &place) in keys.iter().zip(&places) {
        let mark = cx.reply.mark();
        if !cx.reply.is_resp3() {
            cx.reply.array(2);
        }
        cx.reply.bulk(key.bytes);
        let has_reply = match options.member {
            Some((name, consumer)) => {
                let mut open =
                    OpenGroup { stream: super::open_with_group(&mut cx.db, key, name)?, key, name };
                let has_reply =
                    read_as_member(&mut open, &mut cx.reply, consumer, place, &options, now);
                if let (Some(next), Some(millis)) = (&mut next_claim, options.claim_after) {
                    let oldest = claimable(open.group(), &open.stream.entries, i64::MAX).next();
                    *next = oldest.map_or(*next, |(_, pending)| {
                        pending.delivered_at.saturating_add(millis).min(*next)
                    });
                }
                has_reply
            }
            None => cx
                .db
                .lookup(key, Lookup::Silent)
                .map(|item| item.typed::<Stream>())
                .transpose()?
                .is_some_and(|stream| {
                    read_alone(
                        &stream.entries,
                        &mut cx.reply,
                        place,
                        options.count.unwrap_or(usize::MAX),
                    ) > 0
                }),
        };
        if has_reply { served += 1 } else { cx.reply.truncate(mark) }
    }
    match options.block {
        _ if served > 0 => cx.reply.insert(start, |header| {
            if header.is_resp3() { header.map(served) } else { header.array(served) }
        }),
        Some(deadline) if cx.can_block() => {
            // When it runs again, `$` and `+` must still mean what they do now.
            let mut request: Request = args.words().take(args.len() - keys.len()).collect();
            for place in places {
                match place {
                    Place::After(id) | Place::Last(id) => id.with_text(|id| request.push(id)),
                    Place::Undelivered => request.push(b">"),
                }
            }
            let retry_at = next_claim.map(|time| time.max(now) as u64);
            cx.block(
                args,
                Block {
                    wakes_on_removal: in_group,
                    request: Some(request),
                    retry_at,
                    ..Block::on(&keys, Type::Stream, deadline)
                },
            );
        }
        _ => cx.reply.null_array(),
    }
    Ok(())
}

fn read_alone(entries: &Entries, reply: &mut Reply, place: Place, count: usize) -> usize {
    match place {
        Place::After(id) => id.next().map_or(0, |start| {
            write_entries(reply, entries.range(start, StreamId::MAX).take(count))
        }),
        _ => write_entries(reply, entries.range_back(StreamId::MIN, StreamId::MAX).take(1)),
    }
}

/// Pending entries that were released, or last delivered no later than `cutoff`, idlest first.
fn claimable(
    group: &Group,
    entries: &Entries,
    cutoff: i64,
) -> impl Iterator<Item = (StreamId, Pending)> {
    let idle = group
        .pending_by_idleness()
        .take_while(move |(_, pending)| pending.owner.is_none() || pending.delivered_at <= cutoff);
    idle.filter(|&(id, _)| entries.get(id).is_some())
}

impl Pending {
    /// The same entry, delivered once more.
    pub(super) fn redelivered(self, owner: ConsumerId, now: i64) -> Self {
        Self {
            owner: Some(owner),
            delivered_at: now,
            deliveries: self.deliveries.saturating_add(1).min(i64::MAX as u64),
        }
    }
}

/// Writes the array of entries, and tells whether it belongs in the reply.
fn read_as_member(
    open: &mut OpenGroup,
    reply: &mut Reply,
    consumer: &[u8],
    place: Place,
    options: &Options,
    now: i64,
) -> bool {
    let (owner, count, mark) =
        (open.consumer(consumer, now), options.count.unwrap_or(usize::MAX), reply.mark());
    let last_delivered = open.group().last_delivered;
    let (mut delivered, mut len) = (Vec::new(), 0);
    open.edit(|group, entries| {
        let again: Vec<StreamId> = match (place, options.claim_after) {
            (Place::After(id), _) => id
                .next()
                .into_iter()
                .flat_map(|start| group.consumer(owner).pending_from(start))
                .take(count)
                .collect(),
            (_, Some(millis)) => {
                claimable(group, entries, now - millis).map(|(id, _)| id).take(count).collect()
            }
            (_, None) => Vec::new(),
        };
        let is_history = matches!(place, Place::After(_));
        let write = |reply: &mut Reply, entry, idle: i64, deliveries: u64| {
            let shows_claims = !is_history && options.claim_after.is_some();
            write_entry(reply, &entry, 2 * usize::from(shows_claims));
            if shows_claims {
                reply.int(idle.max(0));
                reply.int(deliveries as i64);
            }
        };
        len = again.len();
        for id in again {
            if let Some((entry, pending)) = entries.get(id).zip(group.pending(id)) {
                write(reply, entry, now - pending.delivered_at, pending.deliveries);
                group.set_pending(id, pending.redelivered(owner, now));
                delivered.push(id);
            } else {
                reply.array(2);
                write_id(reply, id);
                reply.null_array();
            }
        }
        let start = last_delivered.next().filter(|_| !is_history);
        for entry in start
            .into_iter()
            .flat_map(|start| entries.range(start, StreamId::MAX))
            .take(count - len)
        {
            group.advance(entry.id, entries);
            if !options.no_ack {
                group.set_pending(
                    entry.id,
                    Pending { owner: Some(owner), delivered_at: now, deliveries: 1 },
                );
                delivered.push(entry.id);
            }
            write(reply, entry, 0, 0);
            len += 1;
        }
        if !is_history && !delivered.is_empty() {
            group.consumer_mut(owner).active_at = now;
        }
    });
    reply.insert(mark, |header| header.array(len));
    open.log_claims(consumer, &delivered);
    if open.group().last_delivered != last_delivered {
        open.log_position();
    }
    len > 0 || matches!(place, Place::After(_))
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
