//! Moving entries to new allocations, a segment at a time. Nothing that a client sees changes.

use super::{Busy, Unit};

#[derive(Clone, Copy)]
pub struct CompactionCursor {
    shard: usize,
    db: usize,
    segment: usize,
}

impl CompactionCursor {
    pub fn at_shard(shard: usize) -> Self {
        Self { shard, db: 0, segment: 0 }
    }
}

impl Unit<'_> {
    /// Moves one segment's entries, as a unit of its own, and gives the place to go on from.
    /// After a shard comes the one `stride` further on.
    pub fn compact(
        &mut self,
        at: CompactionCursor,
        stride: usize,
    ) -> Result<Option<CompactionCursor>, Busy> {
        self.lock_for_upkeep(at.shard)?;
        let shard = self.locks.shard(at.shard);
        let next =
            if shard.db_mut(at.db).data.table.reallocate(at.segment) {
                CompactionCursor { segment: at.segment + 1, ..at }
            } else {
                let next_db = shard.dbs().map(|(number, _)| number).find(|&number| number > at.db);
                next_db.map_or(CompactionCursor::at_shard(at.shard + stride), |db| {
                    CompactionCursor { db, segment: 0, ..at }
                })
            };
        self.finish();
        Ok(Some(next).filter(|next| next.shard < self.shard_count()))
    }
}
