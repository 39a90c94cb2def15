//! LogSoftmax and ReduceLogSumExp, in which tract's powers leave the range of a float as soon as a
//! model is sure of its answer.

use anyhow::Result;
use itertools::{Itertools, izip};
use tract_onnx::pb::NodeProto;
use tract_onnx::prelude::DatumType;

use crate::engine::onnx::importer::{Folded, Importer, one};
use crate::engine::onnx::layout::transposed;
use crate::engine::onnx::value::{Wire, inverse, permuted};

impl Importer<'_> {
    pub fn log_softmax(&mut self, node: &NodeProto, x: &Wire) -> Folded {
        let axes = self.softmax_axes(node, x)?.collect_vec();
        self.along(x, &axes, &x.shape, |row, results| {
            let total = log_sum_exp(row);
            izip!(results, row).for_each(|(result, value)| *result = value - total);
        })?
        .map_or(Ok(None), one)
    }

    pub fn reduce_log_sum_exp(&mut self, node: &NodeProto, x: &Wire) -> Folded {
        let rank = x.shape.len();
        let mut axes = self.axes(node, 1, rank)?.unwrap_or_default();
        if axes.is_empty() && !node.get_attr_opt("noop_with_empty_axes")?.unwrap_or(false) {
            axes.extend(0..rank);
        }
        let mut shape = x.shape.clone();
        axes.iter().for_each(|&axis| shape[axis] = 1);
        let sum = |row: &[f64], result: &mut [f64]| result[0] = log_sum_exp(row);
        let Some(result) = self.along(x, &axes, &shape, sum)? else { return Ok(None) };
        if !node.get_attr_opt("keepdims")?.unwrap_or(true) {
            shape = (0..rank).filter(|axis| !axes.contains(axis)).map(|axis| shape[axis]).collect();
        }
        one(self.reshaped(&result, &shape)?)
    }

    /// Maps each group of floats that lies along `axes` to its group in a result of `shape`.
    fn along(
        &mut self,
        x: &Wire,
        axes: &[usize],
        shape: &[usize],
        map: fn(&[f64], &mut [f64]),
    ) -> Result<Option<Wire>> {
        let datum_type = if x.is_float32() { DatumType::F32 } else { x.datum_type };
        if !datum_type.is_float() || x.shape.contains(&0) {
            return Ok(None);
        }
        let order = (0..shape.len()).sorted_by_key(|axis| axes.contains(axis)).collect_vec();
        let [length, width] = [&x.shape[..], shape].map(|of| permuted(of, axes).iter().product());
        let groups = x.shape.iter().product::<usize>() / length;
        let table = self.reshaped(&transposed(x, &order), &[groups, length])?;
        let table = self.rows(&table, width, datum_type, map)?;
        Ok(Some(transposed(&self.reshaped(&table, &permuted(shape, &order))?, &inverse(&order))))
    }
}

fn log_sum_exp(values: &[f64]) -> f64 {
    let highest = values.iter().copied().fold(f64::MIN, f64::max).min(f64::MAX);
    highest + values.iter().map(|value| (value - highest).exp()).sum::<f64>().ln()
}
