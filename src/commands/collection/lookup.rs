//! Looking up many members in one set or sorted set, as intersections and differences do.

use std::collections::HashMap;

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
    pub fn of_set(set: &'a Set, lookups: usize) -> Self {
        match set {
            Set::Packed(_) if lookups.min(set.len()) > WORTH_HASHING => {
                Self::hashed(set.len(), set.iter().map(|member| (member, 1.0)))
            }
            _ => Self::Set(set),
        }
    }

    pub fn of_sorted(set: &'a SortedSet, lookups: usize) -> Self {
        match set {
            SortedSet::Packed(_) if lookups.min(set.len()) > WORTH_HASHING => {
                Self::hashed(set.len(), set.iter().map(|(member, score)| (member, score.value())))
            }
            _ => Self::Sorted(set),
        }
    }

    fn hashed(len: usize, members: impl Iterator<Item = (Element<'a>, f64)>) -> Self {
        let mut scores = HashMap::with_capacity(len);
        scores.extend(members);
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
