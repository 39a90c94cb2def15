//! Whether an array or a row is pixels to prepare as an image, or a tensor that is ready.

use super::row::RowPlan;
use super::{
    Evidence, Normalization, Normalize, PreprocessOptions, StatedInput, levels, long_axes, pixels,
};
use crate::sample::Sample;
use crate::tensor::{ElementType, Tensor};

/// An array of pixels is preprocessed as images when a flag, a record or the model's files ask for that.
pub fn asks_for_pixels(
    options: &PreprocessOptions,
    evidence: &Evidence,
    stated: &StatedInput,
    row: &Tensor,
    plan: &RowPlan,
) -> bool {
    // `--normalize none` changes nothing for a float input, and so it takes any numbers.
    let is_idle = options.flags() == ["--normalize", "none"]
        && row.element_type() != ElementType::Uint8
        && levels::is_float(plan.input.element_type);
    let is_for_columns = |list: &Vec<f32>| !matches!(list.len(), 1 | 3);
    let has_steps = !evidence.steps.is_empty() || !evidence.other_steps.is_empty();
    options.values.is_none()
        && options.axes.is_none()
        && options.normalize != Some(Normalize::Pcm)
        && !options.mean.iter().chain(&options.std).any(is_for_columns)
        && !is_idle
        && (evidence.recorded.is_some()
            || !options.flags().is_empty()
            || has_steps && !may_be_ready(evidence, stated, row, plan))
}

/// Whether the stated steps could have made `row`, which must not go through them twice.
fn may_be_ready(evidence: &Evidence, stated: &StatedInput, row: &Tensor, plan: &RowPlan) -> bool {
    let from = row.element_type();
    let shapes = [Some(&plan.case_shape), evidence.twin.as_ref().map(|twin| &twin.case_shape)];
    let fits = |shape: &&Vec<usize>| long_axes(shape) == long_axes(&row.shape);
    let mut inputs = [stated].into_iter().chain(&plan.other_side);
    let is_quantized = !levels::is_float(from) && inputs.any(|input| input.element_type == from);
    let [own, lent] = [&evidence.steps, &evidence.other_steps].map(|it| it.normalization.clone());
    let keeps_values =
        (own.and_then(Result::ok).or(stated.scaling()).or(lent.and_then(Result::ok)))
            .is_none_or(|it| it.is_like(&Normalization::from(Normalize::None)));
    let is_unit = from != ElementType::Uint8 && row.dequantized(None).iter().all(|&it| it <= 1.0);
    (row.shape.len() == 1 || shapes.iter().flatten().any(fits))
        && (is_quantized || keeps_values || is_unit)
}

/// Whether `example` is an image that a float input would get as 0 to 255.
pub fn are_bare_pixels(example: &Sample, plan: &RowPlan) -> bool {
    let Sample::Row(row) = example else { return false };
    levels::is_float(plan.input.element_type)
        && plan.values.is_none()
        && plan.other_side.as_ref().and_then(StatedInput::own_quantizer).is_none()
        && pixels::of_row(row, &plan.case_shape, None).is_some()
}
