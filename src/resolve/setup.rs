//! A plan with every choice made: all that is needed to run any of its cases.

use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result};

use super::{Classifier, Feed, Plan, Subject};
use crate::dataset::{DataKind, Dataset};
use crate::engine::Outputs;
use crate::paths::Paths;
use crate::record::Scoring;
use crate::sample::Sample;
use crate::target::runtime::{Inference, Session};
use crate::tensor::Tensor;

/// Threads share it.
pub struct Setup {
    pub plan: Plan,
    pub subject: Arc<Subject>,
    pub feed: Feed,
    /// The chosen cases, ascending.
    pub ids: Vec<usize>,
    pub scoring: Scoring,
    /// For a device's stored scores: each case that has a row, with that row, ascending.
    stored_rows: Vec<(usize, usize)>,
}

impl Setup {
    /// As [`Subject::open`].
    pub fn open(mut plan: Plan, dataset: Option<Arc<Dataset>>) -> Result<Self> {
        let subject = Subject::open(&mut plan, dataset)?;
        let setup = Self::new(plan, Arc::new(subject))?;
        setup.check_columns()?;
        Ok(setup)
    }

    pub fn new(plan: Plan, subject: Arc<Subject>) -> Result<Self> {
        let Subject { classifier, dataset, .. } = &*subject;
        let (options, info) = (&plan.spec.model.preprocess, classifier.info());
        let mut feed = Feed::fit(Arc::clone(dataset), options, &plan.evidence, info)?;
        feed.check_defaults()?;
        let ids = plan.selection().ids_in(dataset)?;
        let scores = classifier.model.stored_scores();
        let stored = scores.map(|scores| scores.cases(&ids, dataset.len(), &|id| dataset.name(id)));
        let mut stored_rows = Vec::from_iter(stored.transpose()?.into_iter().flatten().zip(0..));
        stored_rows.sort_unstable();
        let mut scoring = classifier.scoring.clone();
        let asked = &plan.spec.model.scoring;
        (scoring.options.score_kind, scoring.options.all_scores) =
            (asked.score_kind, asked.all_scores);
        let mut setup = Self { plan, subject, feed, ids, scoring, stored_rows };
        if !setup.plan.spec.cases.skip_unreadable {
            setup.check_conversion()?;
        }
        setup.scoring.options.score_kind = setup.score_kind()?;
        Ok(setup)
    }

    pub fn classifier(&self) -> &Classifier {
        &self.subject.classifier
    }

    /// The place in the data set of case `id`, which lies past its end only in a run that wraps.
    pub fn item(&self, id: usize) -> usize {
        id % self.feed.dataset.len()
    }

    pub fn name(&self, id: usize) -> String {
        self.feed.dataset.name(self.item(id))
    }

    /// The tensors of each inference for one case's `input`. A case never has neighbours, since the
    /// rows of a batch may affect each other: it fills every row itself.
    pub fn frames(&self, input: Vec<u8>) -> Result<Vec<Vec<Tensor>>> {
        self.feed.preprocessor.frames(&[input])
    }

    /// Runs case `id`, or looks up what a device gave for it.
    pub fn infer(
        &self,
        session: &mut dyn Session,
        id: usize,
        frames: &[Vec<Tensor>],
    ) -> Result<Inference> {
        let Some(scores) = self.classifier().model.stored_scores() else {
            return self.classifier().infer(session, frames).with_context(|| self.failure_on(id));
        };
        let row = self.stored_row(id).context("the device's scores do not cover the case")?;
        let output = scores.output([(row, 0)].into_iter())?;
        Ok(Inference { outputs: Outputs { output, labels: None }, time: Duration::ZERO })
    }

    pub fn failure_on(&self, id: usize) -> String {
        format!("the model failed on case {id} ({})", self.name(id))
    }

    pub(super) fn stored_row(&self, id: usize) -> Option<usize> {
        let place = |id| self.stored_rows.binary_search_by_key(&id, |&(case, _)| case).ok();
        Some(self.stored_rows[place(id).or_else(|| place(self.item(id)))?].1)
    }

    /// How many cases are in flight.
    pub fn jobs(&self) -> usize {
        let fitting =
            || self.classifier().jobs_for(&self.plan.load_options(), self.feed.case_bytes);
        if self.plan.extras.profile { 1 } else { self.plan.spec.cases.jobs.unwrap_or_else(fitting) }
    }

    /// What the user should hear about the model, the data and the preprocessing.
    pub fn notes(&self) -> Vec<String> {
        let mut notes = [
            &self.classifier().notes(self.scoring.options.score_kind),
            self.feed.dataset.notes(),
            self.feed.preprocessor.notes(),
        ]
        .concat();
        notes.extend(self.config_note().into_iter().chain(self.neighbours_note()));
        notes
    }

    /// Every file that was or will be read, and that no output may replace.
    pub fn input_files(&self) -> Vec<PathBuf> {
        let (classifier, spec) = (self.classifier(), &self.plan.spec);
        let mut files = self.feed.dataset.files();
        files.extend(classifier.files.iter().chain(&spec.model.classes.class_names).cloned());
        files
            .extend(classifier.model.stored_scores().into_iter().flat_map(|scores| scores.files()));
        files.extend(spec.gates.read_paths());
        files
    }

    /// Finds a value in the chosen rows that the input's type cannot hold, before any of them runs.
    fn check_conversion(&self) -> Result<()> {
        if self.feed.dataset.kind() != DataKind::Table {
            return Ok(());
        }
        let wanted = self.classifier().info().input().element_type;
        for item in self.ids.iter().map(|&id| self.item(id)) {
            match self.feed.dataset.sample(item)?.0 {
                Sample::Row(row) if row.element_type() == wanted => break,
                sample => self.feed.prepare(item, &sample)?,
            };
        }
        Ok(())
    }
}
