//! Reads values of every encoding, and trusts nothing in them.

use super::input::Input;
use super::{Fault, VALKEY_VERSION, ensure, kind, stream, ziplist};
use crate::collections::intset::Intset;
use crate::collections::listpack::{Element, Listpack};
use crate::config::Config;
use crate::types::hash::MAX_DEADLINE;
use crate::types::list::{End, ListLimits};
use crate::types::pack_limits::PackLimits;
use crate::types::set::SetLimits;
use crate::types::{Hash, List, Set, SortedSet, Str, Value};

const REPEAT: &str = "a collection holds the same member twice";
const BAD_PACKING: Fault = Fault::Damaged("a packed collection is invalid");
const BAD_DEADLINE: &str = "a field's deadline is out of range";

/// Reads what follows a `kind` byte in data of this `version`. The value may be an empty collection.
pub fn value(input: &mut Input, kind: u8, version: u16, config: &Config) -> Result<Value, Fault> {
    Ok(match kind {
        kind::STRING => Str::from(input.owned_string()?).into(),
        kind::LIST | kind::LIST_ZIPLIST | kind::LIST_OF_ZIPLISTS | kind::LIST_OF_NODES => {
            list(input, kind, config)?.into()
        }
        kind::SET => set(input, config)?.into(),
        kind::SET_INTSET => {
            let intset = Intset::validate(input.owned_string()?).ok_or(BAD_PACKING)?;
            Set::from_intset(intset, SetLimits::of(config)).into()
        }
        kind::SET_LISTPACK => Set::from_listpack(packed(input, kind)?, SetLimits::of(config))
            .ok_or(BAD_PACKING)?
            .into(),
        kind::SORTED_SET | kind::SORTED_SET_WITH_TEXT_SCORES => {
            sorted_set(input, kind, config)?.into()
        }
        kind::SORTED_SET_ZIPLIST | kind::SORTED_SET_LISTPACK => {
            let set =
                SortedSet::from_listpack(packed(input, kind)?, PackLimits::for_sorted_sets(config));
            set.ok_or(BAD_PACKING)?.into()
        }
        kind::HASH | kind::EXPIRING_HASH => hash(input, kind, config)?.into(),
        kind::VALKEY_EXPIRING_HASH if version == VALKEY_VERSION => {
            hash(input, kind, config)?.into()
        }
        kind::HASH_ZIPLIST | kind::HASH_LISTPACK | kind::EXPIRING_HASH_LISTPACK => {
            let has_deadlines = kind == kind::EXPIRING_HASH_LISTPACK;
            if has_deadlines {
                input.time()?;
            }
            let hash = Hash::from_listpack(
                packed(input, kind)?,
                has_deadlines,
                PackLimits::for_hashes(config),
            );
            hash.ok_or(BAD_PACKING)?.into()
        }
        kind::STREAM
        | kind::STREAM_WITH_COUNTERS
        | kind::STREAM_WITH_ACTIVE_TIMES
        | kind::STREAM_WITH_PRODUCERS
        | kind::STREAM_WITH_RELEASES => stream::read(input, kind, config)?.into(),
        kind::MODULE => {
            return Err(Fault::Unsupported(match &*module_name(input)? {
                "vectorset" => "a vector set (module type vectorset)".into(),
                name => format!("a value of module type {name}"),
            }));
        }
        kind::ARRAY => return Err(Fault::Unsupported("an array".into())),
        kind::HASH_ZIPMAP => return Err(Fault::Unsupported("a zipmap hash of Redis 2.4".into())),
        _ => return Err(Fault::Unsupported(format!("a value of unknown type {kind}"))),
    })
}

/// A module type's ID is nine letters of six bits, then ten bits of version.
pub fn module_name(input: &mut Input) -> Result<String, Fault> {
    const LETTERS: &[u8] = b"ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789-_";
    let id = input.number()?;
    Ok((0..9).map(|index| char::from(LETTERS[(id >> (58 - 6 * index)) as usize & 63])).collect())
}

pub fn packed(input: &mut Input, kind: u8) -> Result<Listpack, Fault> {
    let bytes = input.owned_string()?;
    match kind {
        kind::LIST_ZIPLIST
        | kind::LIST_OF_ZIPLISTS
        | kind::SORTED_SET_ZIPLIST
        | kind::HASH_ZIPLIST => ziplist::to_listpack(&bytes),
        _ => Listpack::validate(bytes),
    }
    .ok_or(BAD_PACKING)
}

fn list(input: &mut Input, kind: u8, config: &Config) -> Result<List, Fault> {
    let (mut list, mut scratch, limits) = (List::default(), Vec::new(), ListLimits::of(config));
    for _ in 0..if kind == kind::LIST_ZIPLIST { 1 } else { input.count()? } {
        let node = match kind {
            kind::LIST => kind::PLAIN_NODE,
            kind::LIST_OF_NODES => input.number()?,
            _ => kind::LISTPACK_NODE,
        };
        match node {
            kind::PLAIN_NODE => list.push(End::Tail, [input.string(&mut scratch)?], limits),
            kind::LISTPACK_NODE => list.push_node(packed(input, kind)?, limits),
            _ => return Err(Fault::Damaged("a list's node is of an unknown kind")),
        }
    }
    Ok(list)
}

fn set(input: &mut Input, config: &Config) -> Result<Set, Fault> {
    let (count, limits) = (input.count()?, SetLimits::of(config));
    let (mut set, mut scratch) = (Set::default(), Vec::new());
    for index in 0..count {
        let member = Element::new(input.string(&mut scratch)?);
        if index == 0 {
            set = Set::with_capacity(member, count, limits);
        }
        ensure(set.insert(member, limits), REPEAT)?;
    }
    Ok(set)
}

fn sorted_set(input: &mut Input, kind: u8, config: &Config) -> Result<SortedSet, Fault> {
    let (mut names, mut members) = (Vec::new(), Vec::new());
    for _ in 0..input.count()? {
        let start = names.len();
        input.append_string(&mut names)?;
        let score = if kind == kind::SORTED_SET {
            f64::from_le_bytes(input.array()?)
        } else {
            text_score(input)?
        };
        ensure(!score.is_nan(), "a score is not a number")?;
        members.push((start..names.len(), score));
    }
    // Members are saved from the highest down, and rising order packs the tree's leaves full.
    let limits = PackLimits::for_sorted_sets(config);
    let mut set = SortedSet::with_capacity(members.len(), limits);
    for (name, score) in members.into_iter().rev() {
        ensure(set.insert(&names[name], score, limits), REPEAT)?;
    }
    Ok(set)
}

fn text_score(input: &mut Input) -> Result<f64, Fault> {
    Ok(match input.byte()? {
        253 => f64::NAN,
        254 => f64::INFINITY,
        255 => f64::NEG_INFINITY,
        length => {
            let text = str::from_utf8(input.take(length.into())?);
            text.ok().and_then(|text| text.parse().ok()).unwrap_or(f64::NAN)
        }
    })
}

fn hash(input: &mut Input, kind: u8, config: &Config) -> Result<Hash, Fault> {
    let first = if kind == kind::EXPIRING_HASH { Some(input.time()? as u64) } else { None };
    let (count, limits) = (input.count()?, PackLimits::for_hashes(config));
    let (mut hash, mut pair) = (Hash::with_capacity(count, limits), Vec::new());
    for _ in 0..count {
        let mut deadline = match first {
            Some(first) => input.number()?.checked_sub(1).map(|later| first.saturating_add(later)),
            None => None,
        };
        ensure(deadline.is_none_or(|deadline| deadline <= MAX_DEADLINE), BAD_DEADLINE)?;
        pair.clear();
        input.append_string(&mut pair)?;
        let name_length = pair.len();
        input.append_string(&mut pair)?;
        if kind == kind::VALKEY_EXPIRING_HASH {
            let time = input.time()?;
            ensure(time >= -1, BAD_DEADLINE)?;
            // Valkey allows deadlines past the year 10,000, which are brought forward to it.
            deadline = u64::try_from(time).ok().map(|time| time.min(MAX_DEADLINE));
        }
        let (name, value) = pair.split_at(name_length);
        ensure(hash.insert(name, value, deadline.map(|due| due.max(1)), limits), REPEAT)?;
    }
    Ok(hash)
}
