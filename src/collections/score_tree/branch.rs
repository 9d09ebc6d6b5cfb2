//! The inner levels of the score tree, which find a leaf by order or by rank.

use std::sync::Arc;

use super::leaf::LeafId;
use crate::collections::Lines;
use crate::collections::movable::{Movable, Mover, movable};

const MAX_CHILDREN: usize = 32;
const MIN_CHILDREN: usize = 8;
/// Enough for 8^12 leaves.
const MAX_DEPTH: usize = 12;

/// A key above all members to the left of a child, and above none in it.
/// The floor of a branch's first child is never read.
#[derive(Clone, Default)]
pub(super) struct Floor {
    score: f64,
    member: Option<Arc<[u8]>>,
}

impl Floor {
    /// The shortest floor that parts two neighbours, by name too if their names are in order.
    pub(super) fn between(left: (&[u8], f64), (member, score): (&[u8], f64)) -> Self {
        let shared = left.0.iter().zip(member).take_while(|(left, right)| left == right).count();
        Self { score, member: (left.0 < member).then(|| member[..=shared].into()) }
    }
}

#[derive(Clone)]
pub(super) struct Child {
    pub(super) floor: Floor,
    /// How many members lie under it.
    pub(super) count: usize,
    node: Node,
}

#[derive(Clone)]
enum Node {
    Leaf(LeafId),
    Branch(Branch),
}

impl Child {
    pub(super) fn of_leaf(floor: Floor, count: usize, id: LeafId) -> Self {
        Self { floor, count, node: Node::Leaf(id) }
    }

    fn of_branch(children: &[Child]) -> Self {
        let count = children.iter().map(|child| child.count).sum();
        Self {
            floor: children[0].floor.clone(),
            count,
            node: Node::Branch(Branch(children.into())),
        }
    }

    pub(super) fn leaf(&self) -> LeafId {
        match self.node {
            Node::Leaf(id) => id,
            Node::Branch(_) => unreachable!("a leaf's siblings are leaves"),
        }
    }

    fn children(&self) -> &[Child] {
        match &self.node {
            Node::Branch(branch) => &branch.0,
            Node::Leaf(_) => unreachable!("a branch's siblings are branches"),
        }
    }
}

/// The way from the root to a leaf.
#[derive(Default)]
pub(super) struct Path {
    turns: [u8; MAX_DEPTH],
    pub(super) leaf: LeafId,
}

#[derive(Clone)]
pub(super) struct Branch(Arc<[Child]>);

impl Branch {
    pub(super) fn new(leaf: LeafId) -> Self {
        Self([Child::of_leaf(Floor::default(), 0, leaf)].into())
    }

    #[inline(always)]
    fn descend(&self, mut choose: impl FnMut(&[Child]) -> usize) -> Path {
        let (mut path, mut branch) = (Path::default(), self);
        for turn in &mut path.turns {
            let index = choose(&branch.0);
            *turn = index as u8;
            match &branch.0[index].node {
                Node::Branch(next) => branch = next,
                Node::Leaf(id) => {
                    path.leaf = *id;
                    break;
                }
            }
        }
        path
    }

    /// The last leaf whose floor `is_before` accepts.
    #[inline]
    pub(super) fn by_order(&self, is_before: impl Fn(&[u8], f64) -> bool) -> Path {
        self.descend(|children| {
            if children.len() > MIN_CHILDREN && matches!(children[0].node, Node::Leaf(_)) {
                Lines::of(children).prefetch();
            }
            children[1..].partition_point(|Child { floor, .. }| {
                is_before(floor.member.as_deref().unwrap_or_default(), floor.score)
            })
        })
    }

    /// The leaf that holds `rank`, and the position in it.
    #[inline]
    pub(super) fn by_rank(&self, mut rank: usize) -> (Path, usize) {
        let path = self.descend(|children| {
            let mut index = 0;
            while rank >= children[index].count {
                rank -= children[index].count;
                index += 1;
            }
            index
        });
        (path, rank)
    }

    /// The rank of the leaf's first member.
    #[inline]
    pub(super) fn rank_of(&self, path: &Path) -> usize {
        let (mut turns, mut rank) = (path.turns.iter(), 0);
        self.descend(|children| {
            let index = turns.next().map_or(0, |&turn| turn.into());
            rank += children[..index].iter().map(|child| child.count).sum::<usize>();
            index
        });
        rank
    }

    /// Records that the leaf gained or lost members. Returns its siblings and its index among them.
    #[inline]
    pub(super) fn recount(&mut self, path: &Path, change: isize) -> (&[Child], usize) {
        let (mut branch, mut depth) = (self, 0);
        loop {
            let (children, index) = (Arc::make_mut(&mut branch.0), usize::from(path.turns[depth]));
            children[index].count = children[index].count.wrapping_add_signed(change);
            if matches!(children[index].node, Node::Leaf(_)) {
                return (children, index);
            }
            let Node::Branch(next) = &mut children[index].node else { unreachable!() };
            (branch, depth) = (next, depth + 1);
        }
    }

    /// Lets `edit` add or remove a leaf beside the path's, keeping their total, and rebalances.
    pub(super) fn rearrange(&mut self, path: &Path, edit: impl FnOnce(&mut Vec<Child>, usize)) {
        self.rearrange_below(&path.turns, edit);
        if self.0.len() > MAX_CHILDREN {
            self.0 = grouped(&self.0).collect();
        } else if let [Child { node: Node::Branch(only), .. }] = &*self.0 {
            *self = only.clone();
        }
    }

    fn rearrange_below(&mut self, turns: &[u8], edit: impl FnOnce(&mut Vec<Child>, usize)) {
        let index = usize::from(turns[0]);
        let Node::Branch(below) = &mut Arc::make_mut(&mut self.0)[index].node else {
            let mut children = self.0.to_vec();
            edit(&mut children, index);
            self.0 = children.into();
            return;
        };
        below.rearrange_below(&turns[1..], edit);
        let regrouped = match below.0.len() {
            MIN_CHILDREN..=MAX_CHILDREN => return,
            0..MIN_CHILDREN => index.saturating_sub(1)..index.max(1) + 1,
            _ => index..index + 1,
        };
        let mut grandchildren = Vec::new();
        for child in &self.0[regrouped.clone()] {
            let first = grandchildren.len();
            grandchildren.extend_from_slice(child.children());
            grandchildren[first].floor = child.floor.clone();
        }
        let mut children = self.0.to_vec();
        children.splice(regrouped, grouped(&grandchildren));
        self.0 = children.into();
    }
}

/// As few branches as hold `children`, filled evenly.
fn grouped(children: &[Child]) -> impl Iterator<Item = Child> {
    let groups = children.len().div_ceil(MAX_CHILDREN);
    children.chunks(children.len().div_ceil(groups)).map(Child::of_branch)
}

movable!(for Floor: member);
movable!(for Child: floor, node);
movable!(for Branch: 0);

impl Movable for Node {
    fn offer_blocks(&mut self, mover: &mut Mover) {
        if let Node::Branch(branch) = self {
            branch.offer_blocks(mover);
        }
    }
}
