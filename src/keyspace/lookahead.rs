//! Prefetching into collections, whose members lie several dependent loads past their entry.

use super::shard::Shard;
use super::{Key, Unit};
use crate::collections::Lines;
use crate::collections::entry::Content;
use crate::types::Lookahead;

/// One request's way into a collection. `Word` names a word of the request.
pub struct CollectionRead<Word> {
    key: Word,
    key_hash: u64,
    member: Option<Word>,
    lookahead: Lookahead,
    /// What to load next, and whether another load follows.
    next: (Lines, bool),
}

impl<Word> CollectionRead<Word> {
    #[inline]
    pub fn new(key: Word, key_hash: u64, member: Option<Word>) -> Self {
        Self { key, key_hash, member, lookahead: Lookahead::default(), next: (Lines::NONE, false) }
    }
}

impl Unit<'_> {
    /// Follows all the reads, whose entries have been prefetched, one load at a time.
    /// As in `prefetch_each`, a round takes all its locks before it prefetches anything.
    pub fn prefetch_collections<'w, Word: Copy>(
        &self,
        reads: &mut Vec<CollectionRead<Word>>,
        word: impl Fn(Word) -> &'w [u8],
    ) {
        while !reads.is_empty() {
            for run in reads.chunk_by_mut(|left, right| left.key_hash == right.key_hash) {
                let key = Key { bytes: word(run[0].key), hash: run[0].key_hash };
                self.locks.glance(self.keyspace.shard_of(key.hash), |shard| {
                    self.advance(shard, key, run, &word)
                });
            }
            reads.retain_mut(|read| {
                let (lines, goes_on) = std::mem::replace(&mut read.next, (Lines::NONE, false));
                lines.prefetch();
                goes_on
            });
        }
    }

    #[inline]
    fn advance<'w, Word: Copy>(
        &self,
        shard: &Shard,
        key: Key,
        reads: &mut [CollectionRead<Word>],
        word: impl Fn(Word) -> &'w [u8],
    ) -> Option<()> {
        let table = &shard.db(self.selected)?.data.table;
        match table.find(self.keyspace.table_hash(key.hash), key.bytes)?.1.content() {
            Content::Inline { bytes, .. } => reads[0].next = (Lines::of(bytes), false),
            Content::Boxed(value) => {
                let keys = table.len() * self.keyspace.shards.len();
                reads.iter_mut().for_each(|read| {
                    read.next = read.lookahead.advance(value, read.member.map(&word), keys)
                });
            }
        }
        Some(())
    }
}
