//! `HRANDFIELD`, `SRANDMEMBER` and `ZRANDMEMBER`.

use std::collections::HashSet;

use fastrand::Rng;
use larder_resp::Reply;

use super::{reply_element, reply_element_or_null, reply_items, reply_pair};
use crate::collections::listpack::Element;
use crate::commands::prelude::*;
use crate::types::Typed;

const OUT_OF_RANGE: CommandError = error("ERR value is out of range");
const TOO_LONG: CommandError =
    error("ERR value is out of range, the reply would be longer than proto-max-bulk-len");
/// A negative count is refused outright if its reply would be too long at this size an element.
const TYPICAL_REPLY: usize = 32;

/// A type whose elements can be drawn at random.
pub trait Drawable: Typed {
    /// What goes with an element.
    type Extra<'a>: Copy;
    /// The keyword that asks for it.
    const WITH_EXTRA: Option<&str>;

    fn count(&self) -> usize;
    fn all(&self) -> impl Iterator<Item = (Element<'_>, Self::Extra<'_>)>;
    fn draw(&self, rng: &mut Rng) -> (Element<'_>, Self::Extra<'_>);
    fn reply_extra(reply: &mut Reply, extra: Self::Extra<'_>);
}

/// `key [count [WITH...]]`
pub fn random_elements<T: Drawable>(cx: &mut Context, args: &mut Args) -> Outcome {
    let (key, mut rng) = (args.key()?, cx.db.random.fork());
    if args.is_done() {
        let value = cx.db.get::<T>(key)?;
        reply_element_or_null(&mut cx.reply, value.as_ref().map(|value| value.draw(&mut rng).0));
        return Ok(());
    }
    if T::WITH_EXTRA.is_none() && args.remaining() > 1 {
        return Err(SYNTAX);
    }
    let count = args.int_in(-i64::MAX..=i64::MAX)?;
    let paired = T::WITH_EXTRA.is_some_and(|keyword| args.eat(keyword));
    args.end()?;
    let (repeats, count) = (count < 0, count.unsigned_abs() as usize);
    if paired && count > i64::MAX as usize / 2 {
        return Err(OUT_OF_RANGE);
    }
    let Some(value) = cx.db.get::<T>(key)? else {
        cx.reply.array(0);
        return Ok(());
    };
    let (len, reply) = (value.count(), &mut cx.reply);
    let write = |reply: &mut Reply, (element, extra)| {
        if paired {
            reply_pair(reply);
        }
        reply_element(reply, element);
        if paired {
            T::reply_extra(reply, extra);
        }
    };
    reply_items(reply, if repeats { count } else { count.min(len) }, paired);
    // Each draw from a packed value walks it, so several are cheaper from a list of all.
    let lists_all = count > len / 3 || (count > 2 && value.packed().is_some());
    let mut all: Vec<_> = if lists_all { value.all().collect() } else { Vec::new() };
    if repeats {
        let (start, limit) = (reply.len(), cx.config.proto_max_bulk_len);
        for _ in 0..count {
            if count > limit / TYPICAL_REPLY || reply.len() - start > limit {
                return Err(TOO_LONG);
            }
            write(reply, if lists_all { all[rng.usize(..len)] } else { value.draw(&mut rng) });
        }
    } else if lists_all {
        for index in 0..count.min(len) {
            if count < len {
                all.swap(index, rng.usize(index..len));
            }
            write(reply, all[index]);
        }
    } else {
        let mut seen = HashSet::with_capacity(count);
        while seen.len() < count {
            let drawn = value.draw(&mut rng);
            if seen.insert(drawn.0) {
                write(reply, drawn);
            }
        }
    }
    Ok(())
}
