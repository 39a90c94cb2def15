//! The decision trees of `TreeEnsembleClassifier`: random forests and gradient boosting.

use std::collections::HashMap;
use std::path::Path;

use anyhow::{Context, Result, bail, ensure};
use itertools::{Itertools, izip};
use tract_onnx::pb::NodeProto;

use crate::model::onnx::weights;

pub struct Forest {
    nodes: Vec<Node>,
    roots: Vec<usize>,
    /// Where each class's score starts.
    base: Vec<f64>,
    /// For two classes the trees may score only the second. The first then gets the rest of this.
    total: Option<f64>,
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
    pub fn new(node: &NodeProto, model: &Path, features: usize, classes: usize) -> Result<Self> {
        let (mut nodes, roots, positions) = branches(node, model, features)?;
        let integers = |name| node.get_attr_slice::<i64>(name);
        let (trees, ids) = (integers("class_treeids")?, integers("class_nodeids")?);
        let (targets, shares) = (integers("class_ids")?, reals(node, model, "class_weights")?);
        let lengths = [trees.len(), ids.len(), targets.len(), shares.len()];
        ensure!(lengths.iter().all_equal(), "its lists of leaves differ in length");

        let one_score = classes == 2 && targets.iter().all_equal();
        for (&tree, &id, &class, &share) in izip!(trees, ids, targets, &shares) {
            ensure!((0..classes as i64).contains(&class), "a leaf names the unknown class {class}");
            let Some(Node::Leaf(votes)) = positions.get(&(tree, id)).map(|&at| &mut nodes[at])
            else {
                bail!("tree {tree} has no leaf {id}");
            };
            votes.push((if one_score { 1 } else { class as usize }, share));
        }
        let base = match reals(node, model, "base_values")?.as_slice() {
            [] => vec![0.0; classes],
            &[second] if classes == 2 => vec![0.0, second],
            base if base.len() == classes => base.to_vec(),
            base => bail!("it has {} base values for {classes} classes", base.len()),
        };
        let are_probabilities = shares.iter().all(|&share| share >= 0.0)
            && node.get_attr_opt("post_transform")?.unwrap_or("NONE") == "NONE";
        Ok(Self { nodes, roots, base, total: one_score.then_some(f64::from(are_probabilities)) })
    }

    /// Writes each class's raw score for one row.
    pub fn score(&self, row: &[f64], scores: &mut [f64]) {
        scores.copy_from_slice(&self.base);
        for &root in &self.roots {
            let mut at = root;
            let votes = loop {
                match &self.nodes[at] {
                    Node::Leaf(votes) => break votes,
                    Node::Branch { feature, threshold, holds, next } => {
                        let order = row[*feature].partial_cmp(threshold);
                        let case = order.map_or(3, |order| (order as isize + 1) as usize);
                        at = next[usize::from(holds[case])];
                    }
                }
            };
            votes.iter().for_each(|&(class, share)| scores[class] += share);
        }
        if let Some(total) = self.total {
            scores[0] = total - scores[1];
        }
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

/// A list of numbers, which a model of float64 gives as a tensor. Empty if the node has none.
pub fn reals(node: &NodeProto, model: &Path, name: &str) -> Result<Vec<f64>> {
    if let Some(tensor) = node.get_attr_opt(&format!("{name}_as_tensor"))? {
        return crate::engine::onnx::value::elements(&weights::load(tensor, model)?);
    }
    let floats = node.get_attr_opt_slice::<f32>(name)?.unwrap_or_default();
    Ok(floats.iter().copied().map(f64::from).collect())
}
