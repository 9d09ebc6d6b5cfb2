//! Writes values, each in an encoding of the lowest version that holds it.

use super::output::Output;
use super::{kind, stream};
use crate::collections::listpack::Listpack;
use crate::config::Config;
use crate::keyspace::Dialect;
use crate::types::{Hash, List, Set, SortedSet, Value};

fn first_deadline(hash: &Hash) -> Option<u64> {
    hash.earliest_deadline().and_then(|_| hash.iter().filter_map(|field| field.deadline).min())
}

pub fn kind_of(value: &Value, dialect: Dialect) -> u8 {
    match value {
        Value::String(_) => kind::STRING,
        Value::List(_) => kind::LIST_OF_NODES,
        Value::Set(Set::Integers(_)) => kind::SET_INTSET,
        Value::Set(Set::Packed(_)) => kind::SET_LISTPACK,
        Value::Set(Set::Large(_)) => kind::SET,
        Value::SortedSet(SortedSet::Packed(_)) => kind::SORTED_SET_LISTPACK,
        Value::SortedSet(SortedSet::Large(_)) => kind::SORTED_SET,
        Value::Hash(hash) => match (hash, first_deadline(hash)) {
            (_, Some(_)) if dialect == Dialect::Valkey => kind::VALKEY_EXPIRING_HASH,
            (Hash::Large(_), None) => kind::HASH,
            (Hash::Large(_), Some(_)) => kind::EXPIRING_HASH,
            (_, None) => kind::HASH_LISTPACK,
            (_, Some(_)) => kind::EXPIRING_HASH_LISTPACK,
        },
        Value::Stream(value) => stream::kind_of(value),
    }
}

/// Writes what follows the byte that [`kind_of`] gave.
pub fn value(out: &mut Output, kind: u8, value: &Value, config: &Config) {
    match value {
        Value::String(string) => out.string(string),
        Value::List(value) => list(out, value),
        Value::Set(Set::Integers(intset)) => out.string(intset.as_bytes()),
        Value::Set(Set::Packed(listpack))
        | Value::SortedSet(SortedSet::Packed(listpack))
        | Value::Hash(Hash::Packed(listpack)) => out.string(listpack.as_bytes()),
        Value::Set(set) => {
            out.count(set.len());
            set.iter().for_each(|member| out.element(member));
        }
        Value::SortedSet(set) => {
            out.count(set.len());
            // Redis builds its skip list fastest from the highest score down.
            for (member, score) in set.iter().rev() {
                out.element(member);
                out.raw(&score.value().to_le_bytes());
            }
        }
        Value::Hash(value) if kind == kind::VALKEY_EXPIRING_HASH => valkey_hash(out, value),
        Value::Hash(value) => hash(out, value),
        Value::Stream(value) => stream::write(out, kind, value, config),
    }
}

fn list(out: &mut Output, list: &List) {
    out.count(list.nodes().count());
    for (entries, count) in list.nodes() {
        out.number(kind::LISTPACK_NODE);
        out.string(Listpack::from_entries(entries, count).as_bytes());
    }
}

fn hash(out: &mut Output, hash: &Hash) {
    let first = first_deadline(hash);
    first.inspect(|&first| out.time(first as i64));
    match (hash, first) {
        (Hash::Expiring(listpack), Some(_)) => out.string(listpack.as_bytes()),
        (Hash::Expiring(_), None) => {
            let pairs: Listpack = hash.iter().flat_map(|field| [field.key, field.value]).collect();
            out.string(pairs.as_bytes());
        }
        _ => {
            out.count(hash.len());
            for field in hash.iter() {
                first.inspect(|first| out.number(field.deadline.map_or(0, |due| due - first + 1)));
                out.element(field.key);
                out.element(field.value);
            }
        }
    }
}

fn valkey_hash(out: &mut Output, hash: &Hash) {
    out.count(hash.len());
    for field in hash.iter() {
        out.element(field.key);
        out.element(field.value);
        out.time(field.deadline.map_or(-1, |deadline| deadline as i64));
    }
}
