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
        let bare = PreprocessOptions { normalize: None, mean: None, std: None, ..base.clone() };
        let named = normalizations(&base).chain([Normalize::PerCase.into()]);
        let named = named.map(|one| one.stated_in(&base));
        variations.extend([base.clone(), bare].into_iter().chain(named));
    }
    variations
}

/// The well-known ones, in the order of the channels that `base` gives.
pub fn normalizations(base: &PreprocessOptions) -> impl Iterator<Item = Normalization> {
    let named = Normalize::OF_PIXELS.into_iter().map(Normalization::from);
    let unnamed = |(mean, std): (&[_], &[_])| Normalization {
        name: None,
        mean: mean.into(),
        std: std.into(),
    };
    named.chain(UNNAMED.map(|numbers| unnamed(numbers).ordered_for(base)))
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
        let (mean, std) = name.mean_and_deviation();
        let agree = |a: &[f32], b: &[f32]| (0..3).all(|at| a[at % a.len()] == b[at % b.len()]);
        // For an integer input, `none` is not a mean of 0 and a deviation of 1.
        *name != Normalize::None
            && agree(&given.in_channel_order(mean), &steps.mean)
            && agree(std, &given.in_channel_order(&steps.std))
    };
    let name = steps.normalize.or_else(|| Normalize::OF_PIXELS.into_iter().find(is_same));
    Normalization { name, mean: steps.mean.clone(), std: steps.std.clone() }.stated_in(given)
}

/// How many of the choices in `options` need clear evidence, given that the user has `start`.
/// Another of the usual normalizations does not: each is as common as the next.
pub fn departures(start: &PreprocessOptions, options: &PreprocessOptions) -> usize {
    let has_other_numbers = (&options.mean, &options.std) != (&start.mean, &start.std);
    let departures = [
        match options.normalize {
            Some(name) => {
                !Normalize::OF_PIXELS.contains(&name) && options.normalize != start.normalize
            }
            None => has_other_numbers || start.normalize.is_some(),
        },
        (options.bgr, options.rgb) != (start.bgr, start.rgb),
        options.layout != start.layout,
        (options.crop, options.letterbox, options.stretch)
            != (start.crop, start.letterbox, start.stretch),
        options.axes != start.axes,
        options.orient != start.orient,
        options.values != start.values,
        options.resampler != start.resampler,
    ];
    departures.into_iter().filter(|&departs| departs).count()
}
