//! Looking up many members in one set or sorted set, as intersections and differences do.

use std::collections::{HashMap, HashSet};

use crate::collections::listpack::Element;
use crate::types::{Set, SortedSet};

/// Past this many entries and lookups, hashing a listpack once beats searching it each time.
const WORTH_HASHING: usize = 24;

/// Members with scores. A set's all have score 1.
pub enum Scores<'a> {
    Set(&'a Set),
    Sorted(&'a SortedSet),
    Hashed(HashMap<Element<'a>, f64>),
}

impl<'a> Scores<'a> {
    fn hashed(operand: &'a impl Operand) -> Self {
        let mut scores = HashMap::with_capacity(operand.count());
        scores.extend(operand.members());
        Self::Hashed(scores)
    }

    #[inline]
    pub fn get(&self, member: Element) -> Option<f64> {
        match self {
            Self::Set(set) => set.contains(member).then_some(1.0),
            Self::Sorted(set) => {
                member.with_text(|text| set.score(text)).map(|score| score.value())
            }
            Self::Hashed(scores) => scores.get(&member).copied(),
        }
    }
}

/// What unions, intersections and differences are made from.
pub trait Operand {
    fn count(&self) -> usize;
    fn members(&self) -> impl Iterator<Item = (Element<'_>, f64)>;
    /// Gets ready for so many lookups.
    fn scores(&self, lookups: usize) -> Scores<'_>;
}

impl Operand for Set {
    fn count(&self) -> usize {
        self.len()
    }

    fn members(&self) -> impl Iterator<Item = (Element<'_>, f64)> {
        self.iter().map(|member| (member, 1.0))
    }

    fn scores(&self, lookups: usize) -> Scores<'_> {
        match self {
            Set::Packed(_) if lookups.min(self.len()) > WORTH_HASHING => Scores::hashed(self),
            _ => Scores::Set(self),
        }
    }
}

impl Operand for SortedSet {
    fn count(&self) -> usize {
        self.len()
    }

    fn members(&self) -> impl Iterator<Item = (Element<'_>, f64)> {
        self.iter().map(|(member, score)| (member, score.value()))
    }

    fn scores(&self, lookups: usize) -> Scores<'_> {
        match self {
            SortedSet::Packed(_) if lookups.min(self.len()) > WORTH_HASHING => Scores::hashed(self),
            _ => Scores::Sorted(self),
        }
    }
}

/// The members of `first` that none of `others` has.
pub fn difference<'a, T: Operand>(
    first: &'a T,
    others: impl ExactSizeIterator<Item = &'a T> + Clone,
) -> impl Iterator<Item = (Element<'a>, f64)> {
    let (mut merged, mut asked) = (HashSet::new(), Vec::new());
    // Many small sets are cheaper to merge than to ask in turn.
    if others.clone().map(T::count).sum::<usize>() < first.count() * others.len() / 2 {
        merged.extend(others.flat_map(T::members).map(|(member, _)| member));
    } else {
        asked.extend(others.map(|other| other.scores(first.count())));
    }
    first.members().filter(move |&(member, _)| {
        !merged.contains(&member) && asked.iter().all(|other| other.get(member).is_none())
    })
}
