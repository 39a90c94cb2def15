//! Finds the colours and the scaling that take resized pixels nearest to some dumps.

use itertools::{Itertools, iproduct, izip};
use strum::VariantArray;

use super::colours::{Channels, Conversion};
use super::likeness::root_mean_square;
use super::recipe::{ImageInput, Recipe};
use super::scaling::{LinearMap, Scaling, Shift};
use super::search::{Colours, DEPARTURE, Sampled, Search, least};
use crate::jobs::diagnose::candidates::normalizations;
use crate::preprocess::{Layout, Normalization, Normalize, PreprocessOptions};

impl Search<'_> {
    /// With the colours, the layout and the scaling that come nearest from these resized `colours`.
    pub(super) fn revalued(&self, colours: &Colours, recipe: Recipe, fits: bool) -> Recipe {
        let ImageInput { ours, channels, .. } = self.target;
        let suits =
            |one: &&Conversion| !fits && (**one != Conversion::Widened565 || self.target.is_rgb565);
        let conversions =
            [None].into_iter().chain(Conversion::VARIANTS.iter().filter(suits).copied().map(Some));
        let known = self.known_scalings();
        let mut nearest = Vec::new();
        for (conversion, &order) in iproduct!(conversions, Channels::all(*channels)) {
            let base = Recipe { conversion, channels: order, ..recipe.clone() };
            let pixels =
                colours.iter().map(|it| base.recoloured(self.target, it.clone())).collect_vec();
            for layout in self.layouts() {
                let scalings = if fits { &self.fitted_scalings(&pixels, layout) } else { &known };
                let costs = scalings.iter().map(|scaling| {
                    let departures = [
                        conversion.is_some(),
                        order != ours.channels,
                        layout != ours.layout,
                        scaling.normalization != ours.scaling.normalization,
                        fits && scaling.normalization.channels() > 1,
                        scaling.is_cast,
                        scaling.shift.is_some(),
                    ];
                    let errors = izip!(&pixels, &self.samples)
                        .map(|(own, sampled)| self.error(scaling, layout, own, sampled));
                    let departures = departures.into_iter().map(f32::from).sum::<f32>();
                    (errors.sum::<f32>() / pixels.len() as f32 + DEPARTURE * departures, scaling)
                });
                let recipe =
                    |scaling: &Scaling| Recipe { layout, scaling: scaling.clone(), ..base.clone() };
                nearest.extend(least(costs).map(|(cost, scaling)| (cost, recipe(scaling))));
            }
        }
        least(nearest.into_iter()).map_or(recipe, |(_, recipe)| recipe)
    }

    fn known_scalings(&self) -> Vec<Scaling> {
        let ImageInput { ours, encoding, channels, .. } = self.target;
        let in_rgb = PreprocessOptions::default();
        let known = [ours.scaling.normalization.clone(), Normalize::PerCase.into()];
        let known = known.into_iter().chain(normalizations(&in_rgb));
        let fits = |one: &Normalization| {
            let can_hold = !encoding.is_integer()
                || encoding.quantizer.is_some()
                || one.name == Some(Normalize::None);
            can_hold && one.mean.len() <= *channels
        };
        let known = known.filter(fits).flat_map(|one| [one.clone(), one.reversed()]).dedup();
        let casts = encoding.quantizer.map(|_| (true, None));
        let forms = encoding.shifts().map(|shift| (false, shift)).into_iter().chain(casts);
        iproduct!(known, forms)
            .map(|(normalization, (is_cast, shift))| Scaling { normalization, is_cast, shift })
            // A cast of the pixels themselves is a shift.
            .filter(|one| !one.is_cast || one.normalization.name != Some(Normalize::None))
            .collect()
    }

    /// One for all channels and one for each, also of bytes that wrap.
    fn fitted_scalings(&self, pixels: &Colours, layout: Layout) -> Vec<Scaling> {
        let ImageInput { encoding, channels, ours, .. } = self.target;
        let shifts =
            encoding.shifts().into_iter().filter(|it| it.is_none_or(|it| it == Shift::Wrapped));
        let fitted = iproduct!(shifts, [1, *channels]).filter_map(|(shift, lists)| {
            let (shifted, line) =
                (Scaling { shift, ..ours.scaling.clone() }, LinearMap { gain: 1.0, offset: 0.0 });
            let mut pairs = vec![Vec::new(); lists];
            for (pixels, sampled) in izip!(pixels, &self.samples) {
                for (at, (&pixel, &stored)) in izip!(pixels, sampled.numbers(layout)).enumerate() {
                    pairs[at % lists].push((pixel, shifted.unwrapped(stored, line, *encoding)));
                }
            }
            Scaling::fitted(&pairs, shift, *encoding)
        });
        fitted.collect()
    }

    /// Its logarithm, so that dumps which are reproduced outweigh a few that are far off.
    pub(super) fn error(
        &self,
        scaling: &Scaling,
        layout: Layout,
        pixels: &[f32],
        sampled: &Sampled,
    ) -> f32 {
        let ImageInput { encoding, channels, .. } = *self.target;
        let (lines, (least, most)) = (scaling.lines(encoding, pixels, channels), encoding.bounds());
        let errors =
            izip!(pixels, sampled.numbers(layout)).enumerate().map(|(at, (&pixel, &stored))| {
                let line = lines[if channels == 1 { 0 } else { at % 3 }];
                scaling.unwrapped(stored, line, encoding) - line.stored(pixel).max(least).min(most)
            });
        let error = root_mean_square(errors) + sampled.noise;
        if error.is_finite() { error.ln() } else { 0.0 }
    }
}
