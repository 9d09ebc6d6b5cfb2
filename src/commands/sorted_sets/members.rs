//! Adding, removing and looking up members by name.

use fastrand::Rng;
use larder_resp::Reply;

use super::reply_score;
use crate::collections::listpack::Element;
use crate::commands::collection::random::{Drawable, random_elements};
use crate::commands::collection::*;
use crate::commands::prelude::*;
use crate::number::with_17_digits;
use crate::types::SortedSet;
use crate::types::pack_limits::PackLimits;
use crate::types::sorted_set::Score;

pub const FAMILY: Family = super::family(&[
    Command::write("zadd", -4, |cx, args| zadd(cx, args, false))
        .flags(DENY_OOM | FAST)
        .reach(Reach::LastWord)
        .key(RW | UPDATE)
        .doc(
            "key [NX|XX] [GT|LT] [CH] [INCR] <score member>...",
            "Add members to a sorted set, or change their scores.",
        ),
    Command::write("zincrby", 4, |cx, args| zadd(cx, args, true))
        .flags(DENY_OOM | FAST)
        .reach(Reach::LastWord)
        .key(RW | ACCESS | UPDATE)
        .doc("key increment member", "Add to a member's score."),
    Command::write("zrem", -3, zrem)
        .flags(FAST)
        .reach(Reach::SecondWord)
        .key(RW | DELETE)
        .doc("key member...", "Remove members from a sorted set."),
    Command::read("zcard", 2, zcard)
        .flags(FAST)
        .key(RO)
        .doc("key", "Count a sorted set's members."),
    Command::read("zscore", 3, scores)
        .flags(FAST)
        .reach(Reach::SecondWord)
        .key(RO | ACCESS)
        .doc("key member", "Get a member's score."),
    Command::read("zmscore", -3, zmscore)
        .flags(FAST)
        .reach(Reach::SecondWord)
        .key(RO | ACCESS)
        .doc("key member...", "Get the scores of several members."),
    Command::read("zrank", -3, |cx, args| rank(cx, args, false))
        .flags(FAST)
        .reach(Reach::SecondWord)
        .key(RO | ACCESS)
        .doc("key member [WITHSCORE]", "Get a member's position, from the lowest score."),
    Command::read("zrevrank", -3, |cx, args| rank(cx, args, true))
        .flags(FAST)
        .reach(Reach::SecondWord)
        .key(RO | ACCESS)
        .doc("key member [WITHSCORE]", "Get a member's position, from the highest score."),
    Command::read("zrandmember", -2, random_elements::<SortedSet>)
        .key(RO | ACCESS)
        .tips(UNREPEATABLE)
        .doc("key [count [WITHSCORES]]", "Get random members of a sorted set."),
    Command::read("zscan", -3, zscan).key(RO | ACCESS).tips(UNREPEATABLE).doc(
        "key cursor [MATCH pattern] [COUNT count]",
        "Walk over a sorted set, a few members at a time.",
    ),
]);

#[derive(Clone, Copy, Default)]
pub struct AddOptions {
    pub only_new: bool,
    pub only_existing: bool,
    pub only_greater: bool,
    pub only_less: bool,
    pub counts_changed: bool,
    pub increments: bool,
}

impl AddOptions {
    /// The score that a member should get, if any. It is NaN if infinities cancel.
    #[inline]
    fn decide(self, old: Option<f64>, given: f64) -> Option<f64> {
        let Some(old) = old else { return (!self.only_existing).then_some(given) };
        let new = if self.increments { old + given } else { given };
        let is_refused =
            self.only_new || (self.only_greater && new <= old) || (self.only_less && new >= old);
        (!is_refused).then_some(new)
    }
}

#[inline]
fn zadd(cx: &mut Context, args: &mut Args, increments: bool) -> Outcome {
    let (key, mut options) = (args.key()?, AddOptions { increments, ..AddOptions::default() });
    // Most requests have no option, and go straight to a score.
    if args.peek().is_some_and(|word| word.first().is_some_and(u8::is_ascii_alphabetic)) {
        args.eat_flags(&mut [
            ("NX", &mut options.only_new),
            ("XX", &mut options.only_existing),
            ("GT", &mut options.only_greater),
            ("LT", &mut options.only_less),
            ("CH", &mut options.counts_changed),
            ("INCR", &mut options.increments),
        ]);
    }
    if args.is_done() || !args.remaining().is_multiple_of(2) {
        return Err(SYNTAX);
    }
    if options.only_new && options.only_existing {
        return Err(error("ERR XX and NX options at the same time are not compatible"));
    }
    if u8::from(options.only_new) + u8::from(options.only_greater) + u8::from(options.only_less) > 1
    {
        return Err(error("ERR GT, LT, and/or NX options at the same time are not compatible"));
    }
    let count = args.remaining() / 2;
    let mut next = || -> Outcome<_> { Ok((args.double()?, args.bytes()?)) };
    match count {
        1 => add_members(cx, key, &[next()?], options),
        _ if options.increments => {
            Err(error("ERR INCR option supports a single increment-element pair"))
        }
        _ => {
            add_members(cx, key, &(0..count).map(|_| next()).collect::<Outcome<Vec<_>>>()?, options)
        }
    }
}

/// Adds scores and members, and replies as `ZADD` does.
pub fn add_members(
    cx: &mut Context,
    key: Key,
    members: &[(f64, &[u8])],
    options: AddOptions,
) -> Outcome {
    let limits = PackLimits::for_sorted_sets(&cx.config);
    let mut guard = cx.db.get_or_create::<SortedSet>(key)?;
    let set = guard.edit();
    set.reserve(members.len(), 0, limits);
    let (mut added, mut changed, mut new) = (0, 0, None);
    for &(given, member) in members {
        let old = set.update(member, limits, |old| {
            new = options.decide(old, given);
            new.filter(|score| !score.is_nan())
        });
        if new.is_some_and(f64::is_nan) {
            return Err(error("ERR resulting score is not a number (NaN)"));
        }
        added += usize::from(new.is_some() && old.is_none());
        changed += usize::from(new.is_some() && old != new);
    }
    guard.changed(Event::sorted_set(if options.increments { "zincr" } else { "zadd" }), changed);
    match new {
        _ if !options.increments => {
            cx.reply.count(if options.counts_changed { changed } else { added })
        }
        Some(score) => cx.reply.double(score),
        None => cx.reply.null(),
    }
    Ok(())
}

fn zrem(cx: &mut Context, args: &mut Args) -> Outcome {
    let mut guard = cx.db.get_or_create::<SortedSet>(args.key()?)?;
    let set = guard.edit();
    let removed = args.rest().filter(|member| set.remove(member)).count();
    guard.changed(Event::sorted_set("zrem"), removed);
    cx.reply.count(removed);
    Ok(())
}

fn zcard(cx: &mut Context, args: &mut Args) -> Outcome {
    cx.reply.count(cx.db.get::<SortedSet>(args.key()?)?.map_or(0, |set| set.len()));
    Ok(())
}

fn scores(cx: &mut Context, args: &mut Args) -> Outcome {
    let set = cx.db.get::<SortedSet>(args.key()?)?;
    for member in args.rest() {
        match set.as_ref().and_then(|set| set.score(member)) {
            Some(score) => reply_score(&mut cx.reply, score),
            None => cx.reply.null(),
        }
    }
    Ok(())
}

fn zmscore(cx: &mut Context, args: &mut Args) -> Outcome {
    cx.reply.array(args.remaining() - 1);
    scores(cx, args)
}

fn rank(cx: &mut Context, args: &mut Args, is_reversed: bool) -> Outcome {
    if args.len() > 4 {
        return Err(args.wrong_arity());
    }
    let (key, member, with_score) = (args.key()?, args.bytes()?, args.eat("WITHSCORE"));
    args.end()?;
    let set = cx.db.get::<SortedSet>(key)?.unwrap_or_default();
    match set.rank(member) {
        Some((rank, score)) => {
            if with_score {
                cx.reply.array(2);
            }
            cx.reply.count(if is_reversed { set.len() - 1 - rank } else { rank });
            if with_score {
                reply_score(&mut cx.reply, score);
            }
        }
        None if with_score => cx.reply.null_array(),
        None => cx.reply.null(),
    }
    Ok(())
}

fn zscan(cx: &mut Context, args: &mut Args) -> Outcome {
    scan_collection(cx, args, |set: &SortedSet, cursor, options, reply| {
        let mut len = 0;
        let cursor = set.scan(cursor, options.count, |member, score| {
            if member.with_text(|text| options.matches(text)) {
                reply_element(reply, member);
                match score {
                    Score::Packed(score) => reply_element(reply, score),
                    Score::Number(score)
                        if score.fract() == 0.0 && (1.0..1e17).contains(&score.abs()) =>
                    {
                        reply.bulk_int(score as i64)
                    }
                    Score::Number(score) => reply.bulk(with_17_digits(score)),
                }
                len += 2;
            }
        });
        (cursor, len)
    })
}

impl Drawable for SortedSet {
    type Extra<'a> = Score<'a>;
    const WITH_EXTRA: Option<&str> = Some("WITHSCORES");

    fn count(&self) -> usize {
        self.len()
    }

    fn all(&self) -> impl Iterator<Item = (Element<'_>, Score<'_>)> {
        self.iter().rev()
    }

    fn draw(&self, rng: &mut Rng) -> (Element<'_>, Score<'_>) {
        let rank = rng.usize(..self.len());
        self.range(rank..rank + 1).next().expect("a rank within the set")
    }

    fn reply_extra(reply: &mut Reply, score: Score) {
        reply_score(reply, score);
    }
}

#[cfg(test)]
mod tests {
    use crate::testing::transcript;

    #[test]
    fn options_decide_which_scores_change() {
        for entries in [0, 128] {
            transcript(&format!(
                r#"
                config zset-max-listpack-entries {entries}
                ZADD z XX 1 a               => 0
                EXISTS z                    => 0
                ZADD z 1 a 2.5 b inf c      => 3
                ZADD z GT CH 0 a 3 b 4 d    => 2
                ZADD z NX INCR 1 a          => (nil)
                ZINCRBY z 0.1 a             => "1.1"
                ZINCRBY z -inf c            => (error) ERR resulting score is not a number (NaN)
                ZADD z 9 a x b              => (error) ERR value is not a valid float
                ZADD z NX LT 1 a            => (error) ERR GT, LT, and/or NX options *
                ZMSCORE z a c x             => ["1.1", "inf", (nil)]
                ZREVRANK z b WITHSCORE      => [2, "3"]
                ZSCAN z 0 MATCH d COUNT 99  => ["0", ["d", "4"]]
                ZREM z a b c d e            => 4
                EXISTS z                    => 0
                "#
            ));
        }
    }
}
