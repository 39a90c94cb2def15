//! The gates on one model's figures against the ground truth.

use std::collections::BTreeMap;
use std::str::FromStr;

use anyhow::{Result, ensure};
use boardcheck_settings::{MIN_AUC, MIN_BALANCED_ACCURACY, MIN_RECALL, MIN_TOP_K, Setting};
use itertools::Itertools;
use serde::{Deserialize, Serialize};

use super::verdicts::{Gates, Sample, unjudged, worst_of};
use crate::metrics::{ClassCounts, Estimate};
use crate::record::{Case, Check, Detection, Header, OutputKind, Record, TOP};
use crate::values::fraction;

/// What a model must score. In a comparison, that model is B.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, clap::Args)]
#[serde(default)]
#[command(next_help_heading = "Checks")]
pub struct QualityGates {
    /// Fail below this top-1 accuracy, such as 0.85 or 85%
    #[arg(long, value_name = "FRACTION", value_parser = fraction)]
    pub min_accuracy: Option<f64>,
    /// Fail if less than this share of a class's cases is found. CLASS is a name or an index;
    /// without it, every class is judged. Repeatable
    #[arg(long, value_name = "[CLASS=]FRACTION")]
    pub min_recall: Vec<ClassLimit>,
    /// Fail if less than this share of a class's predictions is right. Repeatable
    #[arg(long, value_name = "[CLASS=]FRACTION")]
    pub min_precision: Vec<ClassLimit>,
    /// Fail below this mean of the classes' recalls
    #[arg(long, value_name = "FRACTION", value_parser = fraction)]
    pub min_balanced_accuracy: Option<f64>,
    /// Fail below this area under the ROC curve, for two classes or several labels
    #[arg(long, value_name = "FRACTION", value_parser = fraction)]
    pub min_auc: Option<f64>,
    /// Fail if the label is among the K best classes for less than this share. Repeatable
    #[arg(long, value_name = "K=FRACTION")]
    pub min_top_k: Vec<TopLimit>,
}

/// A limit for one class, or for each.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct ClassLimit {
    pub class: Option<String>,
    pub limit: f64,
}

impl FromStr for ClassLimit {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let (class, limit) = text.rsplit_once('=').unzip();
        let limit = fraction(limit.unwrap_or(text))
            .map_err(|error| format!("{error}, alone or behind a class, as in defect=0.9"))?;
        Ok(Self { class: class.map(|class| class.trim().into()), limit })
    }
}

/// A limit on top-k accuracy.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct TopLimit {
    pub k: usize,
    pub limit: f64,
}

impl FromStr for TopLimit {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let parsed = text.split_once('=').and_then(|(k, limit)| {
            Some(Self {
                k: k.trim().parse().ok().filter(|&k| k > 0)?,
                limit: fraction(limit).ok()?,
            })
        });
        parsed.ok_or("give a number of classes and a fraction from 0 to 1, such as 5=0.99")
    }
}

impl Gates for QualityGates {}

impl QualityGates {
    /// The flag of a gate that is set. Each needs ground truth.
    pub(super) fn first_flag(&self) -> Option<String> {
        self.settings().given().next().map(|(name, _)| Setting::named(name).to_string())
    }

    /// Refuses gates that do not fit the model's output.
    pub(super) fn check_fits(&self, header: &Header) -> Result<()> {
        let limits = self.min_recall.iter().chain(&self.min_precision);
        for class in limits.filter_map(|limit| limit.class.as_ref()) {
            header.classes.find(class)?;
        }
        if self.min_auc.is_some() {
            ensure!(
                header.scoring.output != OutputKind::Label,
                "{MIN_AUC} needs scores, and the model gives only a label: gate on {MIN_RECALL}"
            );
            ensure!(
                header.classes.count == 2 || header.scoring.options.multi_label,
                "{MIN_AUC} is for two classes or for multi-label data, and the model chooses one \
                 of {} classes: gate on {MIN_BALANCED_ACCURACY}",
                header.classes.count
            );
        }
        ensure!(
            header.ranks_classes() || self.min_top_k.iter().all(|top| top.k == 1),
            "{MIN_TOP_K} needs a score for each class and one label a case: gate on {MIN_RECALL}"
        );
        Ok(())
    }

    pub(super) fn judge(&self, record: &Record, sample: Sample) -> Vec<Check> {
        let accuracy = self.min_accuracy.map(|limit| ("min-accuracy", TopLimit { k: 1, limit }));
        let tops = accuracy.into_iter().chain(self.min_top_k.iter().map(|&top| ("min-top-k", top)));
        let mut checks = tops.map(|(name, top)| top.judge(name, record, sample)).collect_vec();
        if self.first_flag().is_none() {
            return checks;
        }

        let classes = ClassGates { record, sample, counts: record.class_counts() };
        let recalls = self.min_recall.iter().map(|limit| classes.judge(limit, Figure::Recall));
        let precisions =
            self.min_precision.iter().map(|limit| classes.judge(limit, Figure::Precision));
        let others = (recalls.chain(precisions).flatten())
            .chain(self.min_balanced_accuracy.map(|limit| classes.balanced_accuracy(limit)))
            .chain(self.min_auc.map(|limit| classes.auc(limit)));
        checks.extend(others.map(|check| sample.unless_skipped(check)));
        checks
    }
}

impl TopLimit {
    fn judge(self, name: &str, record: &Record, sample: Sample) -> Check {
        let Self { k, limit } = self;
        let classes = record.header.candidates().len();
        if k > 1 && k >= classes {
            let reason = format!("the best {k} of {classes} classes always hold the label");
            return unjudged(name, limit, &format!("{reason}, so this gate cannot fail"));
        }
        let lacks_rank = |case: &Case| {
            !case.top5.is_empty() && case.label_rank.is_none() && !case.is_in_top(TOP)
        };
        if k > TOP && record.cases.iter().any(lacks_rank) {
            return unjudged(
                name,
                limit,
                "the record keeps only the top five: run the model again",
            );
        }
        let (hits, trials) = (record.correct(k).unwrap_or(0), record.cases.len() + sample.misses());
        let words = [&*record.header.accuracy_name(k), &format!(" ({hits} of {trials})")];
        sample.noting_misses(sample.at_least(name, words, &Estimate::Share { hits, trials }, limit))
    }
}

#[derive(Clone, Copy, PartialEq, strum::Display)]
#[strum(serialize_all = "lowercase")]
enum Figure {
    Recall,
    Precision,
}

/// Judges the figures that go by class.
struct ClassGates<'a> {
    record: &'a Record,
    sample: Sample,
    counts: BTreeMap<usize, ClassCounts>,
}

impl ClassGates<'_> {
    fn judge(&self, limit: &ClassLimit, figure: Figure) -> Option<Check> {
        let header = &self.record.header;
        let Some(class) = &limit.class else {
            // Classes before the label offset are background, which no label can name.
            let first = usize::try_from(header.settings.label_offset).unwrap_or(0);
            let is_judged = |class: &usize| *class >= first || self.of(*class).labelled > 0;
            let classes = header.candidates().into_iter().filter(is_judged);
            return worst_of(classes.map(|class| self.share(figure, class, limit.limit)).collect());
        };
        Some(match header.classes.find(class) {
            Ok(class) => self.share(figure, class, limit.limit),
            Err(error) => unjudged("class", limit.limit, &error.to_string()),
        })
    }

    fn of(&self, class: usize) -> ClassCounts {
        self.counts.get(&class).copied().unwrap_or_default()
    }

    fn share(&self, figure: Figure, class: usize, limit: f64) -> Check {
        let ClassCounts { labelled, predicted, correct, .. } = self.of(class);
        let name = format!("min-{figure}");
        let subject = format!("{figure} of class {}", self.record.header.classes.describe(class));
        let obstacle = match figure {
            _ if labelled == 0 => "the data has no case of it",
            Figure::Precision if predicted == 0 => "it is never predicted",
            Figure::Precision if labelled == self.record.cases.len() => {
                "no case is of another class"
            }
            _ => {
                let trials = if figure == Figure::Recall { labelled } else { predicted };
                let words = [&*format!("{subject}:"), &format!(" ({correct} of {trials})")];
                let estimate = Estimate::Share { hits: correct, trials };
                return self.sample.at_least(&name, words, &estimate, limit);
            }
        };
        unjudged(&name, limit, &format!("{subject} cannot be judged: {obstacle}"))
    }

    fn balanced_accuracy(&self, limit: f64) -> Check {
        let is_mixed = !self.record.cases.iter().map(|case| case.truth()).all_equal();
        let estimate = self.record.balanced_accuracy().filter(|_| is_mixed);
        self.mean("min-balanced-accuracy", "balanced accuracy", estimate, limit)
    }

    fn auc(&self, limit: f64) -> Check {
        let scale = self.record.scale();
        let (all, detected) = (self.record.detection(&scale), self.record.detected_classes(&scale));
        let estimate = Detection::mean_auc(all.iter().filter(|one| detected.contains(&one.class)));
        self.mean("min-auc", "ROC AUC", estimate, limit)
    }

    /// There is no `estimate` without two classes.
    fn mean(&self, name: &str, figure: &str, estimate: Option<Estimate>, limit: f64) -> Check {
        let reason = format!("{figure} cannot be judged: all cases have one class");
        let Some(estimate) = estimate else { return unjudged(name, limit, &reason) };
        self.sample.at_least(name, [figure, ""], &estimate, limit)
    }
}
