//! Adds a layer with constant weights, in the arithmetic that its types call for.

use anyhow::{Context, Result, ensure};
use bytemuck::{Pod, cast_slice, cast_slice_mut, pod_collect_to_vec};
use itertools::{Itertools, iproduct};
use tract_onnx::tract_core::internal::{Datum, DatumType};
use tract_tflite::tflite::TensorType;

use super::super::context::{OpContext, Value};
use super::bounds::Bounds;
use super::filter::Symmetric;
use crate::ops;
use crate::tensor::aligned;
use boardcheck_kernels::quant::Multiplier;
use boardcheck_kernels::reference::hybrid::{HybridConv, HybridFilter};
use boardcheck_kernels::reference::int16_conv::{Int16Conv, Int16Rescale};
use boardcheck_kernels::reference::ordered::OrderedConv;
use boardcheck_kernels::reference::steps;
use boardcheck_kernels::{self as kernels, ConvShape, FloatFilter, IntegerFilter, Rescale};

#[derive(Clone, Copy, PartialEq)]
pub enum Kind {
    /// `sums_32_bits` matters to int16 inputs only.
    Dense {
        sums_32_bits: bool,
    },
    Depthwise,
    /// `asymmetric` matters to dynamic-range layers only.
    FullyConnected {
        asymmetric: bool,
    },
}

/// A convolution or a fully connected layer, apart from its tensors.
pub struct Convolution {
    pub kind: Kind,
    pub shape: ConvShape,
    pub output_shape: Vec<usize>,
    pub bounds: Bounds,
}

impl Convolution {
    pub fn wire(&self, op: &mut OpContext, x: &Value) -> Result<Value> {
        ensure!(op.constant(1)?.len() > 0, "it has no weights");
        match x.datum_type {
            DatumType::F32 if op.declared(1)?.is_quantized_type() => self.hybrid(op, x),
            DatumType::F32 => self.float(op, x),
            DatumType::I16 => self.int16(op, x),
            _ => self.integer(op, x),
        }
    }

    fn float(&self, op: &mut OpContext, x: &Value) -> Result<Value> {
        let weights = op.declared(1)?.widen(&*op.constant(1)?)?;
        // Each use of shared weights packs a copy of its own.
        op.builder.hold(weights.as_bytes().len() as u64)?;
        let filter = FloatFilter {
            weights: self.by_channel(cast_slice(aligned(weights.as_bytes()))),
            bias: self.bias(op)?,
            bounds: [self.bounds.0, self.bounds.1],
        };
        if !op.builder.exact_floats {
            return op.add(|node| {
                ops::float_convolution(
                    node,
                    x.outlet,
                    self.shape,
                    &filter,
                    ops::LastBits::Free,
                    &self.output_shape,
                )
            });
        }
        let lengths = [filter.weights.len(), filter.bias.len()];
        self.add(op, x, lengths, || Ok(OrderedConv::new(self.shape, filter)), OrderedConv::run)
    }

    fn hybrid(&self, op: &mut OpContext, x: &Value) -> Result<Value> {
        let Symmetric { values: weights, scales } = self.symmetric(op)?;
        let per_channel = self.shape.groups > 1 || !scales.iter().all_equal();
        let (parts, asymmetric, scales_in_turn) = match self.kind {
            Kind::Dense { .. } => (self.shape.window.batch, per_channel, per_channel),
            Kind::Depthwise => (self.shape.window.batch, true, false),
            Kind::FullyConnected { asymmetric } => {
                (self.shape.window.rows.input, asymmetric, false)
            }
        };
        let (bias, bounds) = (self.bias(op)?, [self.bounds.0, self.bounds.1]);
        let lengths = [weights.len(), bias.len()];
        let filter =
            HybridFilter { weights, scales, bias, bounds, parts, asymmetric, scales_in_turn };
        self.add(
            op,
            x,
            lengths,
            || Ok(HybridConv::new(kernels::active(), self.shape, filter)),
            HybridConv::run,
        )
    }

    fn int16(&self, op: &mut OpContext, x: &Value) -> Result<Value> {
        let (input, output) = (op.declared(0)?.symmetric_scale()?, op.output().symmetric_scale()?);
        let ((_, range), weights, bias) =
            (self.bounds.narrow(op)?, self.signed(op)?, self.bias(op)?);
        let factors = weights.scales.iter().map(|&weight| steps::factor(input, weight, output));
        let rescale = match self.kind {
            Kind::FullyConnected { .. } => Int16Rescale::TiesAway(factors.collect()),
            Kind::Dense { sums_32_bits: true } => {
                Int16Rescale::RoundTwice(factors.map(Multiplier::new).collect())
            }
            _ => Int16Rescale::RoundOnce(factors.map(Multiplier::new).collect()),
        };
        let lengths = [weights.values.len(), bias.len()];
        let pack = || {
            Int16Conv::new(kernels::active(), self.shape, &weights.values, bias, rescale, range)
                .context("its filters are too long for int16 inputs")
        };
        self.add(op, x, lengths, pack, Int16Conv::run)
    }

    fn integer(&self, op: &mut OpContext, x: &Value) -> Result<Value> {
        let ((input_kind, input), (output_kind, _)) =
            (op.declared(0)?.bytes()?, op.output().bytes()?);
        let ((scale, range), weights) = (self.bounds.narrow(op)?, self.signed(op)?);
        let factors =
            weights.scales.iter().map(|&weight| steps::factor(input.scale, weight, scale));
        let filter = IntegerFilter {
            input_kind,
            input_zero_point: input.zero_point,
            bias: self.bias(op)?,
            rescale: match self.kind {
                Kind::FullyConnected { .. } if !op.declared(1)?.is_sparse() => {
                    Rescale::TiesAway(factors.collect())
                }
                _ => Rescale::RoundTwice(factors.map(Multiplier::new).collect()),
            },
            weights: weights.values,
            range,
        };
        op.add(|node| {
            ops::integer_convolution(
                node,
                x.outlet,
                self.shape,
                &filter,
                output_kind,
                &self.output_shape,
            )
        })
    }

    /// Checks the sizes, with `lengths` for the weights and the bias, and then adds what `pack` makes.
    fn add<L: Send + Sync + 'static, T: Pod>(
        &self,
        op: &mut OpContext,
        x: &Value,
        lengths: [usize; 2],
        pack: impl FnOnce() -> Result<L>,
        run: fn(&L, &[T], &mut [T]),
    ) -> Result<Value> {
        op.add(|node| {
            ops::check_convolution(&node, x.outlet, &self.shape, lengths, &self.output_shape)?;
            let layer = pack()?;
            node.multiply_accumulates(self.shape.multiply_accumulates()).wire(
                &[x.outlet],
                x.datum_type,
                &self.output_shape,
                move |inputs, output| run(&layer, cast_slice(inputs[0]), cast_slice_mut(output)),
            )
        })
    }

    /// The weights of an integer layer, as distances from their zero points. LiteRT heeds those
    /// only in uint8 weights, and in a fully connected layer with one scale.
    fn signed(&self, op: &mut OpContext) -> Result<Symmetric> {
        let declared = op.declared(1)?;
        let channels = declared.along(self.channel_axis())?;
        let is_whole = matches!(self.kind, Kind::FullyConnected { .. }) && channels.len() == 1;
        let Some(kind) =
            declared.byte_kind().filter(|_| is_whole || declared.kind == TensorType::UINT8)
        else {
            return self.symmetric(op);
        };
        let bytes = self.by_channel(op.constant(1)?.as_bytes());
        op.builder.hold(bytes.len() as u64)?;
        let channels = channels.iter().cycle().take(self.shape.output_channels);
        let filters = bytes.chunks(bytes.len() / self.shape.output_channels).zip(channels.clone());
        let values = filters.flat_map(|(filter, channel)| {
            filter.iter().map(move |&byte| (kind.value(byte) - channel.zero_point) as i16)
        });
        Ok(Symmetric {
            values: values.collect(),
            scales: channels.map(|channel| channel.scale).collect(),
        })
    }

    fn symmetric(&self, op: &mut OpContext) -> Result<Symmetric> {
        let weights = Symmetric::read(op, 1, self.channel_axis())?;
        Ok(Symmetric { values: self.by_channel(&weights.values), ..weights })
    }

    /// The weights' axis of output channels.
    fn channel_axis(&self) -> usize {
        if self.kind == Kind::Depthwise { 3 } else { 0 }
    }

    /// The weights with the output channel as their first axis.
    fn by_channel<T: Copy>(&self, weights: &[T]) -> Vec<T> {
        let channels = self.shape.output_channels;
        if self.channel_axis() == 0 {
            return weights.to_vec();
        }
        iproduct!(0..channels, weights.chunks_exact(channels))
            .map(|(channel, tap)| tap[channel])
            .collect()
    }

    fn bias<T: Pod + Datum>(&self, op: &mut OpContext) -> Result<Vec<T>> {
        if !op.has_input(2) {
            return Ok(vec![T::zeroed(); self.shape.output_channels]);
        }
        let bias = op.constant(2)?;
        ensure!(
            bias.datum_type().is_float() == T::datum_type().is_float(),
            "the bias has the wrong type"
        );
        Ok(pod_collect_to_vec(bias.cast_to::<T>()?.as_bytes()))
    }
}
