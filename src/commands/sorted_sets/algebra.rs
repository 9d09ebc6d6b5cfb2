//! Unions, intersections and differences of sorted sets and sets.

use std::borrow::Cow;
use std::collections::HashMap;

use super::reply_member;
use crate::collections::listpack::Element;
use crate::commands::collection::lookup::{Operand, Scores, difference};
use crate::commands::collection::{limit, reply_items, store};
use crate::commands::prelude::*;
use crate::keyspace::{Item, Unit};
use crate::types::pack_limits::PackLimits;
use crate::types::sorted_set::{self, Score};
use crate::types::{Set, SortedSet};

const fn reader(name: &'static str, handler: Handler) -> Command {
    Command::read(name, -3, handler).keys(KeySpec::counted(1, RO | ACCESS))
}

const fn storer(name: &'static str, handler: Handler) -> Command {
    Command::write(name, -4, handler)
        .flags(DENY_OOM)
        .key(OW | UPDATE)
        .keys(KeySpec::counted(2, RO | ACCESS))
}

const LISTS: &str =
    "numkeys key... [WEIGHTS weight...] [AGGREGATE <SUM|MIN|MAX|COUNT>] [WITHSCORES]";
const STORES: &str =
    "destination numkeys key... [WEIGHTS weight...] [AGGREGATE <SUM|MIN|MAX|COUNT>]";

pub const FAMILY: Family = super::family(&[
    reader("zunion", |cx, args| list(cx, args, Operation::Union))
        .doc(LISTS, "List the members that any of the sorted sets has."),
    reader("zinter", |cx, args| list(cx, args, Operation::Intersection))
        .doc(LISTS, "List the members that all the sorted sets have."),
    reader("zdiff", |cx, args| list(cx, args, Operation::Difference))
        .doc("numkeys key... [WITHSCORES]", "List the members that only the first sorted set has."),
    reader("zintercard", zintercard)
        .doc("numkeys key... [LIMIT limit]", "Count the members that all the sorted sets have."),
    storer("zunionstore", |cx, args| keep(cx, args, Operation::Union))
        .doc(STORES, "Store the members that any of the sorted sets has."),
    storer("zinterstore", |cx, args| keep(cx, args, Operation::Intersection))
        .doc(STORES, "Store the members that all the sorted sets have."),
    storer("zdiffstore", |cx, args| keep(cx, args, Operation::Difference))
        .doc("destination numkeys key...", "Store the members that only the first sorted set has."),
]);

#[derive(Clone, Copy, PartialEq)]
enum Operation {
    Union,
    Intersection,
    Difference,
}

#[derive(Clone, Copy, PartialEq)]
enum Output {
    List,
    Store,
    Count,
}

#[derive(Clone, Copy, PartialEq)]
enum Aggregate {
    Sum,
    Min,
    Max,
    Count,
}

impl Aggregate {
    fn weigh(self, score: f64, weight: f64) -> f64 {
        if self == Self::Count { weight } else { score * weight }
    }

    fn combine(self, total: f64, next: f64) -> f64 {
        match self {
            Self::Sum | Self::Count => zero_if_nan(total + next),
            Self::Min if next < total => next,
            Self::Max if next > total => next,
            Self::Min | Self::Max => total,
        }
    }
}

/// Infinities that cancel, or that meet a weight of 0, count as 0.
fn zero_if_nan(score: f64) -> f64 {
    if score.is_nan() { 0.0 } else { score }
}

enum Source<'a> {
    Set(Cow<'a, Set>),
    Sorted(Cow<'a, SortedSet>),
}

impl<'a> Source<'a> {
    fn of(item: Option<Item<'a>>) -> Outcome<Self> {
        Ok(match item {
            Some(item) if item.type_of() == Type::Set => Self::Set(item.typed()?),
            Some(item) => Self::Sorted(item.typed()?),
            None => Self::Sorted(Cow::default()),
        })
    }
}

impl Operand for Source<'_> {
    fn count(&self) -> usize {
        match self {
            Self::Set(set) => set.len(),
            Self::Sorted(set) => set.len(),
        }
    }

    fn members(&self) -> impl Iterator<Item = (Element<'_>, f64)> {
        let members: Box<dyn Iterator<Item = _>> = match self {
            Self::Set(set) => Box::new(set.members()),
            Self::Sorted(set) => Box::new(set.members()),
        };
        members
    }

    fn scores(&self, lookups: usize) -> Scores<'_> {
        match self {
            Self::Set(set) => set.scores(lookups),
            Self::Sorted(set) => set.scores(lookups),
        }
    }
}

struct Query<'a> {
    operation: Operation,
    /// With their weights. Smallest first, except for a difference.
    sources: Vec<(Source<'a>, f64)>,
    aggregate: Aggregate,
    with_scores: bool,
    limit: usize,
}

impl<'a> Query<'a> {
    fn parse(
        db: &'a mut Unit,
        args: &mut Args,
        operation: Operation,
        output: Output,
    ) -> Outcome<Self> {
        let count = args.int()?;
        if count < 1 {
            return Err(format!(
                "ERR at least 1 input key is needed for '{}' command",
                args.command().name
            )
            .into());
        }
        let items = db.lookup_many(&args.keys(count as usize)?, Lookup::Read);
        let sources =
            items.into_iter().map(|item| Ok((Source::of(item)?, 1.0))).collect::<Outcome<_>>()?;
        let mut query = Self {
            operation,
            sources,
            aggregate: Aggregate::Sum,
            with_scores: false,
            limit: usize::MAX,
        };
        let weighs = operation != Operation::Difference && output != Output::Count;
        while let Some(keyword) = args.keyword() {
            match keyword.upper() {
                b"WEIGHTS" if weighs && args.remaining() >= query.sources.len() => {
                    for (_, weight) in &mut query.sources {
                        *weight = args.double_or(error("ERR weight value is not a float"))?;
                    }
                }
                b"AGGREGATE" if weighs => {
                    use Aggregate::*;
                    query.aggregate =
                        args.choice(&[("SUM", Sum), ("MIN", Min), ("MAX", Max), ("COUNT", Count)])?;
                }
                b"WITHSCORES" if output == Output::List => query.with_scores = true,
                b"LIMIT" if output == Output::Count && !args.is_done() => {
                    query.limit = limit(args)?
                }
                _ => return Err(SYNTAX),
            }
        }
        if operation != Operation::Difference {
            query.sources.sort_by_key(|(source, _)| source.count());
        }
        Ok(query)
    }

    fn run(&self) -> Vec<(Element<'_>, f64)> {
        let mut members = match self.operation {
            Operation::Union => self.union(),
            Operation::Intersection => self.intersection().collect(),
            Operation::Difference => {
                let others = self.sources[1..].iter().map(|(source, _)| source);
                difference(&self.sources[0].0, others).collect()
            }
        };
        sorted_set::sort(&mut members);
        members
    }

    fn union(&self) -> Vec<(Element<'_>, f64)> {
        let mut totals = HashMap::with_capacity(
            2 * self.sources.last().map_or(0, |(largest, _)| largest.count()),
        );
        for (source, weight) in &self.sources {
            for (member, score) in source.members() {
                let score = zero_if_nan(self.aggregate.weigh(score, *weight));
                totals
                    .entry(member)
                    .and_modify(|total| *total = self.aggregate.combine(*total, score))
                    .or_insert(score);
            }
        }
        totals.into_iter().collect()
    }

    fn intersection(&self) -> impl Iterator<Item = (Element<'_>, f64)> {
        let ((first, weight), aggregate) = (&self.sources[0], self.aggregate);
        let others: Vec<_> = self.sources[1..]
            .iter()
            .map(|(source, weight)| (source.scores(first.count()), *weight))
            .collect();
        first.members().filter_map(move |(member, score)| {
            let total = others.iter().try_fold(
                zero_if_nan(aggregate.weigh(score, *weight)),
                |total, (other, weight)| {
                    Some(aggregate.combine(total, aggregate.weigh(other.get(member)?, *weight)))
                },
            );
            Some((member, total?))
        })
    }
}

fn list(cx: &mut Context, args: &mut Args, operation: Operation) -> Outcome {
    let query = Query::parse(&mut cx.db, args, operation, Output::List)?;
    let members = query.run();
    reply_items(&mut cx.reply, members.len(), query.with_scores);
    for (member, score) in members {
        reply_member(&mut cx.reply, (member, Score::Number(score)), query.with_scores);
    }
    Ok(())
}

fn keep(cx: &mut Context, args: &mut Args, operation: Operation) -> Outcome {
    let (destination, limits) = (args.key()?, PackLimits::for_sorted_sets(&cx.config));
    let result = SortedSet::from_sorted(
        Query::parse(&mut cx.db, args, operation, Output::Store)?.run().into_iter(),
        limits,
    );
    let len = result.len();
    store(cx, destination, result, len, Event::sorted_set(args.command().name))
}

fn zintercard(cx: &mut Context, args: &mut Args) -> Outcome {
    let query = Query::parse(&mut cx.db, args, Operation::Intersection, Output::Count)?;
    cx.reply.count(query.intersection().take(query.limit).count());
    Ok(())
}

#[cfg(test)]
mod tests {
    use crate::testing::transcript;

    #[test]
    fn scores_are_weighed_and_aggregated() {
        transcript(
            r#"
            ZADD z 1 a 2 b inf c                               => 3
            SADD s b c d                                       => 3
            ZUNION 2 z s WEIGHTS 0 2 WITHSCORES                => ["a", "0", "b", "2", "c", "2", "d", "2"]
            ZINTER 2 z s AGGREGATE MAX WITHSCORES              => ["b", "2", "c", "inf"]
            ZINTER 2 z s WEIGHTS 2 3 AGGREGATE COUNT WITHSCORES => ["b", "5", "c", "5"]
            ZINTERCARD 2 z s LIMIT 1                           => 1
            ZDIFFSTORE out 3 z s none                          => 1
            ZRANGE out 0 -1 WITHSCORES                         => ["a", "1"]
            ZDIFF 1 z WEIGHTS 1                                => (error) ERR syntax error
            ZUNIONSTORE out 0 z                                => (error) ERR at least 1 input key *
            "#,
        );
    }
}
