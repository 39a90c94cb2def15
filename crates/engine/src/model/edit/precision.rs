//! Gives computed tensors other ranges or more bits, and keeps the layers around them consistent.

use std::sync::Arc;

use itertools::Itertools;

use super::layer::UNBOUNDED;
use super::{Coding, Constant, Form, Integers, Kind, Network, Outline};
use crate::model::Format;
use boardcheck_kernels::quant::Quantization;

/// The operators that LiteRT runs on int16, beside those that only move values.
const TAKING_INT16: &str = "CONV_2D DEPTHWISE_CONV_2D FULLY_CONNECTED ADD SUB MUL MEAN LOGISTIC TANH \
                            SOFTMAX RELU RELU6 LEAKY_RELU RSQRT GELU BATCH_MATMUL";
/// TFLite's step for an int16 result from -1 to 1.
const UNIT_STEP: f32 = 1.0 / 32768.0;
/// Further out, a sigmoid and a swish are within a hundredth of their limits.
const SIGMOID_REACH: f32 = 7.0;

/// The arithmetic of a layer, the cheapest first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Width {
    AsInFile,
    Sixteen,
    Float,
}

/// Tensors are tied if a layer only moves values from one to the other, in one coding.
pub(super) fn ties(outline: &Outline) -> Vec<usize> {
    let mut first = (0..outline.forms.len()).collect_vec();
    for layer in outline.layers.iter().filter(|layer| layer.kind.keeps_values()) {
        let coded = layer.tensors().filter(|&one| matches!(outline.forms[one], Form::Coded(_)));
        for (one, other) in coded.collect_vec().into_iter().tuple_windows() {
            if outline.forms[one] == outline.forms[other] {
                let (kept, joined) = (first[one], first[other]);
                first.iter_mut().filter(|own| **own == joined).for_each(|own| *own = kept);
            }
        }
    }
    first
}

impl Network {
    /// The computed tensors that are quantized, in sets that share a coding, in running order.
    pub fn groups(&self) -> Vec<Vec<usize>> {
        let inputs = self.inputs().iter().map(|port| port.tensor);
        let all = inputs.chain(self.layers().iter().flat_map(|layer| layer.outputs.clone()));
        let coded = all.filter(|&tensor| self.coding(tensor).is_some()).collect_vec();
        let ties = &self.structure.ties;
        let mut members = coded.iter().copied().into_group_map_by(|&tensor| ties[tensor]);
        coded.iter().filter_map(|&tensor| members.remove(&ties[tensor])).collect()
    }

    /// The group of a quantized tensor.
    pub fn tied_to(&self, tensor: usize) -> Vec<usize> {
        let ties = &self.structure.ties;
        ties.iter().positions(|&first| first == ties[tensor]).collect()
    }

    /// Whether the caller exchanges the integers of `group`, and so must know its coding.
    pub fn is_exchanged(&self, group: &[usize]) -> bool {
        let mut ports = self.inputs().iter().chain(self.outputs());
        ports.any(|port| port.is_coded && group.contains(&port.tensor))
    }

    /// Whether it is only another tensor in another coding.
    pub fn is_copy(&self, tensor: usize) -> bool {
        self.tensors()[tensor].producer.is_some_and(|it| self.layers()[it].kind == Kind::Converts)
    }

    /// Whether both factors of a product are integers, and its result may be.
    pub fn multiplies_integers(&self, layer: usize) -> bool {
        let is_quantized = |tensor| {
            self.coding(tensor).is_some()
                || self.constant(tensor).is_some_and(|it| it.scales.is_some())
        };
        self.width(layer) != Width::Float && self.layers()[layer].read().take(2).all(is_quantized)
    }

    /// The layers that compute or read `group`, and do more than pass it on.
    pub fn around(&self, group: &[usize]) -> Vec<usize> {
        let tensors = group.iter().map(|&tensor| &self.tensors()[tensor]);
        let touching = tensors.flat_map(|tensor| tensor.producer.iter().chain(&tensor.readers));
        let passes_on = |layer: &super::Layer| {
            let mut varying = layer.tensors().filter(|&tensor| self.tensors()[tensor].varies);
            layer.kind == Kind::Converts
                || layer.kind.keeps_values() && varying.all(|tensor| group.contains(&tensor))
        };
        touching.copied().unique().filter(|&layer| !passes_on(&self.layers()[layer])).collect()
    }

    pub fn width(&self, layer: usize) -> Width {
        let layer = &self.layers()[layer];
        let of_tensor = |tensor| match (self.form_in_file(tensor), self.form(tensor)) {
            _ if layer.kind == Kind::Sealed => Width::AsInFile,
            (Form::Coded(_), Form::Plain) => Width::Float,
            (Form::Coded(old), Form::Coded(new)) if old.integers != new.integers => Width::Sixteen,
            (Form::Constant(old), Form::Constant(new)) if old.scales.is_some() => {
                if new.scales.is_none() { Width::Float } else { Width::AsInFile }
            }
            _ => Width::AsInFile,
        };
        layer.tensors().map(of_tensor).max().unwrap_or(Width::AsInFile)
    }

    /// The coding in which `layer` reads or computes `tensor`. In TFLite all have one width.
    pub(super) fn working(&self, layer: usize, tensor: usize) -> Option<Coding> {
        let &Form::Coded(in_file) = self.form_in_file(tensor) else { return None };
        match (self.format(), self.layers()[layer].kind, self.width(layer)) {
            (_, Kind::Sealed, _) => Some(in_file),
            (Format::Onnx, ..) | (.., Width::AsInFile) => self.coding(tensor),
            (.., Width::Float) => None,
            (.., Width::Sixteen) => self.coding(tensor).map(|own| match own.integers.size() {
                // This holds each of the 8-bit values exactly.
                1 => self.int16(tensor, own.quantization.scale / 128.0),
                _ => own,
            }),
        }
    }

    fn int16(&self, tensor: usize, scale: f32) -> Coding {
        let mut tied = self.tied_to(tensor).into_iter();
        let scale = if tied.any(|one| self.has_fixed_range(one)) { UNIT_STEP } else { scale };
        Coding { integers: Integers::Int16, quantization: Quantization { scale, zero_point: 0 } }
    }

    /// Whether the format prescribes its range.
    pub fn has_fixed_range(&self, tensor: usize) -> bool {
        use Kind::{Normalizes, Sigmoid, Softmax, Tanh};
        let kind = self.tensors()[tensor].producer.map(|layer| self.layers()[layer].kind);
        self.format() == Format::Tflite
            && matches!(kind, Some(Sigmoid | Tanh | Softmax | Normalizes))
    }

    /// Whether all of the file's ranges are symmetric, as some targets require.
    pub fn is_symmetric(&self) -> bool {
        self.structure.outline.forms.iter().all(|form| match form {
            Form::Coded(coding) => coding.quantization.zero_point == coding.integers.middle(),
            _ => true,
        })
    }

    /// What the readers of `group` can tell apart. They make the same of all values beyond.
    pub fn heeded(&self, group: &[usize]) -> [f32; 2] {
        let is_port = |port: &super::Port| group.contains(&port.tensor);
        let is_sigmoid_of_group = |tensor: usize| {
            let producer = self.tensors()[tensor].producer.map(|layer| &self.layers()[layer]);
            producer
                .is_some_and(|it| it.kind == Kind::Sigmoid && it.read().any(|x| group.contains(&x)))
        };
        let readers = self.around(group).into_iter().map(|layer| &self.layers()[layer]);
        let readers = readers.filter(|layer| layer.read().any(|input| group.contains(&input)));
        let heeded = readers.map(|layer| match layer.kind {
            Kind::Clamps => layer.bounds,
            Kind::HardSwish => [-3.0, f32::INFINITY],
            Kind::Sigmoid => [-SIGMOID_REACH, SIGMOID_REACH],
            Kind::Multiplies if layer.read().any(is_sigmoid_of_group) => {
                [-SIGMOID_REACH, f32::INFINITY]
            }
            _ => UNBOUNDED,
        });
        let all = heeded.reduce(|one, other| [one[0].min(other[0]), one[1].max(other[1])]);
        all.filter(|_| !self.outputs().iter().any(is_port)).unwrap_or(UNBOUNDED)
    }

    /// Does nothing to a group whose range is fixed. Call [`Self::settle`] after the last edit.
    pub fn set_range(&mut self, group: &[usize], range: [f32; 2]) {
        if let Some(Coding { integers, .. }) = self.coding(group[0])
            && !group.iter().any(|&tensor| self.has_fixed_range(tensor))
        {
            let is_int16 = self.format() == Format::Tflite && integers == Integers::Int16;
            let coding = Coding::holding(range, integers, is_int16 || self.is_symmetric());
            group.iter().for_each(|&tensor| self.forms[tensor] = Form::Coded(coding));
        }
    }

    pub fn can_take_sixteen_bits(&self, group: &[usize]) -> bool {
        let takes_int16 = |layer: usize| {
            let own = &self.layers()[layer];
            let is_listed = TAKING_INT16.split(' ').any(|name| name == own.operator);
            // The two factors of a BATCH_MATMUL must have one type.
            let has_weights = own.operator == "BATCH_MATMUL" && own.weights.is_some();
            own.kind.keeps_values()
                || is_listed && !has_weights
                || self.width(layer) == Width::Float
        };
        self.coding(group[0]).is_some_and(|Coding { integers, .. }| match self.format() {
            Format::Tflite => {
                integers == Integers::Int8 && self.around(group).into_iter().all(takes_int16)
            }
            _ => integers.size() == 1,
        })
    }

    /// Gives `group` 16 bits for `range`.
    pub fn widen(&mut self, group: &[usize], range: [f32; 2]) {
        let Some(Coding { integers, .. }) = self.coding(group[0]) else { return };
        let integers = if integers.is_signed() { Integers::Int16 } else { Integers::Uint16 };
        let coding = match self.format() {
            Format::Tflite => {
                self.int16(group[0], Coding::holding(range, integers, true).quantization.scale)
            }
            _ => Coding::holding(range, integers, self.is_symmetric()),
        };
        group.iter().for_each(|&tensor| self.forms[tensor] = Form::Coded(coding));
    }

    /// Leaves `tensors`, computed or constant, in float.
    pub fn lift(&mut self, tensors: &[usize]) {
        for &tensor in tensors {
            self.forms[tensor] = self.unrounded(tensor).map_or(Form::Plain, Form::Constant);
        }
    }

    /// The same layers with nothing rounded.
    pub fn in_float(&self) -> Self {
        let mut float = self.clone();
        float.lift(&(0..self.forms.len()).collect_vec());
        float
    }

    /// Makes the edits whole: a float layer gets float constants, nothing is rounded between two
    /// float layers, and constants follow the scales around them.
    pub fn settle(&mut self) {
        for group in self.groups() {
            let around = self.around(&group);
            if !self.is_exchanged(&group)
                && !around.is_empty()
                && around.iter().all(|&layer| self.width(layer) == Width::Float)
            {
                self.lift(&group);
            }
        }
        for layer in 0..self.layers().len() {
            let (own, constants) = (&self.layers()[layer], self.coded_constants(layer));
            let shared = own.outputs.first().filter(|_| own.kind.keeps_values());
            let shared = shared.and_then(|&output| self.working(layer, output));
            let is_int16 = self.format() == Format::Tflite && self.width(layer) == Width::Sixteen;
            if self.width(layer) == Width::Float {
                self.lift(&constants);
            } else if own.weights.is_some() {
                self.fit_bias(layer, false);
            } else if shared.is_some() || is_int16 {
                constants.into_iter().for_each(|tensor| self.recode(tensor, shared));
            }
        }
    }

    /// Gives a constant `coding`, or else int16 for its own range.
    fn recode(&mut self, tensor: usize, coding: Option<Coding>) {
        let Some(exact) = self.unrounded(tensor) else { return };
        let values = exact.values();
        let own = || super::coding::spans(&values, values.len(), 1)[0];
        let scales = coding.unwrap_or_else(|| Coding::holding(own(), Integers::Int16, true)).into();
        if self.constant(tensor).is_some_and(|now| now.scales.as_ref() != Some(&scales)) {
            let constant = Constant::quantized(&exact.shape, &values, scales);
            self.forms[tensor] = Form::Constant(Arc::new(constant));
        }
    }

    /// The activation that must follow `tensor`'s producer, if its result has `coding`.
    pub(super) fn clamp(&self, tensor: usize, coding: Option<Coding>) -> Option<[f32; 2]> {
        let bounds = *self.clamps.get(&tensor)?;
        let is_implied = coding.is_some_and(|coding| {
            let ([low, high], slack) = (coding.range(), coding.quantization.scale / 2.0);
            low >= bounds[0] - slack && high <= bounds[1] + slack
        });
        (!is_implied).then_some(bounds)
    }

    /// How many more places there are at which values pass from one arithmetic to another.
    pub fn added_conversions(&self) -> usize {
        let mut file = self.clone();
        file.forms.clone_from(&self.structure.outline.forms);
        let at_borders = |group: &Vec<usize>| {
            let mut widths = self.around(group).into_iter().map(|it| self.width(it)).collect_vec();
            if self.is_exchanged(group) {
                let is_kept = self.coding(group[0]).is_some_and(|it| it.integers.size() == 1);
                widths.extend(is_kept.then_some(Width::AsInFile));
            }
            widths.into_iter().unique().count().saturating_sub(1)
        };
        file.groups().iter().map(at_borders).sum()
    }
}
