//! Members ordered by score, then by bytes: a counted B+tree with a hash index.
//!
//! A member is stored once, in its leaf. The index maps its hash to the leaf's number, so it
//! changes only when a member moves to another leaf. Clones share nodes, which are copied on write.

mod branch;
mod index;
mod leaf;

use std::ops::Range;

use branch::{Branch, Child, Floor, Path};
use index::{Index, MemberHash};
use leaf::{CAPACITY, Leaf, LeafId, Leaves};

use super::{Lines, WORTH_PREFETCHING, allocated};
use crate::collections::movable::movable;

/// Where a member is or would be. It is valid until the tree next changes.
#[derive(Clone, Copy)]
pub struct Place {
    hash: MemberHash,
    found: Option<(usize, f64)>,
}

impl Place {
    #[inline]
    pub fn score(self) -> Option<f64> {
        self.found.map(|(_, score)| score)
    }
}

/// Accepts what sorts no later than `member` with `score`.
#[inline]
pub fn up_to(member: &[u8], score: f64) -> impl Fn(&[u8], f64) -> bool {
    move |other, other_score| other_score < score || (other_score == score && other <= member)
}

#[derive(Clone)]
pub struct ScoreTree {
    root: Branch,
    leaves: Leaves,
    index: Index,
    len: usize,
}

impl ScoreTree {
    pub fn with_capacity(len: usize) -> Self {
        let mut leaves = Leaves::default();
        let root = Branch::new(leaves.add(Leaf::default()));
        Self { root, leaves, index: Index::with_capacity(len), len: 0 }
    }

    #[inline]
    pub fn len(&self) -> usize {
        self.len
    }

    /// Includes the tree itself, which its user boxes. Branches are estimated from the leaves.
    #[inline]
    pub fn heap_bytes(&self) -> usize {
        let branches = self.leaves.len() * size_of::<Child>() * 5 / 4;
        allocated(size_of::<Self>()) + branches + self.leaves.heap_bytes() + self.index.heap_bytes()
    }

    #[inline]
    pub fn locate(&self, member: &[u8]) -> Place {
        let hash = self.index.hash(member);
        let found = self.index.find(hash, |id| {
            let leaf = self.leaves.get(id);
            leaf.with_print(hash.print()).find_map(|position| {
                let (found, score) = leaf.get(position);
                (found == member).then_some((position, score))
            })
        });
        Place { hash, found }
    }

    /// `member`'s bucket at step 0, its leaf at step 1 and its record at step 2, and whether a step
    /// follows. `member_hash` is kept between them.
    #[inline]
    pub fn lookahead(&self, member: &[u8], step: u8, member_hash: &mut u64) -> (Lines, bool) {
        if self.len < WORTH_PREFETCHING {
            return (Lines::NONE, false);
        }
        if step == 0 {
            let hash = self.index.hash(member);
            *member_hash = hash.0.into();
            return (self.index.lines(hash), true);
        }
        let hash = MemberHash(*member_hash as u32);
        match self.index.find(hash, |id| Some(self.leaves.get(id))) {
            Some(leaf) if step == 1 => (Lines::of(leaf), true),
            Some(leaf) => (leaf.record_lines(hash.print()), false),
            None => (Lines::NONE, false),
        }
    }

    /// The member's rank and score.
    #[inline]
    pub fn rank(&self, member: &[u8]) -> Option<(usize, f64)> {
        let (position, score) = self.locate(member).found?;
        Some((self.root.rank_of(&self.root.by_order(up_to(member, score))) + position, score))
    }

    /// How many members come before the first that `is_before` rejects.
    #[inline]
    pub fn partition_point(&self, is_before: impl Fn(&[u8], f64) -> bool) -> usize {
        let path = self.root.by_order(&is_before);
        let leaf = self.leaves.get(path.leaf);
        Lines::of(leaf).prefetch();
        self.root.rank_of(&path) + leaf.partition_point(is_before)
    }

    #[inline]
    pub fn range(&self, ranks: Range<usize>) -> Iter<'_> {
        Iter { tree: self, ranks, leaf: None }
    }

    /// Adds the member whose place this is, or gives it a new score.
    pub fn put(&mut self, place: Place, member: &[u8], score: f64) {
        let old_leaf = place.found.map(|(position, old_score)| {
            let path = self.root.by_order(up_to(member, old_score));
            self.cut(&path, position..position + 1);
            path.leaf
        });
        let leaf = self.insert(place.hash, member, score);
        match old_leaf {
            None => self.index.insert(place.hash, leaf),
            Some(old_leaf) if old_leaf != leaf => self.index.repoint(place.hash, old_leaf, leaf),
            Some(_) => {}
        }
    }

    /// Returns whether the member was there.
    pub fn remove(&mut self, member: &[u8]) -> bool {
        let Place { hash, found: Some((position, score)) } = self.locate(member) else {
            return false;
        };
        let path = self.root.by_order(up_to(member, score));
        self.index.remove(hash, path.leaf);
        self.cut(&path, position..position + 1);
        true
    }

    pub fn remove_range(&mut self, ranks: Range<usize>) {
        let mut left = ranks.len();
        while left > 0 {
            let (path, first) = self.root.by_rank(ranks.start);
            let leaf = self.leaves.get(path.leaf);
            let positions = first..leaf.len().min(first + left);
            for_each_hash(&mut self.index, leaf, positions.clone(), |index, hash| {
                index.remove(hash, path.leaf);
            });
            left -= positions.len();
            self.cut(&path, positions);
        }
    }

    /// Visits about `count` members from `cursor` on, and returns the next cursor: 0 at the end.
    pub fn scan<'a>(
        &'a self,
        cursor: u64,
        count: usize,
        mut visit: impl FnMut(&'a [u8], f64),
    ) -> u64 {
        let mut hits = Vec::new();
        let cursor = self.index.scan(cursor, count, |print, id| {
            hits.extend(self.leaves.get(id).with_print(print).map(|position| (id, position)));
        });
        // Two members of a leaf may share a print.
        hits.sort_unstable();
        hits.dedup();
        for (id, position) in hits {
            let (member, score) = self.leaves.get(id).get(position);
            visit(member, score);
        }
        cursor
    }

    /// Puts a member in its leaf, without indexing it.
    fn insert(&mut self, hash: MemberHash, member: &[u8], score: f64) -> LeafId {
        loop {
            let path = self.root.by_order(up_to(member, score));
            let leaf = self.leaves.get(path.leaf);
            Lines::of(leaf).prefetch();
            let position = leaf.partition_point(up_to(member, score));
            if leaf.len() == CAPACITY {
                self.split(&path, position, (member, score));
                continue;
            }
            self.leaves.edit(path.leaf, |leaf| leaf.insert(position, hash.print(), member, score));
            self.root.recount(&path, 1);
            self.len += 1;
            return path.leaf;
        }
    }

    /// Makes room for `new`, which belongs at `position` of a full leaf.
    #[cold]
    fn split(&mut self, path: &Path, position: usize, new: (&[u8], f64)) {
        let full = self.leaves.get(path.leaf);
        // Members that arrive in order, as timestamps and saved files do, leave full leaves behind.
        let rank = self.root.rank_of(path) + position;
        let (floor, moved) = if rank == 0 {
            (Floor::between(new, full.get(0)), 0..0)
        } else if rank == self.len {
            (Floor::between(full.get(CAPACITY - 1), new), CAPACITY..CAPACITY)
        } else {
            let half = CAPACITY / 2;
            (Floor::between(full.get(half - 1), full.get(half)), half..CAPACITY)
        };
        let mut added = Leaf::default();
        added.adopt(0, full, moved.clone());
        let id = self.leaves.add(added);
        for_each_hash(&mut self.index, self.leaves.get(id), 0..moved.len(), |index, hash| {
            index.repoint(hash, path.leaf, id);
        });
        self.leaves.edit(path.leaf, |leaf| {
            leaf.remove(moved.clone());
            leaf.shrink_to_fit();
        });
        let mut pair = [(CAPACITY - moved.len(), path.leaf), (moved.len(), id)];
        if rank == 0 {
            pair.reverse();
        }
        let [left, right] = pair;
        self.root.rearrange(path, |siblings, index| {
            siblings[index] = Child::of_leaf(siblings[index].floor.clone(), left.0, left.1);
            siblings.insert(index + 1, Child::of_leaf(floor, right.0, right.1));
        });
    }

    /// Takes members out of their leaf, without unindexing them.
    fn cut(&mut self, path: &Path, positions: Range<usize>) {
        self.len -= positions.len();
        let (siblings, index) = self.root.recount(path, -(positions.len() as isize));
        self.leaves.edit(path.leaf, |leaf| leaf.remove(positions));
        let left = siblings[index].count;
        if left >= CAPACITY / 4 {
            return;
        }
        let has_room = |&other: &usize| {
            siblings
                .get(other)
                .is_some_and(|other| left == 0 || left + other.count <= CAPACITY * 3 / 4)
        };
        if let Some(heir) = [index.wrapping_sub(1), index + 1].into_iter().find(has_room) {
            let heir_id = siblings[heir].leaf();
            self.dissolve(path, heir, heir_id, heir < index);
        }
    }

    /// Moves a sparse leaf's members to its neighbour, which is sibling number `heir`.
    #[cold]
    fn dissolve(&mut self, path: &Path, heir: usize, heir_id: LeafId, heir_is_before: bool) {
        let sparse = self.leaves.take(path.leaf);
        self.leaves.edit(heir_id, |leaf| {
            leaf.adopt(if heir_is_before { leaf.len() } else { 0 }, &sparse, 0..sparse.len());
        });
        for_each_hash(&mut self.index, &sparse, 0..sparse.len(), |index, hash| {
            index.repoint(hash, path.leaf, heir_id);
        });
        self.root.rearrange(path, |siblings, index| {
            siblings[heir].count += sparse.len();
            siblings[heir].floor = siblings[heir.min(index)].floor.clone();
            siblings.remove(index);
        });
    }
}

/// Hashes a run of members first, so that their cache misses in the index overlap.
#[inline]
fn for_each_hash(
    index: &mut Index,
    leaf: &Leaf,
    positions: Range<usize>,
    mut edit: impl FnMut(&mut Index, MemberHash),
) {
    let mut hashes = [MemberHash::default(); CAPACITY];
    for position in positions.clone() {
        hashes[position] = index.hash(leaf.get(position).0);
        index.lines(hashes[position]).prefetch();
    }
    hashes[positions].iter().for_each(|&hash| edit(index, hash));
}

/// Members and scores over a range of ranks.
pub struct Iter<'a> {
    tree: &'a ScoreTree,
    ranks: Range<usize>,
    /// The leaf last read, and the rank of its first member.
    leaf: Option<(&'a Leaf, usize)>,
}

impl<'a> Iter<'a> {
    #[inline(always)]
    fn read(&mut self, rank: usize) -> (&'a [u8], f64) {
        if let Some((leaf, first)) = self.leaf
            && rank.wrapping_sub(first) < leaf.len()
        {
            return leaf.get(rank - first);
        }
        let (path, position) = self.tree.root.by_rank(rank);
        let leaf = self.tree.leaves.get(path.leaf);
        self.leaf = Some((leaf, rank - position));
        leaf.get(position)
    }
}

impl<'a> Iterator for Iter<'a> {
    type Item = (&'a [u8], f64);

    #[inline]
    fn next(&mut self) -> Option<Self::Item> {
        self.ranks.next().map(|rank| self.read(rank))
    }
}

impl DoubleEndedIterator for Iter<'_> {
    #[inline]
    fn next_back(&mut self) -> Option<Self::Item> {
        self.ranks.next_back().map(|rank| self.read(rank))
    }
}

movable!(for ScoreTree: root, leaves, index);

#[cfg(test)]
mod tests {
    use std::collections::{BTreeSet, HashMap};

    use super::*;
    use crate::collections::samples::{random_text, seeded};

    type Sorted = Vec<(i32, Vec<u8>)>;

    fn contents(tree: &ScoreTree) -> Sorted {
        tree.range(0..tree.len()).map(|(member, score)| (score as i32, member.to_vec())).collect()
    }

    #[test]
    fn matches_a_sorted_vector_while_growing_and_shrinking() {
        let mut rng = seeded();
        let scorings: [fn(i32) -> i32; 4] =
            [|step| step, |step| -step, |_| 0, |step| step * 7919 % 1000];
        for scoring in scorings {
            let (mut tree, mut scores) = (ScoreTree::with_capacity(0), HashMap::new());
            let mut snapshot = (tree.clone(), Sorted::new());
            for step in 0..24_000 {
                let member = random_text(&mut rng, 6000);
                let place = tree.locate(&member);
                assert_eq!(place.score(), scores.get(&member).map(|&score| f64::from(score)));
                if rng.i32(8000..16_000) < step {
                    assert_eq!(tree.remove(&member), scores.remove(&member).is_some());
                } else {
                    tree.put(place, &member, scoring(step).into());
                    scores.insert(member, scoring(step));
                }
                if step % 2000 == 1999 {
                    let mut sorted: Sorted =
                        scores.iter().map(|(member, &score)| (score, member.clone())).collect();
                    sorted.sort();
                    let start = rng.usize(..sorted.len());
                    let (score, member) = &sorted[start];
                    assert_eq!(tree.rank(member), Some((start, f64::from(*score))));
                    assert_eq!(tree.partition_point(up_to(member, f64::from(*score))), start + 1);
                    let ranks = start..sorted.len().min(start + 300);
                    tree.remove_range(ranks.clone());
                    sorted.drain(ranks).for_each(|(_, member)| _ = scores.remove(&member));
                    assert_eq!(contents(&tree), sorted);
                    assert_eq!(contents(&snapshot.0), snapshot.1);
                    snapshot = (tree.clone(), sorted);
                }
            }
        }
    }

    #[test]
    fn a_deep_tree_is_tight_scans_whole_and_empties() {
        let mut tree = ScoreTree::with_capacity(0);
        for id in 0..70_000 {
            let member = format!("member:{id:09}");
            tree.put(
                tree.locate(member.as_bytes()),
                member.as_bytes(),
                f64::from(id * 7919 % 70_001),
            );
        }
        assert!(tree.heap_bytes() < 70_000 * (24 + 26), "{}", tree.heap_bytes());
        let (mut cursor, mut seen) = (None, BTreeSet::new());
        while cursor != Some(0) {
            cursor = Some(tree.scan(cursor.unwrap_or(0), 50, |member, _| _ = seen.insert(member)));
        }
        assert_eq!(seen.len(), 70_000);
        tree.remove_range(10..69_990);
        assert!(
            tree.range(0..20)
                .rev()
                .all(|(member, score)| tree.locate(member).score() == Some(score))
        );
        assert!(tree.heap_bytes() < 50_000, "{}", tree.heap_bytes());
    }
}
