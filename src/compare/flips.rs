//! Tells ties and near-ties from real changes of prediction.

use super::class_map::ClassMap;
use crate::record::comparison::{Flip, FlipKind};
use crate::record::{Case, Record};

/// A side nearly ties two classes if it finds one at most this many times as likely as the other.
const NEAR_ODDS: f32 = 1.25;
/// Against such odds, a tie on the other side is a lost answer and no matter of class order.
const SURE_ODDS: f32 = 10.0;

/// How to read one side's scores.
#[derive(Clone, Copy, Debug)]
pub struct ScoreScale {
    /// Otherwise the scores are taken for logits.
    pub is_probability: bool,
    /// Of the output's quantization, or zero.
    step: f32,
}

/// How much a side prefers its own prediction to the other side's.
#[derive(Clone, Copy, Debug)]
struct Preference {
    margin: f32,
    odds: f32,
    is_close: bool,
}

impl ScoreScale {
    pub fn of(record: &Record) -> Self {
        let step = record.header.model.output.quantization.map_or(0.0, |output| output.scale);
        // Rounding can lift a probability just past 1.
        let is_probability = (record.cases.iter().flat_map(|case| &case.top5))
            .all(|best| (0.0..1.01).contains(&best.score));
        Self { is_probability, step }
    }

    fn preference(self, case: &Case, rival: Option<usize>) -> Option<Preference> {
        let (best, last) = (case.top5.first()?.score, case.top5.last()?.score);
        let known = rival.and_then(|class| case.score_of(class));
        let score = known.unwrap_or(last);
        let margin = (best - score).min(f32::MAX);
        let odds = match known {
            None => f32::INFINITY,
            Some(_) if margin == 0.0 => 1.0,
            Some(_) if self.is_probability => best / score,
            Some(_) => margin.exp(),
        };
        let is_one_step = known.is_some() && margin < 1.5 * self.step;
        Some(Preference { margin, odds, is_close: odds <= NEAR_ODDS || is_one_step })
    }
}

/// The flip between `a` and `b`, unless they predict the same class.
pub fn flip(a: &Case, b: &Case, scales: [ScoreScale; 2], classes: &ClassMap) -> Option<Flip> {
    let b_in_a = b.prediction().and_then(|class| classes.in_a(class));
    if b_in_a.is_some() && b_in_a == a.prediction() {
        return None;
    }
    let a_in_b = a.prediction().and_then(|class| classes.in_b(class));
    let both = scales[0].preference(a, b_in_a).zip(scales[1].preference(b, a_in_b));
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
    Some(Flip { kind, a_margin, b_margin, a: a.clone(), b: b.clone() })
}

/// Puts the gravest flips first, and among those the ones whose scores moved furthest.
pub fn sort(flips: &mut [Flip]) {
    let swing = |flip: &Flip| flip.a_margin.unwrap_or(0.0) + flip.b_margin.unwrap_or(0.0);
    flips.sort_by(|one, other| one.kind.cmp(&other.kind).then(swing(other).total_cmp(&swing(one))));
}
