//! The preprocessing that is worth trying, as variations on what is best so far. Those that do not
//! fit the model are weeded out later.

use itertools::iproduct;
use strum::VariantArray;

use crate::preprocess::{
    ImageSteps, Layout, MNIST, Normalization, Normalize, Orientation, PreprocessOptions, Resampler,
    ValueKind,
};

/// Well-known normalizations that `--normalize` has no name for, in RGB order.
const UNNAMED: [(&[f32], &[f32]); 6] = [
    // Caffe, and Keras's ResNet and VGG.
    (&[123.68, 116.779, 103.939], &[1.0]),
    // The statistics of MNIST and of CIFAR-10.
    MNIST,
    (&[125.307, 122.95, 113.865], &[62.993, 62.089, 66.705]),
    // Dark and light swapped, from 0 to 1, from -1 to 1 and from 0 to 255.
    (&[255.0], &[-255.0]),
    (&[127.5], &[-127.5]),
    (&[255.0], &[-1.0]),
];
const CROPS: [Option<f64>; 7] =
    [None, Some(0.875), Some(1.0), Some(0.95), Some(0.75), Some(0.625), Some(0.5)];

/// Black, YOLO's grey and white.
const FILLS: [u8; 3] = [0, 114, 255];

/// Each copies one choice.
const CHOICES: [fn(&mut PreprocessOptions, &PreprocessOptions); 8] = [
    |to, from| {
        (to.normalize, to.mean, to.std) = (from.normalize, from.mean.clone(), from.std.clone())
    },
    |to, from| (to.bgr, to.rgb) = (from.bgr, from.rgb),
    |to, from| to.layout = from.layout,
    |to, from| {
        (to.crop, to.crop_mode, to.letterbox, to.stretch) =
            (from.crop, from.crop_mode, from.letterbox, from.stretch)
    },
    |to, from| to.orient = from.orient,
    |to, from| to.resampler = from.resampler,
    |to, from| to.values = from.values,
    |to, from| to.axes.clone_from(&from.axes),
];

/// For when nothing works: two faults at once, each of which hides the other. The likeliest are first.
pub fn pairs_of_faults(base: &PreprocessOptions) -> Vec<PreprocessOptions> {
    let keeps_channels = |one: &PreprocessOptions| {
        (one.bgr, one.rgb, one.layout) == (base.bgr, base.rgb, base.layout)
    };
    pixel_values(base).into_iter().filter(keeps_channels).flat_map(|one| geometries(&one)).collect()
}

pub fn value_kinds(base: &PreprocessOptions) -> Vec<PreprocessOptions> {
    let kinds = ValueKind::VARIANTS.iter().copied().map(Some).chain([None]);
    kinds.map(|values| PreprocessOptions { values, ..base.clone() }).collect()
}

/// Other crops, paddings and orientations.
pub fn geometries(base: &PreprocessOptions) -> Vec<PreprocessOptions> {
    let framings =
        CROPS.map(|crop| (crop, None)).into_iter().chain(FILLS.map(|fill| (None, Some(fill))));
    let bare = PreprocessOptions {
        crop: None,
        crop_mode: None,
        letterbox: None,
        stretch: false,
        ..base.clone()
    };
    let framed =
        framings.map(|(crop, letterbox)| PreprocessOptions { crop, letterbox, ..bare.clone() });
    // It differs from the bare one only where the model's files state a crop.
    let framed = framed.chain([PreprocessOptions { stretch: true, ..bare.clone() }]);
    let orients = [None].into_iter().chain(Orientation::VARIANTS.iter().copied().map(Some));
    framed.chain(orients.map(|orient| PreprocessOptions { orient, ..base.clone() })).collect()
}

/// These are tried in every combination, since one that is wrong hides what the others do.
pub fn pixel_values(base: &PreprocessOptions) -> Vec<PreprocessOptions> {
    let layouts = [base.layout].into_iter().chain(Layout::VARIANTS.iter().copied().map(Some));
    let mut variations = Vec::new();
    let orders = [(base.bgr, base.rgb), (!base.bgr, false), (false, true)];
    for (layout, (bgr, rgb)) in iproduct!(layouts, orders) {
        let base = PreprocessOptions { layout, bgr, rgb, ..base.clone() };
        let bare = base.without_normalization();
        let named = normalizations(&base).chain([Normalize::PerCase.into()]);
        let named = named.map(|one| one.stated_in(&base));
        variations.extend([base.clone(), bare].into_iter().chain(named));
    }
    variations
}

/// The well-known ones, in the order of the channels that `base` gives.
pub fn normalizations(base: &PreprocessOptions) -> impl Iterator<Item = Normalization> {
    let named = Normalize::OF_PIXELS.into_iter().map(Normalization::from);
    named.chain(UNNAMED.map(|(mean, std)| Normalization::unnamed(mean, std).ordered_for(base)))
}

pub fn resamplers(base: &PreprocessOptions) -> Vec<PreprocessOptions> {
    let with = |&resampler| PreprocessOptions { resampler: Some(resampler), ..base.clone() };
    Resampler::VARIANTS.iter().map(with).collect()
}

/// The given options with the normalization spelled out, by name where it has one.
pub fn spelled_out(given: &PreprocessOptions, steps: &ImageSteps) -> PreprocessOptions {
    if given.mean.is_some() || given.std.is_some() {
        return given.clone();
    }
    let is_same = |name: &Normalize| {
        let Normalization { mean, std, .. } = Normalization::from(*name).ordered_for(given);
        let agree = |a: &[f32], b: &[f32]| (0..3).all(|at| a[at % a.len()] == b[at % b.len()]);
        // For an integer input, `none` is not a mean of 0 and a deviation of 1.
        *name != Normalize::None && agree(&mean, &steps.mean) && agree(&std, &steps.std)
    };
    let name = steps.normalize.or_else(|| Normalize::OF_PIXELS.into_iter().find(is_same));
    Normalization { name, ..steps.normalization() }.stated_in(given)
}

/// For each choice in which `options` differ from `start`: the options with it undone, and that
/// choice alone as each of the two has it.
pub fn differences(
    start: &PreprocessOptions,
    options: &PreprocessOptions,
) -> impl Iterator<Item = (PreprocessOptions, [PreprocessOptions; 2])> {
    CHOICES.into_iter().filter_map(move |copy| {
        let with = |mut to, from| {
            copy(&mut to, from);
            to
        };
        let parts = [options, start].map(|from| with(PreprocessOptions::default(), from));
        (parts[0] != parts[1]).then(|| (with(options.clone(), start), parts))
    })
}

/// How many of the choices in `options` need clear evidence, given that the user has `start`.
/// Another of the usual normalizations does not: each is as common as the next.
pub fn departures(start: &PreprocessOptions, options: &PreprocessOptions) -> usize {
    let is_usual = |name| Normalize::OF_PIXELS.contains(&name);
    differences(start, options).filter(|(_, [own, _])| !own.normalize.is_some_and(is_usual)).count()
}
