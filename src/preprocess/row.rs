//! Brings table rows and ready-made tensors into the encoding of a model's input.
//!
//! Data means real values. Only an array of a quantized input's own type is quantized already.

use std::borrow::Cow;

use anyhow::{Context, Result, bail, ensure};
use boardcheck_settings::{LABEL_COLUMN, VALUES};
use itertools::Itertools;

use super::Normalize::{Imagenet, Signed, Unit};
use super::levels::is_float;
use super::numbers::long_axes;
use super::options::AXES;
use super::{PreprocessOptions, StatedInput, ValueKind, convert, describe};
use crate::model::Quantizer;
use crate::quant::Quantization;
use crate::tensor::{ElementType, Tensor, TensorInfo, Values};

/// How rows become one of the model's inputs.
#[derive(Debug)]
pub struct RowPlan {
    pub input: TensorInfo,
    pub case_shape: Vec<usize>,
    pub stated: StatedInput,
    /// Whether a case may be a sequence of inputs.
    pub streams: bool,
    pub values: Option<ValueKind>,
    pub other_side: Option<StatedInput>,
}

/// What the numbers of a row stand for.
#[derive(Clone, Copy, PartialEq)]
pub enum Meaning {
    /// The input's elements.
    Elements,
    Real,
    Quantized(Quantization),
}

impl RowPlan {
    pub fn meaning(&self, from: ElementType) -> Result<Meaning> {
        let own = Quantizer::of(&self.input);
        let other_side = self.other_side.as_ref().and_then(StatedInput::own_quantizer);
        let to = self.input.element_type;
        let of_other_side = other_side.filter(|other_side| other_side.element_type == from);
        Ok(match self.values {
            Some(ValueKind::Real) => Meaning::Real,
            Some(ValueKind::Quantized) if !is_float(to) => Meaning::Elements,
            Some(ValueKind::Quantized) => {
                let quantizer = other_side.or(self.stated.quantizer).with_context(|| {
                    let input = describe(&self.input);
                    format!("{VALUES} quantized needs a scale, and {input} has none")
                })?;
                Meaning::Quantized(quantizer.quantization)
            }
            _ if from == to && !is_float(to) => {
                ensure!(
                    own.zip(of_other_side).is_none_or(|(own, other_side)| own.is_like(other_side)),
                    "the two models quantize their {from} inputs differently, so the {from} data \
                     fits only one of them: save it as float32, or give both the same integers with \
                     {VALUES} quantized"
                );
                Meaning::Elements
            }
            _ => of_other_side
                .map_or(Meaning::Real, |other_side| Meaning::Quantized(other_side.quantization)),
        })
    }

    /// The row as elements of the input's type: one input, or several frames in turn.
    pub fn prepare(&self, row: &Tensor) -> Result<Vec<u8>> {
        self.check_shape(&row.shape)?;
        let row = match self.values {
            Some(ValueKind::Unshifted) => Cow::Owned(shifted(row)?),
            _ => Cow::Borrowed(row),
        };
        let (from, to) = (row.element_type(), self.input.element_type);
        let known = match self.meaning(from)? {
            Meaning::Elements => return convert::without_loss(&row, &self.input),
            Meaning::Real => None,
            Meaning::Quantized(known) => Some(known),
        };
        if let Some(quantizer) = Quantizer::of(&self.input) {
            ensure!(
                !row.holds_nan(),
                "a value is NaN, which {} cannot hold: fill in the missing values",
                describe(&self.input)
            );
            return Ok(quantizer.encode(&row.dequantized(known)));
        }
        if known.is_some() {
            let (shape, values) = (row.shape.clone(), Values::Float32(row.dequantized(known)));
            return convert::without_loss(&Tensor { shape, values }, &self.input);
        }
        // Values from 0 to 127 would fit, but are not what the other type means by them.
        ensure!(
            from == to
                || to == ElementType::Bool
                || from.size() > 1
                || to.size() > 1
                || self.values.is_some(),
            "the data is {from} and {} has no scale: their ranges are 128 apart. Save the data as {to}",
            describe(&self.input)
        );
        convert::without_loss(&row, &self.input)
    }

    /// What the user should know about the conversion of rows like `example`.
    pub fn notes(&self, example: &Tensor) -> Result<Vec<String>> {
        let (from, to, name) = (example.element_type(), self.input.element_type, &self.input.name);
        let parameters = |known: Quantization| {
            format!("scale {} and zero point {}", known.scale, known.zero_point)
        };
        let conversion = match (self.meaning(from)?, Quantizer::of(&self.input)) {
            (Meaning::Quantized(known), _) => Some(format!(
                "the {from} data is dequantized for input '{name}', with {}",
                parameters(known)
            )),
            (Meaning::Real, Some(quantizer)) => Some(format!(
                "the {from} data is taken as real values, and quantized for input '{name}' with {}",
                parameters(quantizer.quantization)
            )),
            _ if from == to => None,
            _ => {
                let scaling =
                    if is_float(to) && !is_float(from) { ", with no scaling" } else { "" };
                Some(format!("the {from} data is converted to {to} for input '{name}'{scaling}"))
            }
        };
        let frames = self.frames_in(&example.shape).filter(|&frames| frames > 1).map(|frames| {
            format!("the model keeps state, so a case is fed as {frames} frames, and the last one's scores count")
        });
        let is_reshaped =
            frames.is_none() && long_axes(&example.shape) != long_axes(&self.case_shape);
        let shape = &self.case_shape;
        let reshaped = is_reshaped.then(|| {
            format!("each row fills the shape {shape:?} of input '{name}', the last axis first")
        });
        Ok([conversion, frames, reshaped].into_iter().flatten().collect())
    }

    /// How many inputs a row of `shape` holds. Axes of length 1 may be missing, and a row may be flat.
    pub(super) fn frames_in(&self, shape: &[usize]) -> Option<usize> {
        let (given, wanted) = (long_axes(shape), long_axes(&self.case_shape));
        let [count, frame] = [&given, &wanted].map(|axes| axes.iter().product::<usize>());
        if count == frame {
            let fits = shape.len() == 1 || given == wanted;
            return fits.then_some(1);
        }
        // The frames are stacked on an axis of their own, or joined along the input's first.
        let is_sequence = given.len() == 1
            || given.get(1..).is_some_and(|rest| rest == wanted || Some(rest) == wanted.get(1..));
        (self.streams && is_sequence && count > 0 && count.is_multiple_of(frame))
            .then_some(count / frame)
    }

    fn check_shape(&self, shape: &[usize]) -> Result<()> {
        if self.frames_in(shape).is_some() {
            return Ok(());
        }
        let (name, wanted) = (describe(&self.input), &self.case_shape[..]);
        let cases: String =
            wanted.iter().fold("cases".into(), |all, axis| format!("{all}, {axis}"));
        match (shape, wanted) {
            ([got], [features]) => bail!(
                "{name} takes {features} features for each case, but the data has {got}. Give it the \
             columns that it was trained on, in that order{}",
                match got.abs_diff(*features) {
                    1 if got > features => ": is one of them an index or a label?".into(),
                    1 => format!(": was one of them taken for the label? See {LABEL_COLUMN}"),
                    _ => String::new(),
                }
            ),
            _ if shape.len() != wanted.len() => bail!(
                "{name} takes cases of rank {} and shape {wanted:?}, but the data's have rank {} and \
             shape {shape:?}. Save the data as a .npy array of shape [{cases}]",
                wanted.len(),
                shape.len()
            ),
            _ if shape.iter().sorted().eq(wanted.iter().sorted()) => bail!(
                "{name} takes cases of shape {wanted:?}, but the data's have shape {shape:?}: the axes \
             are in another order. Transpose the array to [{cases}], or give {AXES}"
            ),
            _ => bail!(
                "{name} takes cases of shape {wanted:?}, but the data's have shape {shape:?}. Save the \
             data as an array of shape [{cases}]"
            ),
        }
    }
}

/// Makes up for a cast between uint8 and int8 that left out the shift by 128.
fn shifted(row: &Tensor) -> Result<Tensor> {
    let from = row.element_type();
    ensure!(from.size() == 1, "{VALUES} unshifted is for int8 and uint8 data, and this is {from}");
    Tensor::from_bytes(from, &row.shape, &row.bytes().iter().map(|byte| byte ^ 0x80).collect_vec())
}

/// Refuses image flags, which would have no effect.
pub fn check_options(options: &PreprocessOptions) -> Result<()> {
    let normalize = options.normalize.filter(|name| [Unit, Signed, Imagenet].contains(name));
    let for_images = PreprocessOptions {
        normalize,
        values: None,
        axes: None,
        ..options.without_normalization()
    };
    let worded = |(setting, value)| match value {
        Some(value) => format!("{setting} {value}"),
        None => format!("{setting}"),
    };
    let flags = for_images.given().map(worded).join(" ");
    ensure!(
        flags.is_empty(),
        "'{flags}' is for images, but the data holds table rows or ready-made tensors that are not \
         pixels from 0 to 255: leave it out, or give image files or arrays of pixels"
    );
    Ok(())
}
