//! `SORT` and `SORT_RO`.

use std::cmp::Ordering;
use std::ops::Range;

use super::cluster::slots::pattern_stays_with;
use super::collection::{reply_element, store};
use super::prelude::*;
use crate::collections::listpack::Element;
use crate::keyspace::Unit;
use crate::number::parse_double;
use crate::types::list::{End, ListLimits};
use crate::types::{Hash, List, Value};

const TYPES: u64 = category::SET | category::SORTED_SET | category::LIST | category::DANGEROUS;

pub const FAMILY: Family = Family {
    group: "generic",
    categories: TYPES,
    commands: &[
        Command::write("sort", -2, |cx, args| sort(cx, args, true))
            .flags(DENY_OOM | ROAMS)
            .key(RO | ACCESS)
            .keys(KeySpec::unknown(RO | ACCESS))
            .keys(KeySpec::unknown(OW | UPDATE))
            .key_finder(sort_keys)
            .doc(
                "key [BY pattern] [LIMIT offset count] [GET pattern]... \
                 [ASC|DESC] [ALPHA] [STORE destination]",
                "Sort a list, set or sorted set, and perhaps store the result.",
            ),
        Command::read("sort_ro", -2, |cx, args| sort(cx, args, false))
            .flags(ROAMS)
            .key(RO | ACCESS)
            .keys(KeySpec::unknown(RO | ACCESS))
            .key_finder(|_| vec![(1, RO | ACCESS)])
            .doc(
                "key [BY pattern] [LIMIT offset count] [GET \
                 pattern]... [ASC|DESC] [ALPHA]",
                "Sort a list, set or sorted set.",
            ),
    ],
};

/// The source, and the last destination named.
fn sort_keys(args: &Args) -> Vec<(usize, KeyFlags)> {
    let (mut index, mut destination) = (2, None);
    while index + 1 < args.len() {
        let is = |keyword: &str| args.get(index).eq_ignore_ascii_case(keyword.as_bytes());
        if is("STORE") {
            destination = Some((index + 1, OW | UPDATE));
        }
        index +=
            1 + 2 * usize::from(is("LIMIT")) + usize::from(is("GET") || is("BY") || is("STORE"));
    }
    [(1, RO | ACCESS)].into_iter().chain(destination).collect()
}

/// Says where to find a value for each element.
#[derive(Clone, Copy)]
enum Pattern<'a> {
    /// `#`
    Itself,
    /// A string's key, or with `->` a hash's key and field, where the element replaces a `*`.
    Keyed { before: &'a [u8], after: &'a [u8], field: Option<&'a [u8]> },
    /// It has no `*`, and so finds nothing.
    Constant,
}

impl<'a> Pattern<'a> {
    fn new(word: &'a [u8]) -> Self {
        let Some(star) = memchr::memchr(b'*', until_zero(word)) else {
            return if until_zero(word) == b"#" { Self::Itself } else { Self::Constant };
        };
        let (before, rest) = (&word[..star], &word[star + 1..]);
        match memchr::memmem::find(until_zero(rest), b"->")
            .filter(|arrow| arrow + 2 < until_zero(rest).len())
        {
            Some(arrow) => {
                Self::Keyed { before, after: &rest[..arrow], field: Some(&rest[arrow + 2..]) }
            }
            None => Self::Keyed { before, after: rest, field: None },
        }
    }

    /// Many elements can lead to one large value, so what is copied comes out of a `budget`.
    fn look_up(
        self,
        db: &mut Unit,
        element: Element,
        budget: &mut usize,
    ) -> Outcome<Option<Vec<u8>>> {
        let text = self.find(db, element);
        let left = budget.checked_sub(text.as_ref().map_or(0, Vec::len) + size_of::<usize>());
        *budget = left.ok_or(error("ERR the patterns of SORT fetch too much data"))?;
        Ok(text)
    }

    fn find(self, db: &mut Unit, element: Element) -> Option<Vec<u8>> {
        let (before, after, field) = match self {
            Self::Itself => return Some(element.to_vec()),
            Self::Keyed { before, after, field } => (before, after, field),
            Self::Constant => return None,
        };
        let name = element.with_text(|text| [before, text, after].concat());
        let now = db.field_horizon();
        let item = db.lookup(db.key(&name), Lookup::Read)?;
        match field {
            Some(field) => Some(item.typed::<Hash>().ok()?.get_alive(field, now)?.value.to_vec()),
            None => Some(item.string().ok()?.to_vec()),
        }
    }
}

#[derive(Default)]
struct Options<'a> {
    by: Option<Pattern<'a>>,
    keeps_order: bool,
    gets: Vec<Pattern<'a>>,
    limit: Option<(i64, i64)>,
    is_descending: bool,
    is_alphabetic: bool,
    destination: Option<Key<'a>>,
}

/// A pattern can name any key, so it takes leave to read them all.
fn check_access(cx: &Context, args: &Args, option: &str) -> Outcome {
    if cx.may_read_any_key(args) {
        return Ok(());
    }
    Err(format!("ERR {option} option of SORT denied due to insufficient ACL permissions.").into())
}

fn check_slot(cx: &Context, args: &Args, option: &str, pattern: &[u8]) -> Outcome {
    if !cx.config.cluster_enabled || pattern_stays_with(pattern, args.get(1)) {
        return Ok(());
    }
    Err(format!(
        "ERR {option} option of SORT denied in Cluster mode when keys formed by the pattern may \
         be in different slots."
    )
    .into())
}

impl<'a> Options<'a> {
    fn parse(cx: &Context, args: &mut Args<'a>, may_store: bool) -> Outcome<Self> {
        let mut options = Self::default();
        while let Some(keyword) = args.keyword() {
            match keyword.upper() {
                b"ASC" => options.is_descending = false,
                b"DESC" => options.is_descending = true,
                b"ALPHA" => options.is_alphabetic = true,
                b"LIMIT" if args.remaining() >= 2 => {
                    options.limit = Some((args.int()?, args.int()?))
                }
                b"STORE" if may_store => options.destination = Some(args.key()?),
                b"GET" => {
                    let word = args.bytes()?;
                    check_access(cx, args, "GET")?;
                    if word != b"#" {
                        check_slot(cx, args, "GET", word)?;
                    }
                    options.gets.push(Pattern::new(word));
                }
                b"BY" => {
                    let word = args.bytes()?;
                    if word.contains(&b'*') {
                        check_slot(cx, args, "BY", word)?;
                    }
                    match Pattern::new(word) {
                        keyed @ Pattern::Keyed { .. } => {
                            check_access(cx, args, "BY")?;
                            options.by = Some(keyed);
                        }
                        _ => options.keeps_order = true,
                    }
                }
                _ => return Err(SYNTAX),
            }
        }
        Ok(options)
    }

    fn window(&self, len: usize) -> Range<usize> {
        let (offset, count) = self.limit.unwrap_or((0, -1));
        let start = (offset.max(0) as usize).min(len);
        start..start + (count as usize).min(len - start)
    }

    /// The elements that the reply is about, in order.
    fn select<'v>(&self, db: &mut Unit, value: &'v Value) -> Outcome<Vec<Element<'v>>> {
        let (len, all): (_, Box<dyn Iterator<Item = Element>>) = match value {
            Value::List(list) if self.keeps_order && self.is_descending => {
                (list.len(), Box::new(list.iter().rev()))
            }
            Value::List(list) => (list.len(), Box::new(list.iter())),
            Value::SortedSet(set) if self.keeps_order && self.is_descending => {
                (set.len(), Box::new(set.iter().rev().map(|(member, _)| member)))
            }
            Value::SortedSet(set) => (set.len(), Box::new(set.iter().map(|(member, _)| member))),
            Value::Set(set) => (set.len(), Box::new(set.iter())),
            _ => return Err(WRONG_TYPE),
        };
        let (window, budget) = (self.window(len), &mut db.keyspace.max_copied_bytes());
        if self.keeps_order {
            return Ok(all.skip(window.start).take(window.len()).collect());
        }
        Ok(match (self.by, self.is_alphabetic) {
            (None, true) => {
                self.order(all.map(|element| ((), element)).collect(), window, |(), ()| {
                    Ordering::Equal
                })
            }
            (Some(by), true) => {
                // Elements with equal weights keep their order, unless they are a set's and have
                // none.
                let place = |index: usize| match value {
                    Value::Set(_) => 0,
                    _ if self.is_descending => len - index,
                    _ => index,
                };
                let weighed = all.enumerate().map(|(index, element)| {
                    Ok(((by.look_up(db, element, budget)?, place(index)), element))
                });
                self.order(weighed.collect::<Outcome<_>>()?, window, Ord::cmp)
            }
            (by, false) => {
                let weighed = all.map(|element| {
                    let weight = match (by, element) {
                        (Some(by), _) => by
                            .look_up(db, element, budget)?
                            .map_or(Ok(0.0), |text| parse_weight(&text))?,
                        (None, Element::Int(number)) => number as f64,
                        (None, Element::Bytes(text)) => parse_weight(text)?,
                    };
                    Ok((weight, element))
                });
                self.order(weighed.collect::<Outcome<_>>()?, window, f64::total_cmp)
            }
        })
    }

    /// Sorts by weight and then by text, but only as far as `window` needs.
    fn order<'v, Weight>(
        &self,
        mut weighed: Vec<(Weight, Element<'v>)>,
        window: Range<usize>,
        compare: impl Fn(&Weight, &Weight) -> Ordering,
    ) -> Vec<Element<'v>> {
        let compare = |left: &(Weight, Element), right: &(Weight, Element)| {
            let order = compare(&left.0, &right.0).then_with(|| left.1.cmp_text(right.1));
            if self.is_descending { order.reverse() } else { order }
        };
        if window.end < weighed.len() {
            weighed.select_nth_unstable_by(window.end, compare);
        }
        weighed[..window.end].sort_unstable_by(compare);
        weighed[window].iter().map(|&(_, element)| element).collect()
    }
}

fn parse_weight(text: &[u8]) -> Outcome<f64> {
    // Adding zero turns -0 into 0, which sorts equal to it.
    parse_double(text)
        .map(|weight| weight + 0.0)
        .ok_or(error("ERR One or more scores can't be converted into double"))
}

fn sort(cx: &mut Context, args: &mut Args, may_store: bool) -> Outcome {
    let (key, mut options) = (args.key()?, Options::parse(cx, args, may_store)?);
    // A clone shares the elements, and leaves the keyspace free for the patterns' lookups.
    let value = cx
        .db
        .lookup(key, Lookup::Read)
        .map_or_else(|| List::default().into(), |item| item.value().into_owned());
    if matches!(value, Value::Set(_))
        && options.keeps_order
        && (options.destination.is_some() || cx.caller == Caller::Script)
    {
        // A set's own order differs from server to server, so it must not reach the data.
        (options.keeps_order, options.is_alphabetic, options.by) = (false, true, None);
    }
    let elements = options.select(&mut cx.db, &value)?;
    if options.gets.is_empty() && options.destination.is_none() {
        cx.reply.array(elements.len());
        elements.into_iter().for_each(|element| reply_element(&mut cx.reply, element));
        return Ok(());
    }
    let gets = if options.gets.is_empty() { &[Pattern::Itself][..] } else { &options.gets };
    let (len, limits) = (elements.len() * gets.len(), ListLimits::of(&cx.config));
    let wanted = elements.iter().flat_map(|&element| gets.iter().map(move |&get| (get, element)));
    let budget = &mut cx.server.keyspace.max_copied_bytes();
    let mut texts = wanted.map(|(get, element)| get.look_up(&mut cx.db, element, budget));
    let Some(destination) = options.destination else {
        cx.reply.array(len);
        return texts.try_for_each(|text| text.map(|text| cx.reply.bulk_or_null(text)));
    };
    let mut list = List::default();
    for text in texts {
        list.push(End::Tail, [text?.as_deref().unwrap_or_default()], limits);
    }
    store(cx, destination, list, len, Event::list("sortstore"))
}

#[cfg(test)]
mod tests {
    use crate::testing::transcript;

    #[test]
    fn elements_sort_as_numbers_or_as_text() {
        transcript(
            r#"
            RPUSH l 10 9 1.5 -2            => 4
            SORT l                         => ["-2", "1.5", "9", "10"]
            SORT_RO l ALPHA DESC LIMIT 1 2 => ["10", "1.5"]
            SORT l BY nosort DESC LIMIT 0 1 => ["-2"]
            RPUSH l x                      => 5
            SORT l                         => (error) ERR One or more scores can't be converted into double
            SORT_RO l STORE out            => (error) ERR syntax error
            "#,
        );
    }

    #[test]
    fn patterns_read_other_keys() {
        transcript(
            r#"
            SADD s a b c                             => 3
            MSET weight:a 3 weight:b 1               => OK
            HSET user:a name Ann                     => 1
            SORT s BY weight:* GET # GET user:*->name => ["c", (nil), "b", (nil), "a", "Ann"]
            SORT s BY nosort GET weight:* STORE out  => 3
            LRANGE out 0 -1                          => ["3", "1", ""]
            SORT none STORE out                      => 0
            EXISTS out                               => 0
            "#,
        );
    }
}
