//! Checks each resampler against digests of its library's results (scripts/fixtures/resize.py).

use serde::de::DeserializeOwned;
use sha2::{Digest, Sha256};
use strum::VariantArray;

use super::*;

/// The noise that the script resizes.
pub fn picture(width: usize, height: usize, channels: usize) -> Picture {
    let pixel = |index: usize| {
        let mixed = (index as u32).wrapping_mul(2_654_435_761);
        let mixed = (mixed ^ (mixed >> 15)).wrapping_mul(2_246_822_519);
        ((mixed >> 23) as i32 - 128).clamp(0, 255) as u8
    };
    Picture {
        width,
        height,
        channels,
        pixels: (1..=width * height * channels).map(pixel).collect(),
    }
}

pub fn digest(bytes: &[u8]) -> String {
    Sha256::digest(bytes)[..6].iter().map(|byte| format!("{byte:02x}")).collect()
}

pub fn fixture<Case: DeserializeOwned>(name: &str) -> Vec<Case> {
    let path = format!("{}/tests/fixtures/resize/{name}.jsonl", env!("CARGO_MANIFEST_DIR"));
    let text = std::fs::read_to_string(path).unwrap();
    assert!(!text.is_empty());
    text.lines().map(|line| serde_json::from_str(line).unwrap()).collect()
}

#[test]
fn every_resampler_gives_its_librarys_values() {
    type Case = (usize, usize, usize, usize, usize, Option<f64>, String);
    let mut wrong = Vec::new();
    for &resampler in Resampler::VARIANTS {
        for case in fixture::<Case>(&resampler.to_string()) {
            let source = picture(case.0, case.1, case.2);
            let values = fit(&source, case.3, case.4, case.5, resampler).unwrap().into_f32();
            if digest(bytemuck::cast_slice(&values)) != case.6 {
                wrong.push(format!("{resampler} {case:?}"));
            }
        }
    }
    assert!(wrong.is_empty(), "{} differ: {wrong:#?}", wrong.len());
}

#[test]
fn a_thin_picture_is_cropped_without_resizing_all_of_it() {
    // The whole resized picture would take 3 GB.
    let mut thin = Picture { width: 1, height: 50_000, channels: 1, pixels: vec![0; 50_000] };
    thin.pixels[24_990..25_010].fill(128);
    for resampler in [Resampler::PillowBilinear, Resampler::OpencvLinear, Resampler::TfBilinear] {
        let values = fit(&thin, 16, 16, Some(0.0625), resampler).unwrap().into_f32();
        assert_eq!(values, [128.0; 256], "{resampler}");
    }
}

#[test]
fn absurd_sizes_are_errors() {
    let error =
        |picture, crop| fit(&picture, 8, 8, crop, Resampler::Nearest).unwrap_err().to_string();
    assert!(error(picture(4, 4, 1), Some(1e-300)).contains("--crop would enlarge"));
    assert!(error(picture(0, 4, 1), None).contains("the image is 0x4"));
}
