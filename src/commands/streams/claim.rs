//! Pending entries: listing them, and passing them between consumers.

use larder_resp::Reply;

use super::open_group::OpenGroup;
use super::{
    no_such_key_or_group, parse_id, parse_ids, range_end, range_start, write_all, write_entry,
    write_id,
};
use crate::commands::prelude::*;
use crate::types::Stream;
use crate::types::stream::{ConsumerId, Entries, Group, Pending, StreamId};

pub const FAMILY: Family = super::family(&[
    Command::read("xpending", -3, xpending).key(RO | ACCESS).tips(UNREPEATABLE).doc(
        "key group [[IDLE min-idle-time] start end count [consumer]]",
        "Describe a group's unacknowledged entries.",
    ),
    Command::write("xclaim", -6, xclaim).flags(FAST).key(RW | UPDATE).tips(UNREPEATABLE).doc(
        "key group consumer min-idle-time id... [IDLE milliseconds] [TIME \
         unix-milliseconds] [RETRYCOUNT count] [FORCE] [JUSTID] [LASTID id]",
        "Take over pending entries by ID.",
    ),
    Command::write("xautoclaim", -6, xautoclaim)
        .flags(FAST | OPEN_ENDED)
        .key(RW | DELETE)
        .tips(UNREPEATABLE)
        .doc(
            "key group consumer min-idle-time start [COUNT count] [JUSTID]",
            "Take over pending entries that have been idle.",
        ),
    Command::write("xnack", -7, xnack).flags(FAST).key(RW | UPDATE).doc(
        "key group <SILENT|FAIL|FATAL> IDS numids id... \
         [RETRYCOUNT count] [FORCE]",
        "Give pending entries back, for anyone to claim.",
    ),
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

fn summarize(reply: &mut Reply, group: &Group) {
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

/// One consumer's taking over of pending entries.
struct Claim {
    min_idle: i64,
    now: i64,
    delivered_at: i64,
    /// The count of deliveries to give each entry, in place of one more than it had.
    deliveries: Option<u64>,
    /// Whether an entry that is not pending is taken too.
    forces: bool,
    just_ids: bool,
    claimed: Vec<StreamId>,
    /// Those that were pending, but are no longer in the stream.
    dropped: Vec<StreamId>,
}

impl Claim {
    fn new(min_idle: i64, now: i64) -> Self {
        Self {
            min_idle,
            now,
            delivered_at: now,
            deliveries: None,
            forces: false,
            just_ids: false,
            claimed: Vec::new(),
            dropped: Vec::new(),
        }
    }

    /// Reads `XCLAIM`'s options, and gives its `LASTID`.
    fn parse_options(&mut self, args: &mut Args) -> Outcome<StreamId> {
        let (mut time, mut last_id) = (self.now, StreamId::MIN);
        while let Some(keyword) = args.keyword() {
            let invalid = CommandError::quoting(
                "ERR Invalid ",
                keyword.upper(),
                " option argument for XCLAIM",
            );
            match (keyword.upper(), args.remaining()) {
                (b"FORCE", _) => self.forces = true,
                (b"JUSTID", _) => self.just_ids = true,
                (b"IDLE", 1..) => time = self.now.saturating_sub(args.int_or(invalid)?),
                (b"TIME", 1..) => time = args.int_or(invalid)?,
                (b"RETRYCOUNT", 1..) => self.deliveries = u64::try_from(args.int_or(invalid)?).ok(),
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
        self.delivered_at = if (0..=self.now).contains(&time) { time } else { self.now };
        Ok(last_id)
    }

    fn offer(&mut self, id: StreamId, owner: ConsumerId, group: &mut Group, entries: &Entries) {
        if entries.get(id).is_none() {
            return self.dropped.extend(group.acknowledge(id).then_some(id));
        }
        let forced = self.forces.then_some(Pending { deliveries: 1, ..RELEASED });
        if let Some(old) = group.pending(id).or(forced)
            && is_idle(&old, self.min_idle, self.now)
        {
            let new = old.redelivered(owner, self.delivered_at);
            let counted = if self.just_ids { old.deliveries } else { new.deliveries };
            group
                .set_pending(id, Pending { deliveries: self.deliveries.unwrap_or(counted), ..new });
            group.consumer_mut(owner).active_at = self.now;
            self.claimed.push(id);
        }
    }

    /// Writes the array of claimed entries, and logs what has changed.
    fn report(&self, open: &mut OpenGroup, consumer: &[u8], reply: &mut Reply) {
        let entries = self.claimed.iter().filter_map(|&id| open.stream.entries.get(id));
        write_all(reply, entries, |reply, entry| {
            if self.just_ids { write_id(reply, entry.id) } else { write_entry(reply, &entry, 0) }
        });
        open.log_claims(consumer, &self.claimed);
        open.log_dropped(&self.dropped);
    }
}

fn xclaim(cx: &mut Context, args: &mut Args) -> Outcome {
    let (key, name, consumer, now) =
        (args.key()?, args.bytes()?, args.bytes()?, cx.db.now() as i64);
    let mut open = OpenGroup::new(&mut cx.db, key, name)?;
    let min_idle = args.int_or(error("ERR Invalid min-idle-time argument for XCLAIM"))?;
    let ids: Vec<StreamId> = args.clone().rest().map_while(|word| parse_id(word, 0).ok()).collect();
    let _ = args.take(ids.len());
    let mut claim = Claim::new(min_idle, now);
    let last_id = claim.parse_options(args)?;
    if last_id > open.group().last_delivered {
        open.edit(|group, _| group.last_delivered = last_id);
        open.log_position();
    }
    let owner = open.consumer(consumer, now);
    open.edit(|group, entries| ids.iter().for_each(|&id| claim.offer(id, owner, group, entries)));
    claim.report(&mut open, consumer, &mut cx.reply);
    Ok(())
}

fn xautoclaim(cx: &mut Context, args: &mut Args) -> Outcome {
    const LOOKS_PER_CLAIM: usize = 10;
    let (key, name, consumer, now) =
        (args.key()?, args.bytes()?, args.bytes()?, cx.db.now() as i64);
    let min_idle = args.int_or(error("ERR Invalid min-idle-time argument for XAUTOCLAIM"))?;
    let (start, mut count, mut claim) =
        (range_start(args.bytes()?)?, 100, Claim::new(min_idle, now));
    while let Some(keyword) = args.keyword() {
        match keyword.upper() {
            b"COUNT" => {
                count = args.int_in_or(1..=i64::MAX / 16, error("ERR COUNT must be > 0"))? as usize
            }
            b"JUSTID" => claim.just_ids = true,
            _ => return Err(SYNTAX),
        }
    }
    let mut open = OpenGroup::new(&mut cx.db, key, name)?;
    let owner = open.consumer(consumer, now);
    let next = open.edit(|group, entries| {
        let first_from = |group: &Group, start| group.pending_from(start).next().map(|(id, _)| id);
        let mut next = first_from(group, start);
        for _ in 0..count * LOOKS_PER_CLAIM {
            let Some(id) = next.filter(|_| claim.claimed.len() + claim.dropped.len() < count)
            else {
                break;
            };
            claim.offer(id, owner, group, entries);
            next = id.next().and_then(|after| first_from(group, after));
        }
        next.unwrap_or(StreamId::MIN)
    });
    cx.reply.array(3);
    write_id(&mut cx.reply, next);
    claim.report(&mut open, consumer, &mut cx.reply);
    write_all(&mut cx.reply, claim.dropped.into_iter(), write_id);
    Ok(())
}

fn xnack(cx: &mut Context, args: &mut Args) -> Outcome {
    let (key, name) = (args.key()?, args.bytes()?);
    let mut open = OpenGroup::new(&mut cx.db, key, name)?;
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
                let count = args.positive_or(error("ERR numids must be a positive integer"))?;
                words = Some(
                    args.take_exactly(count, error("ERR number of IDs doesn't match numids"))?,
                );
            }
            (b"RETRYCOUNT", 1..) => {
                deliveries =
                    Some(args.unsigned(error("ERR Invalid RETRYCOUNT value, must be >= 0"))?)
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
