//! Deleting and acknowledging entries by ID.

use super::{parse_ids, references_named};
use crate::commands::prelude::*;
use crate::types::Stream;
use crate::types::stream::{References, StreamId};

pub const FAMILY: Family = super::family(&[
    Command::write("xdel", -3, xdel)
        .flags(FAST)
        .key(RW | DELETE)
        .doc("key id...", "Delete entries."),
    Command::write("xdelex", -5, |cx, args| delete(cx, args.key()?, None, args))
        .flags(FAST)
        .key(RW | DELETE)
        .doc(
            "key [KEEPREF|DELREF|ACKED] IDS numids id...",
            "Delete entries, minding the groups that refer to them.",
        ),
    Command::write("xack", -4, xack)
        .flags(FAST)
        .key(RW | UPDATE)
        .doc("key group id...", "Take entries off a group's pending list."),
    Command::write("xackdel", -6, |cx, args| delete(cx, args.key()?, Some(args.bytes()?), args))
        .flags(FAST)
        .key(RW | UPDATE | DELETE)
        .doc(
            "key group [KEEPREF|DELREF|ACKED] IDS numids id...",
            "Acknowledge entries and delete them.",
        ),
]);

const XDEL: Event = Event::stream("xdel");

fn xdel(cx: &mut Context, args: &mut Args) -> Outcome {
    let mut deleted = 0;
    if let Some(mut stream) = cx.db.get_mut::<Stream>(args.key()?)? {
        deleted = parse_ids(args.rest())?
            .into_iter()
            .filter(|&id| stream.edit().entries.delete(id))
            .count();
        stream.changed(XDEL, deleted);
    }
    cx.reply.count(deleted);
    Ok(())
}

fn xack(cx: &mut Context, args: &mut Args) -> Outcome {
    let (key, name, mut acknowledged) = (args.key()?, args.bytes()?, 0);
    if let Some(mut stream) = cx.db.get_mut::<Stream>(key)? {
        if let Some(mut group) = stream.edit().groups.get_mut(name) {
            acknowledged =
                parse_ids(args.rest())?.into_iter().filter(|&id| group.acknowledge(id)).count();
        }
        if acknowledged > 0 {
            stream.changed_quietly(Event::NONE);
        }
    }
    cx.reply.count(acknowledged);
    Ok(())
}

/// `XDELEX`, or with a group `XACKDEL`.
fn delete(cx: &mut Context, key: Key, group: Option<&[u8]>, args: &mut Args) -> Outcome {
    let stream = cx.db.get_mut::<Stream>(key)?;
    let (mut references, mut words) = (None, None);
    while let Some(keyword) = args.keyword() {
        match keyword.upper() {
            b"IDS" if !args.is_done() => {
                let count =
                    args.positive_or(error("ERR Number of IDs must be a positive integer"))?;
                words = Some(args.take_exactly(
                    count,
                    error("ERR The `numids` parameter must match the number of arguments"),
                )?);
            }
            name if references.is_none() => {
                references = Some(references_named(name).ok_or(SYNTAX)?)
            }
            _ => return Err(SYNTAX),
        }
    }
    let words = words.ok_or(error("ERR IDS option is required"))?;
    cx.reply.array(words.len());
    let Some(mut stream) =
        stream.filter(|stream| group.is_none_or(|name| stream.groups.get(name).is_some()))
    else {
        words.for_each(|_| cx.reply.int(-1));
        return Ok(());
    };
    let (len, mut touched_groups) = (stream.entries.len(), false);
    for id in parse_ids(words)? {
        cx.reply.int(delete_one(
            stream.edit(),
            id,
            group,
            references.unwrap_or_default(),
            &mut touched_groups,
        ));
    }
    let deleted = len - stream.entries.len();
    stream.changed(XDEL, deleted as usize);
    if touched_groups {
        stream.changed_quietly(Event::NONE);
    }
    Ok(())
}

/// Gives 1 for done, -1 for an unknown ID, and 2 for an entry that some group still needs.
fn delete_one(
    stream: &mut Stream,
    id: StreamId,
    group: Option<&[u8]>,
    references: References,
    touched_groups: &mut bool,
) -> i64 {
    if let Some(name) = group {
        if !stream.groups.get_mut(name).is_some_and(|mut group| group.acknowledge(id)) {
            return -1;
        }
        *touched_groups = true;
    }
    match references {
        References::Respect if stream.groups.still_need(id) => return 2,
        References::Delete => *touched_groups |= stream.groups.forget(id),
        _ => {}
    }
    if stream.entries.delete(id) || group.is_some() { 1 } else { -1 }
}

#[cfg(test)]
mod tests {
    use crate::testing::transcript;

    #[test]
    fn acked_spares_what_a_group_still_needs() {
        transcript(
            r#"
            XADD log 1 n 1                        => "1-0"
            XADD log 2 n 2                        => "2-0"
            XGROUP CREATE log a 0                 => OK
            XGROUP CREATE log b 0                 => OK
            XREADGROUP GROUP a w STREAMS log >    => *
            XACKDEL log a ACKED IDS 2 1 9         => [2, -1]
            XDELEX log DELREF IDS 2 2 9           => [1, -1]
            XACK log a 2                          => 0
            XDEL log 1 1                          => 1
            XLEN log                              => 0
            "#,
        );
    }
}
