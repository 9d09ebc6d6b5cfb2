//! Deleting keys by name, a step at a time.

use larder_resp::Request;

use super::{Event, Unit};

const KEYS_PER_STEP: usize = 128;

/// How far the deletion of some of the selected database's keys has come.
#[derive(Default)]
pub struct Invalidation {
    /// Leases go first. Otherwise one could store an old value behind the cursor.
    shards_voided: usize,
    cursor: u64,
    pub deleted: usize,
}

impl Unit<'_> {
    /// Takes one short step, and tells whether it was the last. The unit must be roaming.
    pub fn invalidate_some(
        &mut self,
        progress: &mut Invalidation,
        is_chosen: impl Fn(&[u8]) -> bool,
    ) -> bool {
        if progress.shards_voided < self.shard_count() {
            self.void_leases(progress.shards_voided, self.selected, is_chosen);
            progress.shards_voided += 1;
            return false;
        }
        let mut chosen = Request::default();
        progress.cursor = self.scan(progress.cursor, KEYS_PER_STEP, |item| {
            if is_chosen(item.key()) {
                chosen.push(item.key());
            }
        });
        for key in chosen.words() {
            if self.remove(self.key(key), Event::DEL) {
                self.log_aside(&[b"DEL", key]);
                progress.deleted += 1;
            }
        }
        progress.cursor == 0
    }
}
