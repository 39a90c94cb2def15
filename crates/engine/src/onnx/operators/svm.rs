//! Support vector machines, as libsvm defines them.

use std::ops::Range;
use std::path::Path;

use anyhow::{Result, bail, ensure};
use itertools::{Itertools, izip};
use tract_onnx::pb::NodeProto;

use super::functions::sigmoid;
use crate::model::onnx::weights::reals;

type Kernel = Box<dyn Fn(&[f64], &[f64]) -> f64 + Send + Sync>;

/// The support vectors, and their kernel.
pub struct Vectors {
    values: Vec<f64>,
    kernel: Kernel,
}

impl Vectors {
    pub fn new(node: &NodeProto, model: &Path, count: usize, features: usize) -> Result<Self> {
        let values = reals(node, model, "support_vectors")?;
        ensure!(
            Some(values.len()) == count.checked_mul(features),
            "its support vectors do not fit {features} features"
        );
        let mut parameters = reals(node, model, "kernel_params")?;
        parameters.resize(3, 0.0);
        let (gamma, offset, degree) = (parameters[0], parameters[1], parameters[2]);
        let kernel: Kernel = match node.get_attr_opt("kernel_type")?.unwrap_or("LINEAR") {
            "LINEAR" => Box::new(dot),
            "POLY" => Box::new(move |a, b| libm::pow(gamma * dot(a, b) + offset, degree)),
            "RBF" => Box::new(move |a, b| libm::exp(-gamma * squared_distance(a, b))),
            "SIGMOID" => Box::new(move |a, b| libm::tanh(gamma * dot(a, b) + offset)),
            other => bail!("the kernel {other} is not supported"),
        };
        Ok(Self { values, kernel })
    }

    /// The kernel of `row` and each vector.
    pub fn similarities(&self, row: &[f64]) -> Vec<f64> {
        self.values.chunks(row.len()).map(|vector| (self.kernel)(row, vector)).collect()
    }
}

/// A classifier with a decision for each pair of classes.
pub struct Pairwise {
    vectors: Vectors,
    /// Each class's vectors.
    classes: Vec<Range<usize>>,
    /// A row for each class but one, and a column for each vector.
    coefficients: Vec<f64>,
    offsets: Vec<f64>,
    /// For each pair, the slope and the offset that make a probability of its decision.
    pub calibration: Vec<(f64, f64)>,
}

impl Pairwise {
    pub fn new(node: &NodeProto, model: &Path, features: usize, classes: usize) -> Result<Self> {
        let counts: Vec<usize> = node.get_attr_vec("vectors_per_class")?;
        let total = counts.iter().copied().fold(0, usize::saturating_add);
        let vectors = Vectors::new(node, model, total, features)?;
        let list = |name| reals(node, model, name);
        let (coefficients, offsets) = (list("coefficients")?, list("rho")?);
        let calibration = izip!(list("prob_a")?, list("prob_b")?).collect_vec();
        let pairs = classes.saturating_mul(classes - 1) / 2;
        ensure!(
            classes > 1
                && counts.len() == classes
                && coefficients.len() == total.saturating_mul(classes - 1)
                && offsets.len() == pairs
                && [0, pairs].contains(&calibration.len()),
            "its coefficients do not fit {classes} classes"
        );
        let ends = counts.iter().scan(0, |end, count| {
            *end += count;
            Some(*end - count..*end)
        });
        Ok(Self { vectors, classes: ends.collect(), coefficients, offsets, calibration })
    }

    fn pairs(&self) -> impl Iterator<Item = (usize, usize)> + use<> {
        let count = self.classes.len();
        (0..count).flat_map(move |first| (first + 1..count).map(move |second| (first, second)))
    }

    /// A value for each pair, which is positive if its first class wins.
    pub fn decisions(&self, row: &[f64]) -> Vec<f64> {
        let similarities = self.vectors.similarities(row);
        let part = |class: usize, coefficient_row: usize| {
            let own = self.classes[class].clone();
            dot(
                &self.coefficients[coefficient_row * similarities.len()..][own.clone()],
                &similarities[own],
            )
        };
        let decide = |((first, second), offset): ((usize, usize), &f64)| {
            part(first, second - 1) + part(second, first) + offset
        };
        self.pairs().zip(&self.offsets).map(decide).collect()
    }

    /// How many pairs each class wins.
    pub fn wins(&self, decisions: &[f64]) -> Vec<f64> {
        let mut wins = vec![0.0; self.classes.len()];
        for ((first, second), &decision) in self.pairs().zip(decisions) {
            wins[if decision > 0.0 { first } else { second }] += 1.0;
        }
        wins
    }

    /// Couples the pairs' probabilities by the second method of Wu, Lin and Weng. It stops where
    /// libsvm does, since that is early enough to show in the result.
    pub fn probabilities(&self, decisions: &[f64], result: &mut [f64]) {
        let count = self.classes.len();
        let mut matrix = vec![vec![0.0; count]; count];
        for ((first, second), decision, (slope, offset)) in
            izip!(self.pairs(), decisions, &self.calibration)
        {
            let wins = sigmoid(-(decision * slope + offset)).clamp(1e-7, 1.0 - 1e-7);
            let loses = 1.0 - wins;
            matrix[first][first] += loses * loses;
            matrix[second][second] += wins * wins;
            (matrix[first][second], matrix[second][first]) = (-wins * loses, -wins * loses);
        }
        result.fill(1.0 / count as f64);
        let residual = |row: &[f64], result: &[f64]| {
            let objective: f64 = izip!(&matrix, result).map(|(row, p)| p * dot(row, result)).sum();
            objective - dot(row, result)
        };
        for _ in 0..100 {
            if matrix.iter().all(|row| residual(row, result).abs() < 0.005 / count as f64) {
                break;
            }
            for (class, row) in matrix.iter().enumerate() {
                let change = residual(row, result) / row[class];
                result[class] += change;
                result.iter_mut().for_each(|probability| *probability /= 1.0 + change);
            }
        }
    }
}

pub fn dot(a: &[f64], b: &[f64]) -> f64 {
    izip!(a, b).map(|(a, b)| a * b).sum()
}

pub fn squared_distance(a: &[f64], b: &[f64]) -> f64 {
    izip!(a, b).map(|(a, b)| (a - b) * (a - b)).sum()
}
