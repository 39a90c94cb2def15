//! Puts the recipes that a search proposes to the matcher, and keeps only what the dumps show.

use itertools::{Itertools, izip};

use super::framing::{Fit, Framing};
use super::likeness::DumpMatcher;
use super::recipe::Recipe;
use super::search::Search;
use crate::jobs::diagnose::application::Likeness;

/// The factor by which fitted numbers must lower the error.
const DECISIVE_FIT: f32 = 5.0;
/// The same for any fault, beside an unknown resampler.
const DECISIVE_FAULT: f32 = 1.2;
/// A sparse resampler makes the size of a crop uncertain, by up to this fraction.
const CROP_DOUBT: f64 = 0.06;

/// For each pair.
type Grades = Vec<Option<Likeness>>;

impl Search<'_> {
    /// The recipe, and how well it reproduces at least half of the pairs.
    pub fn run(&self, may_fit: bool) -> Option<(Recipe, Likeness)> {
        let mut best: Option<(Likeness, Recipe)> = None;
        // Each is tried while those before it leave more than a decoder would, and must do better.
        let mut consider = |recipe: &Recipe, is_fitted: bool| {
            if let Some(likeness) = middle(&self.grades(recipe))
                && best.as_ref().is_none_or(|(known, _)| likeness < *known)
                && (!is_fitted || likeness <= Likeness::Rounding || self.is_fit_decisive(recipe))
            {
                best = Some((likeness, recipe.clone()));
            }
            best.as_ref().is_some_and(|(likeness, _)| *likeness <= Likeness::Decoder)
        };
        let ours = &self.target.ours;
        if !consider(&self.refined(ours.clone(), false), false) {
            let framed = self.reframed();
            let usual = with_usual_crop(&framed);
            let fitted = [(&framed, true), (ours, true)].into_iter().filter(|_| may_fit).dedup();
            let known = [&framed].into_iter().chain(&usual).map(|start| (start, false));
            for (start, fits) in known.chain(fitted) {
                if consider(&self.zoomed(self.refined(start.clone(), fits), fits), fits) {
                    break;
                }
            }
        }
        let recipe = self.plainest(best?.1);
        let likeness = middle(&self.grades(&recipe))?;
        (likeness < Likeness::UnknownResampler || self.are_faults_decisive(&recipe))
            .then_some((recipe, likeness))
    }

    /// What is allowed for an unknown resampler is wide, so a change that gains little may just
    /// tip a dump over the limit, as less contrast does for a blurred one.
    fn are_faults_decisive(&self, recipe: &Recipe) -> bool {
        let cost = |recipe: &Recipe| {
            let pictures = self.pairs.iter().map(|pair| recipe.turned(pair.picture)).collect_vec();
            self.nearest_cuts(recipe, &pictures).0
        };
        let faults =
            |one: &Recipe| one.differences(self.target).iter().filter(|it| it.is_fault).count();
        let mut undone =
            recipe.reversions(&self.target.ours).filter(|it| faults(it) < faults(recipe));
        let needed = cost(recipe) + DECISIVE_FAULT.ln();
        undone.all(|undone| cost(&undone) >= needed)
    }

    /// A line fits any gentle curve roughly. So numbers that were fitted, and leave more than
    /// rounding, count only if they leave a small part of what the nearest known ones do.
    fn is_fit_decisive(&self, fitted: &Recipe) -> bool {
        let pictures = self.pairs.iter().map(|pair| fitted.turned(pair.picture)).collect_vec();
        let (cost, cuts) = self.nearest_cuts(fitted, &pictures);
        self.colours(fitted, &pictures, &cuts).is_some_and(|colours| {
            let known = self.revalued(&colours, fitted.clone(), false);
            self.cost(&known, &colours) - cost >= DECISIVE_FIT.ln()
        })
    }

    /// Undoes every departure from ours that the dumps are reproduced as well without.
    fn plainest(&self, recipe: Recipe) -> Recipe {
        let (grades, mut plainest) = (self.grades(&recipe), recipe);
        loop {
            let is_as_good = |reverted: &Recipe| {
                // A fault is not named for less than rounding, but a resampler is.
                let floor = if reverted.method == plainest.method {
                    Likeness::Rounding
                } else {
                    Likeness::Exact
                };
                let mut reproduced =
                    izip!(self.pairs, &grades).filter_map(|(pair, grade)| Some((pair, (*grade)?)));
                reproduced.all(|(&pair, grade)| {
                    let leniency = (grade == Likeness::UnknownResampler).then_some(1.0);
                    let matcher = DumpMatcher { target: self.target, recipe: reverted, leniency };
                    matcher.judge(pair).is_some_and(|found| found.likeness <= grade.max(floor))
                })
            };
            let Some(reverted) = plainest.reversions(&self.target.ours).find(is_as_good) else {
                break;
            };
            plainest = reverted;
        }
        plainest
    }

    fn grades(&self, recipe: &Recipe) -> Grades {
        log::debug!("judging {:?}", recipe.differences(self.target));
        let matcher = DumpMatcher { target: self.target, recipe, leniency: Some(1.0) };
        self.pairs.iter().map(|&pair| Some(matcher.judge(pair)?.likeness)).collect()
    }
}

/// The recipe with one of the commonest crops, if its own is near that.
fn with_usual_crop(recipe: &Recipe) -> Option<Recipe> {
    let Fit::Crop(own) = recipe.framing.fit else { return None };
    let usual = [1.0, 0.875].into_iter().find(|usual| (usual - own).abs() <= CROP_DOUBT)?;
    let framing = Framing { fit: Fit::Crop(usual), ..recipe.framing };
    (usual != own).then(|| Recipe { framing, ..recipe.clone() })
}

/// The best likeness that half of the `grades` reach.
fn middle(grades: &Grades) -> Option<Likeness> {
    grades.iter().flatten().copied().sorted().nth((grades.len() - 1) / 2)
}
