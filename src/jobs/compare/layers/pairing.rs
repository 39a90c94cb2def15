//! Finds each of A's tensors' partner in B: by name, else by its place in the graph.

use std::collections::HashMap;

use itertools::Itertools;

use super::graph::{Graph, Node};
use crate::model::edit::source_name;
use crate::record::comparison::PairedBy;

/// A node of A's and a node of B's.
pub struct Pair {
    pub nodes: [usize; 2],
    pub paired_by: PairedBy,
    /// See [`orders`].
    pub orders: Vec<usize>,
}

/// The pairs in A's running order. No node is in two.
pub fn pair(a: &Graph, b: &Graph) -> Vec<Pair> {
    let mut pairing = Pairing { a, b, pairs: Vec::new(), partners: vec![None; a.blocks.len()] };
    pairing.by_name();
    pairing.by_structure();
    pairing.pairs.sort_by_key(|pair| pair.nodes);
    pairing.pairs
}

/// The ways in which `b`'s values may line up with `a`'s. Each is the number of rows of a matrix
/// that holds `b` and is to be transposed, so that 1 keeps the order. Shapes alone may leave several.
pub fn orders(a: &Node, b: &Node) -> Vec<usize> {
    if a.size() != b.size() {
        return Vec::new();
    }
    let size = a.size();
    let [a, b] =
        [a, b].map(|node| node.shown.shape.iter().filter(|&&axis| axis != 1).collect_vec());
    let last = b.len().saturating_sub(1);
    if a.len() <= 1 || last == 0 {
        return vec![1];
    }
    let is_rotated = |by: usize| b[by..].iter().chain(&b[..by]).eq(&a);
    let as_is = (a == b).then_some(1);
    let channels_first_in_b = is_rotated(1).then(|| *b[0]);
    let channels_last_in_b = is_rotated(last).then(|| size / b[last]);
    [as_is, channels_first_in_b, channels_last_in_b].into_iter().flatten().unique().collect()
}

struct Pairing<'a> {
    a: &'a Graph,
    b: &'a Graph,
    pairs: Vec<Pair>,
    /// For each of A's blocks, B's.
    partners: Vec<Option<usize>>,
}

impl Pairing<'_> {
    fn join(&mut self, a: usize, b: usize, paired_by: PairedBy) {
        let orders = orders(&self.a.nodes[a], &self.b.nodes[b]);
        let is_taken = self.pairs.iter().any(|pair| pair.nodes[0] == a || pair.nodes[1] == b);
        if !is_taken && !orders.is_empty() {
            self.partners[self.a.nodes[a].block] = Some(self.b.nodes[b].block);
            self.pairs.push(Pair { nodes: [a, b], paired_by, orders });
        }
    }

    fn by_name(&mut self) {
        let (a, b) = (self.a, self.b);
        let in_b: HashMap<_, _> = bare_names(b).collect();
        // A name such as "output" may be logits in one model and probabilities in the other.
        let fit = |a: &Node, b: &Node| a.is_softmax() == b.is_softmax() && !orders(a, b).is_empty();
        let found = bare_names(a).filter_map(|(name, node)| Some((node, *in_b.get(name)?, name)));
        let found =
            found.filter(|&(one, other, _)| fit(&a.nodes[one], &b.nodes[other])).collect_vec();
        // Exporters that number their tensors give unrelated ones the same names.
        let share_numbering = 2 * found.len() > a.nodes.len().min(b.nodes.len());
        for (one, other, name) in found {
            if share_numbering || name.parse::<u64>().is_err() {
                self.join(one, other, PairedBy::Name);
            }
        }
    }

    fn by_structure(&mut self) {
        // For each of A's blocks, the last of B's that is a partner to it or to one that it reads.
        let mut reached: Vec<usize> = Vec::with_capacity(self.partners.len());
        for (index, block) in self.a.blocks.iter().enumerate() {
            let after = block.inputs.iter().map(|&input| reached[input]).max().unwrap_or(0);
            if let Some(partner) = self.partners[index].or_else(|| self.find_partner(index, after))
            {
                self.join_blocks(index, partner);
            }
            reached.push(self.partners[index].unwrap_or(after));
        }
    }

    /// The free block of B's, from `after` on, that does what A's `block` does, and in its place.
    fn find_partner(&self, block: usize, after: usize) -> Option<usize> {
        let (a, b) = (self.a, self.b);
        let inputs = a.blocks[block].inputs.iter().map(|&input| self.partners[input]);
        let inputs = inputs.sorted().collect_vec();
        let readers = readers_of(a, block);
        let candidates = (after..b.blocks.len()).filter(|&other| {
            b.blocks[other].kind == a.blocks[block].kind
                && !orders(a.end(block), b.end(other)).is_empty()
                && !self.partners.contains(&Some(other))
        });
        candidates.min_by_key(|&other| {
            let own_inputs = b.blocks[other].inputs.iter().map(|&input| Some(input)).sorted();
            let reads_the_same = own_inputs.eq(inputs.iter().copied());
            // Parallel branches of one shape differ only in what reads them.
            (!reads_the_same, reads_the_same && readers_of(b, other) != readers, other)
        })
    }

    /// Pairs the results, and the tensors before them if neither side has fused anything more.
    fn join_blocks(&mut self, a_block: usize, b_block: usize) {
        let (a, b) = (self.a, self.b);
        let (ones, others) = (&a.blocks[a_block].nodes, &b.blocks[b_block].nodes);
        let kinds = ones.iter().map(|&node| &a.nodes[node].kind);
        let are_alike = kinds.eq(others.iter().map(|&node| &b.nodes[node].kind));
        let from_the_end = ones.iter().rev().zip(others.iter().rev());
        for (&one, &other) in from_the_end.take(if are_alike { ones.len() } else { 1 }) {
            self.join(one, other, PairedBy::Structure);
        }
    }
}

/// The kind and size of each block that reads `block`.
fn readers_of(graph: &Graph, block: usize) -> Vec<(&str, usize)> {
    let readers = graph.blocks.iter().enumerate().filter(|(_, one)| one.inputs.contains(&block));
    readers.map(|(index, one)| (one.kind.as_str(), graph.end(index).size())).sorted().collect()
}

/// Each name without a quantizer's ending, and its node.
fn bare_names(graph: &Graph) -> impl Iterator<Item = (&str, usize)> {
    graph.names().map(|(name, node)| (source_name(name), node)).filter(|(name, _)| !name.is_empty())
}
