//! The sums and rankings of a snapshot's keys, in bounded memory.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};
use std::io::{self, Write};

use chrono::DateTime;
use larder::SavedKey;

use super::names::{prefix, printable};

const MAX_GROUPS: usize = 100_000;
const MAX_SHOWN_NAME_BYTES: usize = 200;

#[derive(Clone, Copy, Default)]
struct Tally {
    keys: u64,
    bytes: u64,
    lasting: u64,
    expired: u64,
}

impl Tally {
    fn add(&mut self, other: Tally) {
        self.keys += other.keys;
        self.bytes += other.bytes;
        self.lasting += other.lasting;
        self.expired += other.expired;
    }
}

/// Tallies by name. When there are too many, the lesser half are forgotten.
struct Groups<Name> {
    tallies: BTreeMap<Name, Tally>,
    rank: fn(&Tally) -> u64,
    is_exact: bool,
}

impl<Name: Ord> Groups<Name> {
    fn ranked_by(rank: fn(&Tally) -> u64) -> Self {
        Self { tallies: BTreeMap::new(), rank, is_exact: true }
    }

    fn add(&mut self, name: Name, tally: Tally) {
        self.tallies.entry(name).or_default().add(tally);
        if self.tallies.len() > MAX_GROUPS {
            self.tallies = self.take_greatest(MAX_GROUPS / 2).into_iter().collect();
            self.is_exact = false;
        }
    }

    fn take_greatest(&mut self, count: usize) -> Vec<(Name, Tally)> {
        let mut all: Vec<_> = std::mem::take(&mut self.tallies).into_iter().collect();
        all.sort_by_key(|(_, tally)| Reverse((self.rank)(tally)));
        all.truncate(count);
        all
    }

    fn write(
        mut self,
        out: &mut impl Write,
        title: &str,
        count: usize,
        show: impl Fn(Name) -> String,
    ) -> io::Result<()> {
        let caveat =
            if self.is_exact { "" } else { " (too many to track: figures are at least these)" };
        writeln!(
            out,
            "\n{:>12} {:>15} {:>12} {:>12}  {title}{caveat}",
            "keys", "bytes", "no TTL", "expired"
        )?;
        for (name, Tally { keys, bytes, lasting, expired }) in self.take_greatest(count) {
            writeln!(out, "{keys:>12} {bytes:>15} {lasting:>12} {expired:>12}  {}", show(name))?;
        }
        Ok(())
    }
}

pub struct Summary {
    /// In Unix milliseconds.
    now: u64,
    top: usize,
    total: Tally,
    types: Groups<&'static str>,
    prefixes: Groups<Vec<u8>>,
    /// By the Unix second in which they expire.
    moments: Groups<u64>,
    /// Bytes, database, type and name.
    largest: BTreeSet<(usize, usize, &'static str, String)>,
}

impl Summary {
    pub fn new(now: u64, top: usize) -> Self {
        Self {
            now,
            top,
            total: Tally::default(),
            types: Groups::ranked_by(|tally| tally.bytes),
            prefixes: Groups::ranked_by(|tally| tally.bytes),
            moments: Groups::ranked_by(|tally| tally.keys),
            largest: BTreeSet::new(),
        }
    }

    pub fn add(&mut self, key: &SavedKey) {
        let tally = Tally {
            keys: 1,
            bytes: key.bytes as u64,
            lasting: key.deadline.is_none().into(),
            expired: key.deadline.is_some_and(|deadline| deadline < self.now).into(),
        };
        self.total.add(tally);
        self.types.add(key.type_name, tally);
        self.prefixes.add(prefix(key.name).to_vec(), tally);
        if let Some(deadline) = key.deadline {
            self.moments.add(deadline / 1000, tally);
        }
        if self.largest.len() < self.top
            || self.largest.first().is_some_and(|least| least.0 < key.bytes)
        {
            let shown = &key.name[..key.name.len().min(MAX_SHOWN_NAME_BYTES)];
            let name = printable(shown) + if shown == key.name { "" } else { "..." };
            self.largest.insert((key.bytes, key.db, key.type_name, name));
            if self.largest.len() > self.top {
                self.largest.pop_first();
            }
        }
    }

    pub fn write(mut self, out: &mut impl Write) -> io::Result<()> {
        let Tally { keys, bytes, lasting, expired } = self.total;
        writeln!(
            out,
            "{keys} keys, {bytes} bytes; {lasting} with no TTL, {expired} already expired"
        )?;
        self.types.write(out, "type", usize::MAX, String::from)?;
        self.prefixes.write(out, "prefix", self.top, |prefix| {
            if prefix.is_empty() { "(none)".into() } else { printable(&prefix) }
        })?;
        self.moments.tallies.retain(|_, tally| tally.keys > 1);
        self.moments.write(out, "expiring in the same second", self.top, |second| {
            DateTime::from_timestamp(second as i64, 0)
                .map_or_else(|| format!("Unix second {second}"), |time| time.to_string())
        })?;
        writeln!(out, "\n{:>12} {:>15} {:>12}  largest keys", "db", "bytes", "type")?;
        for (bytes, db, type_name, name) in self.largest.into_iter().rev() {
            writeln!(out, "{db:>12} {bytes:>15} {type_name:>12}  {name}")?;
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_great_group_outlasts_any_number_of_small_ones() {
        let mut groups = Groups::ranked_by(|tally| tally.keys);
        groups.add(usize::MAX, Tally { keys: 2, ..Tally::default() });
        (0..MAX_GROUPS).for_each(|name| groups.add(name, Tally { keys: 1, ..Tally::default() }));
        assert!(!groups.is_exact && groups.tallies.len() < MAX_GROUPS);
        assert_eq!(groups.take_greatest(1)[0].0, usize::MAX);
    }
}
