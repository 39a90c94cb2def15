//! Makes scores from the votes of a forest's leaves.

use anyhow::{Result, bail, ensure};
use itertools::{Itertools, izip};
use tract_onnx::pb::NodeProto;

use super::scores::{Estimator, Score, best, total_of_two};
use super::trees::Forest;
use crate::model::onnx::weights::reals;
use crate::onnx::importer::Importer;

/// Turns the sums of the votes into scores, and gives the class.
type Finish = Box<dyn Fn(&mut [f64]) -> usize + Send + Sync>;

impl Importer<'_> {
    pub fn voting_trees(
        &mut self,
        node: &NodeProto,
        features: usize,
        classes: usize,
    ) -> Result<Estimator> {
        let forest = Forest::new(node, self.path, "class", features, classes)?;
        let base = reals(node, self.path, "base_values")?;
        let fits = [0, classes].contains(&base.len()) || (classes, base.len()) == (2, 1);
        ensure!(fits, "it has {} base values for {classes} classes", base.len());
        let finish = match forest.has_votes[..] {
            [first, second] => {
                self.two_classes(node, [first, second], &base, !forest.has_negative_votes)?
            }
            _ => {
                let counts =
                    forest.has_votes.iter().map(|&has| has || !base.is_empty()).collect_vec();
                Box::new(move |scores: &mut [f64]| {
                    izip!(&mut *scores, &base).for_each(|(score, base)| *score += base);
                    let counted = izip!(&*scores, &counts)
                        .map(|(&score, &counts)| if counts { score } else { f64::MIN });
                    best(&counted.collect_vec())
                })
            }
        };
        let score: Score = Box::new(move |row, scores| {
            forest.votes(row).for_each(|(class, share)| scores[class] += share);
            finish(scores)
        });
        Ok(Estimator { width: classes, multiply_accumulates: 0, score })
    }

    /// Makes the scores and the class from the sums of the votes for two classes.
    fn two_classes(
        &mut self,
        node: &NodeProto,
        has_votes: [bool; 2],
        base: &[f64],
        are_positive: bool,
    ) -> Result<Finish> {
        let threshold = if are_positive { 0.5 } else { 0.0 };
        let is_second = move |score: f64| usize::from(score as f32 > threshold);
        let first_base = base.first().copied().unwrap_or(0.0);
        Ok(match (has_votes, base) {
            // The usual form: votes for the first class stand for the second.
            ([_, false], [] | [_]) => {
                let total = total_of_two(node, are_positive)?;
                Box::new(move |scores| {
                    let score = scores[0] + first_base;
                    scores.copy_from_slice(&[total - score, score]);
                    is_second(score)
                })
            }
            ([true, true], [] | [_]) => Box::new(move |scores| {
                scores[0] += first_base;
                best(scores)
            }),
            ([false, true], [] | [_]) => Box::new(move |scores| is_second(scores[1])),
            ([_, false], _) => Box::new(move |scores| {
                scores[0] += first_base;
                is_second(scores[0])
            }),
            ([has_first, true], _) => {
                self.notes.push(
                    "the model's trees have two base values and two classes. As in ONNX Runtime, \
                     the votes for the second class then do not count"
                        .into(),
                );
                let second_base = base[1];
                Box::new(move |scores| {
                    let score = scores[0] + second_base;
                    scores.copy_from_slice(&[if has_first { -score } else { 0.0 }, score]);
                    if has_first { best(scores) } else { is_second(score) }
                })
            }
        })
    }

    pub fn summing_trees(
        &mut self,
        node: &NodeProto,
        features: usize,
        targets: usize,
    ) -> Result<Estimator> {
        let forest = Forest::new(node, self.path, "target", features, targets)?;
        let mut base = reals(node, self.path, "base_values")?;
        ensure!(
            [0, targets].contains(&base.len()),
            "it has {} base values for {targets} targets",
            base.len()
        );
        base.resize(targets, 0.0);
        let (merge, divisor): (fn(f64, f64) -> f64, _) =
            match node.get_attr_opt("aggregate_function")?.unwrap_or("SUM") {
                "SUM" => (|a, b| a + b, 1.0),
                "AVERAGE" => (|a, b| a + b, forest.trees() as f64),
                "MIN" => (f64::min, 1.0),
                "MAX" => (f64::max, 1.0),
                other => bail!("the function {other} is not supported"),
            };
        let score: Score = Box::new(move |row, scores| {
            let mut merged = vec![None; targets];
            for (target, share) in forest.votes(row) {
                merged[target] = Some(merged[target].map_or(share, |so_far| merge(so_far, share)));
            }
            izip!(scores, merged, &base)
                .for_each(|(score, merged, base)| *score = merged.unwrap_or(0.0) / divisor + base);
            0
        });
        Ok(Estimator { width: targets, multiply_accumulates: 0, score })
    }
}
