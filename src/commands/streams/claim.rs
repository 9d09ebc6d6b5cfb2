//! Pending entries: listing them, and passing them between consumers.

use super::groups::OpenGroup;
use super::{
    no_such_key_or_group, open_with_group, parse_id, parse_ids, range_end, range_start, write_all,
    write_entry, write_id,
};
use crate::commands::prelude::*;
use crate::types::Stream;
use crate::types::stream::{Entries, Group, Pending, StreamId};

pub const FAMILY: Family = super::family(&[
    Command::read("xpending", -3, xpending)
        .key(RO | ACCESS)
        .tips("nondeterministic_output")
        .doc("key group [[IDLE min-idle-time] start end count [consumer]]", "Describe a group's unacknowledged entries."),
    Command::write("xclaim", -6, xclaim).flags(FAST).key(RW | UPDATE).tips("nondeterministic_output").doc(
        "key group consumer min-idle-time id... [IDLE milliseconds] [TIME unix-milliseconds] [RETRYCOUNT count] [FORCE] [JUSTID] [LASTID id]",
        "Take over pending entries by ID.",
    ),
    Command::write("xautoclaim", -6, xautoclaim)
        .flags(FAST)
        .key(RW | DELETE)
        .tips("nondeterministic_output")
        .doc("key group consumer min-idle-time start [COUNT count] [JUSTID]", "Take over pending entries that have been idle."),
    Command::write("xnack", -7, xnack)
        .flags(FAST)
        .key(RW | UPDATE)
        .doc("key group <SILENT|FAIL|FATAL> IDS numids id... [RETRYCOUNT count] [FORCE]", "Give pending entries back, for anyone to claim."),
]);

const RELEASED: Pending = Pending { owner: None, delivered_at: 0, deliveries: 0 };

pub(super) fn owner_name<'g>(group: &'g Group, pending: &Pending) -> &'g [u8] {
    pending.owner.map_or(b"", |owner| &group.consumer(owner).name)
}

fn is_idle(pending: &Pending, min_idle: i64, now: i64) -> bool {
    min_idle <= 0 || pending.owner.is_none() || now - pending.delivered_at >= min_idle
}

fn xpending(cx: &mut Context, args: &mut Args) -> Outcome {
    let (key, name, now) = (args.key()?, args.bytes()?, cx.db.now() as i64);
    if !matches!(args.remaining(), 0 | 3..=6) {
        return Err(SYNTAX);
    }
    let min_idle = if args.eat("IDLE") { args.int()? } else { 0 };
    let mut range = None;
    if let Some(start) = args.optional() {
        let (end, count) = (args.bytes()?, args.int()?.max(0) as usize);
        range = Some((range_start(start)?, range_end(end)?, count, args.optional()));
    }
    let stream = cx.db.get::<Stream>(key)?;
    let group = stream
        .as_ref()
        .and_then(|stream| stream.groups.get(name))
        .ok_or_else(|| no_such_key_or_group(key, name, ""))?;
    let Some((start, end, count, consumer)) = range else {
        summarize(&mut cx.reply, group);
        return Ok(());
    };
    let everyones = consumer.is_none().then(|| group.pending_from(start));
    let owners = consumer
        .and_then(|name| group.find_consumer(name))
        .map(|owner| group.consumer(owner).pending_from(start));
    let listed = everyones
        .into_iter()
        .flatten()
        .chain(owners.into_iter().flatten().filter_map(|id| Some((id, group.pending(id)?))));
    let listed = listed
        .take_while(|&(id, _)| id <= end)
        .filter(|(_, pending)| is_idle(pending, min_idle, now))
        .take(count);
    write_all(&mut cx.reply, listed, |reply, (id, pending)| {
        reply.array(4);
        write_id(reply, id);
        reply.bulk(owner_name(group, &pending));
        reply.int(if pending.owner.is_some() { (now - pending.delivered_at).max(0) } else { -1 });
        reply.int(pending.deliveries as i64);
    });
    Ok(())
}

fn summarize(reply: &mut larder_resp::Reply, group: &Group) {
    reply.array(4);
    reply.count(group.pending_count());
    let Some(((first, _), last)) =
        group.pending_from(StreamId::MIN).next().zip(group.last_pending_id())
    else {
        reply.null();
        reply.null();
        return reply.null_array();
    };
    write_id(reply, first);
    write_id(reply, last);
    write_all(
        reply,
        group.consumers().filter(|consumer| consumer.pending_count() > 0),
        |reply, consumer| {
            reply.array(2);
            reply.bulk(&consumer.name);
            reply.bulk_int(consumer.pending_count());
        },
    );
}

fn write_claimed(
    reply: &mut larder_resp::Reply,
    entries: &Entries,
    ids: &[StreamId],
    just_ids: bool,
) {
    write_all(reply, ids.iter().filter_map(|&id| entries.get(id)), |reply, entry| {
        if just_ids { write_id(reply, entry.id) } else { write_entry(reply, &entry, 0) }
    });
}

fn xclaim(cx: &mut Context, args: &mut Args) -> Outcome {
    let (key, name, consumer, now) =
        (args.key()?, args.bytes()?, args.bytes()?, cx.db.now() as i64);
    let mut open = OpenGroup { stream: open_with_group(&mut cx.db, key, name)?, key, name };
    let min_idle = args.int_or(error("ERR Invalid min-idle-time argument for XCLAIM"))?;
    let ids: Vec<StreamId> = args.clone().rest().map_while(|word| parse_id(word, 0).ok()).collect();
    let _ = args.take(ids.len());
    let (mut time, mut deliveries, mut last_id, mut forces, mut just_ids) =
        (now, None, StreamId::MIN, false, false);
    while let Some(keyword) = args.keyword() {
        let invalid =
            CommandError::quoting("ERR Invalid ", keyword.upper(), " option argument for XCLAIM");
        match (keyword.upper(), args.remaining()) {
            (b"FORCE", _) => forces = true,
            (b"JUSTID", _) => just_ids = true,
            (b"IDLE", 1..) => time = now.saturating_sub(args.int_or(invalid)?),
            (b"TIME", 1..) => time = args.int_or(invalid)?,
            (b"RETRYCOUNT", 1..) => deliveries = u64::try_from(args.int_or(invalid)?).ok(),
            (b"LASTID", 1..) => last_id = parse_id(args.bytes()?, 0)?,
            _ => {
                return Err(CommandError::quoting(
                    "ERR Unrecognized XCLAIM option '",
                    keyword.raw,
                    "'",
                ));
            }
        }
    }
    let delivered_at = if (0..=now).contains(&time) { time } else { now };
    if last_id > open.group().last_delivered {
        open.edit(|group, _| group.last_delivered = last_id);
        open.log_position();
    }
    let owner = open.consumer(consumer, now);
    let (mut claimed, mut dropped) = (Vec::new(), Vec::new());
    open.edit(|group, entries| {
        for id in ids {
            if entries.get(id).is_none() {
                dropped.extend(group.acknowledge(id).then_some(id));
            } else if let Some(old) =
                group.pending(id).or(forces.then_some(Pending { deliveries: 1, ..RELEASED }))
                && is_idle(&old, min_idle, now)
            {
                let new = old.redelivered(owner, delivered_at);
                group.set_pending(
                    id,
                    Pending {
                        deliveries: deliveries
                            .unwrap_or(if just_ids { old } else { new }.deliveries),
                        ..new
                    },
                );
                group.consumer_mut(owner).active_at = now;
                claimed.push(id);
            }
        }
    });
    write_claimed(&mut cx.reply, &open.stream.entries, &claimed, just_ids);
    open.log_claims(consumer, &claimed);
    open.log_dropped(&dropped);
    Ok(())
}

fn xautoclaim(cx: &mut Context, args: &mut Args) -> Outcome {
    const LOOKS_PER_CLAIM: usize = 10;
    let (key, name, consumer, now) =
        (args.key()?, args.bytes()?, args.bytes()?, cx.db.now() as i64);
    let min_idle = args.int_or(error("ERR Invalid min-idle-time argument for XAUTOCLAIM"))?;
    let (start, mut count, mut just_ids) = (range_start(args.bytes()?)?, 100, false);
    while let Some(keyword) = args.keyword() {
        match keyword.upper() {
            b"COUNT" => {
                count = args.int_in_or(1..=i64::MAX / 16, error("ERR COUNT must be > 0"))? as usize
            }
            b"JUSTID" => just_ids = true,
            _ => return Err(SYNTAX),
        }
    }
    let mut open = OpenGroup { stream: open_with_group(&mut cx.db, key, name)?, key, name };
    let owner = open.consumer(consumer, now);
    let (mut claimed, mut dropped) = (Vec::new(), Vec::new());
    let next = open.edit(|group, entries| {
        let mut next = group.pending_from(start).next();
        for _ in 0..count * LOOKS_PER_CLAIM {
            let Some((id, old)) = next.filter(|_| claimed.len() + dropped.len() < count) else {
                break;
            };
            if entries.get(id).is_none() {
                dropped.extend(group.acknowledge(id).then_some(id));
            } else if is_idle(&old, min_idle, now) {
                let new = old.redelivered(owner, now);
                group.set_pending(
                    id,
                    Pending { deliveries: if just_ids { old } else { new }.deliveries, ..new },
                );
                group.consumer_mut(owner).active_at = now;
                claimed.push(id);
            }
            next = id.next().and_then(|from| group.pending_from(from).next());
        }
        next.map_or(StreamId::MIN, |(id, _)| id)
    });
    cx.reply.array(3);
    write_id(&mut cx.reply, next);
    write_claimed(&mut cx.reply, &open.stream.entries, &claimed, just_ids);
    write_all(&mut cx.reply, dropped.iter().copied(), write_id);
    open.log_claims(consumer, &claimed);
    open.log_dropped(&dropped);
    Ok(())
}

fn xnack(cx: &mut Context, args: &mut Args) -> Outcome {
    let (key, name) = (args.key()?, args.bytes()?);
    let mut open = OpenGroup { stream: open_with_group(&mut cx.db, key, name)?, key, name };
    type Recount = fn(u64) -> u64;
    let modes: [(&str, Recount); 3] = [
        ("SILENT", |count| count.saturating_sub(1)),
        ("FAIL", |count| count),
        ("FATAL", |_| i64::MAX as u64),
    ];
    let recount = args.choice(&modes).or(Err(error("ERR mode must be SILENT, FAIL, or FATAL")))?;
    let (mut words, mut deliveries, mut forces) = (None, None, false);
    while let Some(keyword) = args.keyword() {
        match (keyword.upper(), args.remaining()) {
            (b"IDS", 1..) => {
                let count = args
                    .int_in_or(1..=i64::MAX, error("ERR numids must be a positive integer"))?
                    as usize;
                words = Some(
                    Some(args.take(count))
                        .filter(|taken| taken.len() == count)
                        .ok_or(error("ERR number of IDs doesn't match numids"))?,
                );
            }
            (b"RETRYCOUNT", 1..) => {
                deliveries = Some(
                    u64::try_from(args.int()?)
                        .or(Err(error("ERR Invalid RETRYCOUNT value, must be >= 0")))?,
                )
            }
            (b"FORCE", _) => forces = true,
            _ => {
                return Err(CommandError::quoting(
                    "ERR Unrecognized XNACK option '",
                    keyword.raw,
                    "'",
                ));
            }
        }
    }
    let ids = parse_ids(words.ok_or(error("ERR syntax error, expected IDS keyword"))?)?;
    let released = open.edit(|group, entries| {
        let mut release = |id| {
            let old =
                group.pending(id).or((forces && entries.get(id).is_some()).then_some(RELEASED))?;
            group.set_pending(
                id,
                Pending { deliveries: deliveries.unwrap_or(recount(old.deliveries)), ..RELEASED },
            );
            Some(())
        };
        ids.into_iter().filter_map(&mut release).count()
    });
    if released > 0 {
        open.stream.changed_quietly(Event::NONE);
    }
    cx.reply.count(released);
    Ok(())
}

#[cfg(test)]
mod tests {
    use crate::testing::transcript;

    #[test]
    fn claiming_drops_deleted_entries_and_takes_released_ones_at_once() {
        transcript(
            r#"
            XADD log 1 n 1                           => "1-0"
            XADD log 2 n 2                           => "2-0"
            XADD log 3 n 3                           => "3-0"
            XGROUP CREATE log team 0                 => OK
            XREADGROUP GROUP team a STREAMS log >    => *
            XDEL log 1                               => 1
            XCLAIM log team b 3600000 2 JUSTID       => []
            XNACK log team SILENT IDS 2 2 9          => 1
            XPENDING log team (1 2 10                => [["2-0", "", -1, 0]]
            XAUTOCLAIM log team b 3600000 0          => ["0-0", [["2-0", ["n", "2"]]], ["1-0"]]
            XPENDING log team                        => [2, "2-0", "3-0", [["a", "1"], ["b", "1"]]]
            "#,
        );
    }
}
