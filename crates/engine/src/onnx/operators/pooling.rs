//! Pooling, in floats or in bytes, and normalization over neighbouring channels.

use anyhow::{Result, ensure};
use bytemuck::{cast_slice, cast_slice_mut};
use itertools::izip;
use tract_onnx::pb::NodeProto;
use tract_onnx::prelude::{DatumType, tensor0};

use super::window::Geometry;
use crate::convert::byte_kind;
use crate::onnx::importer::{Folded, Importer, one};
use crate::onnx::lookahead::UNBOUNDED;
use crate::onnx::value::{Coding, Wire, channels_last};
use crate::ops;
use boardcheck_kernels::quant::round_ties_even;
use boardcheck_kernels::{Axis, Window};

impl Importer<'_> {
    /// MaxPool and AveragePool.
    pub fn pool(&mut self, node: &NodeProto, x: &Wire) -> Folded {
        let kernel = node.get_attr_vec("kernel_shape")?;
        let geometry = Geometry::of(node, &x.shape, &kernel)?;
        let gives_indices = node.output.iter().skip(1).any(|indices| self.is_read(indices));
        let Some(mut geometry) = geometry.filter(|_| can_pool(node, x) && !gives_indices) else {
            return Ok(None);
        };
        let result = geometry.result(x, x.shape[1]);
        let mut x = self.arranged(x, &result.layout)?;
        if node.get_attr_opt("count_include_pad")?.unwrap_or(false) {
            x = self.padded(&x, &[&[[0; 2]; 2], &*geometry.pads].concat(), &tensor0(0.0_f32))?;
            let axes = [&mut geometry.window.rows, &mut geometry.window.columns];
            for (axis, &input) in axes.into_iter().zip(&x.shape[2..]) {
                *axis = Axis { input, padding: 0, ..*axis };
            }
        }
        one(self.pooled(node, &x, geometry.window, result)?)
    }

    /// LRN, on which tract would spend most of the time of an AlexNet or a GoogLeNet.
    pub fn normalize_locally(&mut self, node: &NodeProto, x: &Wire) -> Folded {
        let size: usize = node.get_attr("size")?;
        ensure!(
            x.shape.len() > 2 && size > 0,
            "its size {size} does not fit its input of shape {:?}",
            x.shape
        );
        if !x.is_float32() {
            return Ok(None);
        }
        let number =
            |name, default| node.get_attr_opt::<f32>(name).map(|given| given.unwrap_or(default));
        let (alpha, beta, bias) =
            (number("alpha", 1e-4)?, number("beta", 0.75)?, number("bias", 1.0)?);
        let x = self.arranged(x, &channels_last(x.shape.len()))?;
        let x = self.real(&x)?;
        let (channels, shape) = (x.shape[1], x.stored_shape());
        let outlet = self.node("LRN").terms(size.min(2 * channels)).wire(
            &[x.outlet],
            DatumType::F32,
            &shape,
            move |inputs, output| {
                let pixels = cast_slice::<u8, f32>(inputs[0]).chunks_exact(channels);
                for (sums, pixel) in
                    izip!(cast_slice_mut::<u8, f32>(output).chunks_exact_mut(channels), pixels)
                {
                    sums.fill(0.0);
                    let behind = (1..=((size - 1) / 2).min(channels)).map(|distance| (distance, 0));
                    let ahead = (0..=(size / 2).min(channels)).map(|distance| (0, distance));
                    for (to, from) in behind.chain(ahead) {
                        izip!(&mut sums[to..], &pixel[from..])
                            .for_each(|(sum, value)| *sum += value * value);
                    }
                    for (sum, value) in izip!(sums, pixel) {
                        let base = bias + alpha / size as f32 * *sum;
                        // The usual power needs only square roots, which are fast and exact.
                        *sum = value
                            / if beta == 0.75 {
                                (base * base.sqrt()).sqrt()
                            } else {
                                base.powf(beta)
                            };
                    }
                }
            },
        )?;
        one(Wire { outlet, ..x })
    }

    /// Pools `x`, which lies as the window reads it, into the shape and layout of `result`.
    pub fn pooled(
        &mut self,
        node: &NodeProto,
        x: &Wire,
        window: Window,
        result: Wire,
    ) -> Result<Wire> {
        let channels =
            x.shape.iter().product::<usize>() / window.input_shape(1).iter().product::<usize>();
        let shape = window.input_shape(channels);
        // A negative scale would turn the greatest byte into the least number.
        let keeps_order = x.coding().is_none_or(|from| from.quantization.scale > 0.0);
        if let (true, Ok(kind)) = (is_maximum(node) && keeps_order, byte_kind(x.datum_type)) {
            let input = self.shaped(x, &shape)?;
            let outlet =
                ops::max_pool(self.node("MaxPool"), input, window, [kind.min(), kind.max()])?;
            return Ok(Wire { outlet, ..result });
        }
        if let (false, Some(from), Some(to)) =
            (is_maximum(node), x.coding(), self.destination(node))
        {
            let input = self.shaped(x, &shape)?;
            let outlet =
                ops::sum_pool(self.node("AveragePool"), input, window, to.kind, mean(from, to))?;
            return Ok(result.coded(outlet, to));
        }
        let floats = self.real(x)?;
        let input = self.shaped(&floats, &shape)?;
        let outlet = match is_maximum(node) {
            true => ops::float_max_pool(self.node("MaxPool"), input, window, UNBOUNDED)?,
            false => ops::float_average_pool(self.node("AveragePool"), input, window, UNBOUNDED)?,
        };
        Ok(result.holding(outlet, DatumType::F32))
    }
}

pub fn is_maximum(node: &NodeProto) -> bool {
    node.op_type.ends_with("MaxPool")
}

pub fn can_pool(node: &NodeProto, x: &Wire) -> bool {
    x.is_float32() || (is_maximum(node) && byte_kind(x.datum_type).is_ok())
}

/// The output byte for the sum and the count of a window's stored integers.
fn mean(from: Coding, to: Coding) -> impl Fn(i32, i32) -> u8 {
    let range = to.range(UNBOUNDED);
    move |sum, count| {
        let steps = sum.wrapping_sub(count.wrapping_mul(from.quantization.zero_point));
        let factor = from.quantization.scale / (to.quantization.scale * count.max(1) as f32);
        range.byte(round_ties_even(steps as f32 * factor))
    }
}
