//! The values that the configurations of all libraries are made of.

use anyhow::{Context, Result, bail, ensure};
use boardcheck_pixels::resize::shorter_side;
use itertools::Itertools;
use serde_json::Value;

use crate::preprocess::{CropMode, Framing, Normalization, Normalize, Resampler, Stated};
use crate::text::excerpt;

pub const IMAGENET: [&[f64]; 2] = [&[0.485, 0.456, 0.406], &[0.229, 0.224, 0.225]];
/// No library's image has a longer side.
const LONGEST_SIDE: f64 = 65535.0;

/// Python's `None` asks for the default, as a missing key does.
pub fn field<'a>(json: &'a Value, key: &str) -> Option<&'a Value> {
    json.get(key).filter(|value| !value.is_null())
}

/// The value of `key`, which `convert` refuses unless it is of this `kind`.
pub fn read<T>(
    json: &Value,
    key: &str,
    kind: &str,
    convert: impl Fn(&Value) -> Option<T>,
) -> Result<Option<T>> {
    let fault = |value: &Value| format!("its {key} is {}, not {kind}", excerpt(&value.to_string()));
    field(json, key).map(|value| convert(value).with_context(|| fault(value))).transpose()
}

pub fn switch(json: &Value, key: &str, default: bool) -> Result<bool> {
    Ok(read(json, key, "true or false", Value::as_bool)?.unwrap_or(default))
}

pub fn positive(json: &Value, key: &str) -> Result<Option<f64>> {
    read(json, key, "a number above 0", |value| value.as_f64().filter(|&it| it > 0.0))
}

/// One for all channels, or one for each.
pub fn numbers(json: &Value, key: &str, default: &[f64]) -> Result<Vec<f64>> {
    let convert = |value: &Value| match value.as_array() {
        Some(list) if matches!(list.len(), 1 | 3) => list.iter().map(Value::as_f64).collect(),
        _ => value.as_f64().map(|one| vec![one]),
    };
    Ok(read(json, key, "one number or three", convert)?.unwrap_or_else(|| default.into()))
}

pub fn side(value: &Value) -> Option<usize> {
    let is_side = |side: &f64| (1.0..=LONGEST_SIDE).contains(side) && side.fract() == 0.0;
    value.as_f64().filter(is_side).map(|side| side as usize)
}

/// Names `source` in the reason why a step cannot be followed.
pub fn stated<T>(source: &str, step: Result<T>) -> Stated<T> {
    Some(step.map_err(|why| format!("cannot follow {source}, as {why}")))
}

/// The one of Pillow's filters that has this name.
pub fn resampler(name: &str) -> Result<Resampler> {
    Ok(match name {
        "nearest" => Resampler::Nearest,
        "bilinear" => Resampler::PillowBilinear,
        "bicubic" => Resampler::PillowBicubic,
        _ => bail!("it resizes with {}, which boardcheck lacks", excerpt(name)),
    })
}

/// For `(pixel * scale - mean) / deviation`, by its name if it has one.
pub fn normalization(mean: &[f64], deviation: &[f64], scale: f64) -> Result<Normalization> {
    let [mean, std] = [mean, deviation].map(|list| {
        let count = if list.iter().all_equal() { 1 } else { list.len() };
        list[..count].iter().map(|value| (value / scale) as f32).collect_vec()
    });
    ensure!(
        mean.iter().all(|it| it.is_finite()) && std.iter().all(|it| it.is_normal()),
        "its mean is {mean:?} and its deviation {std:?} in pixel units"
    );
    let mut named = Normalize::OF_PIXELS.into_iter().map(Normalization::from);
    let found = named.find(|named| named.mean == mean && named.std == std);
    Ok(found.unwrap_or(Normalization::unnamed(mean, std)))
}

/// For an image whose shorter side is resized to `shorter`, before `size` is cut from its centre.
pub fn cropped(size: [usize; 2], shorter: usize, mode: CropMode) -> Result<Framing> {
    let fraction = fraction(size[0].min(size[1]), shorter, |fraction| {
        shorter_side(size[0], size[1], fraction) == shorter
    });
    Ok(Framing { size, crop: Some((fraction?, mode)) })
}

/// For an image that is stretched to `resized`, before `size` is cut from its centre.
pub fn squashed(size: [usize; 2], resized: [usize; 2], mode: CropMode) -> Result<Framing> {
    let fits = |fraction: f64| size.map(|side| (side as f64 / fraction) as usize) == resized;
    let by = |axis: usize| fraction(size[axis], resized[axis], fits);
    let fraction = (size != resized).then(|| by(0).or_else(|_| by(1))).transpose()?;
    Ok(Framing { size, crop: fraction.map(|fraction| (fraction, mode)) })
}

/// The shortest decimal near `part / whole` that `fits`.
fn fraction(part: usize, whole: usize, fits: impl Fn(f64) -> bool) -> Result<f64> {
    ensure!(part <= whole, "it pads images of {whole} pixels to {part}");
    let exact = part as f64 / whole as f64;
    let mut decimals =
        [1e3, 1e4, 1e6, 1e12].into_iter().map(|scale| (exact * scale).floor() / scale);
    decimals.find(|&it| fits(it)).context("it crops another share of the width than of the height")
}
