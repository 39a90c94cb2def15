//! Tells ties and near-ties from real changes of prediction.

use itertools::Itertools;

use super::class_map::ClassMap;
use crate::record::comparison::{Flip, FlipKind};
use crate::record::{Case, Prediction, ScoreScale};

/// Against such odds, a tie on the other side is a lost answer and no matter of class order.
const SURE_ODDS: f32 = 10.0;

/// How much a side prefers its own prediction to the other side's.
#[derive(Clone, Copy, Debug)]
struct Preference {
    margin: f32,
    odds: f32,
    is_close: bool,
}

impl Preference {
    /// For the best class, over `rival`.
    fn of_best(scale: ScoreScale, case: &Case, rival: Option<usize>) -> Option<Self> {
        let (best, last) = (case.top5.first()?.score, case.top5.last()?.score);
        // A rival outside the best five is no near one, however flat the scores are.
        let is_ranked = |class: &usize| case.top5.iter().any(|best| best.class == *class);
        let known = rival.filter(is_ranked).and_then(|class| case.score_of(class));
        Some(Self {
            margin: (best - known.unwrap_or(last)).min(f32::MAX),
            odds: known.map_or(f32::INFINITY, |score| scale.odds(best, score)),
            is_close: known.is_some_and(|score| scale.is_near_tie(best, score)),
        })
    }

    /// For its side of the threshold, by the class among `classes` that lies farthest from that.
    fn at_threshold(scale: ScoreScale, case: &Case, classes: &[usize]) -> Option<Self> {
        let threshold = scale.threshold as f32;
        let probabilities = classes.iter().filter_map(|&class| scale.probability(case, class));
        let distance = |probability: &f32| (probability - threshold).abs();
        let farthest = probabilities.max_by(|a, b| distance(a).total_cmp(&distance(b)))?;
        let is_close = scale.is_near_threshold(farthest);
        Some(Self { margin: distance(&farthest), odds: f32::INFINITY, is_close })
    }
}

/// The flip between `a` and `b`, unless they predict the same.
pub fn flip(a: Case, b: Case, scales: [ScoreScale; 2], classes: &ClassMap) -> Option<Flip> {
    let b_in_a = b.predicted().and_then(|predicted| classes.prediction_in_a(&predicted));
    if b_in_a.is_some() && b_in_a == a.predicted() {
        return None;
    }
    let both = at_threshold(&a, &b, b_in_a, scales, classes).or_else(|| {
        let a_in_b = a.best_class().and_then(|class| classes.in_b(class));
        let b_in_a = b.best_class().and_then(|class| classes.in_a(class));
        Preference::of_best(scales[0], &a, b_in_a).zip(Preference::of_best(scales[1], &b, a_in_b))
    });
    let ties = |one: Preference, other: Preference| {
        one.is_close && one.margin == 0.0 && (other.is_close || other.odds < SURE_ODDS)
    };
    let kind = match both {
        None => FlipKind::NotFinite,
        Some((a, b)) if ties(a, b) || ties(b, a) => FlipKind::Tie,
        Some((a, b)) if a.is_close && b.is_close => FlipKind::NearTie,
        Some(_) => FlipKind::Change,
    };
    let (a_margin, b_margin) = both.map(|(a, b)| (a.margin, b.margin)).unzip();
    // A flip is shown by its best scores, and there may be one for every case.
    let [a, b] = [a, b].map(|case| Case { scores: Vec::new(), more_scores: Vec::new(), ..case });
    Some(Flip { kind, a_margin, b_margin, a, b })
}

/// Both sides' preferences, if a threshold made the difference between them.
fn at_threshold(
    a: &Case,
    b: &Case,
    b_in_a: Option<Prediction>,
    scales: [ScoreScale; 2],
    classes: &ClassMap,
) -> Option<(Preference, Preference)> {
    a.decision.as_ref().or(b.decision.as_ref())?;
    let disputed = match (a.predicted()?, b_in_a?) {
        (Prediction::Class(_), Prediction::Class(_)) if scales[0].is_detector() => vec![1],
        (Prediction::Class(_), Prediction::Class(_)) => return None,
        (one, other) => {
            let joined = one.classes().iter().merge_join_by(other.classes(), Ord::cmp);
            joined.filter(|class| !class.is_both()).map(|class| *class.into_left()).collect()
        }
    };
    let in_b = disputed.iter().filter_map(|&class| classes.in_b(class)).collect_vec();
    Preference::at_threshold(scales[0], a, &disputed)
        .zip(Preference::at_threshold(scales[1], b, &in_b))
}

/// Puts the cases that B broke first and those that it fixed last. Within each come the gravest
/// flips, and among those the ones whose scores moved furthest.
pub fn sort(flips: &mut [Flip]) {
    let group = |flip: &Flip| (flip.b.is_correct(), !flip.a.is_correct(), flip.kind);
    let swing = |flip: &Flip| flip.a_margin.unwrap_or(0.0) + flip.b_margin.unwrap_or(0.0);
    flips.sort_by(|one, other| {
        group(one).cmp(&group(other)).then(swing(other).total_cmp(&swing(one)))
    });
}
