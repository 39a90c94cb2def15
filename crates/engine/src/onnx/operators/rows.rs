//! Operators that are a function of each row of values, computed in float64.

use anyhow::{Result, ensure};
use bytemuck::{cast_slice, cast_slice_mut};
use itertools::{Itertools, izip};
use tract_onnx::pb::NodeProto;
use tract_onnx::prelude::DatumType;

use crate::onnx::importer::{Folded, Importer, one};
use crate::onnx::layout::transposed;
use crate::onnx::support;
use crate::onnx::value::{Wire, inverse, permuted};

impl Importer<'_> {
    /// ReduceLogSumExp, where tract's powers overflow, and ReduceMax and ReduceMin, where it
    /// cannot give an infinity.
    pub fn reduce_rows(&mut self, node: &NodeProto, x: &Wire) -> Folded {
        let rank = x.shape.len();
        let axes = self.reduced_axes(node, rank)?;
        let mut shape = x.shape.clone();
        axes.iter().for_each(|&axis| shape[axis] = 1);
        let reduce: fn(&[f64], &mut [f64]) = match node.op_type.as_str() {
            "ReduceMax" => |row, most| most[0] = row.iter().copied().fold(row[0], f64::max),
            "ReduceMin" => |row, least| least[0] = row.iter().copied().fold(row[0], f64::min),
            _ => |row, total| total[0] = log_sum_exp(row),
        };
        let Some(result) = self.along(x, &axes, &shape, reduce)? else { return Ok(None) };
        if !node.get_attr_opt("keepdims")?.unwrap_or(true) {
            shape = (0..rank).filter(|axis| !axes.contains(axis)).map(|axis| shape[axis]).collect();
        }
        one(self.reshaped(&result, &shape)?)
    }

    /// Maps each group of floats that lies along `axes` to its group in a result of `shape`.
    pub fn along(
        &mut self,
        x: &Wire,
        axes: &[usize],
        shape: &[usize],
        map: fn(&[f64], &mut [f64]),
    ) -> Result<Option<Wire>> {
        let datum_type = if x.is_float32() { DatumType::F32 } else { x.datum_type };
        if !datum_type.is_float() && datum_type != DatumType::Bool {
            return Ok(None);
        }
        let order = (0..shape.len()).sorted_by_key(|axis| axes.contains(axis)).collect_vec();
        let [length, width] = [&x.shape[..], shape].map(|of| permuted(of, axes).iter().product());
        let groups = x.shape.iter().product::<usize>() / length;
        let table = self.reshaped(&transposed(x, &order), &[groups, length])?;
        let table = self.rows(&table, width, datum_type, map)?;
        Ok(Some(transposed(&self.reshaped(&table, &permuted(shape, &order))?, &inverse(&order))))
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

    pub fn counted_rows(
        &mut self,
        x: &Wire,
        width: usize,
        datum_type: DatumType,
        multiply_accumulates: u64,
        map: impl Fn(&[f64], &mut [f64]) + Send + Sync + 'static,
    ) -> Result<Wire> {
        ensure!(width > 0 && !x.shape.is_empty(), "its input or its result is no row of values");
        let operator = support::known_name(&self.step().node.op_type);
        let x = self.plain(x)?;
        let x = self.cast(&x, DatumType::F64)?;
        let mut result = x.clone();
        let features = std::mem::replace(&mut result.shape[x.shape.len() - 1], width);
        // A row meets each number of the attributes, such as a tree's nodes, or each other row.
        let lists = self.step().node.attribute.iter().map(|it| it.floats.len() + it.ints.len());
        let terms = if operator == "CDist" { features } else { lists.sum::<usize>() / width };
        let node = self.node(operator).multiply_accumulates(multiply_accumulates).terms(terms);
        result.outlet =
            node.wire(&[x.outlet], DatumType::F64, &result.shape, move |inputs, output| {
                let rows = cast_slice(inputs[0]).chunks_exact(features);
                rows.zip(cast_slice_mut(output).chunks_exact_mut(width))
                    .for_each(|(row, to)| map(row, to));
            })?;
        self.cast(&result, datum_type)
    }
}

pub fn log_sum_exp(values: &[f64]) -> f64 {
    let highest = values.iter().copied().fold(f64::MIN, f64::max).min(f64::MAX);
    highest + libm::log(values.iter().map(|value| libm::exp(value - highest)).sum())
}

pub fn softmax(raw: &[f64], scores: &mut [f64]) {
    let highest = raw.iter().copied().fold(f64::MIN, f64::max);
    izip!(&mut *scores, raw).for_each(|(score, raw)| *score = libm::exp(raw - highest));
    let sum: f64 = scores.iter().sum();
    scores.iter_mut().for_each(|score| *score /= sum);
}
