//! timm's configuration, and the transform for evaluation that it makes of it.

use anyhow::{Context, Result, bail, ensure};
use serde_json::Value;

use super::values::{self, IMAGENET, field, numbers, positive, read, side, stated};
use crate::preprocess::{CropMode, Framing, StatedSteps};
use crate::text::excerpt;

const DEFAULT_CROP: f64 = 0.875;

/// The oldest files have the settings at the top, and transformers' wrapper under a key of its own.
fn settings(json: &Value) -> Option<&Value> {
    let is_old = json.get("input_size").is_some_and(Value::is_array) && json.get("mean").is_some();
    let nested = field(json, "pretrained_cfg").or(field(json, "data_config"));
    nested.filter(|it| it.is_object()).or(is_old.then_some(json))
}

pub fn labels(json: &Value) -> Option<&Value> {
    let settings = settings(json)?;
    field(json, "label_names").or(field(settings, "label_names")).or(field(settings, "labels"))
}

pub fn class_count(json: &Value) -> Option<usize> {
    let count = field(json, "num_classes").or(field(settings(json)?, "num_classes"));
    count?.as_u64()?.try_into().ok()
}

pub fn steps(json: &Value, source: &str) -> Option<StatedSteps> {
    let settings = settings(json)?;
    let resampler = read(settings, "interpolation", "a name", |it| it.as_str().map(String::from))
        .and_then(|name| values::resampler(name.as_deref().unwrap_or("bicubic")));
    let normalization = numbers(settings, "mean", IMAGENET[0]).and_then(|mean| {
        values::normalization(&mean, &numbers(settings, "std", IMAGENET[1])?, 1.0 / 255.0)
    });
    Some(StatedSteps {
        source: source.into(),
        framings: stated(source, framings(settings, &json["model_args"])),
        resampler: stated(source, resampler),
        normalization: stated(source, normalization),
        bgr: Some(Ok(false)),
        ..StatedSteps::default()
    })
}

/// For the size of the training, and for a larger one that the model is tested at.
fn framings(settings: &Value, arguments: &Value) -> Result<Vec<Framing>> {
    let sides = |value: &Value| match value.as_array().map(Vec::as_slice) {
        Some([.., height, width]) => Some([side(width)?, side(height)?]),
        _ => side(value).map(|side| [side; 2]),
    };
    let size = |json, key| read(json, key, "a size", sides);
    let built = size(arguments, "img_size")?.filter(|_| settings["fixed_input_size"] == true);
    let usual = built.or(size(settings, "input_size")?).context("it has no input_size")?;
    let fraction = positive(settings, "crop_pct")?.unwrap_or(DEFAULT_CROP);
    let test_fraction = positive(settings, "test_crop_pct")?.unwrap_or(fraction);
    let tested = size(settings, "test_input_size")?.filter(|&size| size != usual);
    let framing = |(size, fraction): ([usize; 2], f64)| {
        ensure!(fraction <= 1.0, "its crop_pct of {fraction} pads images");
        let mode = match settings["crop_mode"].as_str().unwrap_or("center") {
            "squash" if fraction == 1.0 => return Ok(Framing { size, crop: None }),
            "squash" => CropMode::Squash,
            "center" if size[0] == size[1] => CropMode::Shorter,
            "center" => bail!("it crops images that are not square in a way of its own"),
            other => bail!("boardcheck lacks its crop_mode {}", excerpt(other)),
        };
        Ok(Framing { size, crop: Some((fraction, mode)) })
    };
    [(usual, fraction)].into_iter().chain(tested.zip(Some(test_fraction))).map(framing).collect()
}
