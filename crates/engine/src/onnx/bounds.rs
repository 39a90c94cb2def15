//! Checks what tract does not: positions outside a tensor, and results too large to make.

use anyhow::{Result, bail, ensure};
use itertools::Itertools;
use tract_onnx::pb::NodeProto;
use tract_onnx::prelude::{DatumType, TValue, TVec, Tensor, tvec};

use super::importer::Importer;
use super::value::{Value, broadcast, elements};
use crate::model::onnx::graph::{self, optional_input};
use crate::tensor::byte_size;

impl Importer<'_> {
    /// Refuses a node whose result would be too large, or on whose inputs tract would fail.
    pub fn check_operands(&self, node: &NodeProto) -> Result<()> {
        for (position, &least) in least_ranks(&node.op_type).iter().enumerate() {
            let fits =
                self.optional(node, position)?.is_none_or(|input| input.shape().len() >= least);
            ensure!(fits, "its input '{}' has too few axes", node.input[position]);
        }
        let sizes = |position| -> Result<Vec<usize>> {
            let sizes = elements::<i64>(&*self.constant_input(node, position)?)?.into_iter();
            Ok(sizes.map(|size| usize::try_from(size).unwrap_or(usize::MAX)).collect())
        };
        let shape = match node.op_type.as_str() {
            "ConstantOfShape" => sizes(0)?,
            "Expand" => broadcast([self.input(node, 0)?.shape(), &sizes(1)?])?,
            "Tile" => {
                let shape = self.input(node, 0)?.shape().to_vec();
                shape
                    .iter()
                    .zip(sizes(1)?)
                    .map(|(size, times)| size.saturating_mul(times))
                    .collect()
            }
            operator if operator.starts_with("Reduce") => {
                let x = self.input(node, 0)?;
                let is_extreme = matches!(operator, "ReduceMax" | "ReduceMin");
                ensure!(!is_extreme || !x.shape().contains(&0), "its input is empty");
                ensure!(
                    is_extreme || !x.datum_type().is_unsigned(),
                    "unsigned integers are not supported"
                );
                let needs_floats =
                    ["L2", "Log", "Square"].iter().any(|part| operator.contains(part));
                ensure!(!needs_floats || x.datum_type().is_float(), "integers are not supported");
                return Ok(());
            }
            "Einsum" if !self.input(node, 0)?.datum_type().is_float() => {
                bail!("integers are not supported")
            }
            "ScatterElements" | "ScatterND"
                if self.input(node, 0)?.datum_type() == DatumType::Bool
                    && node.get_attr_opt("reduction")?.unwrap_or("none") != "none" =>
            {
                bail!("a reduction of bools is not supported")
            }
            // tract would pass over a size that is not known yet.
            "DFT" if optional_input(node, 1).is_some() => sizes(1)?,
            "HannWindow" | "HammingWindow" | "BlackmanWindow" => sizes(0)?,
            "MelWeightMatrix" => [sizes(0)?, sizes(1)?].concat(),
            _ => self.padded_shape(node)?,
        };
        byte_size(&shape, size_of::<f32>()).map(drop)
    }

    /// About the shape that a node's `pads` make of its first input.
    fn padded_shape(&self, node: &NodeProto) -> Result<Vec<usize>> {
        let pads = match node.get_attr_opt_vec::<i64>("pads")? {
            Some(pads) => pads,
            None if node.op_type == "Pad" => elements(&*self.constant_input(node, 1)?)?,
            None => return Ok(Vec::new()),
        };
        let mut shape = self.input(node, 0)?.shape().to_vec();
        let (before, after) = pads.split_at(pads.len() / 2);
        for (size, pads) in shape.iter_mut().rev().zip(before.iter().zip(after).rev()) {
            // Two huge pads must not cancel each other.
            *size = (*size as f64 + (*pads.0 as f64).abs() + (*pads.1 as f64).abs()) as usize;
        }
        Ok(shape)
    }

    /// The indices of a node that gathers or scatters, counted from the start. One that lies
    /// outside its axis is an error, be that now or in an inference.
    pub fn checked_indices(&mut self, node: &NodeProto) -> Result<Option<Value>> {
        let operator = node.op_type.as_str();
        if !operator.starts_with("Gather") && !operator.starts_with("Scatter") {
            return Ok(None);
        }
        let (shape, indices) = (self.input(node, 0)?.shape().to_vec(), self.input(node, 1)?);
        let (first, count) = match operator {
            "GatherND" | "ScatterND" => {
                (node.get_attr_opt("batch_dims")?, indices.shape().last().copied().unwrap_or(0))
            }
            "GatherBlockQuantized" => (node.get_attr_opt("gather_axis")?, 1),
            _ => (node.get_attr_opt("axis")?, 1),
        };
        let first = graph::axis(first.unwrap_or(0), shape.len())?;
        let sizes = shape[first..].iter().take(count).map(|&size| size as i64).collect_vec();
        ensure!(sizes.len() == count && count > 0, "its indices do not fit the shape {shape:?}");
        let check = move |indices: &Tensor| {
            let mut positions = elements::<i64>(indices)?;
            for (index, &size) in positions.iter_mut().zip(sizes.iter().cycle()) {
                ensure!(
                    (-size..size).contains(index),
                    "the index {index} lies outside an axis of size {size}"
                );
                *index = index.rem_euclid(size);
            }
            Tensor::from_shape(indices.shape(), &positions)
        };
        let Value::Computed(indices) = indices else {
            return indices
                .constant()?
                .map(|known| Ok(Value::Constant(check(&known)?.into())))
                .transpose();
        };
        let stored = self.stored(&indices, &(0..indices.shape.len()).collect_vec())?;
        let results = [(DatumType::I64, indices.shape)];
        let compute = move |inputs: TVec<TValue>| Ok(tvec![check(&inputs[0])?.into()]);
        Ok(self
            .wire_fallible("CheckIndices", &[stored], &results, 0, compute)?
            .pop()
            .map(Value::Computed))
    }
}

/// The axes that an operator's first inputs must have. tract reads their sizes without a check.
fn least_ranks(operator: &str) -> &'static [usize] {
    match operator {
        "BatchNormalization" | "GroupNormalization" | "InstanceNormalization" => &[2, 1, 1, 1, 1],
        "Conv" | "ConvInteger" | "ConvTranspose" | "GridSample" => &[3, 3],
        "AveragePool" | "MaxPool" | "RotaryEmbedding" | "STFT" => &[3],
        "DepthToSpace" | "SpaceToDepth" => &[4],
        "DFT" | "EyeLike" | "GlobalAveragePool" | "GlobalMaxPool" | "Trilu" => &[2],
        "Gemm" => &[2, 2],
        "MatMul" | "MatMulInteger" | "MatMulNBits" => &[1, 1],
        _ => &[],
    }
}
