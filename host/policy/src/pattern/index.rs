//! Matches a sequence of segments against many patterns at once.
//!
//! The patterns share one trie, and a match follows every live branch in step. So its cost
//! depends on the subject and on the patterns that nearly match it, not on how many there are,
//! and no pattern can make it backtrack.

use std::borrow::Cow;
use std::collections::HashMap;

use smallvec::SmallVec;

use super::wildcards::Wildcards;
use super::{Part, fold};

/// The nodes that a match has reached.
pub(super) type Live = SmallVec<[usize; 8]>;

#[derive(Debug)]
struct Node<T> {
    literal: HashMap<Box<[u8]>, usize, foldhash::fast::RandomState>,
    wild: Option<Box<Wildcards>>,
    /// Where a `**` leads.
    many: Option<usize>,
    /// This node is the inside of a `**`.
    repeats: bool,
    values: Vec<T>,
}

#[derive(Debug)]
pub(crate) struct Index<T> {
    nodes: Vec<Node<T>>,
    generous: bool,
}

impl<T> Index<T> {
    /// A generous index ignores letter case and normal form, and its `*` also crosses `/`.
    pub fn new(generous: bool) -> Self {
        Self {
            nodes: Vec::new(),
            generous,
        }
    }

    pub fn is_empty(&self) -> bool {
        self.nodes.is_empty()
    }

    pub fn insert(&mut self, parts: &[Part], value: T) {
        self.insert_under([], parts, value);
    }

    /// Adds the pattern that is the segments of `prefix`, then `parts`.
    pub fn insert_under<'a>(
        &mut self,
        prefix: impl IntoIterator<Item = &'a [u8]>,
        parts: &[Part],
        value: T,
    ) {
        let mut at = self.made(0, false);
        for name in prefix {
            at = self.literal_child(at, name);
        }
        for part in parts {
            let (fresh, node) = (self.nodes.len(), &mut self.nodes[at]);
            let next = match part {
                Part::Literal(name) => self.literal_child(at, name),
                Part::Many if node.repeats => at,
                Part::Many => *node.many.get_or_insert(fresh),
                Part::Wild(pieces) => {
                    node.wild
                        .get_or_insert_default()
                        .insert(pieces, self.generous, fresh)
                }
            };
            at = self.made(next, *part == Part::Many);
        }
        self.nodes[at].values.push(value);
    }

    fn literal_child(&mut self, at: usize, name: &[u8]) -> usize {
        let (name, fresh) = (self.spelling(name), self.nodes.len());
        let children = &mut self.nodes[at].literal;
        if let Some(child) = children.get(&*name) {
            return *child;
        }
        children.insert(name.into(), fresh);
        self.made(fresh, false)
    }

    /// Makes the node `id` if it is the next one.
    fn made(&mut self, id: usize, repeats: bool) -> usize {
        if id == self.nodes.len() {
            let literal = HashMap::default();
            self.nodes.push(Node {
                literal,
                wild: None,
                many: None,
                repeats,
                values: Vec::new(),
            });
        }
        id
    }

    fn spelling<'a>(&self, name: &'a [u8]) -> Cow<'a, [u8]> {
        if self.generous {
            fold(name)
        } else {
            name.into()
        }
    }

    /// Visits the value of every pattern that matches.
    pub fn visit<'a, 's>(
        &'a self,
        segments: impl IntoIterator<Item = &'s [u8]>,
        mut visit: impl FnMut(&'a T),
    ) {
        if !self.is_empty() {
            for at in &self.walk(segments) {
                self.nodes[*at].values.iter().for_each(&mut visit);
            }
        }
    }

    /// Whether `wanted` holds for a pattern that matches these segments or something below them.
    pub fn any_below<'a, 's>(
        &'a self,
        segments: impl IntoIterator<Item = &'s [u8]>,
        mut wanted: impl FnMut(&'a T) -> bool,
    ) -> bool {
        let live = if self.is_empty() {
            Live::new()
        } else {
            self.walk(segments)
        };
        if live
            .iter()
            .any(|at| self.nodes[*at].values.iter().any(&mut wanted))
        {
            return true;
        }
        // A stack of iterators, so that an early answer does not pay for a node's many children.
        let mut stack: Vec<_> = live.iter().map(|at| self.children(*at)).collect();
        while let Some(children) = stack.last_mut() {
            match children.next() {
                Some(at) if self.nodes[at].values.iter().any(&mut wanted) => return true,
                Some(at) => stack.push(self.children(at)),
                None => drop(stack.pop()),
            }
        }
        false
    }

    fn children(&self, at: usize) -> impl Iterator<Item = usize> {
        let node = &self.nodes[at];
        let wild = node.wild.iter().flat_map(|wild| wild.targets());
        node.many
            .into_iter()
            .chain(node.literal.values().copied())
            .chain(wild)
    }

    fn walk<'s>(&self, segments: impl IntoIterator<Item = &'s [u8]>) -> Live {
        let (mut first, mut second) = (Live::new(), Live::new());
        let (mut live, mut next) = (&mut first, &mut second);
        self.enter(0, live);
        for segment in segments {
            if live.iter().all(|at| self.takes_anything(*at)) {
                break;
            }
            let segment = self.spelling(segment);
            for &at in live.iter() {
                let node = &self.nodes[at];
                if node.repeats {
                    next.push(at);
                }
                if let Some(child) = node.literal.get(&*segment) {
                    self.enter(*child, next);
                }
                if let Some(wild) = &node.wild {
                    wild.visit(&segment, |child| self.enter(child, next));
                }
            }
            advance(&mut live, &mut next);
        }
        std::mem::take(live)
    }

    fn takes_anything(&self, at: usize) -> bool {
        let node = &self.nodes[at];
        node.repeats && node.literal.is_empty() && node.wild.is_none()
    }

    #[inline]
    fn enter(&self, at: usize, live: &mut Live) {
        live.push(at);
        if let Some(many) = self.nodes[at].many {
            live.push(many);
        }
    }
}

/// Makes `next` the live set. Each node is kept once, which bounds the work of a step.
#[inline]
pub(super) fn advance<'a>(live: &mut &'a mut Live, next: &mut &'a mut Live) {
    if !next.is_sorted_by(|a, b| a < b) {
        next.sort_unstable();
        next.dedup();
    }
    live.clear();
    std::mem::swap(live, next);
}
