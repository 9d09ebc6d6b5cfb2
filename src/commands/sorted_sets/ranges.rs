//! Reading, counting, storing and removing ranges by rank, score or name.

use std::ops::Range;

use super::reply_member;
use crate::commands::collection::{positions, reply_items, store};
use crate::commands::prelude::*;
use crate::number::parse_double_leniently;
use crate::types::SortedSet;
use crate::types::pack_limits::PackLimits;

const fn reader(name: &'static str, handler: Handler) -> Command {
    Command::read(name, -4, handler).reach(Reach::Collection).key(RO | ACCESS)
}

pub const FAMILY: Family = super::family(&[
    reader("zrange", |cx, args| list(cx, args, None)).doc(
        "key start stop [BYSCORE|BYLEX] [REV] [LIMIT offset count] [WITHSCORES]",
        "Get a range of a sorted set.",
    ),
    reader("zrevrange", |cx, args| list(cx, args, Some((By::Rank, true))))
        .doc("key start stop [WITHSCORES]", "Get members by position, from the highest."),
    reader("zrangebyscore", |cx, args| list(cx, args, Some((By::Score, false)))).doc(
        "key min max [WITHSCORES] [LIMIT offset count]",
        "Get the members between two scores.",
    ),
    reader("zrevrangebyscore", |cx, args| list(cx, args, Some((By::Score, true)))).doc(
        "key max min [WITHSCORES] [LIMIT offset count]",
        "Get the members between two scores, from the highest.",
    ),
    reader("zrangebylex", |cx, args| list(cx, args, Some((By::Name, false))))
        .doc("key min max [LIMIT offset count]", "Get the members between two names."),
    reader("zrevrangebylex", |cx, args| list(cx, args, Some((By::Name, true)))).doc(
        "key max min [LIMIT offset count]",
        "Get the members between two names, from the last.",
    ),
    Command::write("zrangestore", -5, zrangestore)
        .flags(DENY_OOM)
        .key(OW | UPDATE)
        .keys(KeySpec::at(2, RO | ACCESS))
        .doc(
            "dst src min max [BYSCORE|BYLEX] [REV] [LIMIT offset count]",
            "Store a range of a sorted set.",
        ),
    Command::read("zcount", 4, |cx, args| count(cx, args, By::Score))
        .flags(FAST)
        .reach(Reach::Collection)
        .key(RO | ACCESS)
        .doc("key min max", "Count the members between two scores."),
    Command::read("zlexcount", 4, |cx, args| count(cx, args, By::Name))
        .flags(FAST)
        .reach(Reach::Collection)
        .key(RO | ACCESS)
        .doc("key min max", "Count the members between two names."),
    Command::write("zremrangebyrank", 4, |cx, args| remove(cx, args, By::Rank))
        .key(RW | DELETE)
        .doc("key start stop", "Remove the members between two positions."),
    Command::write("zremrangebyscore", 4, |cx, args| remove(cx, args, By::Score))
        .key(RW | DELETE)
        .doc("key min max", "Remove the members between two scores."),
    Command::write("zremrangebylex", 4, |cx, args| remove(cx, args, By::Name))
        .key(RW | DELETE)
        .doc("key min max", "Remove the members between two names."),
]);

#[derive(Clone, Copy, PartialEq)]
enum By {
    Rank,
    Score,
    Name,
}

/// A place between two members.
#[derive(Clone, Copy)]
enum Cut<'a> {
    Start,
    End,
    Score { score: f64, after_equal: bool },
    Name { name: &'a [u8], after_equal: bool },
}

impl<'a> Cut<'a> {
    fn score(word: &[u8], is_max: bool) -> Outcome<Self> {
        let excluded = word.strip_prefix(b"(");
        let score = parse_double_leniently(excluded.unwrap_or(word))
            .ok_or(error("ERR min or max is not a float"))?;
        Ok(match (score, excluded.is_some() != is_max) {
            (f64::NEG_INFINITY, false) => Self::Start,
            (f64::INFINITY, true) => Self::End,
            (score, after_equal) => Self::Score { score, after_equal },
        })
    }

    fn name(word: &'a [u8], is_max: bool) -> Outcome<Self> {
        match word {
            [b'-'] | [b'-', 0, ..] => Ok(Self::Start),
            [b'+'] | [b'+', 0, ..] => Ok(Self::End),
            [b'[', name @ ..] => Ok(Self::Name { name, after_equal: is_max }),
            [b'(', name @ ..] => Ok(Self::Name { name, after_equal: !is_max }),
            _ => Err(error("ERR min or max not valid string range item")),
        }
    }

    /// How many members lie before it.
    fn rank(self, set: &SortedSet) -> usize {
        match self {
            Self::Start => 0,
            Self::End => set.len(),
            Self::Score { score, after_equal } => {
                set.partition_point(|_, other| other < score || (after_equal && other == score))
            }
            Self::Name { name, after_equal } => set
                .partition_point(|other, _| if after_equal { other <= name } else { other < name }),
        }
    }
}

#[derive(Clone, Copy)]
enum Span<'a> {
    Ranks(i64, i64),
    Between(Cut<'a>, Cut<'a>),
}

impl<'a> Span<'a> {
    fn parse(by: By, min: &'a [u8], max: &'a [u8]) -> Outcome<Self> {
        let rank = |word| larder_resp::parse_int(word).ok_or(NOT_INTEGER);
        Ok(match by {
            By::Rank => Self::Ranks(rank(min)?, rank(max)?),
            By::Score => Self::Between(Cut::score(min, false)?, Cut::score(max, true)?),
            By::Name => Self::Between(Cut::name(min, false)?, Cut::name(max, true)?),
        })
    }

    fn ranks(self, set: &SortedSet) -> Range<usize> {
        match self {
            Self::Ranks(start, stop) => positions(start, stop, set.len()),
            Self::Between(min, max) => {
                let start = min.rank(set);
                start..max.rank(set).max(start)
            }
        }
    }
}

struct Query<'a> {
    span: Span<'a>,
    is_reversed: bool,
    /// A negative offset selects nothing, and a negative count everything.
    limit: (i64, i64),
    with_scores: bool,
}

impl<'a> Query<'a> {
    /// `fixed` is the kind and direction of a command that does not take them as options.
    fn parse(args: &mut Args<'a>, fixed: Option<(By, bool)>, stores: bool) -> Outcome<Self> {
        let (first, second) = (args.bytes()?, args.bytes()?);
        let ((mut by, mut is_reversed), mut limit, mut with_scores) =
            (fixed.unzip(), (0, -1), false);
        while let Some(keyword) = args.keyword() {
            match keyword.upper() {
                b"WITHSCORES" if !stores => with_scores = true,
                b"LIMIT" if args.remaining() >= 2 => limit = (args.int()?, args.int()?),
                b"REV" if is_reversed.is_none() => is_reversed = Some(true),
                b"BYSCORE" if by.is_none() => by = Some(By::Score),
                b"BYLEX" if by.is_none() => by = Some(By::Name),
                _ => return Err(SYNTAX),
            }
        }
        let (by, is_reversed) = (by.unwrap_or(By::Rank), is_reversed == Some(true));
        if by == By::Rank && limit.1 != -1 {
            return Err(error(
                "ERR syntax error, LIMIT is only supported in \
                 combination with either BYSCORE or BYLEX",
            ));
        }
        if by == By::Name && with_scores {
            return Err(error(
                "ERR syntax error, WITHSCORES not supported in combination with BYLEX",
            ));
        }
        let (min, max) =
            if is_reversed && by != By::Rank { (second, first) } else { (first, second) };
        Ok(Self { span: Span::parse(by, min, max)?, is_reversed, limit, with_scores })
    }

    fn ranks(&self, set: &SortedSet) -> Range<usize> {
        // `picked` counts from whichever end of `whole` is read first.
        let (whole, picked) = match self.span {
            Span::Ranks(..) => (0..set.len(), self.span.ranks(set)),
            Span::Between(..) => {
                let whole = self.span.ranks(set);
                let start = (self.limit.0 as usize).min(whole.len());
                let count = (self.limit.1 as usize).min(whole.len() - start);
                (whole, start..start + count)
            }
        };
        if self.is_reversed {
            whole.end - picked.end..whole.end - picked.start
        } else {
            whole.start + picked.start..whole.start + picked.end
        }
    }
}

fn list(cx: &mut Context, args: &mut Args, fixed: Option<(By, bool)>) -> Outcome {
    let (key, query) = (args.key()?, Query::parse(args, fixed, false)?);
    let set = cx.db.get::<SortedSet>(key)?.unwrap_or_default();
    let ranks = query.ranks(&set);
    reply_items(&mut cx.reply, ranks.len(), query.with_scores);
    let write = |member| reply_member(&mut cx.reply, member, query.with_scores);
    if query.is_reversed {
        set.range(ranks).rev().for_each(write)
    } else {
        set.range(ranks).for_each(write)
    }
    Ok(())
}

fn zrangestore(cx: &mut Context, args: &mut Args) -> Outcome {
    let (destination, source, query) = (args.key()?, args.key()?, Query::parse(args, None, true)?);
    let set = cx.db.get::<SortedSet>(source)?.unwrap_or_default();
    let members: Vec<_> =
        set.range(query.ranks(&set)).map(|(member, score)| (member, score.value())).collect();
    let len = members.len();
    let result =
        SortedSet::from_sorted(members.into_iter(), PackLimits::for_sorted_sets(&cx.config));
    store(cx, destination, result, len, Event::sorted_set("zrangestore"))
}

fn count(cx: &mut Context, args: &mut Args, by: By) -> Outcome {
    let (key, span) = (args.key()?, Span::parse(by, args.bytes()?, args.bytes()?)?);
    cx.reply.count(cx.db.get::<SortedSet>(key)?.map_or(0, |set| span.ranks(&set).len()));
    Ok(())
}

fn remove(cx: &mut Context, args: &mut Args, by: By) -> Outcome {
    let (key, span) = (args.key()?, Span::parse(by, args.bytes()?, args.bytes()?)?);
    let mut set = cx.db.get_or_create::<SortedSet>(key)?;
    let ranks = span.ranks(&set);
    cx.reply.count(ranks.len());
    set.changed(Event::sorted_set(args.command().name), ranks.len());
    if ranks.len() == set.len() {
        // Deleting the key frees a large set in the background.
        drop(set);
        cx.db.remove(key, Event::DEL);
    } else if !ranks.is_empty() {
        set.edit().remove_range(ranks);
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use crate::testing::transcript;

    #[test]
    fn ranges_agree_in_both_encodings() {
        for entries in [0, 128] {
            transcript(&format!(
                r#"
                config zset-max-listpack-entries {entries}
                ZADD z -inf a 1 b 1 c 2.5 d inf e            => 5
                ZRANGE z 1 -3 WITHSCORES                     => ["b", "1", "c", "1"]
                ZREVRANGE z 0 1                              => ["e", "d"]
                ZRANGEBYSCORE z (-inf (inf LIMIT 1 -1        => ["c", "d"]
                ZRANGE z +inf 1 BYSCORE REV LIMIT 1 2        => ["d", "c"]
                ZRANGEBYSCORE z 0 9 LIMIT -1 2               => []
                ZCOUNT z ' 1' 1e999                          => 4
                ZCOUNT z nan 1                               => (error) ERR min or max is not a float
                ZADD names 0 a 0 b 0 10 0 9                  => 4
                ZRANGEBYLEX names [10 (b                     => ["10", "9", "a"]
                ZLEXCOUNT names + -                          => 0
                ZRANGESTORE top z 0 1 REV                    => 2
                ZRANGE top 0 -1                              => ["d", "e"]
                ZREMRANGEBYSCORE z 1 (2.5                    => 2
                ZREMRANGEBYRANK z 0 -1                       => 3
                EXISTS z                                     => 0
                "#
            ));
        }
    }

    #[test]
    fn names_are_found_in_a_large_set_whose_scores_rise_with_them() {
        let members: String = (100..400).map(|id| format!(" {id} m{id}")).collect();
        transcript(&format!("ZADD z{members} => 300\nZLEXCOUNT z [m150 (m350 => 200"));
    }
}
