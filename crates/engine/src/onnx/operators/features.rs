//! The operators of `ai.onnx.ml` that prepare rows of numbers.

use anyhow::{Context, bail, ensure};
use itertools::{Itertools, izip};
use tract_onnx::pb::NodeProto;
use tract_onnx::prelude::{DatumType, tensor0};

use super::svm::squared_distance;
use crate::model::onnx::rewrite::integer;
use crate::model::onnx::weights::reals;
use crate::onnx::importer::{Folded, Importer, one};
use crate::onnx::value::{Value, Wire, elements, extended};

impl Importer<'_> {
    /// ArrayFeatureExtractor, CDist, Imputer, Normalizer and Scaler.
    pub fn features(&mut self, node: &NodeProto, x: &Wire) -> Folded {
        let features = *x.shape.last().context("its input is a single number, not a row")?;
        let (path, meant) = (self.path, Value::Computed(x.clone()).datum_type());
        let per_feature = |name: &str, default| match reals(node, path, name)?.as_slice() {
            [] => Ok(vec![default; features]),
            &[all] => Ok(vec![all; features]),
            each if each.len() == features => Ok(each.to_vec()),
            each => bail!("it has {} values of '{name}' for {features} features", each.len()),
        };
        match node.op_type.as_str() {
            "CDist" => {
                let others = self.constant_input(node, 1)?;
                let &[count, size] = others.shape() else { bail!("its second input is no table") };
                ensure!(size == features, "its inputs' rows differ in length");
                let others = elements::<f64>(&others)?;
                let finish = match node.get_attr_opt("metric")?.unwrap_or("sqeuclidean") {
                    "sqeuclidean" => std::convert::identity,
                    "euclidean" => f64::sqrt,
                    other => bail!("the metric {other} is not supported"),
                };
                one(self.rows(x, count, meant, move |row, distances| {
                    for (distance, other) in izip!(distances, others.chunks(features)) {
                        *distance = finish(squared_distance(row, other));
                    }
                })?)
            }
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
                let kind = if meant.is_float() { "float" } else { "int64" };
                let fills = per_feature(&format!("imputed_value_{kind}s"), f64::NAN)?;
                ensure!(
                    !reals(node, path, &format!("imputed_value_{kind}s"))?.is_empty(),
                    "it has no values to fill in"
                );
                let gap =
                    reals(node, path, &format!("replaced_value_{kind}"))?.pop().unwrap_or(0.0);
                one(self.rows(x, features, meant, move |row, filled| {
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
                let Some(columns) = self.input(node, 1)?.constant()? else {
                    return self.look_up(node, x);
                };
                let columns = elements::<i64>(&columns)?.into_iter();
                let columns =
                    columns.map(|at| usize::try_from(at).unwrap_or(features)).collect_vec();
                ensure!(
                    columns.iter().all(|&at| at < features),
                    "a row has only {features} features"
                );
                // ONNX Runtime makes a table of a single row.
                let x = self.reshaped(x, &extended(&x.shape, 2))?;
                one(self.picked(&x, x.shape.len() - 1, columns)?)
            }
        }
    }

    /// ArrayFeatureExtractor with columns that depend on the data.
    fn look_up(&mut self, node: &NodeProto, x: &Wire) -> Folded {
        let (x, columns) = (self.reshaped(x, &extended(&x.shape, 2))?, self.wire_input(node, 1)?);
        let columns = self.reshaped(&columns, &[columns.shape.iter().product()])?;
        one(self.apply("Gather", &[x, columns].map(Value::Computed), vec![integer("axis", -1)])?)
    }

    /// FeatureVectorizer: each input, cut or filled up to its stated width, side by side.
    pub fn join_features(&mut self, node: &NodeProto, _: &Wire) -> Folded {
        let widths: Vec<usize> = node.get_attr_vec("inputdimensions")?;
        ensure!(widths.len() == node.input.len(), "its widths do not fit its inputs");
        let mut parts = Vec::new();
        for (position, width) in widths.into_iter().enumerate() {
            let x = self.wire_input(node, position)?;
            let cases = extended(&x.shape, 2)[0];
            let features = x.shape.iter().product::<usize>() / cases;
            let x = self.reshaped(&x, &[cases, features])?;
            let x = self.cast(&x, DatumType::F32)?;
            let x =
                self.padded(&x, &[[0, 0], [0, width.saturating_sub(features)]], &tensor0(0.0_f32))?;
            parts.push(self.sliced(&x, 1, 0..width)?);
        }
        one(self.joined(&parts, 1)?)
    }
}
