//! Finds how an image lies in a dump before anything is known of its values.

use boardcheck_pixels::resize::{self, Method};
use boardcheck_pixels::{Orientation, Resampler, oriented};
use itertools::{Itertools, iproduct, izip};
use strum::VariantArray;

use super::framing::{Fit, Framing};
use super::recipe::Recipe;
use super::search::{Search, least};
use crate::preprocess::Layout;
use crate::sample::Picture;

const METHOD: Method = Method::Exact(Resampler::PillowBilinear);
/// Crops are tried in steps of one part in so many, down to a half.
const CROP_STEPS: u32 = 40;
/// The most groups that the levels of a channel are put in.
const MAX_GROUPS: usize = 32;

/// A picture that is no larger than needed, and the size that it had.
struct Thumbnail {
    picture: Picture,
    source: [usize; 2],
}

impl Search<'_> {
    /// Our recipe, with the orientation, the framing and the layout that suit the dumps best.
    pub(super) fn reframed(&self) -> Recipe {
        let (ours, [width, height]) = (&self.target.ours, self.target.size);
        let thumbnails =
            self.pairs.iter().map(|pair| Thumbnail::of(pair.picture, width.max(height)));
        let upright = thumbnails.collect_vec();
        let best_of = |base: &Recipe, framings: &[Framing]| {
            let thumbnails = upright.iter().map(|one| one.turned(base.orient)).collect_vec();
            let framed = framings.iter().map(|&framing| Recipe { framing, ..base.clone() });
            least(framed.flat_map(|recipe| self.in_each_layout(recipe, &thumbnails)))
        };
        let usual =
            [Fit::Stretch, Fit::Crop(1.0), Fit::Crop(0.875), Fit::Crop(0.7), Fit::Letterbox(0)];
        let usual =
            [ours.framing].into_iter().chain(usual.map(Framing::from)).dedup().collect_vec();
        let orients =
            [ours.orient, None].into_iter().chain(Orientation::VARIANTS.iter().copied().map(Some));
        let turns =
            iproduct!([false, width != height].into_iter().dedup(), orients.unique().collect_vec());
        let turned = turns.filter_map(|(swaps_sides, orient)| {
            best_of(&Recipe { swaps_sides, orient, ..ours.clone() }, &usual)
        });
        let turned = least(turned).map_or(ours.clone(), |(_, recipe)| recipe);

        let fractions = (CROP_STEPS / 2..CROP_STEPS)
            .rev()
            .map(|parts| f64::from(parts) / f64::from(CROP_STEPS));
        let centred =
            fractions.clone().map(Fit::Crop).chain(fractions.map(Fit::Trim)).chain([Fit::Window]);
        let cornered = [Fit::Crop(1.0), Fit::Crop(0.875), Fit::Window, Fit::Letterbox(0)];
        let all = (usual.into_iter().chain(centred.map(Framing::from)))
            .chain(cornered.map(|fit| Framing { fit, at_corner: true }))
            .collect_vec();
        // A picture that is much off may have suggested a turn by chance.
        let Recipe { swaps_sides, orient, .. } = turned;
        let bases = [ours.clone(), Recipe { swaps_sides, orient, ..ours.clone() }];
        least(bases.iter().dedup().filter_map(|base| best_of(base, &all)))
            .map_or(turned, |(_, recipe)| recipe)
    }

    /// The recipe in each layout, with how much of the dumps its pixels leave open.
    fn in_each_layout(&self, recipe: Recipe, thumbnails: &[Thumbnail]) -> Vec<(f32, Recipe)> {
        let (size, channels) = (recipe.size(self.target), self.target.channels);
        let pixels = |Thumbnail { picture, source }: &Thumbnail| {
            let colours = recipe.framing.cuts(*source, size)[0].apply(picture, size, METHOD)?;
            Some(recipe.recoloured(self.target, self.sampled(&colours)))
        };
        let Some(all) = thumbnails.iter().map(pixels).collect::<Option<Vec<_>>>() else {
            return vec![];
        };
        let cost = |layout: Layout| {
            let of_pair = izip!(&all, &self.samples).map(|(pixels, sampled)| {
                let open = |swaps: bool| {
                    let of = |channel: usize| {
                        let own = if swaps { channels - 1 - channel } else { channel };
                        let pairs = izip!(&pixels[own..], &sampled.numbers(layout)[channel..]);
                        unexplained(pairs.step_by(channels))
                    };
                    (0..channels).map(of).sum::<f32>()
                };
                (open(false).min(open(true)) + 1e-3).ln()
            });
            of_pair.sum::<f32>()
        };
        self.layouts().map(|layout| (cost(layout), Recipe { layout, ..recipe.clone() })).collect()
    }
}

/// The share of the numbers' variance that is left among those with like pixels. No change of
/// levels affects that, not even one that wraps or clips.
fn unexplained<'a>(pairs: impl ExactSizeIterator<Item = (&'a f32, &'a f32)>) -> f32 {
    let count = pairs.len() as f64;
    let groups = (pairs.len() / 8).next_power_of_two().clamp(2, MAX_GROUPS);
    let (mut sums, mut squares) = ([(0.0, 0.0); MAX_GROUPS], 0.0);
    for (&pixel, &number) in pairs {
        let (sum, members) = &mut sums[usize::from(pixel as u8) * groups / 256];
        (*sum, *members) = (*sum + f64::from(number), *members + 1.0);
        squares += f64::from(number).powi(2);
    }
    let of_groups: f64 =
        sums.iter().map(|&(sum, members)| sum * sum / f64::max(members, 1.0)).sum();
    let of_all = sums.iter().map(|(sum, _)| sum).sum::<f64>().powi(2) / count;
    if squares > of_all {
        ((squares - of_groups) / (squares - of_all)).clamp(0.0, 1.0) as f32
    } else {
        1.0
    }
}

impl Thumbnail {
    fn of(picture: &Picture, side: usize) -> Self {
        let source = [picture.width, picture.height];
        let size = source.map(|own| own.min(3 * side / 2));
        let picture = resize::thumbnail(picture, size).unwrap_or_else(|_| picture.clone());
        Self { picture, source }
    }

    fn turned(&self, orient: Option<Orientation>) -> Self {
        let picture = orient.map_or(self.picture.clone(), |orient| oriented(&self.picture, orient));
        let [width, height] = self.source;
        let swaps = orient.is_some_and(Orientation::swaps_sides);
        Self { picture, source: if swaps { [height, width] } else { [width, height] } }
    }
}
