//! Reads the weights of layers.

use anyhow::{Context, Result, ensure};
use bytemuck::cast_slice;
use itertools::Itertools;

use super::super::context::OpContext;
use crate::tensor::byte_size;
use boardcheck_kernels::reference::hybrid::{HybridConv, HybridFilter};
use boardcheck_kernels::reference::lstm::float::Dense;
use boardcheck_kernels::{self as kernels, ConvShape, FloatConv, FloatFilter};

/// Weights whose zero point LiteRT takes to be 0, whatever the file says.
#[derive(Default)]
pub struct Symmetric {
    pub values: Vec<i16>,
    /// One per channel.
    pub scales: Vec<f32>,
}

impl Symmetric {
    /// Reads the bytes as signed: the converter of 2018 declared such weights as UINT8.
    pub fn read(op: &mut OpContext, input: usize, channel_axis: usize) -> Result<Self> {
        let (declared, stored) = (op.declared(input)?, op.constant(input)?);
        let list = declared.along(channel_axis)?;
        let channels = *stored.shape().get(channel_axis).context("its weights lack an axis")?;
        ensure!(
            declared.byte_kind().is_some() && [1, channels].contains(&list.len()),
            "weights of {} are not supported here",
            declared.type_name()
        );
        if list.iter().any(|channel| channel.zero_point != 0) {
            op.builder.ignored_zero_points.push(declared.name.clone());
        }
        // Each use of shared weights packs a copy of its own.
        op.builder.hold(stored.len() as u64)?;
        Ok(Self {
            values: cast_slice::<u8, i8>(stored.as_bytes())
                .iter()
                .map(|&value| value.into())
                .collect(),
            scales: list.iter().map(|channel| channel.scale).cycle().take(channels).collect(),
        })
    }

    /// The matrices `inputs`, each of `shape`, one below the other.
    pub fn stack(op: &mut OpContext, inputs: &[usize], shape: [usize; 2]) -> Result<Self> {
        let mut all = Self::default();
        for &input in inputs {
            op.expect_shape(input, &shape)?;
            ensure!(
                op.declared(input)?.along(0)?.len() == 1,
                "its weights have a scale per channel"
            );
            let Self { values, scales } = Self::read(op, input, 0)?;
            all.values.extend(values);
            all.scales.extend(scales);
        }
        Ok(all)
    }

    /// The real weights, if each channel has `length` in a row.
    pub fn real(&self, length: usize) -> Vec<f32> {
        let rows = self.values.chunks(length).zip(&self.scales);
        rows.flat_map(|(row, scale)| row.iter().map(move |&value| f32::from(value) * scale))
            .collect()
    }
}

/// A fully connected layer inside a recurrent operator on floats.
pub struct DenseLayer<'a> {
    /// The operator's inputs that hold the weights, each of `shape`. Their outputs follow each other.
    pub matrices: &'a [usize],
    pub shape: [usize; 2],
    pub rows: usize,
    pub bias: Option<Vec<f32>>,
    pub bounds: [f32; 2],
    /// As [`HybridFilter::asymmetric`], if the weights are quantized.
    pub asymmetric: bool,
}

impl DenseLayer<'_> {
    pub fn pack(self, op: &mut OpContext) -> Result<Dense> {
        let Self { matrices, shape: [units, depth], rows, bias, bounds, asymmetric } = self;
        matrices.iter().try_for_each(|&input| op.expect_shape(input, &[units, depth]))?;
        let shape = dense_shape(rows, depth, units * matrices.len())?;
        let bias = bias.unwrap_or_else(|| vec![0.0; shape.output_channels]);
        if op.declared(matrices[0])?.byte_kind().is_none() {
            let weights = matrices
                .iter()
                .map(|&input| op.list(input, units * depth))
                .flatten_ok()
                .try_collect()?;
            let filter = FloatFilter { weights, bias, bounds };
            op.builder.hold(size_of_val(&filter.weights[..]) as u64)?;
            return Ok(Dense::Float(FloatConv::new(kernels::active(), shape, &filter)));
        }
        let Symmetric { values: weights, scales } = Symmetric::stack(op, matrices, [units, depth])?;
        let filter = HybridFilter {
            weights,
            scales,
            bias,
            bounds,
            parts: rows,
            asymmetric,
            scales_in_turn: false,
        };
        Ok(Dense::Hybrid(HybridConv::new(kernels::active(), shape, filter)))
    }
}

/// The shape of a fully connected layer whose sums and packed weights are within the limits.
pub fn dense_shape(rows: usize, depth: usize, units: usize) -> Result<ConvShape> {
    byte_size(&[rows, units], size_of::<f32>())?;
    byte_size(&[depth], 64)?;
    Ok(ConvShape::fully_connected(rows, depth, units))
}
