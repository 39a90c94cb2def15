//! Guesses what an application does to images.

mod colours;
mod framing;
mod likeness;
mod recipe;
mod reframing;
mod scaling;
mod search;
mod values;
mod verdict;

use self::likeness::DumpMatcher;
use self::recipe::{ImageInput, Recipe};
use self::search::Search;
use super::{Aspect, Difference, Explanation, Guess, Likeness, Match, Probe};
use crate::preprocess::ImageSteps;
use crate::resolve::Setup;
use crate::sample::{Picture, Sample};

/// Once most cases show an unknown resampler, an odd image may stray so many times further.
const ODD_IMAGE: f32 = 2.0;

struct ImageGuess {
    target: ImageInput,
    recipe: Recipe,
    /// That of most of the cases that it was found on.
    likeness: Likeness,
}

/// An image, and the numbers of its dump.
#[derive(Clone, Copy)]
struct Pair<'a> {
    picture: &'a Picture,
    dump: &'a [f32],
}

/// A guess that reproduces at least half of the `probes`. A case that `is_one_of_many` may
/// resemble a fault by chance, so it shows one only with known numbers and a known resampler.
pub(super) fn search(
    setup: &Setup,
    steps: &ImageSteps,
    probes: &[Probe],
    is_one_of_many: bool,
) -> Option<Box<dyn Guess>> {
    let target = ImageInput::new(setup, steps);
    let pairs: Vec<_> = probes.iter().map(Pair::of).collect::<Option<_>>()?;
    let (recipe, likeness) = Search::new(&target, &pairs).run(!is_one_of_many)?;
    let is_loose = is_one_of_many && likeness == Likeness::UnknownResampler;
    (!is_loose || recipe.differences(&target).iter().all(|one| !one.is_fault)).then_some(())?;
    Some(Box::new(ImageGuess { target, recipe, likeness }))
}

/// Whether our own preprocessing reproduces the dump, perhaps but for the resampler.
pub(super) fn is_sound(setup: &Setup, steps: &ImageSteps, probe: &Probe) -> bool {
    let target = &ImageInput::new(setup, steps);
    let matcher = DumpMatcher { target, recipe: &target.ours, leniency: Some(ODD_IMAGE) };
    Pair::of(probe).and_then(|pair| matcher.judge(pair)).is_some()
}

impl<'a> Pair<'a> {
    fn of(Probe { sample, dump }: &'a Probe) -> Option<Self> {
        let Sample::Image(picture) = sample else { return None };
        Some(Self { picture, dump })
    }
}

impl Guess for ImageGuess {
    fn judge(&self, probe: &Probe) -> Option<Match> {
        let leniency = (self.likeness == Likeness::UnknownResampler).then_some(ODD_IMAGE);
        DumpMatcher { target: &self.target, recipe: &self.recipe, leniency }.judge(Pair::of(probe)?)
    }

    fn explanation(&self, cases: usize, Match { likeness, is_moved }: Match) -> Explanation {
        let Self { target, recipe, .. } = self;
        let mut differences = recipe.differences(target);
        if likeness == Likeness::UnknownResampler {
            differences.retain(|one| one.aspect != Aspect::Resampler);
            let [ours, nearest] = [&target.ours, recipe].map(Recipe::resampler_name);
            let unknown = format!("one that boardcheck lacks, nearest to {nearest}");
            differences.push(Difference::new(Aspect::Resampler, ours, unknown));
        } else if is_moved {
            let moved = "the crop or the padding lies up to a pixel away";
            differences.push(Difference::new(Aspect::Rounding, "-", moved));
        }
        Explanation { cases, likeness, differences, flags: recipe.flags(target) }
    }
}
