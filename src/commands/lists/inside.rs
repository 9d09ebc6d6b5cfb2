//! Reading and changing a list by position or by value.

use crate::collections::listpack::Element;
use crate::commands::collection::*;
use crate::commands::prelude::*;
use crate::types::List;
use crate::types::list::{End, ListLimits};

pub const FAMILY: Family = super::family(&[
    Command::read("llen", 2, llen).flags(FAST).key(RO).doc("key", "Count a list's elements."),
    Command::read("lindex", 3, lindex)
        .flags(BRIEF)
        .reach(Reach::Collection)
        .key(RO | ACCESS)
        .doc("key index", "Get the list element at a position."),
    Command::read("lrange", 4, lrange)
        .reach(Reach::Collection)
        .key(RO | ACCESS)
        .doc("key start stop", "Get a range of a list's elements."),
    Command::read("lpos", -3, lpos).reach(Reach::Collection).key(RO | ACCESS).doc(
        "key element [RANK rank] [COUNT num-matches] [MAXLEN len]",
        "Find where an element is in a list.",
    ),
    Command::write("lset", 4, lset)
        .flags(DENY_OOM | BRIEF)
        .reach(Reach::Collection)
        .key(RW | UPDATE)
        .doc("key index element", "Replace the list element at a position."),
    Command::write("linsert", 5, linsert)
        .flags(DENY_OOM)
        .reach(Reach::Collection)
        .key(RW | INSERT)
        .doc("key <BEFORE|AFTER> pivot element", "Insert an element beside another."),
    Command::write("lrem", 4, lrem)
        .reach(Reach::Collection)
        .key(RW | DELETE)
        .doc("key count element", "Remove copies of an element from a list."),
    Command::write("ltrim", 4, ltrim)
        .reach(Reach::Collection)
        .key(RW | DELETE)
        .doc("key start stop", "Keep only a range of a list."),
]);

/// Where `index`, which counts from the end if negative, lies in a list.
fn position(list: &List, index: i64) -> Option<usize> {
    let index = if index < 0 { index + list.len() as i64 } else { index };
    usize::try_from(index).ok().filter(|&index| index < list.len())
}

fn llen(cx: &mut Context, args: &mut Args) -> Outcome {
    cx.reply.count(cx.db.get::<List>(args.key()?)?.map_or(0, |list| list.len()));
    Ok(())
}

fn lindex(cx: &mut Context, args: &mut Args) -> Outcome {
    match cx.db.get::<List>(args.key()?)? {
        Some(list) => {
            let element =
                position(&list, args.int()?).and_then(|index| list.iter_from(index).next());
            reply_element_or_null(&mut cx.reply, element);
        }
        None => cx.reply.null(),
    }
    Ok(())
}

fn lrange(cx: &mut Context, args: &mut Args) -> Outcome {
    let (key, start, stop) = (args.key()?, args.int()?, args.int()?);
    let list = cx.db.get::<List>(key)?.unwrap_or_default();
    let range = positions(start, stop, list.len());
    cx.reply.array(range.len());
    list.iter_from(range.start)
        .take(range.len())
        .for_each(|element| reply_element(&mut cx.reply, element));
    Ok(())
}

fn lpos(cx: &mut Context, args: &mut Args) -> Outcome {
    const ZERO_RANK: CommandError = error(
        "ERR RANK can't be zero: use 1 to start from the first match, 2 from the \
         second ... or use negative to start from the end of the list",
    );
    let (key, wanted) = (args.key()?, Element::new(args.bytes()?));
    let (mut rank, mut count, mut searched) = (1, None, usize::MAX);
    while let Some(keyword) = args.keyword() {
        match keyword.upper() {
            b"RANK" => {
                rank = Some(args.int_in(-i64::MAX..=i64::MAX)?)
                    .filter(|&rank| rank != 0)
                    .ok_or(ZERO_RANK)?
            }
            b"COUNT" if !args.is_done() => {
                count = Some(args.count_or(error("ERR COUNT can't be negative"))?)
            }
            b"MAXLEN" if !args.is_done() => {
                searched = unlimited_if_zero(args.count_or(error("ERR MAXLEN can't be negative"))?)
            }
            _ => return Err(SYNTAX),
        }
    }
    let list = cx.db.get::<List>(key)?.unwrap_or_default();
    let (mut skipped, most) = (rank.unsigned_abs() - 1, count.map_or(1, unlimited_if_zero));
    let mut found = Vec::new();
    list.search(wanted, if rank > 0 { End::Head } else { End::Tail }, searched, |index| {
        match skipped {
            0 => found.push(index),
            _ => skipped -= 1,
        }
        found.len() < most
    });
    match count {
        Some(_) => cx.reply.array(found.len()),
        None if found.is_empty() => cx.reply.null(),
        None => {}
    }
    found.into_iter().for_each(|index| cx.reply.count(index));
    Ok(())
}

fn lset(cx: &mut Context, args: &mut Args) -> Outcome {
    let mut list = cx.db.get_mut::<List>(args.key()?)?.ok_or(NO_SUCH_KEY)?;
    let index = position(&list, args.int()?).ok_or(error("ERR index out of range"))?;
    list.modify(Event::list("lset")).set(index, args.bytes()?, ListLimits::of(&cx.config));
    cx.reply.ok();
    Ok(())
}

fn linsert(cx: &mut Context, args: &mut Args) -> Outcome {
    let (key, offset) = (args.key()?, args.choice(&[("BEFORE", 0), ("AFTER", 1)])?);
    let (pivot, text) = (Element::new(args.bytes()?), args.bytes()?);
    let mut list = cx.db.get_or_create::<List>(key)?;
    let mut found = None;
    list.search(pivot, End::Head, usize::MAX, |index| found.replace(index).is_some());
    if let Some(index) = found {
        list.modify(Event::list("linsert")).insert(
            index + offset,
            text,
            ListLimits::of(&cx.config),
        );
    }
    cx.reply.int(if found.is_some() || list.is_new() { list.len() as i64 } else { -1 });
    Ok(())
}

fn lrem(cx: &mut Context, args: &mut Args) -> Outcome {
    let (key, count, element) =
        (args.key()?, args.int_in(-i64::MAX..=i64::MAX)?, Element::new(args.bytes()?));
    let (from, most) = (
        if count < 0 { End::Tail } else { End::Head },
        unlimited_if_zero(count.unsigned_abs() as usize),
    );
    let mut list = cx.db.get_or_create::<List>(key)?;
    let removed = list.edit().remove_matches(element, from, most, ListLimits::of(&cx.config));
    list.changed(Event::list("lrem"), removed);
    cx.reply.count(removed);
    Ok(())
}

fn ltrim(cx: &mut Context, args: &mut Args) -> Outcome {
    const EVENT: Event = Event::list("ltrim");
    let (key, start, stop) = (args.key()?, args.int()?, args.int()?);
    if let Some(mut list) = cx.db.get_mut::<List>(key)? {
        let (len, limits) = (list.len(), ListLimits::of(&cx.config));
        let kept = positions(start, stop, len);
        if kept.len() == len {
            list.touch(EVENT);
        } else {
            list.edit().remove_from(End::Tail, len - kept.end, limits);
            list.edit().remove_from(End::Head, kept.start, limits);
            list.changed(EVENT, len - kept.len());
        }
    }
    cx.reply.ok();
    Ok(())
}

#[cfg(test)]
mod tests {
    use crate::testing::transcript;

    #[test]
    fn positions_and_values_work_in_both_encodings() {
        for size in [2, 100] {
            transcript(&format!(
                r#"
                config list-max-listpack-size {size}
                RPUSH l a 1 a 2 a 3          => 6
                LINDEX l -1                  => "3"
                LRANGE l -100 1              => ["a", "1"]
                LPOS l a RANK 2 COUNT 0      => [2, 4]
                LPOS l a RANK -1 COUNT 0 MAXLEN 4 => [4, 2]
                LPOS l 3 MAXLEN 5            => (nil)
                LINSERT l AFTER 3 z          => 7
                LINSERT l AFTER 9 z          => -1
                LSET l 1 one                 => OK
                LSET l 7 x                   => (error) ERR index out of range
                LREM l -2 a                  => 2
                LTRIM l 1 -2                 => OK
                LRANGE l 0 -1                => ["one", "2", "3"]
                LTRIM l 2 1                  => OK
                EXISTS l                     => 0
                "#
            ));
        }
    }
}
