//! The decision trees of random forests and gradient boosting.

use std::collections::HashMap;
use std::path::Path;

use anyhow::{Context, Result, bail, ensure};
use itertools::{Itertools, izip};
use tract_onnx::pb::NodeProto;

use crate::model::onnx::weights::reals;

pub struct Forest {
    nodes: Vec<Node>,
    roots: Vec<usize>,
    /// Whether any leaf votes for each class or target.
    pub has_votes: Vec<bool>,
    pub has_negative_votes: bool,
}

enum Node {
    Branch {
        feature: usize,
        threshold: f64,
        /// Whether the test holds for a value below, at and above the threshold, and for NaN.
        holds: [bool; 4],
        /// The next node if the test fails, and if it holds.
        next: [usize; 2],
    },
    /// What the leaf adds to which class.
    Leaf(Vec<(usize, f64)>),
}

impl Forest {
    /// `prefix` starts the names of the leaves' attributes, and `width` counts what they vote for.
    pub fn new(
        node: &NodeProto,
        model: &Path,
        prefix: &str,
        features: usize,
        width: usize,
    ) -> Result<Self> {
        let (mut nodes, roots, positions) = branches(node, model, features)?;
        let integers = |name| node.get_attr_slice::<i64>(&format!("{prefix}_{name}"));
        let (trees, ids) = (integers("treeids")?, integers("nodeids")?);
        let (targets, shares) =
            (integers("ids")?, reals(node, model, &format!("{prefix}_weights"))?);
        let lengths = [trees.len(), ids.len(), targets.len(), shares.len()];
        ensure!(lengths.iter().all_equal(), "its lists of leaves differ in length");

        let mut has_votes = vec![false; width];
        for (&tree, &id, &target, &share) in izip!(trees, ids, targets, &shares) {
            ensure!(
                (0..width as i64).contains(&target),
                "a leaf names the unknown {prefix} {target}"
            );
            let Some(Node::Leaf(votes)) = positions.get(&(tree, id)).map(|&at| &mut nodes[at])
            else {
                bail!("tree {tree} has no leaf {id}");
            };
            votes.push((target as usize, share));
            has_votes[target as usize] = true;
        }
        Ok(Self {
            nodes,
            roots,
            has_votes,
            has_negative_votes: shares.iter().any(|&share| share < 0.0),
        })
    }

    pub fn trees(&self) -> usize {
        self.roots.len()
    }

    /// The votes of the leaves that a row reaches: for what, and how much.
    pub fn votes(&self, row: &[f64]) -> impl Iterator<Item = (usize, f64)> {
        self.roots.iter().flat_map(move |&root| {
            let mut at = root;
            loop {
                match &self.nodes[at] {
                    Node::Leaf(votes) => break votes.iter().copied(),
                    Node::Branch { feature, threshold, holds, next } => {
                        let order = row[*feature].partial_cmp(threshold);
                        let case = order.map_or(3, |order| (order as isize + 1) as usize);
                        at = next[usize::from(holds[case])];
                    }
                }
            }
        })
    }
}

/// The position of each node, by its tree and its id.
type Positions = HashMap<(i64, i64), usize>;

/// The nodes, with their leaves still empty, and the roots among them.
fn branches(
    node: &NodeProto,
    model: &Path,
    features: usize,
) -> Result<(Vec<Node>, Vec<usize>, Positions)> {
    let integers = |name| node.get_attr_slice::<i64>(name);
    let (trees, ids) = (integers("nodes_treeids")?, integers("nodes_nodeids")?);
    let children = [integers("nodes_falsenodeids")?, integers("nodes_truenodeids")?];
    let (tested, thresholds) = (integers("nodes_featureids")?, reals(node, model, "nodes_values")?);
    let modes = node.get_attr_slice::<Vec<u8>>("nodes_modes")?;
    let missing_holds = integers("nodes_missing_value_tracks_true").unwrap_or_default();
    let lengths = [trees, ids, children[0], children[1], tested].map(<[i64]>::len);
    ensure!(
        lengths.iter().chain(&[thresholds.len(), modes.len()]).all_equal(),
        "its lists of nodes differ in length"
    );
    let positions: Positions =
        izip!(trees, ids, 0..).map(|(&tree, &id, at)| ((tree, id), at)).collect();

    let mut nodes = Vec::with_capacity(ids.len());
    let mut parents = vec![0_usize; ids.len()];
    for (at, (&tree, mode)) in trees.iter().zip(modes).enumerate() {
        let mut holds = match mode.as_slice() {
            b"LEAF" => {
                nodes.push(Node::Leaf(Vec::new()));
                continue;
            }
            b"BRANCH_LEQ" => [true, true, false, false],
            b"BRANCH_LT" => [true, false, false, false],
            b"BRANCH_GTE" => [false, true, true, false],
            b"BRANCH_GT" => [false, false, true, false],
            b"BRANCH_EQ" => [false, true, false, false],
            b"BRANCH_NEQ" => [true, false, true, true],
            _ => bail!("the test {} is not supported", String::from_utf8_lossy(mode)),
        };
        holds[3] |= missing_holds.get(at) == Some(&1);
        let child = |side: usize| {
            let id = children[side][at];
            positions
                .get(&(tree, id))
                .copied()
                .with_context(|| format!("tree {tree} has no node {id}"))
        };
        let next = [child(0)?, child(1)?];
        next.iter().for_each(|&child| parents[child] += 1);
        let feature = usize::try_from(tested[at]).ok().filter(|&feature| feature < features);
        let feature = feature.with_context(|| {
            format!("a tree tests feature {}, and a row has {features} features", tested[at])
        })?;
        nodes.push(Node::Branch { feature, threshold: thresholds[at], holds, next });
    }

    let roots =
        (0..nodes.len()).filter(|&at| parents[at] == 0).unique_by(|&at| trees[at]).collect();
    ensure!(is_acyclic(&nodes, parents), "a tree has a loop");
    Ok((nodes, roots, positions))
}

/// Whether taking away nodes that have no parent left takes away all of them.
fn is_acyclic(nodes: &[Node], mut parents: Vec<usize>) -> bool {
    let mut free = (0..nodes.len()).filter(|&at| parents[at] == 0).collect_vec();
    while let Some(at) = free.pop() {
        if let Node::Branch { next, .. } = nodes[at] {
            for child in next {
                parents[child] -= 1;
                free.extend((parents[child] == 0).then_some(child));
            }
        }
    }
    parents.iter().all(|&count| count == 0)
}
