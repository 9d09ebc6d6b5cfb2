//! The one ordered stream of effects, behind both the append-only file and replication.

use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;

use parking_lot::Mutex;

use super::effects::encode_select;

#[derive(Default)]
pub struct Journal {
    /// Changes only with every shard held.
    is_on: AtomicBool,
    tail: Mutex<Tail>,
}

#[derive(Default)]
struct Tail {
    unwritten: Vec<u8>,
    selected: Option<usize>,
}

impl Journal {
    #[inline]
    pub fn is_on(&self) -> bool {
        self.is_on.load(Relaxed)
    }

    /// Appends one unit's commands, which start in `first_db` and end in `last_db`. The unit still
    /// holds its locks, so the journal's order is an order in which things really happened.
    pub(super) fn append(
        &self,
        first_db: usize,
        last_db: usize,
        commands: &[u8],
        is_transaction: bool,
    ) {
        let mut tail = self.tail.lock();
        if tail.selected.replace(last_db) != Some(first_db) {
            encode_select(&mut tail.unwritten, first_db);
        }
        if is_transaction {
            tail.unwritten.extend_from_slice(b"*1\r\n$5\r\nMULTI\r\n");
        }
        tail.unwritten.extend_from_slice(commands);
        if is_transaction {
            tail.unwritten.extend_from_slice(b"*1\r\n$4\r\nEXEC\r\n");
        }
    }
}
