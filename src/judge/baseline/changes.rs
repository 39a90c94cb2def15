//! How a run differs from its baseline, and why.

use std::collections::{BTreeMap, HashSet};

use itertools::{Itertools, izip};

use super::{AcceptedRun, Answer, RunFacts, covers_all_data};
use crate::judge::matcher::match_cases;
use crate::record::{Accepted, Case, Check, Record};

/// The gate's name.
pub const GATE: &str = "baseline";
/// The most names in each list of a verdict.
const MAX_NAMED: usize = 5;

/// What differs between a run and its baseline. Each list has a line a case.
#[derive(Clone, Debug, Default)]
pub struct Changes {
    /// The cases that both hold.
    shared: usize,
    /// Those with another prediction.
    changed: Vec<String>,
    /// How many of these each cause accounts for.
    causes: BTreeMap<Cause, usize>,
    missing: Vec<String>,
    added: Vec<String>,
    renamed: Vec<String>,
    /// Those with other content, and the same prediction.
    edited: Vec<String>,
    /// Whether stored scores stayed the same although the model or the inputs did not.
    pub is_stale: bool,
    /// How many cases got other scores from the same model and input.
    pub rescored: usize,
}

/// The first thing that differs on the way from a case's file to its prediction.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, strum::Display)]
enum Cause {
    #[strum(to_string = "the file changed")]
    File,
    #[strum(to_string = "the model and the preprocessing changed")]
    ModelAndPreprocessing,
    #[strum(to_string = "the model changed")]
    Model,
    #[strum(to_string = "the preprocessing changed")]
    Preprocessing,
    #[strum(to_string = "the threshold changed")]
    Threshold,
    #[strum(to_string = "the runtime changed")]
    Runtime,
    #[strum(to_string = "the runtime changed its answers, although its version is the same")]
    SameRuntime,
    #[strum(to_string = "the runtime is not repeatable")]
    NotRepeatable,
    #[strum(to_string = "the stored scores changed")]
    StoredScores,
}

impl Cause {
    fn of(
        case: &Case,
        answer: &Answer,
        record: &Record,
        before: &RunFacts,
        now: &RunFacts,
    ) -> Self {
        if !record.is_repeatable() {
            Self::NotRepeatable
        } else if case.source_hash != answer.content_hash {
            Self::File
        } else if before.model_sha256 != now.model_sha256 {
            // Another model may quantize its input otherwise, so the input's hash tells nothing.
            match before.preprocessing == now.preprocessing {
                true => Self::Model,
                false => Self::ModelAndPreprocessing,
            }
        } else if case.input_hash != answer.input_hash {
            Self::Preprocessing
        } else if answer.has_scores_of(case) {
            Self::Threshold
        } else if record.header.has_stored_scores() {
            Self::StoredScores
        } else if (&before.runtime, &before.architecture) == (&now.runtime, &now.architecture) {
            Self::SameRuntime
        } else {
            Self::Runtime
        }
    }
}

impl Changes {
    /// The changes from `run` to `record`, each of whose cases gets its accepted answer.
    pub(super) fn between(run: &AcceptedRun, now: &RunFacts, record: &mut Record) -> Self {
        let skipped: HashSet<_> = record.skipped.iter().map(|case| &case.name).collect();
        let answers = run.cases.iter().filter(|(name, _)| !skipped.contains(*name)).collect_vec();
        let before =
            answers.iter().map(|(name, answer)| (name.as_str(), answer.content_hash)).collect_vec();
        let after = record.cases.iter().map(|case| (&*case.name, case.source_hash)).collect_vec();
        let (mut partners, mut unmatched) = (vec![None; after.len()], Vec::new());
        for (answer, place) in answers.into_iter().zip(match_cases(&before, &after, true)) {
            match place {
                Some(place) => partners[place] = Some(answer),
                None => unmatched.push(answer.0),
            }
        }
        let is_whole = covers_all_data(&record.header);
        let pairs =
            || izip!(&record.cases, &partners).filter_map(|(case, it)| Some((case, (*it)?.1)));
        let is_same_model = run.facts.model_sha256 == now.model_sha256;
        let is_stale = record.header.has_stored_scores()
            && (!is_same_model
                || pairs().any(|(case, answer)| case.input_hash != answer.input_hash))
            && pairs().all(|(case, answer)| answer.has_scores_of(case));
        let is_rescored = |(case, answer): &(&Case, &Answer)| {
            is_same_model && case.input_hash == answer.input_hash && !answer.has_scores_of(case)
        };
        let mut changes = Self {
            shared: partners.iter().flatten().count(),
            missing: unmatched.into_iter().filter(|_| is_whole).cloned().collect(),
            is_stale,
            rescored: pairs().filter(is_rescored).count(),
            ..Self::default()
        };
        let describe = |prediction: &_| record.header.classes.describe_prediction(prediction);
        for (case, partner) in record.cases.iter().zip(&partners) {
            let name = case.name.clone();
            let Some((old_name, answer)) = *partner else {
                changes.added.push(name);
                continue;
            };
            if *old_name != name {
                changes.renamed.push(format!("{old_name} is now {name}"));
            }
            let predicted = case.predicted();
            if predicted.as_ref() != Some(&answer.prediction) {
                let cause = Cause::of(case, answer, record, &run.facts, now);
                *changes.causes.entry(cause).or_default() += 1;
                let after = predicted.as_ref().map_or("not finite".into(), describe);
                let before = describe(&answer.prediction);
                changes.changed.push(format!("{name}: {before} becomes {after}"));
            } else if case.source_hash != answer.content_hash {
                changes.edited.push(name);
            }
        }
        // Another list of classes gives the accepted indices no meaning.
        let is_comparable = run.facts.classes == now.classes;
        for (case, partner) in record.cases.iter_mut().zip(partners) {
            case.accepted = partner.filter(|_| is_comparable).map(|(_, answer)| {
                let scores = answer.scores.iter().map(|(&class, &score)| (class, score)).collect();
                Box::new(Accepted { predicted: answer.prediction.clone(), scores })
            });
        }
        changes
    }

    /// The verdict.
    pub fn check(&self) -> Check {
        let (changed, shared) = (self.changed.len(), self.shared);
        let mut message = match shared {
            0 => "no case that ran is in the baseline".into(),
            _ if self.is_stale => "the model or its inputs changed, and the stored scores are still those of the baseline: run the device again".into(),
            _ => format!("{changed} of {shared} predictions differ from the baseline"),
        };
        if let Some(first) = self.changed.first() {
            let because = |(cause, count)| match self.causes.len() {
                1 => format!("{cause}"),
                _ => format!("{cause} for {count}"),
            };
            let causes = self.causes.iter().map(because).join(" and ");
            message += &format!(" because {causes}, first {first}");
        }
        for (what, list) in self.other_lists().into_iter().filter(|(_, list)| !list.is_empty()) {
            let more = if list.len() > MAX_NAMED { ", ..." } else { "" };
            let named = list.iter().take(MAX_NAMED).join(", ");
            message += &format!("; {} {what} ({named}{more})", list.len());
        }
        let faults = changed + self.missing.len();
        Check::new(GATE, shared > 0 && faults == 0 && !self.is_stale, message)
            .with_numbers(faults as f64, 0.0)
    }

    /// What accepting the run does: a line of counts, and then a line a case.
    pub fn lines(&self) -> Vec<String> {
        let lists = self.other_lists().into_iter().filter(|(_, list)| !list.is_empty());
        let counts = lists.clone().map(|(what, list)| format!(", {} {what}", list.len())).join("");
        // A first baseline would list every case.
        let listed = lists.filter(|_| self.shared > 0);
        let others =
            listed.flat_map(|(what, list)| list.iter().map(move |case| format!("{what}: {case}")));
        let heading = format!("{} predictions changed{counts}", self.changed.len());
        [heading].into_iter().chain(self.changed.clone()).chain(others).collect()
    }

    /// Whether both hold the same cases, with the same predictions.
    pub fn is_empty(&self) -> bool {
        self.changed.is_empty() && self.other_lists().iter().all(|(_, list)| list.is_empty())
    }

    fn other_lists(&self) -> [(&'static str, &[String]); 4] {
        [
            ("missing", &self.missing),
            ("added", &self.added),
            ("renamed", &self.renamed),
            ("edited", &self.edited),
        ]
    }
}
