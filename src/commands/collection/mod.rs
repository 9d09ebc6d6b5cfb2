//! What the commands of hashes, lists, sets and sorted sets share.

pub mod lookup;
pub mod pops;
pub mod random;

use std::ops::Range;

use larder_resp::Reply;

use super::keys::scan::{self, ScanOptions};
use super::prelude::*;
use crate::collections::listpack::Element;
use crate::types::Typed;

#[inline(always)]
pub fn reply_element(reply: &mut Reply, element: Element) {
    match element {
        Element::Bytes(bytes) => reply.bulk(bytes),
        Element::Int(number) => reply.bulk_int(number),
    }
}

#[inline]
pub fn reply_element_or_null(reply: &mut Reply, element: Option<Element>) {
    match element {
        Some(element) => reply_element(reply, element),
        None => reply.null(),
    }
}

/// Starts an array of `count` items that are single or `paired`. RESP2 flattens pairs.
#[inline]
pub fn reply_items(reply: &mut Reply, count: usize, paired: bool) {
    reply.array(if paired && !reply.is_resp3() { 2 * count } else { count });
}

/// Starts one pair in such an array.
#[inline]
pub fn reply_pair(reply: &mut Reply) {
    if reply.is_resp3() {
        reply.array(2);
    }
}

/// The positions from `start` to `stop`, both included, where negative ones count from the end.
#[inline]
pub fn positions(start: i64, stop: i64, len: usize) -> Range<usize> {
    let len = len as i64;
    let from_start = |index: i64| if index < 0 { index + len } else { index };
    let (start, stop) = (from_start(start).max(0), from_start(stop).min(len - 1));
    if start > stop { 0..0 } else { start as usize..stop as usize + 1 }
}

/// The optional count that ends a pop.
#[inline]
pub fn optional_count(args: &mut Args) -> Outcome<Option<usize>> {
    (!args.is_done()).then(|| args.count_or(NOT_POSITIVE)).transpose()
}

/// A `LIMIT`'s count, where 0 means none.
pub fn limit(args: &mut Args) -> Outcome<usize> {
    args.count_or(error("ERR LIMIT can't be negative")).map(unlimited_if_zero)
}

pub fn unlimited_if_zero(count: usize) -> usize {
    if count == 0 { usize::MAX } else { count }
}

/// Stores a result of `len` elements and replies with `len`. An empty one deletes the key.
pub fn store<T: Typed>(cx: &mut Context, key: Key, value: T, len: usize, event: Event) -> Outcome {
    if len == 0 {
        cx.db.remove(key, Event::DEL);
    } else {
        cx.db.set_value(key, value, Expiry::Clear, event);
    }
    cx.reply.count(len);
    Ok(())
}

/// Runs `HSCAN`, `SSCAN` or `ZSCAN`. `walk` writes a page, and returns the cursor and its length.
pub fn scan_collection<T: Typed>(
    cx: &mut Context,
    args: &mut Args,
    walk: impl FnOnce(&T, u64, &ScanOptions, &mut Reply) -> (u64, usize),
) -> Outcome {
    let (key, cursor) = (args.key()?, scan::cursor(args)?);
    match cx.db.get::<T>(key)? {
        Some(value) => {
            let options = ScanOptions::parse(args, Some(T::TYPE))?;
            scan::reply_page(&mut cx.reply, |reply| walk(&value, cursor, &options, reply));
        }
        None => scan::reply_page(&mut cx.reply, |_| (0, 0)),
    }
    Ok(())
}
