//! Checks each resampler against digests of its library's results (scripts/fixtures/resize.py).

use strum::VariantArray;

use super::*;

use super::fixtures::{digest, fixture, picture};

fn fit(
    picture: &Picture,
    width: usize,
    height: usize,
    crop: Option<f64>,
    resampler: Resampler,
) -> Result<Pixels> {
    let (source, input) = ([picture.width, picture.height], [width, height]);
    let cropped = crop.map(|crop| Placement::cropped(source, input, crop)).transpose()?;
    super::fit(
        picture,
        input,
        cropped.unwrap_or(Placement::stretched(input)),
        Method::Exact(resampler),
    )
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
