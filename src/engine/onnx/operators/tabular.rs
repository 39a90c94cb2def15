//! The operators of `ai.onnx.ml` that scikit-learn's classifiers and scalers become.
//!
//! A classifier's label output holds class indices here: the model's `Interface` knows the labels they stand for.

use anyhow::{Context, Result, bail, ensure};
use bytemuck::{cast_slice, cast_slice_mut};
use itertools::{Itertools, izip};
use tract_onnx::pb::NodeProto;
use tract_onnx::prelude::DatumType;

use super::trees::{Forest, reals};
use crate::engine::onnx::importer::{Folded, Importer, one};
use crate::engine::onnx::value::{Value, Wire, elements};
use crate::model::onnx::labels::class_labels;

pub const OPERATORS: [&str; 7] = [
    "ArrayFeatureExtractor",
    "Imputer",
    "LinearClassifier",
    "Normalizer",
    "Scaler",
    "TreeEnsembleClassifier",
    "ZipMap",
];

impl Importer<'_> {
    pub fn tabular(&mut self, node: &NodeProto, x: &Wire) -> Folded {
        let features = *x.shape.last().context("its input is a single number, not a row")?;
        let path = self.path;
        let per_feature = |name, default| match reals(node, path, name)?.as_slice() {
            [] => Ok(vec![default; features]),
            &[all] => Ok(vec![all; features]),
            each if each.len() == features => Ok(each.to_vec()),
            each => bail!("it has {} values of '{name}' for {features} features", each.len()),
        };
        match node.op_type.as_str() {
            "ZipMap" => one(x.clone()),
            "LinearClassifier" | "TreeEnsembleClassifier" => self.classifier(node, x, features),
            "Scaler" => {
                let (offsets, scales) = (per_feature("offset", 0.0)?, per_feature("scale", 1.0)?);
                one(self.rows(x, features, DatumType::F32, move |row, scaled| {
                    for (scaled, value, offset, scale) in izip!(scaled, row, &offsets, &scales) {
                        // Rounded as ONNX Runtime rounds, since a tree's threshold may follow.
                        *scaled = f64::from((value - offset) as f32) * scale;
                    }
                })?)
            }
            "Imputer" => {
                node.get_attr_slice::<f32>("imputed_value_floats")?;
                let fills = per_feature("imputed_value_floats", 0.0)?;
                let gap = f64::from(node.get_attr_opt("replaced_value_float")?.unwrap_or(0.0_f32));
                one(self.rows(x, features, DatumType::F32, move |row, filled| {
                    for (filled, &value, &fill) in izip!(filled, row, &fills) {
                        let is_gap = value == gap || (value.is_nan() && gap.is_nan());
                        *filled = if is_gap { fill } else { value };
                    }
                })?)
            }
            "Normalizer" => {
                let norm: fn(&[f64]) -> f64 = match node.get_attr_opt("norm")?.unwrap_or("MAX") {
                    "MAX" => |row| row.iter().copied().fold(f64::MIN, f64::max),
                    "L1" => |row| row.iter().map(|value| value.abs()).sum(),
                    "L2" => |row| row.iter().map(|value| value * value).sum::<f64>().sqrt(),
                    other => bail!("the norm {other} is not supported"),
                };
                one(self.rows(x, features, DatumType::F32, move |row, normalized| {
                    let norm = Some(norm(row)).filter(|&norm| norm != 0.0).unwrap_or(1.0);
                    izip!(normalized, row).for_each(|(result, value)| *result = value / norm);
                })?)
            }
            _ => {
                let columns = elements::<i64>(&*self.constant_input(node, 1)?)?.into_iter();
                let columns =
                    columns.map(|at| usize::try_from(at).unwrap_or(features)).collect_vec();
                ensure!(
                    columns.iter().all(|&at| at < features),
                    "a row has only {features} features"
                );
                one(self.rows(x, columns.len(), x.datum_type, move |row, picked| {
                    izip!(picked, &columns).for_each(|(picked, &column)| *picked = row[column]);
                })?)
            }
        }
    }

    /// The activations that tract has only for shorter floats, on a table of float64.
    pub fn float64_activation(&mut self, node: &NodeProto) -> Folded {
        let Value::Computed(x) = self.input(node, 0)? else { return Ok(None) };
        let (&[_, width], DatumType::F64) = (x.shape.as_slice(), x.datum_type) else {
            return Ok(None);
        };
        let function: fn(&[f64], &mut [f64]) = match node.op_type.as_str() {
            "Sigmoid" => logistic,
            "Tanh" => |row, results| izip!(results, row).for_each(|(result, x)| *result = x.tanh()),
            _ if matches!(node.get_attr_opt::<i64>("axis")?, None | Some(1 | -1)) => softmax,
            _ => return Ok(None),
        };
        one(self.rows(&x, width, DatumType::F64, function)?)
    }

    fn classifier(&mut self, node: &NodeProto, x: &Wire, features: usize) -> Folded {
        ensure!(x.shape.len() <= 2, "its input has the shape {:?}, which is no table", x.shape);
        let cases = x.shape.iter().product::<usize>() / features;
        let x = self.reshaped(x, &[cases, features])?;
        let classes = class_labels(node).context("it lists no classes")?.len();
        let raw = if node.op_type == "LinearClassifier" {
            self.linear_scores(node, &x, classes)?
        } else {
            let forest = Forest::new(node, self.path, features, classes)?;
            self.rows(&x, classes, DatumType::F32, move |row, scores| forest.score(row, scores))?
        };
        let labels = self.rows(&raw, 1, DatumType::I64, |scores, label| {
            let better = |best, class| if scores[class] > scores[best] { class } else { best };
            label[0] = (1..scores.len()).fold(0, better) as f64;
        })?;
        let scores = match node.get_attr_opt("post_transform")?.unwrap_or("NONE") {
            "NONE" => raw,
            "LOGISTIC" => self.rows(&raw, classes, DatumType::F32, logistic)?,
            "SOFTMAX" => self.rows(&raw, classes, DatumType::F32, softmax)?,
            other => bail!("the transform {other} is not supported"),
        };
        Ok(Some([self.reshaped(&labels, &[cases])?, scores].map(Value::Computed).into()))
    }

    fn linear_scores(&mut self, node: &NodeProto, x: &Wire, classes: usize) -> Result<Wire> {
        let features = x.shape[1];
        let mut weights = reals(node, self.path, "coefficients")?;
        let mut intercepts = reals(node, self.path, "intercepts")?;
        if classes == 2 && weights.len() == features && intercepts.len() < 2 {
            // One score decides between the two classes.
            for list in [&mut weights, &mut intercepts] {
                *list = list.iter().map(|value| -value).chain(list.iter().copied()).collect();
            }
        }
        let needed = classes.saturating_mul(features);
        if weights.len() > needed {
            self.notes.push(format!(
                "the model has {} coefficients, but {classes} classes and {features} features take \
                 {needed}: the first ones are used, as in ONNX Runtime",
                weights.len()
            ));
            weights.truncate(needed);
        }
        ensure!(
            weights.len() == needed && [0, classes].contains(&intercepts.len()),
            "its {} coefficients do not fit {classes} classes and {features} features",
            weights.len()
        );
        intercepts.resize(classes, 0.0);
        let products = x.shape[0] as u64 * weights.len() as u64;
        self.counted_rows(x, classes, DatumType::F32, products, move |row, scores| {
            for (score, weights, intercept) in izip!(scores, weights.chunks(features), &intercepts)
            {
                *score = izip!(row, weights).map(|(x, weight)| x * weight).sum::<f64>() + intercept;
            }
        })
    }

    /// Maps each row to `width` values, in float64 whatever the types on both sides.
    pub fn rows(
        &mut self,
        x: &Wire,
        width: usize,
        datum_type: DatumType,
        map: impl Fn(&[f64], &mut [f64]) + Send + Sync + 'static,
    ) -> Result<Wire> {
        self.counted_rows(x, width, datum_type, 0, map)
    }

    fn counted_rows(
        &mut self,
        x: &Wire,
        width: usize,
        datum_type: DatumType,
        multiply_accumulates: u64,
        map: impl Fn(&[f64], &mut [f64]) + Send + Sync + 'static,
    ) -> Result<Wire> {
        let step = &self.step().node.op_type;
        let operator = OPERATORS.into_iter().find(|known| known == step).unwrap_or("Activation");
        let x = self.plain(x)?;
        let x = self.cast(&x, DatumType::F64)?;
        let mut result = x.clone();
        let features = std::mem::replace(&mut result.shape[x.shape.len() - 1], width);
        let node = self.node(operator).multiply_accumulates(multiply_accumulates);
        result.outlet =
            node.wire(&[x.outlet], DatumType::F64, &result.shape, move |inputs, output| {
                let rows = cast_slice(inputs[0]).chunks_exact(features);
                rows.zip(cast_slice_mut(output).chunks_exact_mut(width))
                    .for_each(|(row, to)| map(row, to));
            })?;
        self.cast(&result, datum_type)
    }
}

fn logistic(raw: &[f64], scores: &mut [f64]) {
    izip!(scores, raw).for_each(|(score, raw)| *score = 1.0 / (1.0 + (-raw).exp()));
}

fn softmax(raw: &[f64], scores: &mut [f64]) {
    let highest = raw.iter().copied().fold(f64::MIN, f64::max);
    izip!(&mut *scores, raw).for_each(|(score, raw)| *score = (raw - highest).exp());
    let sum: f64 = scores.iter().sum();
    scores.iter_mut().for_each(|score| *score /= sum);
}
