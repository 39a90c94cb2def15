//! Decides whether a recipe reproduces a dump. Errors are in the 256 levels of a pixel.

use boardcheck_pixels::Resampler;
use boardcheck_pixels::resize::Method;
use itertools::{Itertools, izip};

use super::Pair;
use super::colours::{Channels, Conversion, luma};
use super::framing::Cut;
use super::recipe::{ImageInput, Recipe};
use crate::jobs::diagnose::application::{Likeness, Match};
use crate::preprocess::mean_and_deviation;
use crate::sample::Picture;

/// What float32 loses on the way to a stored number and back.
const FLOAT_ERROR: f32 = 2e-3;
/// The root mean square of what lies past the rounding of pixels and steps. It allows a rare second level.
const ROUNDING_EXCESS: f32 = 0.15;
/// Decoders spread the colours of a sharp edge otherwise, by up to so much in the root mean square.
const DECODER_ERROR: f32 = 8.0;
/// They agree on luma, but for this much from a fast transform, and for this share of the error where colours clip.
const DECODER_LUMA: (f32, f32) = (0.6, 0.2);
/// A decoder's and a resampler's errors cancel over a large block, but for this share.
const UNCANCELLED: f32 = 0.3;
/// Sound resamplers of every kind: soft and ringing, sparse, and shifted by half a pixel.
const SOUND_METHODS: [Method; 6] = [
    Method::Exact(Resampler::PillowBilinear),
    Method::PillowLanczos,
    Method::OpencvCubic,
    Method::Exact(Resampler::Nearest),
    Method::OpencvNearest,
    Method::AlignedCorners,
];
/// Another resampler's value lies between theirs, or past them by up to this share of their spread.
const MARGIN: f32 = 0.5;
/// The root mean square of how far values lie further out, in spreads.
const OUTLYING: f32 = 0.15;
/// The error against the nearest resampler, as a share of their spread, and of the image's own.
const OF_SPREAD: f32 = 0.7;
const OF_CONTRAST: f32 = 0.7;
/// The share of the detail that must be left, of what the softest of them leaves.
const OF_DETAIL: f32 = 0.65;

/// Holds dumps against what one recipe makes of their images.
pub struct DumpMatcher<'a> {
    pub target: &'a ImageInput,
    pub recipe: &'a Recipe,
    /// A factor on the limits for an unknown resampler. Without it, none is allowed for.
    pub leniency: Option<f32>,
}

/// A dump against the pixels that a recipe gives.
struct Residual {
    pixels: Vec<f32>,
    /// The dump's level less the pixel.
    errors: Vec<f32>,
    /// Their root mean square.
    size: f32,
    /// The levels in one step of an integer input.
    step: f32,
}

impl DumpMatcher<'_> {
    pub fn judge(&self, Pair { picture, dump }: Pair) -> Option<Match> {
        let Self { target, recipe, .. } = *self;
        let dump = target.gathered(dump, recipe.layout, 0..target.area());
        dump.iter().all(|number| number.is_finite()).then_some(())?;
        let picture = recipe.turned(picture);
        let mut nearest: Option<(Cut, Residual)> = None;
        for (place, cut) in recipe.cuts(target, &picture).into_iter().enumerate() {
            let Some(pixels) = self.pixels(&picture, cut, recipe.method) else { continue };
            let mut residual = self.residual(pixels, &dump);
            if self.likeness(&residual) != Some(Likeness::Exact)
                && let Some(other) = self.recoloured_first(&picture, cut)
            {
                let other = self.residual(other, &dump);
                residual = if other.size < residual.size { other } else { residual };
            }
            if let Some(likeness) = self.likeness(&residual) {
                return Some(Match { likeness, is_moved: place > 0 });
            }
            if nearest.as_ref().is_none_or(|(_, known)| residual.size < known.size) {
                nearest = Some((cut, residual));
            }
        }
        let ((cut, residual), leniency) = nearest.zip(self.leniency)?;
        (self.strain(&picture, cut, &residual)? <= leniency)
            .then_some(Match { likeness: Likeness::UnknownResampler, is_moved: false })
    }

    fn pixels(&self, picture: &Picture, cut: Cut, method: Method) -> Option<Vec<f32>> {
        let Self { target, recipe, .. } = *self;
        Some(recipe.recoloured(target, cut.apply(picture, recipe.size(target), method)?))
    }

    /// Where colours are clipped or rounded, it matters whether they change before the resize.
    fn recoloured_first(&self, picture: &Picture, cut: Cut) -> Option<Vec<f32>> {
        let Self { target, recipe, .. } = *self;
        let grey = (target.channels < picture.channels).then(|| recipe.channels.mix());
        let mut mixes = recipe.conversion.map(Conversion::mix).into_iter().chain(grey);
        let first = mixes.next()?.applied_to(picture);
        let picture = mixes.fold(first, |picture, mix| mix.applied_to(&picture));
        let colours = cut.apply(&picture, recipe.size(target), recipe.method)?;
        Some(Recipe { conversion: None, ..recipe.clone() }.recoloured(target, colours))
    }

    fn residual(&self, pixels: Vec<f32>, dump: &[f32]) -> Residual {
        let (ImageInput { encoding, channels, .. }, scaling) = (self.target, &self.recipe.scaling);
        let (lines, (least, most)) =
            (scaling.lines(*encoding, &pixels, *channels), encoding.bounds());
        let errors = izip!(&pixels, dump, lines.iter().cycle()).map(|(&pixel, &stored, &line)| {
            let (stored, wanted) = (scaling.unwrapped(stored, line, *encoding), line.stored(pixel));
            let is_clipped = stored <= least && wanted <= least || stored >= most && wanted >= most;
            if is_clipped { 0.0 } else { line.level(stored) - pixel }
        });
        let errors = errors.collect_vec();
        let steps =
            lines.iter().filter(|_| encoding.is_integer()).map(|line| line.gain.abs().recip());
        let size = root_mean_square(errors.iter().copied());
        Residual { pixels, errors, size, step: steps.fold(0.0, f32::max) }
    }

    /// For the recipe's own resampler.
    fn likeness(
        &self,
        residual @ Residual { errors, size, step, .. }: &Residual,
    ) -> Option<Likeness> {
        if errors.iter().all(|error| error.abs() <= step / 2.0 + FLOAT_ERROR) {
            return Some(Likeness::Exact);
        }
        let excess = |error: f32| (error.abs() - residual.slack()).max(0.0);
        if root_mean_square(errors.iter().copied().map(excess)) <= ROUNDING_EXCESS {
            return Some(Likeness::Rounding);
        }
        (self.target.is_lossy && *size <= DECODER_ERROR + residual.slack()).then_some(())?;
        let lumas = errors.chunks_exact(self.target.channels).map(|error| match *error {
            [blue, green, red] if self.recipe.channels == Channels::Bgr => luma([red, green, blue]),
            [red, green, blue] => luma([red, green, blue]),
            _ => error[0],
        });
        let of_colours = if self.target.channels == 3 { DECODER_LUMA.1 * size } else { 0.0 };
        let is_luma_equal = root_mean_square(lumas.map(excess)) <= DECODER_LUMA.0 + of_colours;
        (is_luma_equal && self.bias(residual) <= 1.0).then_some(Likeness::Decoder)
    }

    /// The error that is left in the means of a few large blocks, as a share of what is allowed.
    fn bias(&self, residual: &Residual) -> f32 {
        let (channels, size @ [width, height]) =
            (self.target.channels, self.recipe.size(self.target));
        let [across, down] = size.map(|side| (side / 12).clamp(1, 4));
        let mut blocks = vec![(0.0, 0.0); across * down * channels];
        for (pixel, errors) in residual.errors.chunks_exact(channels).enumerate() {
            let block = pixel / width * down / height * across + pixel % width * across / width;
            for ((sum, count), error) in blocks[block * channels..].iter_mut().zip(errors) {
                (*sum, *count) = (*sum + error, *count + 1.0);
            }
        }
        let means = blocks.into_iter().map(|(sum, count)| sum / count);
        root_mean_square(means) / (residual.slack() + UNCANCELLED * residual.size)
    }

    /// Holds the dump against what sound resamplers make of the same image. They agree where it is
    /// even, so a wrong colour shows there, and a wrong place shows at edges. Up to 1 is allowed.
    fn strain(&self, picture: &Picture, cut: Cut, residual: &Residual) -> Option<f32> {
        let Residual { pixels, errors, size, .. } = residual;
        let mut spans = pixels.iter().map(|&pixel| (pixel, pixel)).collect_vec();
        let mut softest = f32::INFINITY;
        for method in SOUND_METHODS {
            let sound = self.pixels(picture, cut, method)?;
            softest = softest.min(self.detail(&sound));
            for ((low, high), pixel) in spans.iter_mut().zip(sound) {
                (*low, *high) = (low.min(pixel), high.max(pixel));
            }
        }
        let spread = root_mean_square(spans.iter().map(|(low, high)| high - low));
        // An image that keeps its size meets no resampler.
        (spread > 0.5).then_some(())?;
        let (slack, spans) = (residual.slack(), self.moved_by_half(&spans));
        let decoder = if self.target.is_lossy { 1.0 } else { 0.0 };
        let levels = izip!(pixels, errors).map(|(pixel, error)| pixel + error);
        let outlying = levels.clone().zip(&spans).map(|(level, (low, high))| {
            let outside = (low - level).max(level - high) - MARGIN * (high - low) - slack - decoder;
            outside.max(0.0) / (high - low + slack + decoder)
        });
        let (_, contrast) = mean_and_deviation(levels.clone().map(f64::from));
        let strains = [
            root_mean_square(outlying) / OUTLYING,
            self.bias(residual),
            size / (slack + OF_SPREAD * spread),
            size / (slack + OF_CONTRAST * contrast as f32),
            OF_DETAIL * softest / (self.detail(&levels.collect_vec()) + FLOAT_ERROR),
        ];
        log::debug!("an error of {size:.2} levels strains the limits by {strains:.2?}");
        Some(strains.into_iter().fold(0.0, f32::max))
    }

    /// How much neighbours differ.
    fn detail(&self, levels: &[f32]) -> f32 {
        root_mean_square(izip!(levels, &levels[self.target.channels..]).map(|(a, b)| a - b))
    }

    /// Each span, widened halfway to those beside it, above it and below it.
    fn moved_by_half(&self, spans: &[(f32, f32)]) -> Vec<(f32, f32)> {
        let (channels, [width, _]) = (self.target.channels, self.recipe.size(self.target));
        let row = width * channels;
        let widened = |(at, &(low, high)): (usize, &(f32, f32))| {
            let beside = [at.wrapping_sub(channels), at + channels]
                .map(|it| if it / row == at / row { it } else { at });
            let around = beside
                .into_iter()
                .chain([at.wrapping_sub(row), at + row])
                .filter_map(|it| spans.get(it));
            around.fold((low, high), |(least, most), other| {
                (least.min(low.midpoint(other.0)), most.max(high.midpoint(other.1)))
            })
        };
        spans.iter().enumerate().map(widened).collect()
    }
}

impl Residual {
    /// A pixel may be rounded or truncated, and so may a step.
    fn slack(&self) -> f32 {
        0.55 + self.step.max(0.5)
    }
}

pub fn root_mean_square(values: impl ExactSizeIterator<Item = f32>) -> f32 {
    let count = values.len() as f64;
    (values.map(|value| f64::from(value).powi(2)).sum::<f64>() / count).sqrt() as f32
}
