//! Popping from the first of several keys that has anything, and waiting if none has.

use larder_resp::Reply;

use crate::commands::prelude::*;
use crate::keyspace::Guard;
use crate::types::{Typed, list::End};

/// What a pop does to its key.
pub const POPS: KeyFlags = RW | ACCESS | DELETE;
pub const BAD_NUMKEYS: CommandError = error("ERR numkeys should be greater than 0");

/// A type that is popped from either end.
pub trait Poppable: Typed {
    /// The keywords for the ends.
    const ENDS: [(&str, End); 2];

    /// The command that pops from `end` without waiting, which is also its event.
    fn pop_event(end: End) -> Event;

    /// Pops and replies with the key and one element or, given a count, an array of them.
    /// Returns how many went.
    fn pop_with_key(
        value: &mut Guard<Self>,
        key: Key,
        end: End,
        count: Option<usize>,
        reply: &mut Reply,
    ) -> usize;
}

/// `key... timeout`
pub fn blocking_pop<T: Poppable>(cx: &mut Context, args: &mut Args, end: End) -> Outcome {
    let keys = args.take_keys(args.remaining() - 1)?;
    let deadline = cx.timeout_in_seconds(args)?;
    if !pop_first::<T>(cx, keys.clone(), end, None)? {
        wait::<T>(cx, args, keys, deadline);
    }
    Ok(())
}

/// `numkeys key... end [COUNT count]`
pub fn multi_pop<T: Poppable>(cx: &mut Context, args: &mut Args) -> Outcome {
    let (keys, end, count) = parse_multi::<T>(args)?;
    if !pop_first::<T>(cx, keys, end, Some(count))? {
        cx.reply.null_array();
    }
    Ok(())
}

/// `timeout numkeys key... end [COUNT count]`
pub fn blocking_multi_pop<T: Poppable>(cx: &mut Context, args: &mut Args) -> Outcome {
    // The timeout comes first, but is judged last.
    let deadline = cx.timeout_in_seconds(args);
    let (keys, end, count) = parse_multi::<T>(args)?;
    let deadline = deadline?;
    if !pop_first::<T>(cx, keys.clone(), end, Some(count))? {
        wait::<T>(cx, args, keys, deadline);
    }
    Ok(())
}

fn parse_multi<'a, T: Poppable>(
    args: &mut Args<'a>,
) -> Outcome<(impl Iterator<Item = Key<'a>> + Clone + use<'a, T>, End, usize)> {
    let key_count = args.positive_or(BAD_NUMKEYS)?;
    let (keys, end) = (args.take_keys(key_count)?, args.choice(&T::ENDS)?);
    let count = if args.eat("COUNT") {
        args.positive_or(error("ERR count should be greater than 0"))?
    } else {
        1
    };
    args.end()?;
    Ok((keys, end, count))
}

/// Returns whether any key had something.
fn pop_first<'a, T: Poppable>(
    cx: &mut Context,
    keys: impl Iterator<Item = Key<'a>>,
    end: End,
    count: Option<usize>,
) -> Outcome<bool> {
    for key in keys {
        let Some(mut value) = cx.db.get_mut::<T>(key)? else { continue };
        let popped = T::pop_with_key(&mut value, key, end, count, &mut cx.reply);
        if value.is_logging() {
            let (name, popped) = (T::pop_event(end).name.to_ascii_uppercase(), popped.to_string());
            let words = [name.as_bytes(), key.bytes, popped.as_bytes()];
            value.log(&words[..2 + usize::from(count.is_some())]);
        }
        return Ok(true);
    }
    Ok(false)
}

fn wait<'a, T: Typed>(
    cx: &mut Context,
    args: &Args,
    keys: impl Iterator<Item = Key<'a>>,
    deadline: Option<u64>,
) {
    if cx.can_block() {
        cx.block(args, Block::on(&keys.collect::<Vec<_>>(), T::TYPE, deadline));
    } else {
        cx.reply.null_array();
    }
}
