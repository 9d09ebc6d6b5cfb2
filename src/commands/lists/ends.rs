//! Pushing, popping and moving, with or without waiting.

use larder_resp::Reply;

use crate::commands::collection::pops::{
    POPS, Poppable, blocking_multi_pop, blocking_pop, multi_pop,
};
use crate::commands::collection::{optional_count, reply_element};
use crate::commands::prelude::*;
use crate::keyspace::Guard;
use crate::types::List;
use crate::types::list::End::{self, Head, Tail};
use crate::types::list::ListLimits;

const fn pusher(name: &'static str, handler: Handler, summary: &'static str) -> Command {
    Command::write(name, -3, handler)
        .flags(DENY_OOM | FAST)
        .reach(Reach::Collection)
        .key(RW | INSERT)
        .doc("key element...", summary)
}

const fn mover(name: &'static str, arity: i32, handler: Handler) -> Command {
    Command::write(name, arity, handler)
        .flags(DENY_OOM)
        .reach(Reach::Collection)
        .key(POPS)
        .keys(KeySpec::at(2, RW | INSERT))
}

pub const FAMILY: Family = super::family(&[
    pusher("lpush", |cx, args| push(cx, args, Head, true), "Add elements at a list's head."),
    pusher("rpush", |cx, args| push(cx, args, Tail, true), "Add elements at a list's tail."),
    pusher(
        "lpushx",
        |cx, args| push(cx, args, Head, false),
        "Add elements at the head of a list that exists.",
    ),
    pusher(
        "rpushx",
        |cx, args| push(cx, args, Tail, false),
        "Add elements at the tail of a list that exists.",
    ),
    Command::write("lpop", -2, |cx, args| pop(cx, args, Head))
        .flags(FAST | OPEN_ENDED)
        .reach(Reach::Collection)
        .key(POPS)
        .doc("key [count]", "Take elements from a list's head."),
    Command::write("rpop", -2, |cx, args| pop(cx, args, Tail))
        .flags(FAST | OPEN_ENDED)
        .reach(Reach::Collection)
        .key(POPS)
        .doc("key [count]", "Take elements from a list's tail."),
    Command::write("blpop", -3, |cx, args| blocking_pop::<List>(cx, args, Head))
        .flags(BLOCKING)
        .keys(KeySpec::range(1, -2, 1, POPS))
        .doc("key... timeout", "Take the head of the first list that has one, or wait."),
    Command::write("brpop", -3, |cx, args| blocking_pop::<List>(cx, args, Tail))
        .flags(BLOCKING)
        .keys(KeySpec::range(1, -2, 1, POPS))
        .doc("key... timeout", "Take the tail of the first list that has one, or wait."),
    Command::write("lmpop", -4, multi_pop::<List>).keys(KeySpec::counted(1, POPS)).doc(
        "numkeys key... <LEFT|RIGHT> [COUNT count]",
        "Take elements from the first list that has any.",
    ),
    Command::write("blmpop", -5, blocking_multi_pop::<List>)
        .flags(BLOCKING)
        .keys(KeySpec::counted(2, POPS))
        .doc(
            "timeout numkeys key... <LEFT|RIGHT> [COUNT count]",
            "Take elements from the first list that has any, or wait.",
        ),
    mover("lmove", 5, |cx, args| move_one(cx, args, None)).doc(
        "source destination <LEFT|RIGHT> <LEFT|RIGHT>",
        "Move an element from one list to another.",
    ),
    mover("blmove", 6, |cx, args| move_one(cx, args, None)).flags(BLOCKING).doc(
        "source destination <LEFT|RIGHT> <LEFT|RIGHT> timeout",
        "Move an element from one list to another, or wait.",
    ),
    mover("rpoplpush", 3, |cx, args| move_one(cx, args, Some((Tail, Head))))
        .doc("source destination", "Move one list's tail to another's head."),
    mover("brpoplpush", 4, |cx, args| move_one(cx, args, Some((Tail, Head))))
        .flags(BLOCKING)
        .doc("source destination timeout", "Move one list's tail to another's head, or wait."),
]);

fn push_event(end: End) -> Event {
    Event::list(if end == Head { "lpush" } else { "rpush" })
}

#[inline]
fn push(cx: &mut Context, args: &mut Args, end: End, creates: bool) -> Outcome {
    let mut list = cx.db.get_or_create::<List>(args.key()?)?;
    if creates || !list.is_new() {
        list.changed(push_event(end), args.remaining());
        list.edit().push(end, args.rest(), ListLimits::of(&cx.config));
    }
    cx.reply.count(list.len());
    Ok(())
}

fn pop(cx: &mut Context, args: &mut Args, end: End) -> Outcome {
    if args.len() > 3 {
        return Err(args.wrong_arity());
    }
    let (key, count) = (args.key()?, optional_count(args)?);
    match cx.db.get_mut::<List>(key)? {
        Some(mut list) => _ = take(&mut list, end, count, &mut cx.reply),
        None if count.is_some() => cx.reply.null_array(),
        None => cx.reply.null(),
    }
    Ok(())
}

/// Pops one element or, given a count, an array of them. Returns how many went.
#[inline]
fn take(guard: &mut Guard<List>, end: End, count: Option<usize>, reply: &mut Reply) -> usize {
    let limits = ListLimits::of(guard.config());
    let list = guard.edit();
    let taken = count.map_or(1, |count| count.min(list.len()));
    match (count, end) {
        (None, _) => reply_element(reply, list.peek(end)),
        (Some(_), Head) => {
            reply.array(taken);
            list.iter().take(taken).for_each(|element| reply_element(reply, element));
        }
        (Some(_), Tail) => {
            reply.array(taken);
            list.iter().rev().take(taken).for_each(|element| reply_element(reply, element));
        }
    }
    list.remove_from(end, taken, limits);
    guard.changed(List::pop_event(end), taken);
    taken
}

impl Poppable for List {
    const ENDS: [(&str, End); 2] = [("LEFT", Head), ("RIGHT", Tail)];

    fn pop_event(end: End) -> Event {
        Event::list(if end == Head { "lpop" } else { "rpop" })
    }

    fn pop_with_key(
        list: &mut Guard<Self>,
        key: Key,
        end: End,
        count: Option<usize>,
        reply: &mut Reply,
    ) -> usize {
        reply.array(2);
        reply.bulk(key.bytes);
        take(list, end, count, reply)
    }
}

/// `source destination [from to] [timeout]`, where the ends are given unless they are `fixed`.
fn move_one(cx: &mut Context, args: &mut Args, fixed: Option<(End, End)>) -> Outcome {
    let (source, destination, limits) = (args.key()?, args.key()?, ListLimits::of(&cx.config));
    let (from, to) = match fixed {
        Some(ends) => ends,
        None => (args.choice(&List::ENDS)?, args.choice(&List::ENDS)?),
    };
    let timeout = (!args.is_done()).then(|| cx.timeout_in_seconds(args)).transpose()?;
    let Some(element) = cx.db.get_mut::<List>(source)?.map(|list| list.peek(from).to_vec()) else {
        match timeout.filter(|_| cx.can_block()) {
            Some(deadline) => cx.block(args, Block::on(&[source], Type::List, deadline)),
            None => cx.reply.null(),
        }
        return Ok(());
    };
    let mut list = cx.db.get_or_create::<List>(destination)?;
    if source.bytes == destination.bytes {
        // Popping first keeps a full listpack from converting.
        list.edit().remove_from(from, 1, limits);
        list.modify(push_event(to)).push(to, [&element[..]], limits);
        list.notify(List::pop_event(from));
        drop(list);
    } else {
        list.modify(push_event(to)).push(to, [&element[..]], limits);
        drop(list);
        // The move counts as one change, which the push has made.
        let mut list = cx.db.get_or_create::<List>(source)?;
        list.edit().remove_from(from, 1, limits);
        list.touch(List::pop_event(from));
    }
    match (timeout, fixed) {
        (Some(_), Some(_)) => cx.db.log(&[b"RPOPLPUSH", source.bytes, destination.bytes]),
        (Some(_), None) => {
            cx.db.log(&[b"LMOVE", source.bytes, destination.bytes, args.get(3), args.get(4)])
        }
        (None, _) => {}
    }
    cx.reply.bulk(element);
    Ok(())
}

#[cfg(test)]
mod tests {
    use crate::testing::transcript;

    #[test]
    fn pops_differ_in_shape_by_their_count() {
        transcript(
            r#"
            LPUSHX q a                  => 0
            RPUSH q a b c d e           => 5
            LPOP q                      => "a"
            RPOP q 2                    => ["e", "d"]
            LPOP q 0                    => []
            LPOP q -1                   => (error) ERR value is out of range, must be positive
            LMPOP 2 none q RIGHT COUNT 9 => ["q", ["c", "b"]]
            LPOP q 1                    => (nil)
            "#,
        );
    }

    #[test]
    fn a_move_to_the_wrong_type_loses_nothing() {
        transcript(
            r#"
            RPUSH q a b               => 2
            SET s 1                   => OK
            RPOPLPUSH q s             => (error) WRONGTYPE*
            LMOVE q q LEFT RIGHT      => "a"
            LMOVE q done RIGHT LEFT   => "a"
            LRANGE q 0 -1             => ["b"]
            "#,
        );
    }

    #[test]
    fn waiters_are_served_oldest_first_and_in_chains() {
        transcript(
            r#"
            ann: BLMOVE q next LEFT LEFT 0     => (blocks)
            bob: BRPOP other q 0               => (blocks)
            cat: BLMPOP 0 1 next LEFT COUNT 5  => (blocks)
            RPUSH q a b c                      => 3
            ann:                               => "a"
            bob:                               => ["q", "c"]
            cat:                               => ["next", ["a"]]
            LRANGE q 0 -1                      => ["b"]
            "#,
        );
    }

    #[test]
    fn nothing_waits_in_a_transaction_or_past_its_timeout() {
        transcript(
            r#"
            BLPOP q 0.01        => (nil)
            BLPOP q -1          => (error) ERR timeout is negative
            MULTI               => OK
            BLPOP q 0           => QUEUED
            BRPOPLPUSH q r 0    => QUEUED
            EXEC                => [(nil), (nil)]
            "#,
        );
    }
}
