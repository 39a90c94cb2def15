//! The gates on one model's figures against the ground truth.

use std::collections::BTreeMap;
use std::str::FromStr;

use anyhow::{Result, ensure};
use itertools::Itertools;
use serde::{Deserialize, Serialize};

use super::skipped::Skips;
use super::verdicts::{Gates, Sample, unjudged, worst_of};
use crate::metrics::{ClassCounts, Estimate};
use crate::record::{Check, Detection, Header, OutputKind, Record, TOP};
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
        self.settings().given().next().map(|(name, _)| format!("--{}", name.replace('_', "-")))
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
                "--min-auc needs scores, and the model gives only a label: gate on --min-recall"
            );
            ensure!(
                header.classes.count == 2 || header.scoring.options.multi_label,
                "--min-auc is for two classes or for multi-label data, and the model chooses one \
                 of {} classes: gate on --min-balanced-accuracy",
                header.classes.count
            );
        }
        ensure!(
            header.ranks_classes() || self.min_top_k.iter().all(|top| top.k == 1),
            "--min-top-k needs a score for each class and one label a case: gate on --min-recall"
        );
        Ok(())
    }

    pub(super) fn judge(&self, record: &Record, sample: Sample, skips: Skips) -> Vec<Check> {
        let accuracy = self.min_accuracy.map(|limit| ("min-accuracy", TopLimit { k: 1, limit }));
        let tops = accuracy.into_iter().chain(self.min_top_k.iter().map(|&top| ("min-top-k", top)));
        let mut checks =
            tops.map(|(name, top)| top.judge(name, record, sample, skips)).collect_vec();
        if self.first_flag().is_none() {
            return checks;
        }

        let classes = ClassGates { record, sample, counts: record.class_counts() };
        let recalls = self.min_recall.iter().map(|limit| classes.judge(limit, ClassGates::recall));
        let precisions =
            self.min_precision.iter().map(|limit| classes.judge(limit, ClassGates::precision));
        let others = (recalls.chain(precisions).flatten())
            .chain(self.min_balanced_accuracy.map(|limit| classes.balanced_accuracy(limit)))
            .chain(self.min_auc.map(|limit| classes.auc(limit)));
        checks.extend(others.map(|check| skips.missing_from(check)));
        checks
    }
}

impl TopLimit {
    fn judge(self, name: &str, record: &Record, sample: Sample, skips: Skips) -> Check {
        let Self { k, limit } = self;
        let classes = record.header.candidates().len();
        if k > 1 && k >= classes {
            let reason = format!("the best {k} of {classes} classes always hold the label");
            return unjudged(name, limit, &format!("{reason}, so this gate cannot fail"));
        }
        let lacks_rank = record
            .cases
            .iter()
            .any(|case| !case.top5.is_empty() && case.label_rank.is_none() && !case.is_in_top(TOP));
        if k > TOP && lacks_rank {
            return unjudged(
                name,
                limit,
                "the record keeps only the top five: run the model again",
            );
        }
        let (hits, trials) = (record.correct(k).unwrap_or(0), record.cases.len() + skips.counted());
        let words = [&*record.header.accuracy_name(k), &format!(" ({hits} of {trials})")];
        skips.included_in(sample.at_least(name, words, &Estimate::Share { hits, trials }, limit))
    }
}

/// Judges the figures that go by class.
struct ClassGates<'a> {
    record: &'a Record,
    sample: Sample,
    counts: BTreeMap<usize, ClassCounts>,
}

impl ClassGates<'_> {
    fn judge(&self, limit: &ClassLimit, gate: fn(&Self, usize, f64) -> Check) -> Option<Check> {
        let header = &self.record.header;
        let Some(class) = &limit.class else {
            // Classes before the label offset are background, which no label can name.
            let first = usize::try_from(header.settings.label_offset).unwrap_or(0);
            let is_judged = |class: &usize| *class >= first || self.of(*class).labelled > 0;
            let classes = header.candidates().into_iter().filter(is_judged);
            return worst_of(classes.map(|class| gate(self, class, limit.limit)).collect());
        };
        Some(match header.classes.find(class) {
            Ok(class) => gate(self, class, limit.limit),
            Err(error) => unjudged("class", limit.limit, &error.to_string()),
        })
    }

    fn of(&self, class: usize) -> ClassCounts {
        self.counts.get(&class).copied().unwrap_or_default()
    }

    fn recall(&self, class: usize, limit: f64) -> Check {
        self.share("recall", class, self.of(class).labelled, limit, None)
    }

    fn precision(&self, class: usize, limit: f64) -> Check {
        let ClassCounts { labelled, predicted, .. } = self.of(class);
        let obstacle = match predicted {
            0 => Some("it is never predicted"),
            _ => (labelled == self.record.cases.len()).then_some("no case is of another class"),
        };
        self.share("precision", class, predicted, limit, obstacle)
    }

    fn share(
        &self,
        figure: &str,
        class: usize,
        trials: usize,
        limit: f64,
        obstacle: Option<&str>,
    ) -> Check {
        let (name, ClassCounts { labelled, correct, .. }) =
            (format!("min-{figure}"), self.of(class));
        let figure = format!("{figure} of class {}", self.record.header.classes.describe(class));
        match (labelled == 0).then_some("the data has no case of it").or(obstacle) {
            Some(reason) => unjudged(&name, limit, &format!("{figure} cannot be judged: {reason}")),
            None => {
                let words = [&*format!("{figure}:"), &format!(" ({correct} of {trials})")];
                self.sample.at_least(
                    &name,
                    words,
                    &Estimate::Share { hits: correct, trials },
                    limit,
                )
            }
        }
    }

    fn balanced_accuracy(&self, limit: f64) -> Check {
        let is_mixed = !self.record.cases.iter().map(|case| case.truth()).all_equal();
        let estimate = self.record.balanced_accuracy().filter(|_| is_mixed);
        self.needing_two_classes("min-balanced-accuracy", "balanced accuracy", estimate, limit)
    }

    fn auc(&self, limit: f64) -> Check {
        let scale = self.record.scale();
        let (all, detected) = (self.record.detection(&scale), self.record.detected_classes(&scale));
        let estimate = Detection::mean_auc(all.iter().filter(|one| detected.contains(&one.class)));
        self.needing_two_classes("min-auc", "ROC AUC", estimate, limit)
    }

    fn needing_two_classes(
        &self,
        name: &str,
        figure: &str,
        estimate: Option<Estimate>,
        limit: f64,
    ) -> Check {
        match estimate {
            Some(estimate) => self.sample.at_least(name, [figure, ""], &estimate, limit),
            None => unjudged(
                name,
                limit,
                &format!("{figure} cannot be judged: all cases have one class"),
            ),
        }
    }
}
