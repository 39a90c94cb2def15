//! Whether scores are probabilities or logits, where the predictions depend on that.

use anyhow::{Result, bail};
use boardcheck_settings::SCORE_KIND;
use itertools::Itertools;

use super::Setup;
use crate::metrics::mcnemar_p;
use crate::record::{OutputKind, ScoreKind};
use crate::sample::spot_checks;

/// A regression on 0 and 1, or a coarse quantizer, leaves that range by up to so much.
const SLACK: f32 = 0.05;
/// Even a poor regression on 0 and 1 leaves that range by no more.
const FAR: f32 = 2.0;
/// The labelled cases on which the two readings of a single score are held against each other.
const MOST_LABELLED: usize = 256;
/// Fewer logits may all lie from 0 to 1 by chance.
const FEWEST_VALUES: usize = 8;
/// The cases that are tried, in case one class is rare.
const MOST_CASES: usize = 2000;

impl Setup {
    /// From the flag, or else from the scores of cases all over the data, whichever are chosen. A
    /// value outside 0 to 1 is a logit, unless the labels speak against that. Probabilities stay inside,
    /// and fall on both sides of a half or sum to 1. Anything else could be either.
    pub(super) fn score_kind(&self) -> Result<Option<ScoreKind>> {
        let (scoring, classifier) = (&self.scoring, self.classifier());
        let is_open = match scoring.output {
            OutputKind::SingleScore => true,
            OutputKind::Scores => scoring.has_threshold(),
            OutputKind::Probabilities | OutputKind::Label => false,
        };
        if !is_open || scoring.options.score_kind.is_some() {
            return Ok(scoring.options.score_kind);
        }
        if classifier.gives_a_margin() {
            return Ok(Some(ScoreKind::Logits));
        }
        let length = self.feed.dataset.len();
        let (spread, mut session) = (spot_checks(length).count(), classifier.model.session()?);
        let step = classifier.facts.step();
        let (mut seen, mut low, mut high, mut sums_to_one) = (0, f32::MAX, f32::MIN, true);
        let spans = |seen, low, high| seen >= FEWEST_VALUES && low < 0.5 && high > 0.5;
        let others = (0..length).step_by(length.div_ceil(MOST_CASES));
        let ids = spot_checks(length).chain(others).unique();
        let is_known = |&id: &usize| {
            classifier.model.stored_scores().is_none() || self.stored_row(id).is_some()
        };
        let labels =
            self.subject.labels.as_ref().filter(|_| scoring.output == OutputKind::SingleScore);
        // The cases that only one reading gets right.
        let (mut for_logits, mut for_probabilities) = (0, 0);
        let is_outside = |low, high, slack: f32| low < -slack || high > 1.0 + slack;
        for (tried, id) in ids.filter(is_known).enumerate() {
            let is_settled = match is_outside(low, high, SLACK) {
                true => labels.is_none() || tried >= MOST_LABELLED || is_outside(low, high, FAR),
                false => tried >= spread && seen > 0 && (sums_to_one || spans(seen, low, high)),
            };
            if is_settled {
                break;
            }
            // An unreadable case is the run's to report, and so is a score that is not finite.
            let Ok((input, _)) = self.feed.read(id) else { continue };
            let output = self.infer(&mut *session, id, &self.frames(input)?)?.outputs.output;
            let values = classifier.values(&output);
            if values.iter().all(|value| value.is_finite()) {
                let excess = values.iter().sum::<f32>() - 1.0;
                sums_to_one &=
                    values.len() > 1 && excess.abs() <= 0.01 + step * values.len() as f32;
                seen += values.len();
                for value in values {
                    (low, high) = (low.min(value), high.max(value));
                    match labels.filter(|_| value > 0.0 && value <= 0.5).map(|labels| labels[id]) {
                        Some(0) => for_probabilities += 1,
                        Some(_) => for_logits += 1,
                        None => {}
                    }
                }
            }
        }
        let (is_outside, is_far) = (is_outside(low, high, SLACK), is_outside(low, high, FAR));
        let labels_object =
            for_probabilities > for_logits && mcnemar_p(for_probabilities, for_logits) < 0.05;
        if is_far || is_outside && !labels_object {
            return Ok(Some(ScoreKind::Logits));
        }
        let predict_alike = !scoring.has_threshold() && (low > 0.5 || high <= 0.0);
        if !is_outside && (seen == 0 || sums_to_one || predict_alike || spans(seen, low, high)) {
            return Ok(Some(ScoreKind::Probabilities));
        }
        bail!(
            "the scores lie from {low} to {high}, so they could be probabilities or logits, and the \
             predictions depend on which: give {SCORE_KIND} probabilities or {SCORE_KIND} logits"
        )
    }
}
