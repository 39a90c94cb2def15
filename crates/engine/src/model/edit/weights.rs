//! Quantizes a layer's weights and biases again.

use std::sync::Arc;

use itertools::Itertools;
use serde::{Deserialize, Serialize};

use super::coding::{run_length, spans};
use super::{Coding, Constant, Form, Integers, Kind, Network, Scales, Source, Weights};
use crate::model::Format;
use boardcheck_kernels::quant::Quantization;

/// A bias of more steps leaves no room for the products that are added to it.
const MOST_BIAS_STEPS: f32 = (1 << 30) as f32;
/// A quantizer that counts in float32 clips to within this of int32's ends.
const CLIPPING_SLACK: i64 = 128;

/// A layer's biases that did not fit int32.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct ClippedBiases {
    /// The operator's index in the file.
    pub index: usize,
    pub operator: String,
    /// The tensor that it computes.
    pub name: String,
    pub count: usize,
}

impl Constant {
    /// For each stored value, whether it lies at an end of int32.
    pub(super) fn clipped(&self) -> impl Iterator<Item = bool> {
        let is_int32 = self.scales.as_ref().is_some_and(|it| it.integers == Integers::Int32);
        let ends = self.integers().take(if is_int32 { usize::MAX } else { 0 });
        ends.map(|stored| stored.abs() >= i64::from(i32::MAX) - CLIPPING_SLACK)
    }
}

impl Network {
    /// The quantized constants of `layer` that an edit may change.
    pub fn coded_constants(&self, layer: usize) -> Vec<usize> {
        let layer = &self.layers()[layer];
        let is_coded =
            |&tensor: &usize| self.constant(tensor).is_some_and(|it| it.scales.is_some());
        layer.read().filter(is_coded).filter(|_| layer.kind != Kind::Sealed).collect()
    }

    /// A constant as floats, before rounding if that is known.
    pub(super) fn unrounded(&self, tensor: usize) -> Option<Arc<Constant>> {
        let Form::Constant(stored) = self.form_in_file(tensor) else { return None };
        let reader = self.tensors()[tensor].readers.first();
        let is_sealed = reader.is_some_and(|&layer| self.layers()[layer].kind == Kind::Sealed);
        Some(match &self.exact[tensor] {
            Some(exact) if !is_sealed => Arc::clone(exact),
            _ if is_sealed || stored.scales.is_none() => Arc::clone(stored),
            _ => Arc::new(Constant::of_floats(&stored.shape, &stored.values())),
        })
    }

    pub fn clipped_biases(&self, layer: usize) -> Option<ClippedBiases> {
        let layer = &self.layers()[layer];
        let count =
            self.constant(layer.bias()?)?.clipped().filter(|&is_clipped| is_clipped).count();
        let name = self.tensors()[*layer.outputs.first()?].name.clone();
        let (index, operator) = (layer.index, layer.operator.clone());
        (count > 0).then_some(ClippedBiases { index, operator, name, count })
    }

    pub fn all_clipped_biases(&self) -> Vec<ClippedBiases> {
        (0..self.layers().len()).filter_map(|layer| self.clipped_biases(layer)).collect()
    }

    /// Whether the format lets the weights of `layer` have a scale for each channel.
    pub fn can_be_per_channel(&self, layer: usize) -> bool {
        let own = &self.layers()[layer];
        let scales = own.weights.and_then(|it| self.constant(it.filter)?.scales.as_ref());
        scales.is_some_and(|scales| match &self.structure.source {
            Source::Onnx(source) => source.opset >= 13,
            Source::Tflite(_) => {
                scales.integers == Integers::Int8 && own.operator != "BATCH_MATMUL"
            }
        })
    }

    /// Quantizes the weights and biases of `layer` from their unrounded values.
    pub fn fit_weights(&mut self, layer: usize, per_channel: bool) -> Option<()> {
        let Weights { filter, output_axis: axis, .. } = self.layers()[layer].weights?;
        let (now, exact) = (Arc::clone(self.constant(filter)?), self.unrounded(filter)?);
        let (Scales { integers, each, .. }, values) = (now.scales.as_ref()?, exact.values());
        let is_symmetric = each.iter().all(|one| one.zero_point == integers.middle())
            || per_channel && self.format() == Format::Tflite;
        // Seven bits keep CPUs without VNNI from saturating.
        let is_reduced = *integers == Integers::Int8 && now.integers().all(|it| it.abs() <= 64);
        let room = if is_reduced && self.format() == Format::Onnx { 127.0 / 64.0 } else { 1.0 };
        let count = if per_channel { exact.shape[axis] } else { 1 };
        let spans = spans(&values, run_length(&exact.shape, axis), count);
        // A channel of zeros takes the scale of the others, which leaves its bias exact enough.
        let widest = spans.iter().fold(0.0, |most: f32, [low, high]| most.max(high - low));
        let spans =
            spans.into_iter().map(|span| if span == [0.0; 2] { [0.0, widest] } else { span });
        let each =
            spans.map(|span| Coding::holding(span.map(|end| end * room), *integers, is_symmetric));
        let each = each.map(|coding| coding.quantization).collect();
        let scales = Scales { integers: *integers, each, axis };
        self.forms[filter] =
            Form::Constant(Constant::quantized(&exact.shape, &values, scales).into());
        self.fit_bias(layer, true)
    }

    /// Quantizes the biases of `layer` if it is asked to do so `anew`, or if their step is no longer
    /// the input's times the weights'. Where a bias would not fit, the weights get coarser steps.
    pub fn fit_bias(&mut self, layer: usize, anew: bool) -> Option<()> {
        let own = &self.layers()[layer];
        let (Weights { filter, bias, .. }, data) = (own.weights?, own.input(0)?);
        let (bias, input) = (bias?, self.working(layer, data)?);
        let (mut scales, now) = (self.constant(filter)?.scales.clone()?, self.constant(bias)?);
        let (step, old_step) = (input.quantization.scale, now.scales.as_ref()?.each[0].scale);
        let is_as_in_file = *self.form_in_file(data) == Form::Coded(input)
            && self.form_in_file(bias) == self.form(bias);
        if !anew && (is_as_in_file || old_step == step * scales.each[0].scale) {
            return None;
        }
        let is_long = self.format() == Format::Tflite && input.integers.size() == 2;
        let (exact, before) = (self.unrounded(bias)?, scales.clone());
        let values = exact.values();
        (before.each.len() == 1 || before.each.len() == values.len()).then_some(())?;
        let most = MOST_BIAS_STEPS * if is_long { 128.0 } else { 1.0 };
        for (value, channel) in values.iter().zip((0..before.each.len()).cycle()) {
            let scale = &mut scales.each[channel].scale;
            *scale = scale.max(value.abs() / step / most);
        }
        let each =
            scales.each.iter().map(|it| Quantization { scale: it.scale * step, zero_point: 0 });
        let integers = if is_long { Integers::Int64 } else { Integers::Int32 };
        let of_bias = Scales { integers, each: each.collect(), axis: exact.shape.len().max(1) - 1 };
        self.forms[bias] =
            Form::Constant(Constant::quantized(&exact.shape, &values, of_bias).into());
        if scales != before {
            let exact = self.unrounded(filter)?;
            let coarser = Constant::quantized(&exact.shape, &exact.values(), scales);
            self.forms[filter] = Form::Constant(coarser.into());
        }
        Some(())
    }

    /// Adds a real number to each bias of `layer`, as far as it fits.
    pub fn shift_bias(&mut self, layer: usize, shifts: &[f32]) -> Option<()> {
        let tensor = self.layers()[layer].bias()?;
        let now = self.constant(tensor).filter(|now| now.length() == shifts.len())?;
        let shifted = shifts.iter().enumerate().map(|(channel, shift)| {
            let (value, step) = now.at(channel);
            let fits = step == 0.0 || (value + shift).abs() < MOST_BIAS_STEPS * step;
            if fits { value + shift } else { value }
        });
        let values = shifted.collect_vec();
        self.forms[tensor] = Form::Constant(Arc::new(match now.scales.clone() {
            Some(scales) => Constant::quantized(&now.shape, &values, scales),
            None => Constant::of_floats(&now.shape, &values),
        }));
        Some(())
    }
}
