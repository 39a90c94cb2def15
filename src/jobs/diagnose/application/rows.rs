//! Guesses what an application does to table rows, arrays and clips.

use itertools::{Itertools, iproduct, izip};

use super::{Aspect, Difference, Explanation, Guess, Likeness, Match, Probe, numbers, range};
use crate::jobs::diagnose::scalers;
use crate::model::Quantizer;
use crate::preprocess::{Evidence, PreprocessOptions, Preprocessing, Preprocessor, is_float};
use crate::resolve::Setup;

/// What rounding may move a float by: a share of itself, as in float16, and of the row's largest.
const ROUNDING: [f32; 2] = [1e-3, 1e-6];

struct RowGuess<'a> {
    setup: &'a Setup,
    options: PreprocessOptions,
    preprocessor: Preprocessor,
    /// Whether each byte has its top bit flipped.
    is_shifted: bool,
}

/// The first guess, the plainest first, of those that reproduce most of the `probes`.
pub(super) fn search<'a>(setup: &'a Setup, probes: &[Probe]) -> Option<Box<dyn Guess + 'a>> {
    let (ours, info) = (&setup.plan.spec.model.preprocess, setup.classifier().info());
    let orders = scalers::axis_orders(ours, &setup.feed.dataset, &probes[0].sample);
    let all = orders.iter().flat_map(|base| [base.clone()].into_iter().chain(scalers::named(base)));
    let shifts = [false].into_iter().chain((info.input().element_type.size() == 1).then_some(true));
    let guesses = iproduct!(all.collect_vec(), shifts).filter_map(|(options, is_shifted)| {
        let made = Preprocessor::for_model(&options, &Evidence::default(), info, &probes[0].sample);
        Some(RowGuess { setup, options, preprocessor: made.ok()?, is_shifted })
    });
    let misses = |guess: &RowGuess| probes.iter().filter(|it| guess.judge(it).is_none()).count();
    let (missed, best) = guesses.map(|guess| (misses(&guess), guess)).min_by_key(|it| it.0)?;
    (missed < probes.len()).then(|| Box::new(best) as _)
}

/// Whether our own preprocessing reproduces the dump.
pub(super) fn is_sound(setup: &Setup, probe: &Probe) -> bool {
    likeness(setup, &setup.feed.preprocessor, false, probe).is_some()
}

fn likeness(
    setup: &Setup,
    made: &Preprocessor,
    is_shifted: bool,
    probe: &Probe,
) -> Option<Likeness> {
    let mut bytes = made.prepare(&probe.sample).ok()?;
    bytes.iter_mut().filter(|_| is_shifted).for_each(|byte| *byte ^= 0x80);
    let values = numbers(setup, &bytes).ok().filter(|it| it.len() == probe.dump.len())?;
    let (input, (least, most)) = (setup.classifier().info().input(), range(&values));
    let slack = |value: f32| match Quantizer::of(input) {
        Some(_) => 1.0,
        // Integers without a scale may be tokens or categories.
        None if !is_float(input.element_type) => 0.0,
        None => ROUNDING[0] * value.abs() + ROUNDING[1] * most.max(-least),
    };
    let is_near = |(a, b): (&f32, &f32)| (a - b).abs() <= slack(*a) || a.is_nan() && b.is_nan();
    let likeness = if values == probe.dump { Likeness::Exact } else { Likeness::Rounding };
    izip!(&values, &probe.dump).all(is_near).then_some(likeness)
}

impl Guess for RowGuess<'_> {
    fn judge(&self, probe: &Probe) -> Option<Match> {
        let likeness = likeness(self.setup, &self.preprocessor, self.is_shifted, probe)?;
        Some(Match { likeness, is_moved: false })
    }

    fn explanation(&self, cases: usize, Match { likeness, .. }: Match) -> Explanation {
        let in_words = |preprocessor: &Preprocessor| {
            let (axes, scaling) = match preprocessor.preprocessing() {
                Preprocessing::Adjusted(steps) => {
                    (steps.axes.as_ref(), steps.normalization.as_ref())
                }
                _ => (None, None),
            };
            [
                axes.map_or("as stored".into(), |axes| format!("axes {}", axes.iter().join(","))),
                scaling.map_or("none".into(), |scaling| scaling.in_words()),
            ]
        };
        let (ours, theirs) =
            (in_words(&self.setup.feed.preprocessor), in_words(&self.preprocessor));
        let differences = izip!([Aspect::Layout, Aspect::Normalization], ours, theirs)
            .filter(|(_, ours, theirs)| ours != theirs)
            .map(|(aspect, ours, theirs)| Difference::new(aspect, ours, theirs));
        let shift = self
            .is_shifted
            .then(|| Difference::new(Aspect::Shift, "none", "each byte's top bit is flipped"));
        let flags = (!self.is_shifted).then(|| self.options.flags());
        Explanation { cases, likeness, differences: differences.chain(shift).collect(), flags }
    }
}
