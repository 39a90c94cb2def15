//! Refuses a default that plainly does not fit the data, before it can end in a figure.

use std::collections::HashSet;

use anyhow::{Result, ensure};
use boardcheck_settings::{MEAN, NORMALIZE, STD, VALUES};
use itertools::Itertools;

use super::image::ImagePlan;
use super::row::{Meaning, RowPlan};
use super::{Origin, ValueKind};
use crate::model::Quantizer;
use crate::sample::Picture;
use crate::tensor::Tensor;

/// Fewer cases may look alike by chance.
const MIN_CASES: usize = 8;
/// Images with no brighter pixel were saved with a few levels, and not from 0 to 255.
const MAX_DIM_PIXEL: u8 = 16;
/// Of the values that are not zero, the share that may be clipped if they could be meant otherwise.
const MAX_CLIPPED_WHOLE: f64 = 0.25;
/// The same for values that can only be real ones.
const MAX_CLIPPED: f64 = 0.75;
/// Calibration clips a smaller share on purpose.
const NOTABLY_CLIPPED: f64 = 0.05;
/// Many values that fall on so few steps have lost their content.
const MAX_SLIVER_STEPS: usize = 4;

/// `pictures` differ in their stored bytes. Sound data is told from the first two.
pub fn check_pictures(plan: &ImagePlan, pictures: impl Iterator<Item = Picture>) -> Result<()> {
    if plan.chosen.origin == Origin::Flag {
        return Ok(());
    }
    let (mut count, mut brightest, mut tensors) = (0, 0, HashSet::new());
    for picture in pictures {
        count += 1;
        brightest = picture.pixels.iter().copied().fold(brightest, u8::max);
        tensors.extend(plan.prepare(&picture, &mut Default::default()).ok());
        if brightest > MAX_DIM_PIXEL && tensors.len() > 1 {
            return Ok(());
        }
    }
    let normalization = plan.steps.normalization().in_words();
    ensure!(
        count < MIN_CASES || tensors.len() > 1,
        "{count} different images all give the same input tensor, so the model could not tell them \
         apart: check the images. To run them all the same, give {NORMALIZE}, or {MEAN} and {STD}"
    );
    ensure!(
        count < MIN_CASES || brightest > MAX_DIM_PIXEL,
        "no pixel in {count} images is above {brightest}, so the default, {normalization}, uses a \
         sliver of the input's range: give {STD} {brightest} to scale them from 0 to 1, or \
         {NORMALIZE} to scale them as any image"
    );
    Ok(())
}

/// The share of `values` that the quantizer clips.
pub fn clipped_share(quantizer: Quantizer, values: &[f32]) -> f64 {
    values.iter().filter(|&&value| quantizer.saturates(value)).count() as f64 / values.len() as f64
}

/// Sets `rows` against the range of the input's quantizer, and gives a note if that clips much.
pub fn check_rows(plan: &RowPlan, rows: impl Iterator<Item = Tensor>) -> Result<Option<String>> {
    let Some(quantizer) = plan.stated.quantizer else { return Ok(None) };
    let mut values = Vec::new();
    for row in rows {
        if plan.meaning(row.element_type())? != Meaning::Real {
            return Ok(None);
        }
        values.extend(row.dequantized(None).into_iter().filter(|value| value.is_normal()));
        if values.len() > 1 << 18 {
            break;
        }
    }
    let Some((least, most)) = values.iter().copied().minmax().into_option() else {
        return Ok(None);
    };
    let clipped = clipped_share(quantizer, &values);
    let ((low, high), (min, max)) = (quantizer.range(), quantizer.bounds());
    let ranges = format!(
        "input '{}' is quantized for {low:.3} to {high:.3}, and the data spans {least} to {most}",
        plan.input.name
    );
    let clipping =
        format!("{ranges}, so {:.0}% of its values other than 0 are clipped", 100.0 * clipped);
    let steps = values.iter().map(|&value| quantizer.stored(value)).unique().count();
    let is_sliver = steps <= MAX_SLIVER_STEPS
        && values.iter().map(|value| value.to_bits()).unique().nth(8 * steps).is_some();
    let sliver = format!("{ranges}, which falls on only {steps} of the steps");

    if plan.values != Some(ValueKind::Real) {
        let is_whole = values.iter().all(|value| value.fract() == 0.0);
        let lies_in = |from: i32, to: i32| is_whole && from as f32 <= least && most <= to as f32;
        let readings = [
            lies_in(min, max)
                .then_some(format!("{VALUES} quantized if they are the input's own integers")),
            lies_in(0, 255).then_some(format!("{NORMALIZE} if they are pixels")),
        ];
        let readings = readings.into_iter().flatten().join(", ");
        ensure!(
            readings.is_empty() || clipped <= MAX_CLIPPED_WHOLE,
            "{clipping}. Say what the numbers are: {readings}, or {VALUES} real"
        );
        // A comparison shows what the range does to the model, so it goes on.
        let remedy = format!(
            "scale the data as the model's calibration data was, as with {MEAN} and {STD}, or give \
             {VALUES} real to run it as it is"
        );
        ensure!(plan.other_side.is_some() || clipped <= MAX_CLIPPED, "{clipping}: {remedy}");
        ensure!(plan.other_side.is_some() || !is_sliver, "{sliver}: {remedy}");
    }
    Ok((clipped >= NOTABLY_CLIPPED).then_some(clipping).or(is_sliver.then_some(sliver)))
}
