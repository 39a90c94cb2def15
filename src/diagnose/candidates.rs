//! The preprocessing that is worth trying, as variations on what is best so far.

use itertools::iproduct;
use strum::VariantArray;

use crate::preprocess::{ImageSteps, Layout, Normalize, PreprocessOptions, Resampler};

/// Well-known normalizations that `--normalize` has no name for, in RGB order.
const UNNAMED: [(&[f32], &[f32]); 4] = [
    // Caffe, and Keras's ResNet and VGG.
    (&[123.68, 116.779, 103.939], &[1.0]),
    // The statistics of MNIST and of CIFAR-10.
    (&[33.3285], &[78.5655]),
    (&[125.307, 122.95, 113.865], &[62.993, 62.089, 66.705]),
    // Dark and light swapped.
    (&[255.0], &[-255.0]),
];
const CROPS: [Option<f64>; 4] = [None, Some(0.875), Some(1.0), Some(0.95)];

/// Lists the variations on some options. Those that do not fit the model are weeded out later.
pub type Stage = fn(&PreprocessOptions) -> Vec<PreprocessOptions>;

/// The choices that can ruin a model come first, so that the finer ones are tried on a working one.
pub const STAGES: [Stage; 3] = [pixel_values, crops, resamplers];

/// These are tried in every combination, since one that is wrong hides what the others do.
fn pixel_values(base: &PreprocessOptions) -> Vec<PreprocessOptions> {
    let layouts = [base.layout].into_iter().chain(Layout::VARIANTS.iter().copied().map(Some));
    let mut variations = Vec::new();
    for (layout, bgr) in iproduct!(layouts, [base.bgr, !base.bgr]) {
        let base = PreprocessOptions { layout, bgr, ..base.clone() };
        let bare = PreprocessOptions { normalize: None, mean: None, std: None, ..base.clone() };
        let in_order = |values: &[f32]| Some(base.in_channel_order(values));
        let named = (Normalize::VARIANTS.iter())
            .map(|&name| PreprocessOptions { normalize: Some(name), ..bare.clone() });
        let unnamed = UNNAMED.map(|(mean, std)| PreprocessOptions {
            mean: in_order(mean),
            std: in_order(std),
            ..bare.clone()
        });
        variations.extend([base.clone()].into_iter().chain(named).chain(unnamed));
    }
    variations
}

fn crops(base: &PreprocessOptions) -> Vec<PreprocessOptions> {
    CROPS.map(|crop| PreprocessOptions { crop, ..base.clone() }).into()
}

fn resamplers(base: &PreprocessOptions) -> Vec<PreprocessOptions> {
    let with = |&resampler| PreprocessOptions { resampler: Some(resampler), ..base.clone() };
    Resampler::VARIANTS.iter().map(with).collect()
}

/// The given options with the normalization spelled out, by name where it has one.
pub fn spelled_out(given: &PreprocessOptions, steps: &ImageSteps) -> PreprocessOptions {
    if given.mean.is_some() || given.std.is_some() {
        return given.clone();
    }
    let is_same = |name: &Normalize| {
        let (mean, std) = name.mean_and_deviation();
        let agree = |a: &[f32], b: &[f32]| (0..3).all(|at| a[at % a.len()] == b[at % b.len()]);
        agree(&given.in_channel_order(mean), &steps.mean)
            && agree(std, &given.in_channel_order(&steps.std))
    };
    match steps.normalize.or_else(|| Normalize::VARIANTS.iter().copied().find(is_same)) {
        Some(name) => PreprocessOptions { normalize: Some(name), ..given.clone() },
        None => PreprocessOptions {
            mean: Some(steps.mean.clone()),
            std: Some(steps.std.clone()),
            ..given.clone()
        },
    }
}

/// How many of the choices in `options` need clear evidence, given that the user has `start`.
/// Another of the named normalizations does not: each is as common as the next.
pub fn departures(start: &PreprocessOptions, options: &PreprocessOptions) -> usize {
    let has_other_numbers = (&options.mean, &options.std) != (&start.mean, &start.std);
    let departures = [
        options.normalize.is_none() && has_other_numbers,
        options.bgr != start.bgr,
        options.layout != start.layout,
        options.crop != start.crop,
        options.resampler != start.resampler,
    ];
    departures.into_iter().filter(|&departs| departs).count()
}
