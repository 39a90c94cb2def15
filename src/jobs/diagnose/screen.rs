//! A short search over normalizations alone, to test one that a job has assumed.

use std::cmp::Reverse;

use anyhow::Result;
use itertools::Itertools;

use super::candidates::normalizations;
use super::ranking::{Entrant, HOPELESS};
use super::search::{Contest, Search};
use super::subject::Labeling;
use super::{Progress, SAMPLE_CASES};
use crate::metrics::{is_near_chance, mean, share};
use crate::preprocess::{Normalization, Normalize, Origin};
use crate::resolve::Setup;
use crate::sample::spread;

/// The most cases that an assumption is tested on while it holds.
const SCREENED_CASES: usize = 256;
/// A rival leaves once its interval shows that it gains less accuracy than this.
const NOTABLE_GAIN: f64 = 0.03;
/// Cases times rivals for a round, so that ever fewer rivals run ever more cases.
const ROUND_BUDGET: usize = 64;
/// An input that is quantized for no more was calibrated on samples from -1 to 1.
const MAX_CLIP_RANGE: f32 = 2.0;

pub struct Screening {
    pub cases: usize,
    /// One that is clearly more accurate, with the cases that the assumed one and it get right.
    pub better: Option<(Normalization, [usize; 2])>,
    /// One that is ahead, though not clearly.
    pub leading: Option<Normalization>,
    /// Whether the assumed one gives every case one class, although many have another label.
    pub is_collapsed: bool,
}

/// `None` without labels. The sample is of all the data, whichever cases are chosen.
pub fn screen(setup: &Setup, check_interrupt: Progress) -> Result<Option<Screening>> {
    let (subject, preprocessor) = (&setup.subject, &setup.feed.preprocessor);
    let label = |id: usize| match &subject.labels {
        Some(labels) => Some(labels[id]),
        None => subject.label_sets.as_ref()?[id].first().copied(),
    };
    let all = 0..subject.dataset.len();
    let labelings =
        [Labeling { offset: 0, labels: all.clone().map(|id| label(id).unwrap_or(0)).collect() }];
    let ids = spread(all.filter(|&id| label(id).is_some()).collect(), &labelings[0].labels);
    let Some(chosen) = preprocessor.normalization().filter(|_| !ids.is_empty()) else {
        return Ok(None);
    };
    let contest = Contest {
        classifier: &subject.classifier,
        evidence: &setup.plan.evidence,
        dataset: &subject.dataset,
        labelings: &labelings,
        score_kind: setup.scoring.options.score_kind,
        jobs: setup.jobs(),
        is_screening: true,
    };
    let given = &setup.plan.spec.model.preprocess;
    let start = chosen.normalization.stated_in(given);
    let own = preprocessor.real_values().unwrap_or_else(|| chosen.normalization.clone());
    // What the input's quantizer cannot hold is no rival.
    let is_rival = |rival: &Normalization| {
        let differs = !own.is_like(rival);
        // A stated one is wrong only if the graph does all of it, or all but the scaling to 0 to 1.
        let is_open = chosen.origin == Origin::Assumed
            || matches!(rival.name, Some(Normalize::None | Normalize::Unit));
        is_open
            && preprocessor.quantizer().is_none_or(|quantizer| rival.suits(quantizer) && differs)
    };
    let filling = chosen.range.and(preprocessor.quantizer()).map(Normalization::filling);
    let (start, rivals) = if preprocessor.holds_clips() {
        let fits = preprocessor.quantizer().is_none_or(|it| it.range().1 > MAX_CLIP_RANGE);
        (given.clone(), Vec::from_iter(fits.then(|| Normalize::Pcm.into())))
    } else {
        let rivals = normalizations(&start).chain(filling).filter(is_rival).collect_vec();
        (start, rivals)
    };
    let search = |cases: usize| -> Result<Search> {
        let sample = ids.iter().copied().take(cases).collect();
        let mut search = Search::new(contest, start.clone(), sample)?;
        for rival in &rivals {
            search.enter(rival.stated_in(&start));
        }
        Ok(search)
    };

    let mut short = search(SCREENED_CASES)?;
    let (cases, is_in_doubt) = race_until_doubt(&mut short, check_interrupt)?;
    let classes = subject.classifier.classes.count();
    let is_chance = |right: usize, cases| is_near_chance(right as f64 / cases as f64, classes);
    let assumed = &short.entrants[0];
    let answers = short.outcomes(assumed);
    let is_collapsed = answers.len() >= 8
        && answers.iter().map(|(_, prediction)| prediction).all_equal()
        && !answers.iter().map(|(label, _)| label).all_equal()
        && answers.len() - assumed.correct(cases) >= 4;
    let running = short.entrants[1..].iter().filter(|rival| !rival.dropped);
    let best = running.min_by_key(|rival| Reverse(rival.correct(cases)));
    // Where a class is rare, scaling that silences the model is more accurate. Among several rivals,
    // such a one may hide the right one, so there it still counts.
    let is_fair = |search: &Search, rival: &Entrant| {
        rivals.len() > 1 || mean_recall(search, rival) >= mean_recall(search, &search.entrants[0])
    };
    let leading = best.filter(|best| !assumed.is_close_to(best) && is_fair(&short, best));
    let leading = leading.and_then(|best| normalization_of(&short, best));
    let mut screening = Screening { cases, better: None, leading, is_collapsed };
    // Too few cases for a test still tell a model that works from one that guesses.
    let is_guessing = cases > 0 && is_chance(assumed.correct(cases), cases);
    if is_in_doubt || is_guessing && screening.leading.is_some() {
        // The first to get ahead need not be the best, and the user will give the flag that we print.
        let mut long = search(SAMPLE_CASES)?;
        long.race(None, check_interrupt)?;
        let (cases, best) = (long.ids.len(), long.best_rival());
        let duel = long.entrants[0].duel(&long.entrants[best]);
        let alone_works = is_chance(duel.a_correct, cases) && long.beats_chance(best);
        let is_ahead = duel.gained > duel.lost && is_fair(&long, &long.entrants[best]);
        if is_ahead && (duel.mcnemar_p < HOPELESS || alone_works) {
            let better = normalization_of(&long, &long.entrants[best]);
            (screening.better, screening.cases) =
                (better.zip(Some([duel.a_correct, duel.b_correct])), cases);
        }
    }
    Ok(Some(screening))
}

/// Gives the cases that were run, and whether a rival got clearly ahead of the start on them.
fn race_until_doubt(search: &mut Search, progress: Progress) -> Result<(usize, bool)> {
    let mut cases = 0;
    while cases < search.ids.len() && search.entrants[1..].iter().any(|rival| !rival.dropped) {
        cases = search.run_round(cases, progress)?;
        let (assumed, rivals) = search.entrants.split_first_mut().expect("the start is entered");
        let running = rivals.iter_mut().filter(|rival| !rival.dropped);
        let ranked = running.sorted_by_key(|rival| Reverse(rival.correct(cases)));
        let mut is_in_doubt = false;
        for (place, rival) in ranked.enumerate() {
            let duel = assumed.duel(rival);
            is_in_doubt |= duel.gained > duel.lost && duel.mcnemar_p < HOPELESS;
            rival.dropped =
                duel.interval.1 < NOTABLE_GAIN || place >= (ROUND_BUDGET / cases).max(2);
        }
        if is_in_doubt {
            return Ok((cases, true));
        }
    }
    Ok((cases, false))
}

fn mean_recall(search: &Search, entrant: &Entrant) -> Option<f64> {
    let classes = search.outcomes(entrant).into_iter().into_group_map().into_iter().sorted();
    mean(classes.filter_map(|(label, predictions)| {
        share(predictions.iter().filter(|&&it| it == Some(label)).count(), predictions.len())
    }))
}

fn normalization_of(search: &Search, entrant: &Entrant) -> Option<Normalization> {
    let trial = &search.trials[entrant.trial];
    let chosen = trial.preprocessor.normalization().map(|chosen| chosen.normalization.clone());
    chosen.or_else(|| trial.options.normalization())
}
