//! Steps that scale and shift each channel. Behind a float convolution they join its weights.

use anyhow::Result;
use bytemuck::{cast_slice, cast_slice_mut};
use itertools::izip;
use tract_onnx::pb::NodeProto;
use tract_onnx::prelude::DatumType;

use crate::model::onnx::graph;
use crate::onnx::importer::{Folded, Importer, one};
use crate::onnx::value::{Value, Wire, elements, extended};
use boardcheck_kernels::FloatFilter;

/// A factor and an offset for each channel.
type Affine = Vec<[f32; 2]>;

impl<'a> Importer<'a> {
    pub fn batch_normalization(&mut self, node: &NodeProto, x: &Wire) -> Folded {
        let affine = self.affine(node, &node.input[0], &x.shape)?;
        let Some(affine) = affine.filter(|_| x.is_float32()) else { return Ok(None) };
        let x = self.real(x)?;
        let inner = x.layout.iter().rev().take_while(|&&axis| axis != 1).map(|&axis| x.shape[axis]);
        let run: usize = inner.product();
        let shape = x.stored_shape();
        let node = self.node("BatchNormalization");
        let outlet = node.wire(&[x.outlet], DatumType::F32, &shape, move |inputs, output| {
            let (input, output): (&[f32], &mut [f32]) =
                (cast_slice(inputs[0]), cast_slice_mut(output));
            let apply = |(to, from, [factor, offset]): (&mut f32, &f32, &[f32; 2])| {
                *to = from * factor + offset
            };
            let block = run * affine.len();
            for (to, from) in output.chunks_exact_mut(block).zip(input.chunks_exact(block)) {
                if run == 1 {
                    izip!(to, from, &affine).for_each(apply);
                    continue;
                }
                for (to, from, channel) in
                    izip!(to.chunks_exact_mut(run), from.chunks_exact(run), &affine)
                {
                    izip!(to, from, std::iter::repeat(channel)).for_each(apply);
                }
            }
        })?;
        one(Wire { outlet, ..x })
    }

    /// Moves the affine steps behind the convolution that computes `name`, and then a clamp, into it.
    pub fn absorb_followers(
        &mut self,
        mut name: &'a str,
        shape: &[usize],
        filter: &mut FloatFilter,
    ) -> Result<()> {
        while let Some((index, reader)) = self.only_reader(name)
            && let Ok(Some(affine)) = self.affine(reader, name, shape)
        {
            let length = filter.weights.len() / affine.len();
            for (weights, bias, [factor, offset]) in
                izip!(filter.weights.chunks_mut(length), &mut filter.bias, affine)
            {
                weights.iter_mut().for_each(|weight| *weight *= factor);
                *bias = *bias * factor + offset;
            }
            self.absorbed.insert(index, name);
            name = graph::result(reader);
        }
        filter.bounds = self.absorb_clamp(name)?;
        Ok(())
    }

    /// What `node` does to each channel of its input `name`, which has `shape`, if that is all it does.
    fn affine(&self, node: &NodeProto, name: &str, shape: &[usize]) -> Result<Option<Affine>> {
        let Some(&channels) = shape.get(1) else { return Ok(None) };
        let others = node.input.iter().filter(|other| *other != name);
        let mut constants = Vec::new();
        for other in others {
            match self.values.get(other.as_str()).map(Value::constant).transpose()?.flatten() {
                Some(constant) => constants.push(constant),
                None => return Ok(None),
            }
        }
        match (node.op_type.as_str(), constants.as_slice()) {
            (operator @ ("Add" | "Mul"), [constant]) if node.attribute.is_empty() => {
                let sizes = extended(constant.shape(), shape.len());
                let is_per_channel = sizes.len() == shape.len() && sizes[1] == channels;
                if constant.len() != if is_per_channel { channels } else { 1 }
                    || sizes.len() > shape.len()
                {
                    return Ok(None);
                }
                let values = elements::<f32>(constant)?.into_iter().cycle().take(channels);
                Ok(Some(
                    values
                        .map(|value| if operator == "Add" { [1.0, value] } else { [value, 0.0] })
                        .collect(),
                ))
            }
            ("BatchNormalization", [scale, bias, mean, variance]) if node.input[0] == name => {
                if constants.iter().any(|constant| constant.shape() != [channels]) {
                    return Ok(None);
                }
                let epsilon = node.get_attr_opt("epsilon")?.unwrap_or(1e-5_f32);
                let list = |constant| elements::<f32>(constant);
                let channels = izip!(list(scale)?, list(bias)?, list(mean)?, list(variance)?);
                let affine = channels.map(|(scale, bias, mean, variance)| {
                    let factor = scale / (variance + epsilon).sqrt();
                    [factor, bias - mean * factor]
                });
                Ok(Some(affine.collect()))
            }
            _ => Ok(None),
        }
    }
}
