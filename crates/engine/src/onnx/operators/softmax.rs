//! Softmax and LogSoftmax.

use std::ops::Range;

use anyhow::Result;
use itertools::{Itertools, izip};
use tract_onnx::pb::NodeProto;
use tract_onnx::prelude::DatumType;

use super::rows::{log_sum_exp, softmax};
use crate::model::onnx::graph;
use crate::onnx::importer::{Folded, Importer, one};
use crate::onnx::value::Wire;
use crate::ops;

impl Importer<'_> {
    /// tract's powers leave the range of a float as soon as a model is sure of its answer.
    pub fn log_softmax(&mut self, node: &NodeProto, x: &Wire) -> Folded {
        let axes = self.softmax_axes(node, x)?.collect_vec();
        self.along(x, &axes, &x.shape, |row, results| {
            let total = log_sum_exp(row);
            izip!(results, row).for_each(|(result, value)| *result = value - total);
        })?
        .map_or(Ok(None), one)
    }

    /// The axes over which a Softmax or LogSoftmax sums.
    fn softmax_axes(&self, node: &NodeProto, x: &Wire) -> Result<Range<usize>> {
        let (rank, is_flattened) = (x.shape.len(), self.step().opset < 13);
        let axis = node.get_attr_opt("axis")?.unwrap_or(if is_flattened { 1 } else { -1 });
        let axis = graph::axis(axis, rank)?;
        Ok(axis..if is_flattened { rank } else { axis + 1 })
    }

    /// That of bytes or of float64 gives the same result on every CPU.
    pub fn softmax(&mut self, node: &NodeProto, x: &Wire) -> Folded {
        let coding = x.coding().filter(|from| from.quantization.scale > 0.0);
        let inner = self.softmax_axes(node, x)?;
        if coding.is_none() && (self.is_portable || x.datum_type == DatumType::F64) {
            return self.along(x, &inner.collect_vec(), &x.shape, softmax)?.map_or(Ok(None), one);
        }
        if coding.is_none() && (self.rounds_floats || x.datum_type != DatumType::F32) {
            return Ok(None);
        }
        let length = x.shape[inner.clone()].iter().product();
        let layout = (0..x.shape.len()).sorted_by_key(|axis| inner.contains(axis)).collect_vec();
        let x = self.arranged(x, &layout)?;
        let Some(from) = coding else {
            return one(Wire {
                outlet: ops::softmax(self.node("Softmax"), x.outlet, length, 1.0)?,
                ..x
            });
        };

        let scale = f64::from(from.quantization.scale);
        let powers: [f32; 256] = std::array::from_fn(|below| (-scale * below as f64).exp() as f32);
        let sign_bit = from.kind.sign_bit();
        let shape = x.stored_shape();
        let outlet = self.node("Softmax").wire(
            &[x.outlet],
            DatumType::F32,
            &shape,
            move |inputs, output| {
                let output: &mut [f32] = bytemuck::cast_slice_mut(output);
                for (output, row) in
                    output.chunks_exact_mut(length).zip(inputs[0].chunks_exact(length))
                {
                    let highest = row.iter().fold(0, |highest, byte| highest.max(byte ^ sign_bit));
                    let mut sum = 0.0;
                    for (power, byte) in izip!(&mut *output, row) {
                        *power = powers[usize::from(highest - (byte ^ sign_bit))];
                        sum += *power;
                    }
                    output.iter_mut().for_each(|power| *power /= sum);
                }
            },
        )?;
        one(x.holding(outlet, DatumType::F32))
    }
}
