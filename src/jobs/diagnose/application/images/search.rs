//! Looks for the recipe that comes nearest to some dumps, one kind of step at a time. Nearness only
//! proposes: the matcher decides.

use std::borrow::Cow;

use boardcheck_pixels::Resampler;
use boardcheck_pixels::resize::Method;
use itertools::{Itertools, izip};
use strum::VariantArray;

use super::Pair;
use super::framing::{Cut, Fit, Framing};
use super::recipe::{ImageInput, Recipe};
use crate::jobs::diagnose::application::range;
use crate::preprocess::Layout;
use crate::sample::Picture;

/// The pixels of each dump that recipes are compared on.
const SAMPLED_PIXELS: usize = 512;
/// A step that departs from ours must lower the error by about this share.
pub const DEPARTURE: f32 = 0.03;
const FOREIGN: [Method; 4] =
    [Method::PillowLanczos, Method::OpencvCubic, Method::OpencvNearest, Method::AlignedCorners];
const FILLS: [u8; 5] = [0, 114, 127, 128, 255];

pub struct Search<'a> {
    pub target: &'a ImageInput,
    pub pairs: &'a [Pair<'a>],
    /// One for each pair.
    pub samples: Vec<Sampled>,
    places: Vec<usize>,
}

/// A dump at the sampled pixels.
pub struct Sampled {
    /// As read in each layout.
    numbers: [Vec<f32>; 2],
    /// An error so small is as good as none.
    pub noise: f32,
}

/// For each pair, its red, green and blue at the sampled pixels.
pub type Colours = Vec<Vec<f32>>;

impl Sampled {
    pub fn numbers(&self, layout: Layout) -> &[f32] {
        &self.numbers[usize::from(layout == Layout::Nchw)]
    }
}

impl<'a> Search<'a> {
    pub fn new(target: &'a ImageInput, pairs: &'a [Pair<'a>]) -> Self {
        // The golden ratio's multiples fall evenly, and in no column more than in another.
        let place = |turn: usize| {
            ((turn as f64 * 0.618_033_988_75).fract() * target.area() as f64) as usize
        };
        let places = match target.area() {
            area @ ..=SAMPLED_PIXELS => (0..area).collect_vec(),
            _ => (0..SAMPLED_PIXELS).map(place).collect(),
        };
        let sampled = |pair: &Pair| {
            let numbers = [Layout::Nhwc, Layout::Nchw]
                .map(|it| target.gathered(pair.dump, it, places.iter().copied()));
            let ((least, most), step) =
                (range(&numbers[0]), f32::from(target.encoding.is_integer()));
            Sampled { numbers, noise: (0.1 * ((most - least) / 255.0).max(step)).max(1e-12) }
        };
        Self { target, pairs, samples: pairs.iter().map(sampled).collect(), places }
    }

    /// With the best values and resampler for its framing. It `fits` a normalization, or takes a known one.
    pub fn refined(&self, recipe: Recipe, fits: bool) -> Recipe {
        let pictures = self.pairs.iter().map(|pair| recipe.turned(pair.picture)).collect_vec();
        let cuts =
            pictures.iter().map(|picture| recipe.cuts(self.target, picture)[0]).collect_vec();
        let Some(colours) = self.colours(&recipe, &pictures, &cuts) else { return recipe };
        let recipe = self.revalued(&colours, recipe, fits);
        let (_, cuts) = self.nearest_cuts(&recipe, &pictures);
        let methods = Resampler::VARIANTS.iter().copied().map(Method::Exact).chain(FOREIGN);
        let resampled =
            [recipe.method].into_iter().chain(methods.filter(|&it| it != recipe.method));
        let resampled = resampled.filter_map(|method| {
            let recipe = Recipe { method, ..recipe.clone() };
            // One that reads a few points is quick, and matches only under the very same cut.
            let is_dense = method == Method::PillowLanczos
                || matches!(method, Method::Exact(it) if it.antialiases());
            let own = (!is_dense && recipe.framing.fit != Fit::Stretch)
                .then(|| self.nearest_cuts(&recipe, &pictures).1);
            let colours = self.colours(&recipe, &pictures, own.as_ref().unwrap_or(&cuts))?;
            Some((self.cost(&recipe, &colours), (recipe, colours)))
        });
        match least(resampled) {
            Some((_, (recipe, colours))) => self.revalued(&colours, recipe, fits),
            None => recipe,
        }
    }

    /// With the size of crop, or the padding, that comes nearest.
    pub fn zoomed(&self, mut recipe: Recipe, fits: bool) -> Recipe {
        let pictures = self.pairs.iter().map(|pair| recipe.turned(pair.picture)).collect_vec();
        let (start, size) = (recipe.framing, recipe.size(self.target));
        let mut cost = self.nearest_cuts(&recipe, &pictures).0;
        let mut improves = |recipe: &mut Recipe, framing: Option<Framing>| {
            let other = framing.map(|framing| Recipe { framing, ..recipe.clone() });
            let other = other.map(|other| (self.nearest_cuts(&other, &pictures).0, other));
            other
                .filter(|(own, _)| *own < cost - DEPARTURE)
                .map(|found| (cost, *recipe) = found)
                .is_some()
        };
        for fill in FILLS.into_iter().filter(|_| matches!(start.fit, Fit::Letterbox(_))) {
            improves(&mut recipe, Some(Framing { fit: Fit::Letterbox(fill), ..start }));
        }
        for more in [4, -4, 2, -2, 1, -1] {
            let mut next = recipe.framing.widened(size, more);
            while improves(&mut recipe, next) {
                next = recipe.framing.widened(size, more);
            }
        }
        if recipe.framing == start { recipe } else { self.refined(recipe, fits) }
    }

    /// The cost if each picture is cut in the way that suits it best, and those ways.
    pub fn nearest_cuts(&self, recipe: &Recipe, pictures: &[Cow<Picture>]) -> (f32, Vec<Cut>) {
        let nearest = izip!(pictures, &self.samples).map(|(picture, sampled)| {
            let cuts = recipe.cuts(self.target, picture);
            let costs = cuts.iter().filter_map(|&cut| {
                let colours =
                    self.sampled(&cut.apply(picture, recipe.size(self.target), recipe.method)?);
                let pixels = recipe.recoloured(self.target, colours);
                Some((self.error(&recipe.scaling, recipe.layout, &pixels, sampled), cut))
            });
            least(costs).unwrap_or((f32::INFINITY, cuts[0]))
        });
        let (costs, cuts): (Vec<f32>, _) = nearest.unzip();
        (costs.iter().sum::<f32>() / costs.len() as f32, cuts)
    }

    pub fn colours(
        &self,
        recipe: &Recipe,
        pictures: &[Cow<Picture>],
        cuts: &[Cut],
    ) -> Option<Colours> {
        let resized = izip!(pictures, cuts)
            .map(|(picture, cut)| cut.apply(picture, recipe.size(self.target), recipe.method));
        resized.map(|colours| Some(self.sampled(&colours?))).collect()
    }

    pub fn cost(&self, recipe: &Recipe, colours: &Colours) -> f32 {
        let errors = izip!(colours, &self.samples).map(|(colours, sampled)| {
            let pixels = recipe.recoloured(self.target, colours.clone());
            self.error(&recipe.scaling, recipe.layout, &pixels, sampled)
        });
        errors.sum::<f32>() / colours.len() as f32
    }

    pub fn sampled(&self, colours: &[f32]) -> Vec<f32> {
        self.places.iter().flat_map(|&place| &colours[3 * place..][..3]).copied().collect()
    }

    /// Ours first.
    pub fn layouts(&self) -> impl Iterator<Item = Layout> {
        let (ours, channels) = (self.target.ours.layout, self.target.channels);
        [ours]
            .into_iter()
            .chain(Layout::VARIANTS.iter().copied().filter(move |&it| it != ours && channels > 1))
    }
}

/// The first of those with the least cost.
pub fn least<T>(costs: impl Iterator<Item = (f32, T)>) -> Option<(f32, T)> {
    costs.min_by(|(a, _), (b, _)| a.total_cmp(b))
}
