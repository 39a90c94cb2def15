//! The normalizations that take the mean away. tract's mean of a constant row is a little off, and
//! the division by the deviation then makes noise of the whole row.

use anyhow::{Result, bail, ensure};
use bytemuck::{cast_slice, cast_slice_mut};
use itertools::Itertools;
use tract_onnx::pb::NodeProto;
use tract_onnx::prelude::DatumType;

use crate::model::onnx::graph;
use crate::onnx::importer::{Folded, Importer, one};
use crate::onnx::layout::transposed;
use crate::onnx::support::known_name;
use crate::onnx::value::{Value, Wire, inverse, permuted};
use crate::ops::Arithmetic;
use boardcheck_kernels::moments::{self, Epsilon};

impl Importer<'_> {
    /// LayerNormalization, InstanceNormalization, GroupNormalization and MeanVarianceNormalization.
    pub fn normalize(&mut self, node: &NodeProto, x: &Wire) -> Folded {
        if !x.is_float32() || node.output.iter().skip(1).any(|name| self.is_read(name)) {
            return Ok(None);
        }
        let (rank, epsilon) = (x.shape.len(), node.get_attr_opt("epsilon")?.unwrap_or(1e-5_f32));
        match node.op_type.as_str() {
            "LayerNormalization" => {
                let first = graph::axis(node.get_attr_opt("axis")?.unwrap_or(-1), rank)?;
                let (scale, bias) = (self.input(node, 1)?, self.optional(node, 2)?);
                one(self.normalize_layer(x, first, epsilon, scale, bias)?)
            }
            "MeanVarianceNormalization" => {
                let axes = node.get_attr_opt_vec("axes")?.unwrap_or(vec![0, 2, 3]).into_iter();
                let axes: Vec<_> = axes.map(|axis| graph::axis(axis, rank)).try_collect()?;
                one(self.standardized(x, &axes, Epsilon::OnDeviation(1e-9))?)
            }
            _ => one(self.normalize_groups(node, x, epsilon)?),
        }
    }

    /// Over the axes from `first` on.
    pub fn normalize_layer(
        &mut self,
        x: &Wire,
        first: usize,
        epsilon: f32,
        scale: Value,
        bias: Option<Value>,
    ) -> Result<Wire> {
        let axes = (first..x.shape.len()).collect_vec();
        let standard = self.standardized(x, &axes, Epsilon::OnVariance(epsilon.into()))?;
        self.scaled(standard, scale, bias)
    }

    /// In an InstanceNormalization, each channel is a group.
    fn normalize_groups(&mut self, node: &NodeProto, x: &Wire, epsilon: f32) -> Result<Wire> {
        let &[batch, channels, ..] = &x.shape[..] else { bail!("its input has no channels") };
        let groups = node.get_attr_opt("num_groups")?.unwrap_or(channels);
        ensure!(channels.is_multiple_of(groups), "{groups} groups do not fit {channels} channels");
        let split = |parts| [batch, parts, x.shape[1..].iter().product::<usize>() / parts];
        let rows = self.reshaped(x, &split(groups))?;
        let rows = self.standardized(&rows, &[2], Epsilon::OnVariance(epsilon.into()))?;
        // Before operator set 21, a group has one scale and one bias.
        let parts = if self.step().opset < 21 { groups } else { channels };
        let mut column = |position| {
            let list = self.wire_input(node, position)?;
            self.reshaped(&list, &[parts, 1]).map(Value::Computed)
        };
        let (scale, bias) = (column(1)?, column(2)?);
        let rows = self.reshaped(&rows, &split(parts))?;
        let result = self.scaled(rows, scale, Some(bias))?;
        self.reshaped(&result, &x.shape)
    }

    fn standardized(&mut self, x: &Wire, axes: &[usize], epsilon: Epsilon) -> Result<Wire> {
        ensure!(x.is_float32() && !x.shape.contains(&0), "its input holds no float32 values");
        let order = (0..x.shape.len()).sorted_by_key(|axis| axes.contains(axis)).collect_vec();
        let length =
            permuted(&x.shape, &axes.iter().copied().unique().collect_vec()).iter().product();
        let rows = self.plain(&transposed(x, &order))?;
        let rows = self.real(&rows)?;
        let node = self.node(known_name(&self.step().node.op_type));
        let outlet =
            node.wire(&[rows.outlet], DatumType::F32, &rows.shape, move |inputs, output| {
                moments::standardize(length, epsilon, cast_slice(inputs[0]), cast_slice_mut(output))
            })?;
        Ok(transposed(&Wire { outlet, ..rows }, &inverse(&order)))
    }

    fn scaled(&mut self, x: Wire, scale: Value, bias: Option<Value>) -> Result<Wire> {
        let shape = x.shape.clone();
        let mut result =
            self.arithmetic("Mul", [&Value::Computed(x), &scale], Arithmetic::Multiply)?;
        if let Some(bias) = bias {
            result = self.arithmetic("Add", [&Value::Computed(result), &bias], Arithmetic::Add)?;
        }
        ensure!(result.shape == shape, "its scale or its bias does not fit the shape {shape:?}");
        Ok(result)
    }
}
