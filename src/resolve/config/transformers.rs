//! The image processors of Hugging Face's transformers, as they work with Pillow.

use anyhow::{Context, Result, bail, ensure};
use serde_json::Value;

use self::Size::{Exact, Shorter};
use super::values::{self, IMAGENET, field, numbers, positive, read, side, stated, switch};
use crate::preprocess::{CropMode, Framing, Normalization, Resampler, StatedSteps};
use crate::text::excerpt;

const HALVES: [&[f64]; 2] = [&[0.5], &[0.5]];
const CLIP: [&[f64]; 2] =
    [&[0.48145466, 0.4578275, 0.40821073], &[0.26862954, 0.26130258, 0.27577711]];
/// In the order of Pillow's numbers for them.
const FILTERS: [&str; 6] = ["nearest", "lanczos", "bilinear", "bicubic", "box", "hamming"];
/// From this size on, ConvNext stretches an image and does not crop it.
const CONVNEXT_STRETCHES: usize = 384;

#[derive(Clone, Copy)]
enum Size {
    /// The width and the height.
    Exact([usize; 2]),
    Shorter(usize),
}

/// A class, and what it takes for the keys that a file leaves out.
struct Processor {
    name: &'static str,
    /// The oldest files name no class, and go by the `model_type` in config.json.
    model_types: &'static str,
    /// Its kind is also what a bare number means.
    size: Size,
    /// Whether it crops, and the side. `None` if the class has no such step.
    crop: Option<(bool, usize)>,
    filter: &'static str,
    statistics: [&'static [f64]; 2],
}

const fn class(
    name: &'static str,
    model_types: &'static str,
    size: Size,
    crop: Option<(bool, usize)>,
    filter: &'static str,
    statistics: [&'static [f64]; 2],
) -> Processor {
    Processor { name, model_types, size, crop, filter, statistics }
}

const CROPS: Option<(bool, usize)> = Some((true, 224));

#[rustfmt::skip]
const PROCESSORS: [Processor; 17] = [
    class("Beit", "beit data2vec-vision", Exact([256; 2]), CROPS, "bicubic", HALVES),
    class("Bit", "bit dinov2 focalnet hiera", Shorter(224), CROPS, "bicubic", CLIP),
    class("CLIP", "clip", Shorter(224), CROPS, "bicubic", CLIP),
    class("ConvNext", "convnext convnextv2 cvt regnet resnet van", Shorter(384), None, "bilinear", HALVES),
    class("DeiT", "deit", Exact([256; 2]), CROPS, "bicubic", HALVES),
    class("EfficientFormer", "efficientformer", Exact([224; 2]), CROPS, "bicubic", IMAGENET),
    class("EfficientNet", "efficientnet", Exact([346; 2]), Some((false, 289)), "nearest", HALVES),
    class("Levit", "levit", Shorter(224), CROPS, "bicubic", IMAGENET),
    class("MobileNetV1", "mobilenet_v1", Shorter(256), CROPS, "bilinear", HALVES),
    class("MobileNetV2", "mobilenet_v2", Shorter(256), CROPS, "bilinear", HALVES),
    class("MobileViT", "mobilevit mobilevitv2", Shorter(224), Some((true, 256)), "bilinear", HALVES),
    class("PoolFormer", "poolformer", Shorter(224), CROPS, "bicubic", IMAGENET),
    class("Pvt", "pvt pvt_v2", Exact([224; 2]), None, "bilinear", IMAGENET),
    class("Segformer", "segformer", Exact([512; 2]), None, "bilinear", IMAGENET),
    class("Siglip", "siglip", Exact([224; 2]), None, "bicubic", HALVES),
    class("ViT", "vit vit_msn dinat ijepa nat swiftformer swin swinv2", Exact([224; 2]), None, "bilinear", HALVES),
    class("ViTHybrid", "vit_hybrid vit-hybrid", Shorter(224), CROPS, "bicubic", CLIP),
];
/// For a file that nothing names a class for. It must spell out what the classes differ in.
const UNNAMED: Processor = class("", "", Exact([224; 2]), Some((false, 224)), "bilinear", HALVES);

/// `None` for a file that is no image processor's.
pub fn steps(json: &Value, model_type: Option<&str>, source: &str) -> Option<StatedSteps> {
    let json = field(json, "image_processor").unwrap_or(json);
    let keys = ["image_processor_type", "image_mean", "do_resize", "size", "crop_size"];
    keys.iter().find_map(|key| field(json, key))?;
    let processor = || processor(json, model_type);
    let flips = match processor() {
        Ok(Processor { name: "MobileViT", .. }) => switch(json, "do_flip_channel_order", true),
        _ => switch(json, "do_flip_channel_order", false),
    };
    Some(StatedSteps {
        source: source.into(),
        framings: stated(source, processor().and_then(|it| Ok(vec![it.framing(json)?]))),
        resampler: stated(source, processor().unwrap_or(&UNNAMED).resampler(json)),
        normalization: stated(source, processor().and_then(|it| it.normalization(json))),
        bgr: stated(source, flips),
        ..StatedSteps::default()
    })
}

fn processor(json: &Value, model_type: Option<&str>) -> Result<&'static Processor> {
    let named = json["image_processor_type"].as_str().or(json["feature_extractor_type"].as_str());
    if let Some(name) = named {
        let stem = name.split_once("ImageProcessor").or(name.split_once("FeatureExtractor"));
        let found = PROCESSORS.iter().find(|known| stem.is_some_and(|it| it.0 == known.name));
        return found.with_context(|| format!("boardcheck does not know its {}", excerpt(name)));
    }
    let serves = |known: &&Processor| known.model_types.split(' ').any(|it| Some(it) == model_type);
    Ok(PROCESSORS.iter().find(serves).unwrap_or(&UNNAMED))
}

impl Processor {
    fn framing(&self, json: &Value) -> Result<Framing> {
        ensure!(!switch(json, "do_pad", false)?, "it pads images");
        let crops = switch(json, "do_center_crop", self.crop.is_some_and(|(crops, _)| crops))?;
        let is_open = field(json, "crop_pct").is_some()
            || field(json, "size").is_none_or(|size| crops && size.is_number());
        ensure!(
            !(self.name.is_empty() && is_open),
            "it has no image_processor_type to say what its sizes mean"
        );
        let crop = match self.crop.filter(|_| crops) {
            Some((_, side)) => match size(json, "crop_size", Exact([side; 2]))? {
                Exact(crop) => Some(crop),
                Shorter(_) => bail!("its crop_size has no height and width"),
            },
            None => None,
        };
        ensure!(switch(json, "do_resize", true)?, "it does not resize images");
        let enlarged = |side: usize, fraction: f64| (side as f64 / fraction) as usize;
        let (resized, crop) = match (self.name, size(json, "size", self.size)?) {
            ("ConvNext", Shorter(side)) if side >= CONVNEXT_STRETCHES => (Exact([side; 2]), None),
            ("ConvNext", Shorter(side)) => {
                let fraction = positive(json, "crop_pct")?.unwrap_or(224.0 / 256.0);
                (Shorter(enlarged(side, fraction)), Some([side; 2]))
            }
            ("Levit", Shorter(side)) => (Shorter((256.0 / 224.0 * side as f64) as usize), crop),
            ("CLIP", Shorter(side)) if json["use_square_size"] == true => (Exact([side; 2]), crop),
            ("PoolFormer", size) if json.get("crop_pct") != Some(&Value::Null) => {
                let fraction = positive(json, "crop_pct")?.unwrap_or(0.9);
                match size {
                    Exact(sides @ [width, height]) if width != height => {
                        (Exact(sides.map(|side| enlarged(side, fraction))), crop)
                    }
                    Shorter(side) | Exact([side, _]) => (Shorter(enlarged(side, fraction)), crop),
                }
            }
            (_, size) => (size, crop),
        };
        match (resized, crop) {
            (Exact(sides), _) => {
                values::squashed(crop.unwrap_or(sides), sides, CropMode::SquashFloor)
            }
            (Shorter(side), Some(crop)) => values::cropped(crop, side, CropMode::ShorterFloor),
            (Shorter(_), None) => bail!("it gives each image a size of its own"),
        }
    }

    fn resampler(&self, json: &Value) -> Result<Resampler> {
        let filter = |value: &Value| FILTERS.get(usize::try_from(value.as_u64()?).ok()?).copied();
        let stated = read(json, "resample", "one of Pillow's filters", filter)?;
        values::resampler(stated.unwrap_or(self.filter))
    }

    fn normalization(&self, json: &Value) -> Result<Normalization> {
        let is_efficient_net = self.name == "EfficientNet";
        let rescales = switch(json, "do_rescale", true)?;
        let scale = positive(json, "rescale_factor")?.unwrap_or(1.0 / 255.0);
        let normalizes = switch(json, "do_normalize", true)? && self.name != "MobileViT";
        ensure!(
            !(self.name.is_empty() && normalizes)
                || field(json, "image_mean").and(field(json, "image_std")).is_some(),
            "it has neither an image_processor_type nor an image_mean and an image_std"
        );
        let mut mean = numbers(json, "image_mean", self.statistics[0])?;
        let mut deviation = numbers(json, "image_std", self.statistics[1])?;
        if !normalizes {
            mean = vec![0.0];
        }
        if is_efficient_net && rescales && switch(json, "rescale_offset", false)? {
            mean.iter_mut().for_each(|mean| *mean += 1.0);
        }
        // For its top layer, EfficientNet divides by the deviation once more.
        let top = is_efficient_net && switch(json, "include_top", true)?;
        deviation.iter_mut().for_each(|it| *it = it.powi(i32::from(normalizes) + i32::from(top)));
        values::normalization(&mean, &deviation, if rescales { scale } else { 1.0 })
    }
}

fn size(json: &Value, key: &str, default: Size) -> Result<Size> {
    let convert = |value: &Value| match (value, default) {
        (Value::Number(_), Exact(_)) => Some(Exact([side(value)?; 2])),
        (Value::Number(_), Shorter(_)) => Some(Shorter(side(value)?)),
        (Value::Array(pair), _) if pair.len() == 2 => {
            Some(Exact([side(&pair[1])?, side(&pair[0])?]))
        }
        _ if field(value, "longest_edge").is_some() => None,
        _ => match field(value, "shortest_edge") {
            Some(edge) => Some(Shorter(side(edge)?)),
            None => Some(Exact([side(&value["width"])?, side(&value["height"])?])),
        },
    };
    let kind = "a height and a width, or a shortest_edge alone";
    Ok(read(json, key, kind, convert)?.unwrap_or(default))
}
