//! Whether an array or a row is pixels to prepare as an image, or a tensor that is ready.

use super::row::{Meaning, RowPlan};
use super::shape::{self, ImageShape};
use super::{Evidence, Layout, Normalization, Normalize, PreprocessOptions, is_float, long_axes};
use crate::sample::{Picture, Sample};
use crate::tensor::{ElementType, Tensor, Values};

/// An array of pixels is preprocessed as images when a flag, a record or the model's files ask for that.
pub fn asks_for_pixels(
    options: &PreprocessOptions,
    evidence: &Evidence,
    row: &Tensor,
    plan: &RowPlan,
) -> bool {
    // `--normalize none` changes nothing for a float input, and so it takes any numbers.
    let idle = PreprocessOptions { normalize: Some(Normalize::None), ..Default::default() };
    let is_idle = *options == idle
        && row.element_type() != ElementType::Uint8
        && is_float(plan.input.element_type);
    let is_for_columns = |list: &Vec<f32>| !matches!(list.len(), 1 | 3);
    let has_steps = !evidence.steps.is_empty() || !evidence.other_steps.is_empty();
    !evidence.holds_clips
        && options.values.is_none()
        && options.axes.is_none()
        && options.normalize != Some(Normalize::Pcm)
        && !options.mean.iter().chain(&options.std).any(is_for_columns)
        && !is_idle
        && (evidence.recorded.is_some()
            || *options != PreprocessOptions::default()
            || has_steps && !may_be_ready(evidence, row, plan))
}

/// Whether the stated steps could have made `row`, which must not go through them twice.
fn may_be_ready(evidence: &Evidence, row: &Tensor, plan: &RowPlan) -> bool {
    let (from, stated) = (row.element_type(), &plan.stated);
    let shapes = [Some(&plan.case_shape), evidence.counterpart.as_ref().map(|it| &it.case_shape)];
    let fits = |shape: &&Vec<usize>| long_axes(shape) == long_axes(&row.shape);
    let mut inputs = [stated].into_iter().chain(&plan.other_side);
    let is_quantized = !is_float(from) && inputs.any(|input| input.element_type == from);
    let [own, lent] = [&evidence.steps, &evidence.other_steps].map(|it| it.normalization.clone());
    let scaling = own.and_then(Result::ok).or(stated.normalization.clone());
    let keeps_values =
        scaling.or(lent.and_then(Result::ok)).is_none_or(|it| it.is_like(&Normalize::None.into()));
    let is_unit = from != ElementType::Uint8 && row.dequantized(None).iter().all(|&it| it <= 1.0);
    (row.shape.len() == 1 || shapes.iter().flatten().any(fits))
        && (is_quantized || keeps_values || is_unit)
}

/// The real values that pixels or a clip's samples become if rows like `example` go in unscaled.
/// `None` for other numbers, and for integers without a scale.
pub fn unscaled(example: &Sample, plan: &RowPlan, evidence: &Evidence) -> Option<Normalization> {
    let Sample::Row(row) = example else { return None };
    let (from, own) = (row.element_type(), plan.stated.own_quantizer());
    (own.is_some() || is_float(plan.input.element_type)).then_some(())?;
    let none = Normalization::from(Normalize::None);
    if evidence.holds_clips {
        return is_float(from).then_some(none);
    }
    of_row(row, &plan.case_shape, None).filter(|_| plan.frames_in(&row.shape) == Some(1))?;
    Some(match plan.meaning(from).ok()? {
        // For an integer input, the name would leave out the quantization.
        Meaning::Real if own.is_some_and(|own| !none.gives_the_bytes(own)) => {
            Normalization { name: None, ..none }
        }
        Meaning::Real => none,
        Meaning::Elements => Normalization::of_bytes(own?),
        Meaning::Quantized(_) => Normalization::of_bytes(plan.other_side.as_ref()?.quantizer?),
    })
}

/// `row` as an image, if it holds whole numbers from 0 to 255 in the shape of one. A flat row is
/// read in the shape and the layout of the input, whose cases have `case_shape`.
pub fn of_row(row: &Tensor, case_shape: &[usize], layout: Option<Layout>) -> Option<Picture> {
    let fills_input = row.shape == [case_shape.iter().product::<usize>()];
    let has_sides = |image: &ImageShape| image.width > 1 && image.height > 1;
    let ImageShape { width, height, channels, layout } = match &row.shape {
        _ if fills_input => shape::of_input(case_shape, layout)?,
        own if shape::is_flat(own) => return None,
        own => shape::readings(own, None).into_iter().find(has_sides)?,
    };
    let byte = |value: f32| (f32::from(value as u8) == value).then_some(value as u8);
    let mut pixels = match &row.values {
        Values::Uint8(pixels) => pixels.clone(),
        _ if row.element_type() == ElementType::Int8 => return None,
        _ => row.dequantized(None).into_iter().map(byte).collect::<Option<_>>()?,
    };
    if layout == Layout::Nchw {
        pixels = boardcheck_pixels::interleaved(pixels, channels);
    }
    Some(Picture { width, height, channels, pixels })
}
