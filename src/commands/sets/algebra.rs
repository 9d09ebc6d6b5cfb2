//! Intersections, unions and differences of sets.

use std::borrow::Cow;
use std::collections::HashSet;

use crate::collections::listpack::Element;
use crate::commands::collection::lookup::{self, Operand};
use crate::commands::collection::pops::BAD_NUMKEYS;
use crate::commands::collection::*;
use crate::commands::prelude::*;
use crate::keyspace::Unit;
use crate::types::Set;
use crate::types::set::SetLimits;

const fn reader(name: &'static str, handler: Handler, summary: &'static str) -> Command {
    Command::read(name, -2, handler)
        .reach(Reach::Collection)
        .keys(KeySpec::all_from(1, RO | ACCESS))
        .tips(ANY_ORDER)
        .doc("key...", summary)
}

const fn storer(name: &'static str, handler: Handler, summary: &'static str) -> Command {
    Command::write(name, -3, handler)
        .flags(DENY_OOM)
        .key(OW | UPDATE)
        .keys(KeySpec::all_from(2, RO | ACCESS))
        .doc("destination key...", summary)
}

pub const FAMILY: Family = super::family(&[
    reader(
        "sinter",
        |cx, args| list(cx, args, whole_intersection),
        "List the members that all the sets have.",
    ),
    reader(
        "sunion",
        |cx, args| list(cx, args, union),
        "List the members that any of the sets has.",
    ),
    reader(
        "sdiff",
        |cx, args| list(cx, args, difference),
        "List the members that only the first set has.",
    ),
    storer(
        "sinterstore",
        |cx, args| keep(cx, args, whole_intersection),
        "Store the members that all the sets have.",
    ),
    storer(
        "sunionstore",
        |cx, args| keep(cx, args, union),
        "Store the members that any of the sets has.",
    ),
    storer(
        "sdiffstore",
        |cx, args| keep(cx, args, difference),
        "Store the members that only the first set has.",
    ),
    Command::read("sintercard", -3, sintercard)
        .keys(KeySpec::counted(1, RO | ACCESS))
        .doc("numkeys key... [LIMIT limit]", "Count the members that all the sets have."),
]);

type Operation = for<'a> fn(&'a [Cow<Set>]) -> Vec<Element<'a>>;

/// A missing key is an empty set.
fn read_sets<'a>(db: &'a mut Unit, keys: &[Key]) -> Outcome<Vec<Cow<'a, Set>>> {
    Ok(db.get_many::<Set>(keys)?.into_iter().map(Option::unwrap_or_default).collect())
}

fn intersection<'a>(sets: &'a [Cow<Set>]) -> impl Iterator<Item = Element<'a>> {
    let mut sets: Vec<&Set> = sets.iter().map(|set| &**set).collect();
    sets.sort_by_key(|set| set.len());
    let others: Vec<_> = sets[1..].iter().map(|set| set.scores(sets[0].len())).collect();
    sets[0].iter().filter(move |&member| others.iter().all(|other| other.get(member).is_some()))
}

fn whole_intersection<'a>(sets: &'a [Cow<Set>]) -> Vec<Element<'a>> {
    intersection(sets).collect()
}

fn union<'a>(sets: &'a [Cow<Set>]) -> Vec<Element<'a>> {
    let all = sets.iter().flat_map(|set| set.iter());
    if sets.iter().all(|set| matches!(**set, Set::Integers(_))) {
        let mut members: Vec<_> = all.collect();
        members.sort();
        members.dedup();
        return members;
    }
    let mut seen = HashSet::with_capacity(2 * sets.iter().map(|set| set.len()).max().unwrap_or(0));
    all.filter(|&member| seen.insert(member)).collect()
}

fn difference<'a>(sets: &'a [Cow<Set>]) -> Vec<Element<'a>> {
    let others = sets[1..].iter().map(|set| &**set);
    lookup::difference(&*sets[0], others).map(|(member, _)| member).collect()
}

fn list(cx: &mut Context, args: &mut Args, operation: Operation) -> Outcome {
    let sets = read_sets(&mut cx.db, &args.keys(args.remaining())?)?;
    let members = operation(&sets);
    cx.reply.set(members.len());
    members.into_iter().for_each(|member| reply_element(&mut cx.reply, member));
    Ok(())
}

fn keep(cx: &mut Context, args: &mut Args, operation: Operation) -> Outcome {
    let destination = args.key()?;
    let sets = read_sets(&mut cx.db, &args.keys(args.remaining())?)?;
    let result = Set::from_distinct(operation(&sets), SetLimits::of(&cx.config));
    let len = result.len();
    store(cx, destination, result, len, Event::set(args.command().name))
}

fn sintercard(cx: &mut Context, args: &mut Args) -> Outcome {
    let count = args.positive_or(BAD_NUMKEYS)?;
    let keys = args
        .keys(count)
        .or(Err(error("ERR Number of keys can't be greater than number of args")))?;
    let mut most = usize::MAX;
    while args.remaining() > 1 && args.eat("LIMIT") {
        most = limit(args)?;
    }
    args.end()?;
    cx.reply.count(intersection(&read_sets(&mut cx.db, &keys)?).take(most).count());
    Ok(())
}

#[cfg(test)]
mod tests {
    use crate::testing::transcript;

    #[test]
    fn sets_of_different_encodings_combine() {
        transcript(
            r#"
            SADD a 1 2 3                 => 3
            SADD b 2 3 x                 => 3
            SINTER a b                   => unordered ["2", "3"]
            SUNION a b none              => unordered ["1", "2", "3", "x"]
            SDIFF b a none               => ["x"]
            SINTERCARD 2 a b LIMIT 1     => 1
            SET text 1 EX 100            => OK
            SINTER none text             => (error) WRONGTYPE*
            SINTERSTORE text b a         => 2
            OBJECT ENCODING text         => "intset"
            TTL text                     => -1
            SDIFFSTORE text a a          => 0
            EXISTS text                  => 0
            "#,
        );
    }
}
