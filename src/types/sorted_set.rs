//! Sorted sets: one listpack of members and scores while small, then a score tree.

use std::ops::Range;

use larder_resp::DoubleText;

use super::pack_limits::PackLimits;
use super::stored::{Form, Stored};
use crate::collections::listpack::{Element, Iter, Listpack};
use crate::collections::movable::{Movable, Mover};
use crate::collections::score_tree::{self, ScoreTree};

/// A score as it is stored. A packed one is already spelled as replies need it.
#[derive(Clone, Copy, Debug)]
pub enum Score<'a> {
    Packed(Element<'a>),
    Number(f64),
}

impl Score<'_> {
    /// NaN only for a listpack that has not been checked.
    #[inline]
    pub fn value(self) -> f64 {
        match self {
            Self::Number(score) => score,
            Self::Packed(Element::Int(score)) => score as f64,
            Self::Packed(Element::Bytes(text)) => {
                str::from_utf8(text).ok().and_then(|text| text.parse().ok()).unwrap_or(f64::NAN)
            }
        }
    }
}

/// Gives `write` the element that a listpack holds for `score`.
#[inline]
fn with_packed<T>(score: f64, write: impl FnOnce(Element) -> T) -> T {
    if score as i32 as f64 == score {
        write(Element::Int(score as i64))
    } else {
        write(Element::new(&DoubleText::new(score)))
    }
}

#[derive(Clone)]
pub enum SortedSet {
    Packed(Listpack),
    Large(Box<ScoreTree>),
}

impl Default for SortedSet {
    fn default() -> Self {
        Self::Packed(Listpack::default())
    }
}

impl SortedSet {
    /// An empty set in the encoding that suits `len` members.
    pub fn with_capacity(len: usize, limits: PackLimits) -> Self {
        let mut set = Self::default();
        set.reserve(len, 0, limits);
        set
    }

    /// Builds a set from distinct members that are already in order.
    pub fn from_sorted<'a>(
        members: impl ExactSizeIterator<Item = (Element<'a>, f64)>,
        limits: PackLimits,
    ) -> Self {
        let mut set = Self::with_capacity(members.len(), limits);
        for (member, score) in members {
            set.reserve(0, member.text_len(), limits);
            match &mut set {
                Self::Packed(listpack) => {
                    with_packed(score, |score| listpack.insert(listpack.end(), [member, score]));
                }
                Self::Large(tree) => {
                    member.with_text(|text| tree.put(tree.locate(text), text, score))
                }
            }
        }
        set
    }

    /// Takes a saved listpack. `None` if it is uneven, repeats a member or holds a bad score.
    pub fn from_listpack(listpack: Listpack, limits: PackLimits) -> Option<Self> {
        if !listpack.len().is_multiple_of(2) || listpack.repeats(2) {
            return None;
        }
        // Rebuilt, because older servers spell scores with more digits.
        let saved = Self::Packed(listpack);
        let mut members: Vec<_> =
            saved.iter().map(|(member, score)| (member, score.value())).collect();
        if members.iter().any(|(_, score)| score.is_nan()) {
            return None;
        }
        sort(&mut members);
        Some(Self::from_sorted(members.into_iter(), limits))
    }

    #[inline]
    pub fn len(&self) -> usize {
        match self {
            Self::Packed(listpack) => listpack.len() / 2,
            Self::Large(tree) => tree.len(),
        }
    }

    #[inline]
    pub fn score(&self, member: &[u8]) -> Option<Score<'_>> {
        match self {
            Self::Packed(listpack) => {
                Some(score_at(listpack, listpack.find(Element::new(member), 2)?))
            }
            Self::Large(tree) => tree.locate(member).score().map(Score::Number),
        }
    }

    #[inline]
    pub fn rank(&self, member: &[u8]) -> Option<(usize, Score<'_>)> {
        match self {
            Self::Packed(listpack) => {
                let (rank, at) = listpack.position(Element::new(member), 2)?;
                Some((rank, score_at(listpack, at)))
            }
            Self::Large(tree) => {
                tree.rank(member).map(|(rank, score)| (rank, Score::Number(score)))
            }
        }
    }

    /// How many members come before the first that `is_before` rejects.
    #[inline]
    pub fn partition_point(&self, is_before: impl Fn(&[u8], f64) -> bool) -> usize {
        match self {
            Self::Packed(listpack) => search(listpack, is_before).0,
            Self::Large(tree) => tree.partition_point(is_before),
        }
    }

    #[inline]
    pub fn iter(&self) -> Members<'_> {
        self.range(0..self.len())
    }

    #[inline]
    pub fn range(&self, ranks: Range<usize>) -> Members<'_> {
        match self {
            Self::Packed(listpack) => Members::Packed(listpack.range(offsets(listpack, ranks))),
            Self::Large(tree) => Members::Large(tree.range(ranks)),
        }
    }

    /// Visits about `count` members, or all of a packed set, and returns the next cursor.
    pub fn scan<'a>(
        &'a self,
        cursor: u64,
        count: usize,
        mut visit: impl FnMut(Element<'a>, Score<'a>),
    ) -> u64 {
        if let Self::Large(tree) = self {
            return tree.scan(cursor, count, |member, score| {
                visit(Element::new(member), Score::Number(score))
            });
        }
        self.iter().for_each(|(member, score)| visit(member, score));
        0
    }

    /// Converts at once if `count` members, or one of `longest` bytes, would not pack.
    #[inline]
    pub fn reserve(&mut self, count: usize, longest: usize, limits: PackLimits) {
        if matches!(self, Self::Packed(listpack) if !limits.packs(listpack, count, longest)) {
            self.convert_to_tree();
        }
    }

    /// Sets a member's score, which is not NaN, and says whether the member is new.
    #[inline]
    pub fn insert(&mut self, member: &[u8], score: f64, limits: PackLimits) -> bool {
        self.update(member, limits, |_| Some(score)).is_none()
    }

    /// Stores the score, if any, that `decide` makes of the member's present one, which it returns.
    #[inline]
    pub fn update(
        &mut self,
        member: &[u8],
        limits: PackLimits,
        decide: impl FnOnce(Option<f64>) -> Option<f64>,
    ) -> Option<f64> {
        let changed = |old| decide(old).filter(|&score| Some(score) != old);
        let listpack = match self {
            Self::Packed(listpack) => listpack,
            Self::Large(tree) => {
                let place = tree.locate(member);
                changed(place.score()).inspect(|&score| tree.put(place, member, score));
                return place.score();
            }
        };
        let element = Element::new(member);
        let found = listpack.find(element, 2);
        let old = found.map(|at| score_at(listpack, at).value());
        let Some(score) = changed(old) else { return old };
        match found {
            Some(at) => listpack.remove(at, 2),
            None if limits.packs(listpack, listpack.len() / 2 + 1, member.len()) => {}
            None => {
                let tree = self.convert_to_tree();
                tree.put(tree.locate(member), member, score);
                return None;
            }
        }
        let at = search(listpack, score_tree::up_to(member, score)).1;
        with_packed(score, |score| listpack.insert(at, [element, score]));
        old
    }

    /// Returns whether the member was there.
    #[inline]
    pub fn remove(&mut self, member: &[u8]) -> bool {
        match self {
            Self::Packed(listpack) => {
                listpack.find(Element::new(member), 2).map(|at| listpack.remove(at, 2)).is_some()
            }
            Self::Large(tree) => tree.remove(member),
        }
    }

    #[inline]
    pub fn remove_range(&mut self, ranks: Range<usize>) {
        match self {
            Self::Packed(listpack) => {
                listpack.splice(offsets(listpack, ranks.clone()), 2 * ranks.len(), [])
            }
            Self::Large(tree) => tree.remove_range(ranks),
        }
    }

    #[cold]
    fn convert_to_tree(&mut self) -> &mut ScoreTree {
        let mut tree = Box::new(ScoreTree::with_capacity(self.len()));
        for (member, score) in self.iter() {
            member.with_text(|text| tree.put(tree.locate(text), text, score.value()));
        }
        *self = Self::Large(tree);
        let Self::Large(tree) = self else { unreachable!("just converted") };
        tree
    }
}

/// Puts members in a sorted set's order. No score is NaN.
pub fn sort(members: &mut [(Element, f64)]) {
    // Adding zero turns -0 into 0, which sorts equal to it.
    members.sort_unstable_by(|left, right| {
        (left.1 + 0.0).total_cmp(&(right.1 + 0.0)).then_with(|| left.0.cmp_text(right.0))
    });
}

#[inline]
fn score_at(listpack: &Listpack, member_at: usize) -> Score<'_> {
    Score::Packed(listpack.get(listpack.skip(member_at, 1)))
}

#[inline]
fn offsets(listpack: &Listpack, ranks: Range<usize>) -> Range<usize> {
    let start = listpack.seek(2 * ranks.start);
    let after = listpack.len() - 2 * ranks.end;
    if after < 2 * ranks.len() {
        start..listpack.skip_back(listpack.end(), after)
    } else {
        start..listpack.skip(start, 2 * ranks.len())
    }
}

/// The rank and offset of the first member that `is_before` rejects.
/// Skipping is far cheaper than parsing scores, so this bisects.
#[inline]
fn search(listpack: &Listpack, is_before: impl Fn(&[u8], f64) -> bool) -> (usize, usize) {
    let (mut low, mut low_at, mut high) = (0, Listpack::START, listpack.len() / 2);
    while low < high {
        let middle = (low + high) / 2;
        let at = listpack.skip(low_at, 2 * (middle - low));
        if listpack.get(at).with_text(|member| is_before(member, score_at(listpack, at).value())) {
            (low, low_at) = (middle + 1, listpack.skip(at, 2));
        } else {
            high = middle;
        }
    }
    (low, low_at)
}

/// Members and scores in order, readable from either end.
pub enum Members<'a> {
    Packed(Iter<'a>),
    Large(score_tree::Iter<'a>),
}

impl<'a> Iterator for Members<'a> {
    type Item = (Element<'a>, Score<'a>);

    #[inline(always)]
    fn next(&mut self) -> Option<Self::Item> {
        match self {
            Self::Packed(entries) => Some((entries.next()?, Score::Packed(entries.next()?))),
            Self::Large(tree) => {
                tree.next().map(|(member, score)| (Element::new(member), Score::Number(score)))
            }
        }
    }
}

impl DoubleEndedIterator for Members<'_> {
    #[inline(always)]
    fn next_back(&mut self) -> Option<Self::Item> {
        match self {
            Self::Packed(entries) => {
                let score = Score::Packed(entries.next_back()?);
                Some((entries.next_back()?, score))
            }
            Self::Large(tree) => {
                tree.next_back().map(|(member, score)| (Element::new(member), Score::Number(score)))
            }
        }
    }
}

impl Stored for SortedSet {
    #[inline]
    fn packed(&self) -> Option<(Form, &[u8])> {
        match self {
            Self::Packed(listpack) => Some((0, listpack.as_bytes())),
            Self::Large(_) => None,
        }
    }

    #[inline]
    fn unpack(_: Form, bytes: Vec<u8>) -> Self {
        Self::Packed(Listpack::from_trusted(bytes))
    }

    #[inline]
    fn is_vacant(&self) -> bool {
        self.len() == 0
    }

    #[inline]
    fn heap_bytes(&self) -> usize {
        match self {
            Self::Packed(listpack) => listpack.heap_bytes(),
            Self::Large(tree) => tree.heap_bytes(),
        }
    }

    fn encoding(&self) -> &'static str {
        match self {
            Self::Packed(_) => "listpack",
            Self::Large(_) => "skiplist",
        }
    }
}

impl Movable for SortedSet {
    fn offer_blocks(&mut self, mover: &mut Mover) {
        match self {
            Self::Packed(pack) => pack.offer_blocks(mover),
            Self::Large(tree) => tree.offer_blocks(mover),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::collections::samples::{random_text, seeded};

    #[test]
    fn both_encodings_match_a_sorted_vector() {
        let mut rng = seeded();
        let scores = [f64::NEG_INFINITY, -1.5, 0.0, 0.1, 3.0, 1e15, 1e300, f64::INFINITY];
        for entries in [10, 1000] {
            let limits = PackLimits { entries, value: 10_000 };
            let (mut set, mut model) = (SortedSet::default(), Vec::<(f64, Vec<u8>)>::new());
            for _ in 0..1500 {
                let (member, score) =
                    (random_text(&mut rng, 40), scores[rng.usize(..scores.len())]);
                let rank = model.iter().position(|(_, other)| *other == member);
                assert_eq!(set.rank(&member).map(|(rank, _)| rank), rank);
                rank.map(|rank| model.remove(rank));
                if rng.u8(..4) == 0 {
                    assert_eq!(set.remove(&member), rank.is_some());
                } else {
                    assert_eq!(set.insert(&member, score, limits), rank.is_none());
                    model.push((score, member));
                    model.sort_by(|left, right| left.partial_cmp(right).unwrap());
                }
                let start = rng.usize(..=model.len());
                let ranks = start..rng.usize(start..=model.len());
                let found = set
                    .range(ranks.clone())
                    .rev()
                    .map(|(member, score)| (score.value(), member.to_vec()));
                assert!(found.eq(model[ranks.clone()].iter().rev().cloned()));
                if rng.u8(..30) == 0 {
                    set.remove_range(ranks.clone());
                    model.drain(ranks);
                }
            }
        }
    }

    #[test]
    fn a_saved_listpack_is_respelled_or_refused() {
        let load = |texts: &[&str]| {
            let listpack = texts.iter().map(|text| Element::new(text.as_bytes())).collect();
            SortedSet::from_listpack(listpack, PackLimits { entries: 8, value: 8 })
        };
        let set = load(&["a", "0.10000000000000001"]).unwrap();
        assert!(matches!(set.score(b"a"), Some(Score::Packed(Element::Bytes(b"0.1")))));
        assert!(
            [&["a"][..], &["a", "nan"], &["a", "1", "a", "2"]]
                .into_iter()
                .all(|texts| load(texts).is_none())
        );
    }
}
