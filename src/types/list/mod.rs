//! Lists: one listpack while small, then a chain of nodes.

mod chain;
mod node;

use chain::Chain;
use node::Node;

use super::stored::{Form, Stored};
use crate::collections::ARC_HEADER;
use crate::collections::listpack::{self, Element, Iter, Listpack};
use crate::collections::movable::{Movable, Mover};
use crate::config::Config;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum End {
    Head,
    Tail,
}

/// How much a packed list, or one node of a large list, holds.
#[derive(Clone, Copy, Debug)]
pub struct ListLimits {
    size: usize,
    count: usize,
}

impl ListLimits {
    #[inline]
    pub fn of(config: &Config) -> Self {
        Self::new(config.list_max_listpack_size)
    }

    /// From `list-max-listpack-size`: a count if positive, or -1 to -5 for 4 KB to 64 KB.
    #[inline]
    pub fn new(max_listpack_size: i64) -> Self {
        match max_listpack_size {
            0.. => Self { size: 8192, count: max_listpack_size.max(1) as usize },
            _ => Self { size: 2048 << -max_listpack_size.max(-5), count: usize::MAX },
        }
    }

    #[inline]
    fn packs(self, entries_size: usize, count: usize) -> bool {
        entries_size + Listpack::OVERHEAD <= self.size && count <= self.count
    }

    /// Half the limit, so that a list near it does not convert back and forth.
    #[inline]
    fn halved(self) -> Self {
        match self.count {
            usize::MAX => Self { size: self.size / 2, ..self },
            count => Self { count: count / 2, ..self },
        }
    }

    /// A size class below the limit, because blocks of a power of two fill allocator pages badly.
    #[inline]
    fn node_size(self) -> usize {
        self.size / 8 * 7 - ARC_HEADER
    }

    #[inline]
    fn node_holds(self, size: usize, count: usize) -> bool {
        size <= self.node_size() && count <= self.count
    }
}

#[derive(Clone)]
pub enum List {
    Packed(Listpack),
    Large(Box<Chain>),
}

impl Default for List {
    fn default() -> Self {
        Self::Packed(Listpack::default())
    }
}

impl List {
    #[inline]
    pub fn len(&self) -> usize {
        match self {
            Self::Packed(listpack) => listpack.len(),
            Self::Large(chain) => chain.len(),
        }
    }

    /// Runs of listpack entries with their counts, in order.
    pub fn nodes(&self) -> impl DoubleEndedIterator<Item = (&[u8], usize)> {
        let (packed, nodes) = match self {
            Self::Packed(listpack) => {
                (Some((listpack.entries(), listpack.len())), Default::default())
            }
            Self::Large(chain) => (None, chain.nodes.iter()),
        };
        packed.into_iter().chain(nodes.map(|node| (node.entries(), node.count())))
    }

    /// Appends one node of a saved list.
    pub fn push_node(&mut self, node: Listpack, limits: ListLimits) {
        if self.len() == 0 && limits.packs(node.entries().len(), node.len()) {
            *self = Self::Packed(node);
        } else if !node.is_empty() {
            self.as_chain().push_node(End::Tail, Node::exact(&[node.entries()], node.len()));
        }
    }

    #[inline]
    pub fn iter(&self) -> impl DoubleEndedIterator<Item = Element<'_>> {
        let (packed, nodes) = match self {
            Self::Packed(listpack) => (listpack.iter(), Default::default()),
            Self::Large(chain) => (Iter::default(), chain.nodes.iter()),
        };
        packed.chain(nodes.flat_map(|node| Iter::new(node.entries())))
    }

    /// The elements from number `index`, which exists, to the tail.
    #[inline]
    pub fn iter_from(&self, index: usize) -> impl Iterator<Item = Element<'_>> {
        let (first, nodes) = match self {
            Self::Packed(listpack) => {
                (listpack.range(listpack.seek(index)..listpack.end()), Default::default())
            }
            Self::Large(chain) => {
                let (at, index) = chain.locate(index);
                let node = &chain.nodes[at];
                (Iter::new(&node.entries()[node.seek(index)..]), chain.nodes.range(at + 1..))
            }
        };
        first.chain(nodes.flat_map(|node| Iter::new(node.entries())))
    }

    /// The element at one end. The list is not empty.
    #[inline]
    pub fn peek(&self, end: End) -> Element<'_> {
        let mut entries = Iter::new(match (self, end) {
            (Self::Packed(listpack), _) => listpack.entries(),
            (Self::Large(chain), End::Head) => chain.nodes[0].entries(),
            (Self::Large(chain), End::Tail) => chain.nodes[chain.nodes.len() - 1].entries(),
        });
        if end == End::Head { entries.next() } else { entries.next_back() }
            .expect("a list has an element")
    }

    /// Gives `found` the index of each copy of `wanted` among the `most` elements nearest to
    /// `from`, nearest first, for as long as it returns true.
    pub fn search(
        &self,
        wanted: Element,
        from: End,
        most: usize,
        mut found: impl FnMut(usize) -> bool,
    ) {
        let (wanted, mut passed, mut indexes) = (wanted.encode(), 0, Vec::new());
        let mut nodes = self.nodes();
        while passed < most
            && let Some((entries, count)) =
                if from == End::Head { nodes.next() } else { nodes.next_back() }
        {
            indexes.clear();
            indexes.extend(listpack::matches(entries, &wanted).map(|(index, _)| index));
            if from == End::Tail {
                indexes.reverse();
            }
            for &index in &indexes {
                let distance = passed + if from == End::Head { index } else { count - 1 - index };
                if distance >= most
                    || !found(if from == End::Head { distance } else { self.len() - 1 - distance })
                {
                    return;
                }
            }
            passed += count;
        }
    }

    /// Pushes each of `texts` in turn.
    #[inline]
    pub fn push<'a>(
        &mut self,
        end: End,
        texts: impl IntoIterator<Item = &'a [u8], IntoIter: Clone>,
        limits: ListLimits,
    ) {
        let texts = texts.into_iter();
        self.prepare_for(texts.clone(), limits);
        for element in texts.map(Element::new) {
            match (&mut *self, end) {
                (Self::Packed(listpack), End::Head) => listpack.insert(Listpack::START, [element]),
                (Self::Packed(listpack), End::Tail) => listpack.push(element),
                (Self::Large(chain), _) => chain.push(end, element, limits),
            }
        }
    }

    /// Removes `count` elements, which exist, from one end.
    #[inline]
    pub fn remove_from(&mut self, end: End, count: usize, limits: ListLimits) {
        match self {
            Self::Packed(listpack) => {
                let offsets = match end {
                    End::Head => Listpack::START..listpack.seek(count),
                    End::Tail => listpack.seek(listpack.len() - count)..listpack.end(),
                };
                listpack.splice(offsets, count, []);
            }
            Self::Large(chain) => {
                chain.remove_from(end, count);
                self.pack_if_small(limits);
            }
        }
    }

    /// Inserts before element number `index`, or after the last.
    pub fn insert(&mut self, index: usize, text: &[u8], limits: ListLimits) {
        self.prepare_for([text].into_iter(), limits);
        let element = Element::new(text);
        match self {
            Self::Packed(listpack) => listpack.insert(listpack.seek(index), [element]),
            Self::Large(chain) if index == chain.len() => chain.push(End::Tail, element, limits),
            Self::Large(chain) => chain.put(index, 0, element, limits),
        }
    }

    pub fn set(&mut self, index: usize, text: &[u8], limits: ListLimits) {
        self.prepare_for([text].into_iter(), limits);
        match self {
            Self::Packed(listpack) => listpack.replace(listpack.seek(index), Element::new(text)),
            Self::Large(chain) => chain.put(index, 1, Element::new(text), limits),
        }
        self.pack_if_small(limits);
    }

    /// Removes up to `most` copies of `element`, nearest to `from` first, and counts them.
    pub fn remove_matches(
        &mut self,
        element: Element,
        from: End,
        most: usize,
        limits: ListLimits,
    ) -> usize {
        let removed = match self {
            Self::Packed(listpack) => without_matches(listpack.entries(), element, from, most)
                .map_or(0, |(entries, removed)| {
                    *listpack = Listpack::from_entries(&entries, listpack.len() - removed);
                    removed
                }),
            Self::Large(chain) => chain.remove_matches(element, from, most, limits),
        };
        self.pack_if_small(limits);
        removed
    }

    /// Like Redis, decides from the lengths of the texts rather than of their entries.
    #[inline]
    fn prepare_for<'a>(&mut self, texts: impl Iterator<Item = &'a [u8]>, limits: ListLimits) {
        if let Self::Packed(listpack) = self {
            let held = (listpack.entries().len(), listpack.len());
            let (size, count) =
                texts.fold(held, |(size, count), text| (size + text.len(), count + 1));
            if !limits.packs(size, count) {
                self.as_chain();
            }
        }
    }

    /// Converts a packed list first.
    fn as_chain(&mut self) -> &mut Chain {
        match self {
            Self::Large(chain) => chain,
            Self::Packed(listpack) => {
                let mut chain = Box::<Chain>::default();
                if !listpack.is_empty() {
                    chain.push_node(End::Tail, Node::exact(&[listpack.entries()], listpack.len()));
                }
                *self = Self::Large(chain);
                self.as_chain()
            }
        }
    }

    #[inline]
    fn pack_if_small(&mut self, limits: ListLimits) {
        if let Self::Large(chain) = self
            && chain.nodes.len() == 1
            && limits.halved().packs(chain.nodes[0].size(), chain.len())
        {
            *self = Self::Packed(Listpack::from_entries(chain.nodes[0].entries(), chain.len()));
        }
    }
}

/// `entries` less up to `most` copies of `element`, and how many went. `None` if none did.
fn without_matches(
    entries: &[u8],
    element: Element,
    from: End,
    most: usize,
) -> Option<(Vec<u8>, usize)> {
    let element = element.encode();
    let needed = if from == End::Head { most } else { usize::MAX };
    let matches: Vec<_> =
        listpack::matches(entries, &element).take(needed).map(|(_, at)| at).collect();
    let matches = &matches[matches.len().saturating_sub(most)..];
    matches.first()?;
    let (mut kept, mut copied) = (Vec::with_capacity(entries.len()), 0);
    for &at in matches {
        kept.extend_from_slice(&entries[copied..at]);
        copied = at + element.entry_size();
    }
    kept.extend_from_slice(&entries[copied..]);
    Some((kept, matches.len()))
}

impl Stored for List {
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
            Self::Large(chain) => chain.heap_bytes(),
        }
    }

    fn encoding(&self) -> &'static str {
        match self {
            Self::Packed(_) => "listpack",
            Self::Large(_) => "quicklist",
        }
    }
}

impl Movable for List {
    fn offer_blocks(&mut self, mover: &mut Mover) {
        match self {
            Self::Packed(pack) => pack.offer_blocks(mover),
            Self::Large(chain) => chain.offer_blocks(mover),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::collections::samples::{random_text, seeded};

    fn assert_holds(list: &List, model: &[Vec<u8>]) {
        assert_eq!(list.len(), model.len());
        assert!(list.iter().eq(model.iter().map(|text| Element::new(text))));
    }

    #[test]
    fn edits_match_a_vector_and_leave_clones_alone() {
        let mut rng = seeded();
        for limits in [1, 4, 128, -1].map(ListLimits::new) {
            let (mut list, mut model) = (List::default(), Vec::<Vec<u8>>::new());
            for _ in 0..1500 {
                let before = rng.bool().then(|| (list.clone(), model.clone()));
                let (text, index) = (random_text(&mut rng, 30), rng.usize(..=model.len()));
                let end = if rng.bool() { End::Head } else { End::Tail };
                let count = rng.usize(..4).min(model.len());
                // The model works at its head only.
                let flip = |model: &mut [_]| (end == End::Tail).then(|| model.reverse());
                match rng.u8(..8) {
                    0 => {
                        list.insert(index, &text, limits);
                        model.insert(index, text);
                    }
                    1 if index < model.len() => {
                        assert_eq!(list.iter_from(index).next(), Some(Element::new(&model[index])));
                        list.set(index, &text, limits);
                        model[index] = text;
                    }
                    2 | 3 => {
                        list.remove_from(end, count, limits);
                        flip(&mut model);
                        model.drain(..count);
                        flip(&mut model);
                    }
                    4 => {
                        let removed = list.remove_matches(Element::new(&text), end, count, limits);
                        flip(&mut model);
                        assert_eq!(
                            model.extract_if(.., |old| *old == text).take(count).count(),
                            removed
                        );
                        flip(&mut model);
                    }
                    _ => {
                        list.push(end, [&text[..]], limits);
                        model.insert(if end == End::Head { 0 } else { model.len() }, text);
                    }
                }
                assert_holds(&list, &model);
                before.inspect(|(list, model)| assert_holds(list, model));
            }
        }
    }

    #[test]
    fn packs_again_at_half_the_limit() {
        let (mut list, limits) = (List::default(), ListLimits::new(4));
        list.push(End::Tail, [&b"a"[..]; 5], limits);
        list.remove_from(End::Tail, 2, limits);
        assert_eq!(list.encoding(), "quicklist");
        list.remove_from(End::Tail, 1, limits);
        assert_eq!(list.encoding(), "listpack");
    }

    #[test]
    fn a_long_list_wastes_little_and_gives_it_back() {
        let (mut list, limits) = (List::default(), ListLimits::new(-2));
        list.push(End::Head, std::iter::repeat_n(&b"0123456789"[..], 100_000), limits);
        assert!(list.heap_bytes() < 100_000 * 12 * 102 / 100, "{}", list.heap_bytes());
        list.remove_from(End::Tail, 99_000, limits);
        assert!(list.heap_bytes() < 30_000, "{}", list.heap_bytes());
    }
}
