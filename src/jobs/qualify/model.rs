//! Makes a variant's model as a converter would: runs it in floats, and quantizes what it has seen.

use anyhow::Result;
use itertools::Itertools;

use super::layer::{Operand, Range, Span};
use super::qdq;
use super::tensors::{Maker, activation, centred};
use super::variants::Variant;
use crate::engine::Engine;
use crate::jobs::verify::seeded;
use crate::model::build::{Draft, Node, Tensor};
use crate::model::{Format, ModelFile, TensorOptions};
use crate::record::qualification::Precision;
use crate::tensor::{self, ElementType, TensorInfo, Values};

/// The room at each end of a range, as a share of its width.
const ROOM: f64 = 1.0 / 64.0;
const CLAMPED_ROOM: f64 = 1.0 / 8.0;
/// A measured limit keeps only its first bits, since the last ones depend on the machine.
const LIMIT_BITS: u32 = 0xFFFF_0000;

impl Variant {
    pub fn file(&self, seed: u64) -> Result<ModelFile> {
        self.draft(seed)?.write(self.format, &format!("{}-{}", self.op.kind, self.precision))
    }

    pub fn draft(&self, seed: u64) -> Result<Draft> {
        let maker = Maker { variant: self, layer: &(self.op.layer)(self), seed };
        let [from, to] = maker.layer.converts.unwrap_or([self.precision; 2]);
        let (shape, measured) = match (maker.layer.converts, &maker.layer.operands[0]) {
            (Some(_), Operand::Input(shape)) => (shape.clone(), maker.input_span(0)),
            _ => maker.measure()?,
        };
        let widened = |room: f64| {
            // A folded activation needs its zero at the type's limit.
            let is_centred = maker.is_symmetric() && maker.layer.then_clips.is_none();
            let (low, high) = if is_centred { centred(measured) } else { measured };
            let room = room * (high - low);
            let keeps_zero = low == 0.0 && maker.layer.range == Range::Measured;
            (if keeps_zero { low } else { low - room }, high + room)
        };
        let span = match maker.layer.range {
            Range::Measured => widened(ROOM),
            Range::Clamped => widened(CLAMPED_ROOM),
            Range::Shared => maker.input_span(0),
            Range::Fixed(span) => span,
        };
        Ok(maker.assemble(from, activation(to, Some(shape), span)))
    }
}

impl Maker<'_> {
    fn assemble(&self, precision: Precision, output: Tensor) -> Draft {
        let (Self { variant, layer, .. }, mut draft) = (self, Draft::default());
        let operands = self.operands(precision).into_iter();
        let node = Node {
            kind: variant.op.kind.into(),
            version: variant.version.max(layer.version),
            inputs: operands.map(|tensor| Some(draft.add(tensor?))).collect(),
            outputs: vec![draft.add(output)],
            options: layer.options.clone(),
        };
        match variant.format {
            Format::Onnx => qdq::add(&mut draft, node, layer, precision),
            _ => draft.nodes.push(node),
        }
        draft
    }

    /// The output's shape, and its span in floats on the inputs that `verify` starts from.
    fn measure(&self) -> Result<(Vec<usize>, Span)> {
        let floats = self.assemble(Precision::Float32, Tensor::default());
        let file = floats.write(self.variant.format, self.variant.op.kind)?;
        let engine = Engine::load(&file, &TensorOptions::default())?;
        let as_bytes =
            |input: &TensorInfo| TensorInfo { element_type: ElementType::Uint8, ..input.clone() };
        let inputs = engine.info().inputs.iter().map(as_bytes).collect_vec();
        let places = self.layer.operands.iter().positions(|one| matches!(one, Operand::Input(_)));
        let spans = places.map(|place| self.input_span(place)).collect_vec();
        let (mut session, mut shape, mut seen) = (engine.session(1)?, Vec::new(), [0.0_f32; 2]);
        for case in seeded(&inputs, self.seed, false) {
            let real = |(input, &(low, high)): (&TensorInfo, &Span)| {
                let real = |&byte: &u8| (low + (high - low) * f64::from(byte) / 256.0) as f32;
                let values = Values::Float32(case[&input.name].bytes().iter().map(real).collect());
                tensor::Tensor { shape: input.shape.clone(), values }
            };
            let output = session.infer(&inputs.iter().zip(&spans).map(real).collect_vec())?.output;
            for value in output.dequantized(None) {
                seen = [seen[0].min(value), seen[1].max(value)];
            }
            shape = output.shape;
        }
        Ok((shape, seen.map(|limit| f32::from_bits(limit.to_bits() & LIMIT_BITS).into()).into()))
    }
}
