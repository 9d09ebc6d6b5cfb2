//! Hash commands.

pub mod deadlines;
pub mod fields;
pub mod with_options;

use super::prelude::*;

const HSET: Event = Event::hash("hset");
const HDEL: Event = Event::hash("hdel");

const fn family(commands: &'static [Command]) -> Family {
    Family { group: "hash", categories: category::HASH, commands }
}

/// Takes `count` pairs of words, which are there.
#[inline]
fn pairs<'a>(
    args: &mut Args<'a>,
    count: usize,
) -> impl Iterator<Item = (&'a [u8], &'a [u8])> + Clone + use<'a> {
    let mut words = args.take(2 * count);
    std::iter::from_fn(move || words.next().zip(words.next()))
}

/// The length of the longest name or value.
#[inline]
fn longest<'a>(pairs: impl Iterator<Item = (&'a [u8], &'a [u8])>) -> usize {
    pairs.map(|(name, value)| name.len().max(value.len())).max().unwrap_or(0)
}
