//! Walking over keys. The unit must be roaming.

use std::ops::ControlFlow;

use super::{Item, Lookup, Unit};
use crate::collections::directory::{cursor_at, position_of};

impl Unit<'_> {
    /// Visits about `count` keys of the selected database in hash order, and returns the cursor to
    /// go on from, or 0 at the end. Keys that are due are deleted instead.
    pub fn scan(&mut self, cursor: u64, count: usize, mut visit: impl FnMut(Item)) -> u64 {
        let keyspace = self.keyspace;
        let (mut next, mut seen, mut due) = (Some(position_of(cursor)), 0, Vec::new());
        while let Some(position) = next.filter(|_| seen < count) {
            self.shard(position);
            let mut found = Vec::new();
            let in_shard = self.held_db(position).and_then(|db| {
                db.data.table.scan(keyspace.table_hash(position), count - seen, &mut found)
            });
            seen += found.len();
            for item in found.into_iter().map(Item) {
                if self.may_be_gone(item) { due.push(item.key().to_vec()) } else { visit(item) }
            }
            let shard = keyspace.shard_of(position) as u128;
            next = u64::try_from(
                ((shard << 64) + in_shard.map_or(1 << 64, u128::from)) >> keyspace.shard_bits,
            )
            .ok();
        }
        for key in &due {
            self.lookup(keyspace.key(key), Lookup::Silent).map(&mut visit);
        }
        cursor_at(next)
    }

    /// Whether the key is due, or has fields that are and might be its last.
    fn may_be_gone(&self, item: Item) -> bool {
        self.is_due(item) || item.field_deadline().is_some_and(|deadline| deadline < self.now)
    }

    /// Any live key of the selected database.
    pub fn random_key(&mut self) -> Option<Vec<u8>> {
        self.lock_all();
        let mut hidden_tries = 100;
        loop {
            let (seed, selected) = (self.random.u64(..), self.selected);
            let tables = || {
                (0..self.shard_count())
                    .filter_map(|shard| Some(&self.locks.held(shard)?.db(selected)?.data.table))
            };
            let mut rank = (seed as usize).checked_rem(tables().map(|table| table.len()).sum())?;
            let table = tables()
                .find(|table| rank.checked_sub(table.len()).map(|rest| rank = rest).is_none())?;
            // A key after a long gap is more often the first one met, so a few are passed over.
            let (mut to_pass, mut key) = (rank % 16, &[][..]);
            let _ = table.sample(seed.rotate_left(17), to_pass + 1, false, |_, entry| {
                key = entry.key();
                to_pass.checked_sub(1).map_or(ControlFlow::Break(()), |rest| {
                    to_pass = rest;
                    ControlFlow::Continue(())
                })
            });
            let key = key.to_vec();
            if self.find(self.key(&key), Lookup::Silent).is_some() {
                return Some(key);
            }
            if !self.may_delete_unasked() {
                hidden_tries = usize::checked_sub(hidden_tries, 1)?;
            }
        }
    }
}
