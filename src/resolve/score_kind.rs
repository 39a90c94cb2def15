//! Whether scores are probabilities or logits, where the predictions depend on that.

use std::collections::HashMap;

use anyhow::{Result, bail};
use boardcheck_settings::SCORE_KIND;
use itertools::Itertools;

use super::Setup;
use crate::metrics::{Curve, is_near_chance, mcnemar_p, mean, wilson_interval};
use crate::record::{OutputKind, ScoreKind};
use crate::sample::{spot_checks, spread, stratified};
use crate::target::runtime::Session;

/// A regression on 0 and 1, or a coarse quantizer, leaves that range by up to so much.
const SLACK: f32 = 0.05;
/// The cases on which another reading is held against logits.
const MOST_TESTED: usize = 256;
/// Fewer logits may all lie from 0 to 1 by chance.
const FEWEST_VALUES: usize = 8;
/// The cases that are tried, in case one class is rare.
const MOST_CASES: usize = 2000;

/// What a detector's scores may be if they leave 0 to 1 and yet are no logits.
#[derive(Clone, Copy)]
enum Reading {
    /// An estimate of labels that are 0 or 1.
    Regression,
    LogProbability,
    /// A probability times this.
    OutOf(f32),
}

/// One score of a detector, with its class and whether the case is of it.
struct Detection {
    class: usize,
    score: f32,
    is_true: Option<bool>,
}

/// Runs each case at most once.
struct Probe<'a> {
    setup: &'a Setup,
    session: Box<dyn Session + 'a>,
    scores: HashMap<usize, Vec<f32>>,
    low: f32,
    high: f32,
}

impl Setup {
    /// From the flag, or else from the scores of cases all over the data, whichever are chosen. A
    /// value outside 0 to 1 is a logit, unless another reading fits better. Probabilities stay inside,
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
        let (length, step) = (self.feed.dataset.len(), classifier.facts.step());
        let is_known = |&id: &usize| {
            classifier.model.stored_scores().is_none() || self.stored_row(id).is_some()
        };
        let others = (0..length).step_by(length.div_ceil(MOST_CASES));
        let ids = spot_checks(length).chain(others).unique().filter(is_known).collect_vec();
        let (session, scores) = (classifier.model.session()?, HashMap::new());
        let mut probe = Probe { setup: self, session, scores, low: f32::MAX, high: f32::MIN };
        let (fewest, mut seen, mut sums_to_one) = (spot_checks(length).count(), 0, true);
        let spans = |seen, low, high| seen >= FEWEST_VALUES && low < 0.5 && high > 0.5;
        for (tried, &id) in ids.iter().enumerate() {
            if tried >= fewest && seen > 0 && (sums_to_one || spans(seen, probe.low, probe.high)) {
                break;
            }
            let values = probe.scores_of(id)?;
            let (count, excess) = (values.len(), values.iter().sum::<f32>() - 1.0);
            sums_to_one &= count == 0 || count > 1 && excess.abs() <= 0.01 + step * count as f32;
            seen += count;
            if !probe.lies_in((-SLACK, 1.0 + SLACK)) {
                if scoring.output == OutputKind::SingleScore || scoring.options.multi_label {
                    probe.require_logits(&ids)?;
                }
                return Ok(Some(ScoreKind::Logits));
            }
        }
        let Probe { low, high, .. } = probe;
        let predict_alike = !scoring.has_threshold() && (low > 0.5 || high <= 0.0);
        if seen == 0 || sums_to_one || predict_alike || spans(seen, low, high) {
            return Ok(Some(ScoreKind::Probabilities));
        }
        probe.refuse(Reading::Regression)
    }

    /// The classes that case `id` is of.
    fn truth(&self, id: usize) -> Option<&[usize]> {
        match &self.subject.labels {
            Some(labels) => Some(std::slice::from_ref(&labels[id])),
            None => Some(&self.subject.label_sets.as_ref()?[id]),
        }
    }
}

impl Probe<'_> {
    /// None for an unreadable case, which is the run's to report, as is a score that is not finite.
    fn scores_of(&mut self, id: usize) -> Result<&[f32]> {
        let setup = self.setup;
        if !self.scores.contains_key(&id) {
            let mut values = Vec::new();
            if let Ok((input, _)) = setup.feed.read(id) {
                let inference = setup.infer(&mut *self.session, id, &setup.frames(input)?)?;
                values = setup.classifier().values(&inference.outputs.output);
            }
            if !values.iter().all(|value| value.is_finite()) {
                values.clear();
            }
            for &value in &values {
                (self.low, self.high) = (self.low.min(value), self.high.max(value));
            }
            self.scores.insert(id, values);
        }
        Ok(&self.scores[&id])
    }

    fn lies_in(&self, (low, high): (f32, f32)) -> bool {
        low <= self.low && self.high <= high
    }

    /// Logits soon leave the range of every other reading, which ends the test.
    fn require_logits(&mut self, ids: &[usize]) -> Result<()> {
        let setup = self.setup;
        let group = |&id: &usize| setup.truth(id).and_then(<[_]>::first).map_or(0, |it| it + 1);
        let (groups, places) = (ids.iter().map(group).collect_vec(), || (0..ids.len()).collect());
        // The second order shows what the scores are for a rare class.
        let (natural, balanced) = (stratified(places(), &groups), spread(places(), &groups));
        for reading in Reading::ALL {
            let order = match reading {
                Reading::Regression => &natural,
                _ if setup.subject.data_facts.labels.is_some() => &balanced,
                _ => break,
            };
            let mut detections = Vec::new();
            for id in order.iter().take(MOST_TESTED).map(|&place| ids[place]) {
                if !self.lies_in(reading.range()) {
                    break;
                }
                // A single score is the second class's.
                let classes = (0..setup.classifier().classes.count()).rev();
                for (class, &score) in classes.zip(self.scores_of(id)?.iter().rev()) {
                    let is_true = setup.truth(id).map(|truth| truth.contains(&class));
                    detections.push(Detection { class, score, is_true });
                }
            }
            if self.lies_in(reading.range()) && reading.rivals_logits(&detections) {
                return self.refuse(reading);
            }
        }
        Ok(())
    }

    fn refuse<T>(&self, reading: Reading) -> Result<T> {
        let Self { low, high, .. } = self;
        let (what, remedy) = match reading {
            Reading::Regression => bail!(
                "the scores lie from {low} to {high}, so they could be probabilities or logits, and the \
                 predictions depend on which: give {SCORE_KIND} probabilities or {SCORE_KIND} logits"
            ),
            Reading::LogProbability => ("the logarithms of probabilities".into(), "an Exp".into()),
            Reading::OutOf(most) => {
                (format!("probabilities times {most}"), format!("a division by {most}"))
            }
        };
        bail!(
            "the scores lie from {low} to {high}, and the labels fit them better as {what} than as logits: \
             end the model in {remedy}, or give {SCORE_KIND} logits if that is what they are"
        )
    }
}

impl Reading {
    const ALL: [Self; 6] = [
        Self::Regression,
        Self::LogProbability,
        Self::OutOf(10.0),
        Self::OutOf(100.0),
        Self::OutOf(255.0),
        Self::OutOf(1000.0),
    ];

    fn range(self) -> (f32, f32) {
        match self {
            // Even a poor one stays within this.
            Self::Regression => (-2.0, 3.0),
            Self::LogProbability => (f32::MIN, SLACK),
            Self::OutOf(most) => (-SLACK, most * (1.0 + SLACK)),
        }
    }

    /// The score of an even chance.
    fn middle(self) -> f32 {
        match self {
            Self::Regression => 0.5,
            Self::LogProbability => -std::f32::consts::LN_2,
            Self::OutOf(most) => most / 2.0,
        }
    }

    /// Whether it fits the scores, and gives other predictions than logits, which no label shows to be worse.
    fn rivals_logits(self, all: &[Detection]) -> bool {
        let fires = |one: &Detection| one.score > self.middle();
        let contested = all.iter().filter(|one| fires(one) != (one.score > 0.0)).collect_vec();
        let [gained, lost] = [true, false].map(|is_right| {
            contested.iter().filter(|one| one.is_true == Some(fires(one) == is_right)).count()
        });
        let is_clear = mcnemar_p(gained, lost) < 0.05;
        let is_labelled = all.iter().any(|one| one.is_true.is_some());
        let is_ahead = match is_labelled {
            true => gained > lost && ranks_labels(all),
            false => !contested.is_empty(),
        };
        let Self::Regression = self else {
            // Logits with a broken bias are on one side too, but not around this middle.
            let [hits, false_alarms] = [true, false].map(|truth| {
                let own = all.iter().filter(|one| one.is_true == Some(truth));
                wilson_interval(own.clone().filter(|one| fires(one)).count(), own.count())
            });
            // Those of a rare class may all be below 0, so for logarithms that shows nothing.
            let is_one_sided = all.iter().all(|one| one.score > 0.0);
            return is_ahead && (is_clear || is_one_sided) && hits.0 > false_alarms.1;
        };
        // Least squares on 0 and 1 leaves this sum above 0. Logits around 0 do not.
        let is_like_a_fit = all.len() >= FEWEST_VALUES
            && all.iter().map(|one| one.score * (1.0 - one.score)).sum::<f32>() > 0.0;
        is_ahead && (is_clear || is_like_a_fit)
    }
}

/// Whether the scores tell anything of the labels. If not, the model is at fault and not the reading.
fn ranks_labels(all: &[Detection]) -> bool {
    let classes = all.iter().into_group_map_by(|one| one.class);
    let areas = classes.into_iter().sorted_by_key(|(class, _)| *class).filter_map(|(_, own)| {
        Curve::of(own.iter().map(|one| (f64::from(one.score), one.is_true == Some(true))))
    });
    mean(areas.map(|curve| curve.area())).is_none_or(|area| !is_near_chance(area, 2))
}
