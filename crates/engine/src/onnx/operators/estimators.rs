//! The classifiers and regressors of `ai.onnx.ml`.
//!
//! A classifier's label output holds class indices here: the model's `Interface` knows the labels
//! that they stand for. ONNX says little about one score for two classes, so there ONNX Runtime's
//! reading is followed.

use anyhow::{Context, Result, bail, ensure};
use itertools::{Itertools, izip};
use tract_onnx::pb::NodeProto;
use tract_onnx::prelude::DatumType;

use super::functions::sigmoid;
use super::rows::softmax;
use super::scores::{Estimator, Score, best, total_of_two, transform};
use super::svm::{Pairwise, Vectors, dot};
use crate::limits;
use crate::model::onnx::labels::class_labels;
use crate::model::onnx::weights::reals;
use crate::onnx::importer::{Folded, Importer, one};
use crate::onnx::value::{Value, Wire};

impl Importer<'_> {
    pub fn classifier(&mut self, node: &NodeProto, x: &Wire) -> Folded {
        let (x, features) = self.table(x)?;
        let classes = class_labels(node).context("it lists no classes")?.len();
        let has_vectors =
            reals(node, self.path, "vectors_per_class")?.iter().any(|&count| count > 0.0);
        let estimator = match node.op_type.as_str() {
            "TreeEnsembleClassifier" => self.voting_trees(node, features, classes)?,
            "SVMClassifier" if has_vectors => self.pairwise(node, features, classes)?,
            "LinearClassifier"
                if classes == 2 && reals(node, self.path, "intercepts")?.len() == 1 =>
            {
                let (line, total) = (self.linear(node, features, 1)?, total_of_two(node, true)?);
                let score: Score = Box::new(move |row, scores| {
                    (line.score)(row, &mut scores[1..]);
                    scores[0] = total - scores[1];
                    usize::from(scores[1] > 0.0)
                });
                Estimator { width: 2, multiply_accumulates: features, score }
            }
            "SVMClassifier" if classes == 2 => {
                bail!("two classes without support vectors are not supported")
            }
            _ => self.linear(node, features, classes)?,
        };
        let (scores, labels) = self.estimate(node, &x, estimator)?;
        Ok(Some([labels, scores].map(Value::Computed).into()))
    }

    pub fn regressor(&mut self, node: &NodeProto, x: &Wire) -> Folded {
        let (x, features) = self.table(x)?;
        let targets =
            node.get_attr_opt("targets")?.or(node.get_attr_opt("n_targets")?).unwrap_or(1);
        ensure!((1..=limits::CLASSES).contains(&targets), "it has {targets} targets");
        let estimator = match node.op_type.as_str() {
            "TreeEnsembleRegressor" => self.summing_trees(node, features, targets)?,
            "SVMRegressor" => self.support_vectors(node, features)?,
            _ => self.linear(node, features, targets)?,
        };
        let transform = transform(node)?;
        ensure!(
            targets > 1 || transform == "NONE",
            "the transform {transform} of one value is not supported"
        );
        one(self.estimate(node, &x, estimator)?.0)
    }

    /// `x` as rows, and their length.
    fn table(&mut self, x: &Wire) -> Result<(Wire, usize)> {
        let (cases, features) = match x.shape[..] {
            [features] => (1, features),
            [cases, features] => (cases, features),
            _ => bail!("its input has the shape {:?}, which is no table", x.shape),
        };
        Ok((self.reshaped(x, &[cases, features])?, features))
    }

    /// The transformed scores and the classes.
    fn estimate(
        &mut self,
        node: &NodeProto,
        x: &Wire,
        estimator: Estimator,
    ) -> Result<(Wire, Wire)> {
        let Estimator { width, multiply_accumulates, score } = estimator;
        let transform: fn(&[f64], &mut [f64]) = match transform(node)? {
            "NONE" => |raw, scores| scores.copy_from_slice(raw),
            "LOGISTIC" => {
                |raw, scores| izip!(scores, raw).for_each(|(score, &raw)| *score = sigmoid(raw))
            }
            "SOFTMAX" => softmax,
            "SOFTMAX_ZERO" => |raw, scores| {
                let left_out = |&raw: &f64| if raw.abs() > 1e-7 { raw } else { f64::NEG_INFINITY };
                softmax(&raw.iter().map(left_out).collect_vec(), scores);
            },
            other => bail!("the transform {other} is not supported"),
        };
        let products = x.shape[0] as u64 * multiply_accumulates as u64;
        // The class follows the scores, as one more column.
        let both =
            self.counted_rows(x, width + 1, DatumType::F32, products, move |row, results| {
                let mut raw = vec![0.0; width];
                results[width] = score(row, &mut raw) as f64;
                transform(&raw, &mut results[..width]);
            })?;
        let labels = self.sliced(&both, 1, width..width + 1)?;
        let labels = self.cast(&labels, DatumType::I64)?;
        Ok((self.sliced(&both, 1, 0..width)?, self.reshaped(&labels, &x.shape[..1])?))
    }

    fn linear(&mut self, node: &NodeProto, features: usize, width: usize) -> Result<Estimator> {
        let mut weights = reals(node, self.path, "coefficients")?;
        let mut intercepts = reals(node, self.path, "intercepts")?;
        if let Some(&shared) = reals(node, self.path, "rho")?.first() {
            intercepts = vec![shared; width];
        }
        let needed = width.saturating_mul(features);
        if weights.len() > needed {
            self.notes.push(format!(
                "the model has {} coefficients, but {width} classes and {features} features take \
                 {needed}: the first ones are used, as in ONNX Runtime",
                weights.len()
            ));
            weights.truncate(needed);
        }
        ensure!(
            weights.len() == needed && [0, width].contains(&intercepts.len()),
            "its {} coefficients do not fit {width} classes and {features} features",
            weights.len()
        );
        intercepts.resize(width, 0.0);
        let score: Score = Box::new(move |row, scores| {
            for (score, weights, intercept) in
                izip!(&mut *scores, weights.chunks(features), &intercepts)
            {
                *score = dot(row, weights) + intercept;
            }
            best(scores)
        });
        Ok(Estimator { width, multiply_accumulates: needed, score })
    }

    fn pairwise(&mut self, node: &NodeProto, features: usize, classes: usize) -> Result<Estimator> {
        let machine = Pairwise::new(node, self.path, features, classes)?;
        let has_probabilities = !machine.calibration.is_empty();
        if classes == 2 && !has_probabilities {
            total_of_two(node, false)?;
        }
        let width = if has_probabilities { classes } else { (classes * (classes - 1) / 2).max(2) };
        let score: Score = Box::new(move |row, scores| {
            let decisions = machine.decisions(row);
            match decisions[..] {
                _ if has_probabilities => machine.probabilities(&decisions, scores),
                [only] => scores.copy_from_slice(&[-only, only]),
                _ => scores.copy_from_slice(&decisions),
            }
            best(&machine.wins(&decisions))
        });
        Ok(Estimator {
            width,
            multiply_accumulates: reals(node, self.path, "support_vectors")?.len(),
            score,
        })
    }

    fn support_vectors(&mut self, node: &NodeProto, features: usize) -> Result<Estimator> {
        let count: usize = node.get_attr_opt("n_supports")?.unwrap_or(0);
        let vectors =
            (count > 0).then(|| Vectors::new(node, self.path, count, features)).transpose()?;
        let line = self.linear(node, if count > 0 { count } else { features }, 1)?.score;
        let gives_sign = node.get_attr_opt("one_class")?.unwrap_or(false);
        let score: Score = Box::new(move |row, scores| {
            line(
                &vectors.as_ref().map_or(row.to_vec(), |vectors| vectors.similarities(row)),
                scores,
            );
            if gives_sign {
                scores[0] = if scores[0] > 0.0 { 1.0 } else { -1.0 };
            }
            0
        });
        Ok(Estimator { width: 1, multiply_accumulates: count.max(1) * features, score })
    }
}
