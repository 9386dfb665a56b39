//! A compact, read-only trie from symbol sequences to roles.

use std::collections::{BTreeMap, VecDeque};

use crate::role::RoleSet;

#[derive(Clone, Copy, Default)]
pub struct Node {
    /// The roles of the entry that ends at this node, or the empty set.
    pub roles: RoleSet,
    /// Bit `n` is set if symbol `n` has a child.
    child_mask: u64,
    /// The index of the first child. Children are contiguous, in symbol order.
    first_child: usize,
}

/// Nodes are in breadth-first order, so that most lookups touch only the first memory pages.
pub struct Trie {
    nodes: Vec<Node>,
}

impl Trie {
    pub fn new(entries: &BTreeMap<Vec<u8>, RoleSet>) -> Self {
        let entries: Vec<_> = entries.iter().collect();
        let mut nodes = Vec::new();
        // Each item is a node's depth and the entries that share its prefix.
        let mut queue = VecDeque::from([(0, entries.as_slice())]);
        while let Some((depth, entries)) = queue.pop_front() {
            let mut node = Node { first_child: nodes.len() + queue.len() + 1, ..Node::default() };
            for group in entries.chunk_by(|left, right| left.0.get(depth) == right.0.get(depth)) {
                let Some((symbols, roles)) = group.first() else { continue };
                if let Some(symbol) = symbols.get(depth) {
                    node.child_mask |= 1 << symbol;
                    queue.push_back((depth + 1, group));
                } else {
                    node.roles = **roles;
                }
            }
            nodes.push(node);
        }
        Self { nodes }
    }

    pub fn get_root(&self) -> Option<&Node> {
        self.nodes.first()
    }

    /// Follows `symbols` from `node`. Returns `None` if no entry continues with them.
    pub fn descend<'a>(&'a self, mut node: &'a Node, symbols: &[u8]) -> Option<&'a Node> {
        for symbol in symbols {
            let bit = 1_u64 << symbol;
            if node.child_mask & bit == 0 {
                return None;
            }
            let rank = (node.child_mask & (bit - 1)).count_ones() as usize;
            node = self.nodes.get(node.first_child + rank)?;
        }
        Some(node)
    }

    /// Returns the length and roles of each entry that `symbols` starts with, shortest first.
    pub fn find_prefixes(&self, symbols: &[u8]) -> impl Iterator<Item = (usize, RoleSet)> {
        let mut node = self.get_root();
        let path = symbols.iter().map_while(move |&symbol| {
            node = self.descend(node?, &[symbol]);
            Some(node?.roles)
        });
        (1..).zip(path).filter(|(_, roles)| !roles.is_empty())
    }
}
