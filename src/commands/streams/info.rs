//! `XINFO`.

use larder_resp::Reply;

use super::claim::owner_name;

use super::{no_such_group, write_all, write_entries, write_entry, write_id};
use crate::commands::prelude::*;
use crate::types::Stream;
use crate::types::stream::{Entries, Group, StreamId};

const KEY: KeySpec = KeySpec::at(2, RO | ACCESS);

pub const FAMILY: Family = super::family(&[Command::container(
    "xinfo",
    &[
        Command::read("stream", -3, stream)
            .keys(KEY)
            .doc("key [FULL [COUNT count]]", "Describe a stream."),
        Command::read("groups", 3, groups).keys(KEY).doc("key", "Describe a stream's groups."),
        Command::read("consumers", 4, consumers)
            .keys(KEY)
            .tips(UNREPEATABLE)
            .doc("key group", "Describe a group's consumers."),
    ],
)
.doc("", "Look at streams and their groups.")]);

fn stream(cx: &mut Context, args: &mut Args) -> Outcome {
    let now = cx.db.now();
    let stream = cx.db.get::<Stream>(args.key()?)?.ok_or(NO_SUCH_KEY)?;
    let full = match (args.eat("FULL"), args.remaining()) {
        (false, 0) => None,
        (true, 0) => Some(10),
        (true, 2) if args.eat("COUNT") => Some(
            usize::try_from(args.int()?)
                .map_or(10, |count| if count == 0 { usize::MAX } else { count }),
        ),
        _ => return Err(args.bad_subcommand()),
    };
    let (Stream { entries, groups, producers }, reply) = (&*stream, &mut cx.reply);
    let retention = stream.retention(&cx.config);
    let remembered = producers.iter().map(|(_, producer)| {
        producer.messages().filter(|(_, id)| id.ms > retention.cutoff(now)).count()
    });
    let (producer_count, message_count) = remembered
        .fold((0, 0), |(producers, messages), count| (producers + count.min(1), messages + count));
    reply.map(if full.is_some() { 15 } else { 16 });
    reply.field("length").int(entries.len() as i64);
    reply.field("radix-tree-keys").count(entries.node_count());
    reply.field("radix-tree-nodes").count(entries.node_count() + 1);
    write_id(reply.field("last-generated-id"), entries.last_id);
    write_id(reply.field("max-deleted-entry-id"), entries.max_deleted_id);
    reply.field("entries-added").int(entries.added as i64);
    write_id(reply.field("recorded-first-entry-id"), entries.first_id());
    reply.field("idmp-duration").int(retention.seconds as i64);
    reply.field("idmp-maxsize").int(retention.max_messages as i64);
    reply.field("pids-tracked").count(producer_count);
    reply.field("iids-tracked").count(message_count);
    reply.field("iids-added").int(producers.added as i64);
    reply.field("iids-duplicates").int(producers.duplicates as i64);
    let mut all = entries.range(StreamId::MIN, StreamId::MAX);
    if let Some(count) = full {
        write_entries(reply.field("entries"), all.take(count));
        write_all(reply.field("groups"), groups.iter(), |reply, (name, group)| {
            write_full_group(reply, name, group, entries, count)
        });
        return Ok(());
    }
    reply.field("groups").count(groups.len());
    for (name, entry) in [
        ("first-entry", all.next()),
        ("last-entry", entries.range_back(StreamId::MIN, StreamId::MAX).next()),
    ] {
        match entry {
            Some(entry) => write_entry(reply.field(name), &entry, 0),
            None => reply.field(name).null(),
        }
    }
    Ok(())
}

/// Three fields on how far a group has read.
fn write_progress(reply: &mut Reply, group: &Group, entries: &Entries) {
    write_id(reply.field("last-delivered-id"), group.last_delivered);
    for (name, figure) in
        [("entries-read", group.entries_read.map(|read| read as i64)), ("lag", group.lag(entries))]
    {
        match figure {
            Some(figure) => reply.field(name).int(figure),
            None => reply.field(name).null(),
        }
    }
}

fn write_full_group(
    reply: &mut Reply,
    name: &[u8],
    group: &Group,
    entries: &Entries,
    count: usize,
) {
    let write_pending = |reply: &mut Reply, id, with_owner: bool| {
        let pending = group.pending(id).expect("the ID is on one of the group's lists");
        reply.array(3 + usize::from(with_owner));
        write_id(reply, id);
        if with_owner {
            reply.bulk(owner_name(group, &pending));
        }
        reply.int(pending.delivered_at);
        reply.int(pending.deliveries as i64);
    };
    reply.map(8);
    reply.field("name").bulk(name);
    write_progress(reply, group, entries);
    reply.field("pel-count").count(group.pending_count());
    reply.field("nacked-count").count(group.released_count());
    write_all(
        reply.field("pending"),
        group.pending_from(StreamId::MIN).take(count),
        |reply, (id, _)| write_pending(reply, id, true),
    );
    write_all(reply.field("consumers"), group.consumers(), |reply, consumer| {
        reply.map(5);
        reply.field("name").bulk(&consumer.name);
        reply.field("seen-time").int(consumer.seen_at);
        reply.field("active-time").int(consumer.active_at);
        reply.field("pel-count").count(consumer.pending_count());
        write_all(
            reply.field("pending"),
            consumer.pending_from(StreamId::MIN).take(count),
            |reply, id| write_pending(reply, id, false),
        );
    });
}

fn groups(cx: &mut Context, args: &mut Args) -> Outcome {
    let stream = cx.db.get::<Stream>(args.key()?)?.ok_or(NO_SUCH_KEY)?;
    write_all(&mut cx.reply, stream.groups.iter(), |reply, (name, group)| {
        reply.map(6);
        reply.field("name").bulk(name);
        reply.field("consumers").count(group.consumer_count());
        reply.field("pending").count(group.pending_count());
        write_progress(reply, group, &stream.entries);
    });
    Ok(())
}

fn consumers(cx: &mut Context, args: &mut Args) -> Outcome {
    let (key, name, now) = (args.key()?, args.bytes()?, cx.db.now() as i64);
    let stream = cx.db.get::<Stream>(key)?.ok_or(NO_SUCH_KEY)?;
    write_all(
        &mut cx.reply,
        stream.groups.get(name).ok_or_else(|| no_such_group(key, name))?.consumers(),
        |reply, consumer| {
            reply.map(4);
            reply.field("name").bulk(&consumer.name);
            reply.field("pending").count(consumer.pending_count());
            reply.field("idle").int(now.saturating_sub(consumer.seen_at).max(0));
            reply.field("inactive").int(if consumer.active_at == -1 {
                -1
            } else {
                now.saturating_sub(consumer.active_at)
            });
        },
    );
    Ok(())
}

#[cfg(test)]
mod tests {
    use crate::testing::transcript;

    #[test]
    fn lag_is_unknown_behind_a_deleted_entry() {
        transcript(
            r#"
            XADD log 1 n 1            => "1-0"
            XADD log 2 n 2            => "2-0"
            XADD log 3 n 3            => "3-0"
            XGROUP CREATE log team 0  => OK
            XINFO GROUPS log          => [["name", "team", "consumers", 0, "pending", 0, "last-delivered-id", "0-0", "entries-read", (nil), "lag", 3]]
            XDEL log 2                => 1
            XINFO GROUPS log          => *"lag", (nil)]]
            XINFO STREAM log          => ["length", 2, *"max-deleted-entry-id", "2-0", *"last-entry", ["3-0", ["n", "3"]]]
            "#,
        );
    }
}
