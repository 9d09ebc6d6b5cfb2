//! A large list: a deque of nodes, found by binary search on their first element's number.

use std::collections::VecDeque;

use super::node::Node;
use super::{End, ListLimits, without_matches};
use crate::collections::listpack::{Element, entry_size};
use crate::collections::movable::movable;
use crate::collections::{ARC_HEADER, allocated};

#[derive(Clone, Default)]
pub struct Chain {
    pub(super) nodes: VecDeque<Node>,
    len: usize,
    node_bytes: usize,
}

impl Chain {
    #[inline]
    pub(super) fn len(&self) -> usize {
        self.len
    }

    pub(super) fn heap_bytes(&self) -> usize {
        let deque = self.nodes.capacity() * size_of::<Node>();
        allocated(size_of::<Self>()) + allocated(deque) + self.node_bytes
    }

    /// The node that holds element number `index`, and the element's number within it.
    #[inline]
    pub(super) fn locate(&self, index: usize) -> (usize, usize) {
        let number = self.nodes[0].first + index as i64;
        let node = self.nodes.partition_point(|node| node.first <= number) - 1;
        (node, (number - self.nodes[node].first) as usize)
    }

    pub(super) fn push_node(&mut self, end: End, mut node: Node) {
        self.len += node.count();
        self.node_bytes += node.heap_bytes();
        match end {
            End::Head => {
                node.first = self.nodes.front().map_or(0, |next| next.first - node.count() as i64);
                self.nodes.push_front(node);
            }
            End::Tail => {
                node.first = self.nodes.back().map_or(0, |last| last.first + last.count() as i64);
                self.nodes.push_back(node);
            }
        }
    }

    #[inline]
    pub(super) fn push(&mut self, end: End, element: Element, limits: ListLimits) {
        let element = element.encode();
        let size = element.entry_size();
        let ready = |node: &Node| {
            node.room(end) >= size && limits.node_holds(node.size() + size, node.count() + 1)
        };
        if !self.end_node(end).is_some_and(|node| ready(node)) {
            self.make_room(end, size, limits);
        }
        self.end_node(end).expect("room was made").push(end, &element);
        self.len += 1;
    }

    #[cold]
    fn make_room(&mut self, end: End, size: usize, limits: ListLimits) {
        // Spare room is in proportion to the list, so that short ones stay tight.
        let wanted = size + self.node_bytes / 8;
        let spare = |used| wanted.min(limits.node_size().saturating_sub(used)).max(size);
        if let Some(node) = self.end_node(end) {
            let open = limits.node_holds(node.size() + size, node.count() + 1);
            let old_bytes = node.heap_bytes();
            if open {
                *node = node.with_room(spare(node.size()), end);
            } else if allocated(ARC_HEADER + node.size()) < old_bytes {
                *node = node.with_room(0, end);
            }
            self.node_bytes = node.heap_bytes() + self.node_bytes - old_bytes;
            if open {
                return;
            }
        }
        self.push_node(end, Node::new(&[], 0, spare(0), end));
    }

    #[inline]
    pub(super) fn remove_from(&mut self, end: End, mut count: usize) {
        while let Some(node) = self.end_node(end) {
            if node.count() > count {
                node.remove_from(end, count);
                self.len -= count;
                return;
            }
            count -= node.count();
            self.pop_node(end);
            if self.nodes.capacity() > 4 * self.nodes.len() + 4 {
                self.nodes.shrink_to(2 * self.nodes.len());
            }
        }
    }

    /// Puts `element` at `index`, in place of `replaced` elements: none or one.
    pub(super) fn put(
        &mut self,
        index: usize,
        replaced: usize,
        element: Element,
        limits: ListLimits,
    ) {
        let (at, index) = self.locate(index);
        let node = &mut self.nodes[at];
        let start = node.seek(index);
        let old_size = match replaced {
            0 => 0,
            _ => entry_size(&node.entries()[start..]),
        };
        self.node_bytes -= node.heap_bytes();
        node.put(start..start + old_size, &element.encode());
        if allocated(ARC_HEADER + node.size()) * 2 < node.heap_bytes() {
            *node = node.with_room(0, End::Tail);
        }
        self.node_bytes += node.heap_bytes();
        if replaced == 0 {
            self.len += 1;
            self.nodes.range_mut(at + 1..).for_each(|later| later.first += 1);
        }
        self.split_to_fit(at, limits);
    }

    fn split_to_fit(&mut self, at: usize, limits: ListLimits) {
        let node = &self.nodes[at];
        if node.count() == 1 || limits.node_holds(node.size(), node.count()) {
            return;
        }
        let kept = node.count() / 2;
        let (left, right) = node.entries().split_at(node.seek(kept));
        let (mut left, mut right) =
            (Node::exact(&[left], kept), Node::exact(&[right], node.count() - kept));
        (left.first, right.first) = (node.first, node.first + kept as i64);
        self.node_bytes =
            self.node_bytes + left.heap_bytes() + right.heap_bytes() - node.heap_bytes();
        self.nodes[at] = left;
        self.nodes.insert(at + 1, right);
        self.split_to_fit(at + 1, limits);
        self.split_to_fit(at, limits);
    }

    /// Removes up to `most` copies of `element`, nearest to `from` first.
    pub(super) fn remove_matches(
        &mut self,
        element: Element,
        from: End,
        most: usize,
        limits: ListLimits,
    ) -> usize {
        // Nodes move to `passed` as they are searched, so the work ends with the search.
        let (mut passed, mut removed) = (Vec::<Node>::new(), 0);
        while removed < most
            && let Some(node) = self.pop_node(from)
        {
            let Some((entries, gone)) =
                without_matches(node.entries(), element, from, most - removed)
            else {
                passed.push(node);
                continue;
            };
            removed += gone;
            let count = node.count() - gone;
            let fits = |last: &mut Node| {
                limits.node_holds(last.size() + entries.len(), last.count() + count)
            };
            if count > 0 {
                let merged = passed.pop_if(fits);
                let (other, others) =
                    merged.as_ref().map_or((&[][..], 0), |last| (last.entries(), last.count()));
                let pieces = if from == End::Head { [other, &entries] } else { [&entries, other] };
                passed.push(Node::exact(&pieces, count + others));
            }
        }
        passed.into_iter().rev().for_each(|node| self.push_node(from, node));
        removed
    }

    fn pop_node(&mut self, end: End) -> Option<Node> {
        let node = match end {
            End::Head => self.nodes.pop_front(),
            End::Tail => self.nodes.pop_back(),
        }?;
        self.len -= node.count();
        self.node_bytes -= node.heap_bytes();
        Some(node)
    }

    #[inline]
    fn end_node(&mut self, end: End) -> Option<&mut Node> {
        match end {
            End::Head => self.nodes.front_mut(),
            End::Tail => self.nodes.back_mut(),
        }
    }
}

movable!(for Chain: nodes);
