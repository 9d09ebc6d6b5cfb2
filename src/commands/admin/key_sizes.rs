//! `INFO keysizes`: how many keys of each type have each size, in powers of two.

use std::collections::BTreeMap;

use super::info::Report;
use crate::commands::prelude::*;
use crate::keyspace::Item;
use crate::types::Value;

fn measure(item: Item) -> Option<(&'static str, usize)> {
    Some(match &*item.value() {
        Value::String(string) => ("strings_sizes", string.len()),
        Value::List(list) => ("lists_items", list.len()),
        Value::Set(set) => ("sets_items", set.len()),
        Value::SortedSet(set) => ("zsets_items", set.len()),
        Value::Hash(hash) => ("hashes_items", hash.len()),
        Value::Stream(_) => return None,
    })
}

fn label(power: Option<u32>) -> String {
    power.map_or("0".into(), |power| {
        format!("{}{}", 1 << (power % 10), ["", "K", "M", "G", "T", "P", "E"][power as usize / 10])
    })
}

/// Reads every key, which spares every write from keeping the counts.
pub(super) fn write(cx: &mut Context, report: &mut Report) {
    for number in cx.db.summarize().into_keys() {
        let mut counts = BTreeMap::<(Type, &str), BTreeMap<Option<u32>, usize>>::new();
        let count = |item: Item| {
            if let Some((name, size)) = measure(item) {
                *counts
                    .entry((item.type_of(), name))
                    .or_default()
                    .entry(size.checked_ilog2())
                    .or_default() += 1;
            }
        };
        cx.db.in_db(number, |db| db.scan(0, usize::MAX, count));
        for ((_, name), by_power) in counts {
            let bins: Vec<String> = by_power
                .into_iter()
                .map(|(power, keys)| format!("{}={keys}", label(power)))
                .collect();
            report.field(format_args!("db{number}_distrib_{name}"), bins.join(","));
        }
    }
}

#[cfg(test)]
mod tests {
    use crate::testing::transcript;

    #[test]
    fn sizes_round_down() {
        transcript(
            r#"
            MSET a "" b abc c xy   => OK
            SETRANGE d 3000 x      => 3001
            RPUSH l a              => 1
            INFO keysizes          => *db0_distrib_strings_sizes:0=1,2=2,2K=1*db0_distrib_lists_items:1=1*
            "#,
        );
    }
}
