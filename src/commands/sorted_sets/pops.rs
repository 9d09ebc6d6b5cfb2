//! Taking the lowest or highest members, with or without waiting.

use larder_resp::Reply;

use super::reply_score;
use crate::commands::collection::pops::{
    POPS, Poppable, blocking_multi_pop, blocking_pop, multi_pop,
};
use crate::commands::collection::{optional_count, reply_element};
use crate::commands::prelude::*;
use crate::keyspace::Guard;
use crate::types::SortedSet;
use crate::types::list::End::{self, Head, Tail};

pub const FAMILY: Family = super::family(&[
    Command::write("zpopmin", -2, |cx, args| pop(cx, args, Head))
        .flags(FAST | OPEN_ENDED)
        .reach(Reach::Collection)
        .key(POPS)
        .doc("key [count]", "Take the members with the lowest scores."),
    Command::write("zpopmax", -2, |cx, args| pop(cx, args, Tail))
        .flags(FAST | OPEN_ENDED)
        .reach(Reach::Collection)
        .key(POPS)
        .doc("key [count]", "Take the members with the highest scores."),
    Command::write("bzpopmin", -3, |cx, args| blocking_pop::<SortedSet>(cx, args, Head))
        .flags(BLOCKING | FAST)
        .keys(KeySpec::range(1, -2, 1, POPS))
        .doc(
            "key... timeout",
            "Take the lowest member of the first sorted set that has one, or wait.",
        ),
    Command::write("bzpopmax", -3, |cx, args| blocking_pop::<SortedSet>(cx, args, Tail))
        .flags(BLOCKING | FAST)
        .keys(KeySpec::range(1, -2, 1, POPS))
        .doc(
            "key... timeout",
            "Take the highest member of the first sorted set that has one, or wait.",
        ),
    Command::write("zmpop", -4, multi_pop::<SortedSet>).keys(KeySpec::counted(1, POPS)).doc(
        "numkeys key... <MIN|MAX> [COUNT count]",
        "Take members from the first sorted set that has any.",
    ),
    Command::write("bzmpop", -5, blocking_multi_pop::<SortedSet>)
        .flags(BLOCKING)
        .keys(KeySpec::counted(2, POPS))
        .doc(
            "timeout numkeys key... <MIN|MAX> [COUNT count]",
            "Take members from the first sorted set that has any, or wait.",
        ),
]);

fn pop(cx: &mut Context, args: &mut Args, end: End) -> Outcome {
    if args.len() > 3 {
        return Err(SYNTAX);
    }
    let (key, count) = (args.key()?, optional_count(args)?);
    let mut set = cx.db.get_or_create::<SortedSet>(key)?;
    let (taken, nests) =
        (count.unwrap_or(1).min(set.len()), count.is_some() && cx.reply.is_resp3());
    cx.reply.array(if nests { taken } else { 2 * taken });
    take(&mut set, end, taken, nests, &mut cx.reply);
    Ok(())
}

/// Pops `count` members, which exist. Each is written with its score, as an array if it `nests`.
#[inline]
fn take(guard: &mut Guard<SortedSet>, end: End, count: usize, nests: bool, reply: &mut Reply) {
    let set = guard.edit();
    let ranks = if end == Head { 0..count } else { set.len() - count..set.len() };
    let mut members = set.range(ranks.clone());
    while let Some((member, score)) = if end == Head { members.next() } else { members.next_back() }
    {
        if nests {
            reply.array(2);
        }
        reply_element(reply, member);
        reply_score(reply, score);
    }
    set.remove_range(ranks);
    guard.changed(SortedSet::pop_event(end), count);
}

impl Poppable for SortedSet {
    const ENDS: [(&str, End); 2] = [("MIN", Head), ("MAX", Tail)];

    fn pop_event(end: End) -> Event {
        Event::sorted_set(if end == Head { "zpopmin" } else { "zpopmax" })
    }

    fn pop_with_key(
        set: &mut Guard<Self>,
        key: Key,
        end: End,
        count: Option<usize>,
        reply: &mut Reply,
    ) -> usize {
        let taken = count.unwrap_or(1).min(set.len());
        reply.array(if count.is_some() { 2 } else { 3 });
        reply.bulk(key.bytes);
        if count.is_some() {
            reply.array(taken);
        }
        take(set, end, taken, count.is_some(), reply);
        taken
    }
}

#[cfg(test)]
mod tests {
    use crate::testing::transcript;

    #[test]
    fn each_pop_has_its_own_shape() {
        transcript(
            r#"
            ZADD z 1 a 2 b 3 c 4 d 5 e 6 f => 6
            ZPOPMAX z 2                    => ["f", "6", "e", "5"]
            ZMPOP 2 none z MIN             => ["z", [["a", "1"]]]
            HELLO 3                        => *
            ZPOPMIN z                      => ["b", (double) 2]
            ZPOPMIN z 1                    => [["c", (double) 3]]
            BZPOPMAX z 0                   => ["z", "d", (double) 4]
            ZPOPMIN z                      => []
            "#,
        );
    }

    #[test]
    fn a_stored_result_wakes_waiters() {
        transcript(
            r#"
            ann: BZPOPMIN z 0              => (blocks)
            bob: BZMPOP 0 1 z MAX COUNT 5  => (blocks)
            ZADD source 1 a 2 b 3 c        => 3
            ZUNIONSTORE z 1 source         => 3
            ann:                           => ["z", "a", "1"]
            bob:                           => ["z", [["c", "3"], ["b", "2"]]]
            "#,
        );
    }
}
