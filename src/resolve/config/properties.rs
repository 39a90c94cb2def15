//! The steps that a model's properties state: ONNX's for images, and those of Ultralytics.

use std::collections::BTreeMap;

use anyhow::anyhow;

use super::values::{side, stated};
use crate::preprocess::{CropMode, Framing, Normalization, Normalize, Resampler, StatedSteps};
use crate::text::{self, excerpt};

const SOURCE: &str = "the model's metadata";

pub fn steps(properties: &BTreeMap<String, String>) -> StatedSteps {
    let get = |wanted: &str| {
        let found = properties.iter().find(|(key, _)| key.eq_ignore_ascii_case(wanted));
        found.map(|(_, value)| value.trim().to_lowercase())
    };
    let unknown = |key: &str, value: &str| anyhow!("ONNX defines no {key} {}", excerpt(value));
    let mut steps = StatedSteps::default();
    if get("author").as_deref() == Some("ultralytics") && get("task").as_deref() == Some("classify")
    {
        let size = get("imgsz").and_then(|size| image_size(&size)).unwrap_or([224; 2]);
        // It crops the centre for a square input, and stretches images to any other.
        let crop = (size[0] == size[1]).then_some((1.0, CropMode::Shorter));
        steps.framings = Some(Ok(vec![Framing { size, crop }]));
        steps.is_for_any_size = true;
        steps.resampler = Some(Ok(Resampler::PillowBilinear));
        steps.normalization = Some(Ok(Normalize::Unit.into()));
        steps.bgr = Some(Ok(false));
        steps.channels = get("channels").filter(|channels| channels == "1").map(|_| 1);
    }
    if let Some(format) = get("Image.BitmapPixelFormat") {
        let bgr = match &*format {
            "gray8" | "rgb8" | "bgr8" => Ok(format == "bgr8"),
            "rgba8" | "bgra8" => {
                Err(anyhow!("it asks for an alpha channel, which images lose here"))
            }
            _ => Err(unknown("Image.BitmapPixelFormat", &format)),
        };
        steps.bgr = stated(SOURCE, bgr);
        steps.channels = Some(if format == "gray8" { 1 } else { 3 });
    }
    if let Some(range) = get("Image.NominalPixelRange") {
        let normalization = match &*range {
            "nominalrange_0_255" => Ok(Normalize::None.into()),
            "normalized_0_1" => Ok(Normalize::Unit.into()),
            "normalized_1_1" => Ok(Normalize::Signed.into()),
            "nominalrange_16_235" => {
                let std = 255.0 / (235.0 - 16.0);
                Ok(Normalization::unnamed([-16.0 * std], [std]))
            }
            _ => Err(unknown("Image.NominalPixelRange", &range)),
        };
        steps.normalization = stated(SOURCE, normalization);
    }
    steps.obstacle = get("Image.ColorSpaceGamma").filter(|gamma| gamma != "srgb").map(|gamma| {
        format!("{SOURCE} asks for pixels whose Image.ColorSpaceGamma is {}", excerpt(&gamma))
    });
    if steps != StatedSteps::default() {
        steps.source = SOURCE.into();
    }
    steps
}

fn image_size(literal: &str) -> Option<[usize; 2]> {
    let size = text::literal(literal).ok()?;
    match size.as_array().map(Vec::as_slice) {
        Some([height, width]) => Some([side(width)?, side(height)?]),
        _ => Some([side(&size)?; 2]),
    }
}
