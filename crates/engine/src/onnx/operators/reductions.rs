//! Sums, means and norms over whole axes. tract adds floats one by one, so its long sums drift.

use anyhow::Result;
use itertools::Itertools;
use tract_onnx::pb::NodeProto;
use tract_onnx::prelude::DatumType;

use super::pooling::{can_pool, is_maximum};
use crate::model::onnx::graph;
use crate::onnx::importer::{Folded, Importer, one};
use crate::onnx::support::known_name;
use crate::onnx::value::{Value, Wire, permuted};
use crate::ops;
use boardcheck_kernels::{Axis, Window};

/// A tensor that lies in memory as tables, whose columns are to be reduced.
struct Tables {
    values: Wire,
    count: usize,
    rows: usize,
    columns: usize,
    /// The result's shape and layout, in which the reduced axes are kept.
    result: Wire,
}

impl Importer<'_> {
    /// The global poolings, and the reductions that are made of a sum.
    pub fn reduce(&mut self, node: &NodeProto, x: &Wire) -> Folded {
        let (operator, rank) = (node.op_type.as_str(), x.shape.len());
        let axes = match operator {
            "GlobalMaxPool" | "GlobalAveragePool" => (2..rank).collect(),
            _ => self.reduced_axes(node, rank)?,
        };
        // tract finds the maximum faster in floats whose reduced axes lie innermost.
        let is_tracts =
            is_maximum(node) && !x.dequantized && x.layout.is_sorted() && !self.is_portable;
        if axes.is_empty() || !can_pool(node, x) || is_tracts {
            return Ok(None);
        }
        let is_mean = matches!(operator, "GlobalAveragePool" | "ReduceMean");
        let result =
            if is_maximum(node) || (is_mean && x.dequantized && self.destination(node).is_some()) {
                let Tables { values, count, rows, result, .. } = self.tables(x, &axes)?;
                let rows = Axis { output: 1, kernel: rows, ..Axis::pointwise(rows) };
                self.pooled(
                    node,
                    &values,
                    Window { batch: count, rows, columns: Axis::pointwise(1) },
                    result,
                )?
            } else {
                self.reduce_floats(known_name(operator), x, &axes)?
            };
        if node.get_attr_opt("keepdims")?.unwrap_or(true) {
            return one(result);
        }
        let kept = (0..rank).filter(|axis| !axes.contains(axis)).collect_vec();
        one(self.reshaped(&result, &permuted(&x.shape, &kept))?)
    }

    pub fn reduced_axes(&self, node: &NodeProto, rank: usize) -> Result<Vec<usize>> {
        let axes = self.axes(node, 1, rank)?.unwrap_or_default();
        let takes_all =
            axes.is_empty() && !node.get_attr_opt("noop_with_empty_axes")?.unwrap_or(false);
        Ok(if takes_all { (0..rank).collect() } else { axes })
    }

    /// LpNormalization. A row of zeros stays as it is.
    pub fn normalize_length(&mut self, node: &NodeProto, x: &Wire) -> Folded {
        let norm = match node.get_attr_opt("p")?.unwrap_or(2) {
            1 if x.is_float32() => "ReduceL1",
            2 if x.is_float32() => "ReduceL2",
            _ => return Ok(None),
        };
        let axis = graph::axis(node.get_attr_opt("axis")?.unwrap_or(-1), x.shape.len())?;
        let lengths = self.reduce_floats(norm, x, &[axis])?;
        let unless_zero = |length| if length == 0.0 { 1.0 } else { length };
        let divisors = self.map_reals(&lengths, norm, DatumType::F32, unless_zero)?;
        one(self.apply("Div", &[x.clone(), divisors].map(Value::Computed), Vec::new())?)
    }

    fn reduce_floats(&mut self, operator: &'static str, x: &Wire, axes: &[usize]) -> Result<Wire> {
        let terms = match operator {
            "ReduceL1" => self.map_reals(x, operator, DatumType::F32, f64::abs)?,
            "ReduceL2" | "ReduceSumSquare" => {
                self.map_reals(x, operator, DatumType::F32, |x| x * x)?
            }
            _ => x.clone(),
        };
        let Tables { values, rows, columns, result, .. } = self.tables(&terms, axes)?;
        let divisor = if matches!(operator, "GlobalAveragePool" | "ReduceMean") { rows } else { 1 };
        let (floats, shape) = (self.real(&values)?.outlet, result.stored_shape());
        let sums = ops::column_sums(self.node(operator), floats, [rows, columns], divisor, &shape)?;
        let sums = result.holding(sums, DatumType::F32);
        match operator {
            "ReduceL2" => self.map_reals(&sums, operator, DatumType::F32, f64::sqrt),
            "ReduceLogSum" => self.map_reals(&sums, operator, DatumType::F32, libm::log),
            _ => Ok(sums),
        }
    }

    /// The reduced `axes` gather at the place of the outermost, which mostly moves nothing.
    fn tables(&mut self, x: &Wire, axes: &[usize]) -> Result<Tables> {
        let (reduced, kept): (Vec<_>, Vec<_>) =
            x.layout.iter().partition(|axis| axes.contains(axis));
        let outer = x.layout.iter().take_while(|axis| !axes.contains(axis)).count();
        let layout = [&kept[..outer], &reduced, &kept[outer..]];
        let [count, rows, columns] = layout.map(|axes| permuted(&x.shape, axes).iter().product());
        let values = self.arranged(x, &layout.concat())?;
        let mut result = values.clone();
        axes.iter().for_each(|&axis| result.shape[axis] = 1);
        Ok(Tables { values, count, rows, columns, result })
    }
}
