//! Tries the model on a table under other readings of its columns. That never chooses another.

use anyhow::{Context, Result, bail, ensure};
use itertools::Itertools;

use super::{Classifier, Setup};
use crate::dataset::{DataKind, ModelNeeds};
use crate::metrics::{mcnemar_p, top_classes};
use crate::sample::Sample;
use crate::tensor::{Tensor, Values};
use crate::text::text_for;

const TRIED_ROWS: usize = 128;
/// Up to so many features every order is tried, and up to so many every swap of two.
const PERMUTED: usize = 5;
const SWAPPED: usize = 20;
/// That any of the orders gains as much must be this unlikely by chance.
const CLEAR: f64 = 0.001;

fn holds_text(sample: &Sample) -> bool {
    let is_text = |tensor: &Tensor| match &tensor.values {
        Values::Int64(numbers) => numbers.iter().all(|&number| text_for(number).is_some()),
        _ => false,
    };
    match sample {
        Sample::Row(row) => is_text(row),
        Sample::Named(inputs) => inputs.iter().any(|(_, tensor)| is_text(tensor)),
        Sample::Image(_) => false,
    }
}

impl Setup {
    pub(super) fn check_columns(&self) -> Result<()> {
        let dataset = &self.feed.dataset;
        if let Some(name) = self.classifier().info().metadata.text_inputs.first() {
            let has_text = holds_text(&dataset.sample(0)?.0);
            ensure!(has_text, "the input '{name}' takes text: give the data as a CSV file");
        }
        let is_unordered = dataset.kind() == DataKind::Table
            && ModelNeeds::of(self.classifier().info()).columns().is_none()
            && (2..=SWAPPED).contains(&dataset.needs().features());
        let labels = self.subject.labels.as_ref().filter(|_| is_unordered);
        if labels.is_none() && dataset.rivals().is_none() {
            return Ok(());
        }
        let (plan, spec) = (&self.plan, &self.plan.spec.model);
        let engine = super::load_on_engine(spec, None).and_then(|(model, file)| {
            Classifier::configured(model, &file, spec, self.classifier().config.clone()).ok()
        });
        let mut session = engine.as_ref().and_then(|engine| engine.model.session().ok());
        let mut best_output = |case: &Sample| {
            let engine = engine.as_ref()?;
            let frames = self.frames(self.feed.preprocessor.prepare(case).ok()?).ok()?;
            let output = engine.infer(&mut **session.as_mut()?, &frames).ok()?.outputs.output;
            top_classes(&engine.scores(&output, self.scoring.options.score_kind), 1).pop()
        };
        let cannot_read = || format!("cannot read {}", plan.spec.data.path.display());
        if let Some(rivals) = dataset.rivals() {
            let classes = &engine.as_ref().unwrap_or(self.classifier()).classes;
            let class = |best| spec.classes.class_order.as_ref().map_or(best, |order| order[best]);
            let predict = |case: &Sample| best_output(case).map(class);
            rivals.rule_out(classes, spec.classes.offset(), predict).with_context(cannot_read)?;
        }
        labels
            .map_or(Ok(()), |labels| self.check_order(labels, best_output))
            .with_context(cannot_read)
    }

    /// Refuses features that the model does not name, if another order clearly halves its errors.
    fn check_order(
        &self,
        labels: &[usize],
        mut predict: impl FnMut(&Sample) -> Option<usize>,
    ) -> Result<()> {
        let (dataset, width) = (&self.feed.dataset, self.feed.dataset.needs().features());
        let row = |id| match dataset.sample(id).ok()?.0 {
            Sample::Row(Tensor { values: Values::Float64(row), .. }) if row.len() == width => {
                Some((row, labels[id]))
            }
            _ => None,
        };
        let rows = (0..labels.len()).step_by(labels.len().div_ceil(TRIED_ROWS)).filter_map(row);
        let mut predict_in = |row: &[f64], order: &[usize]| {
            let values = Values::Float64(order.iter().map(|&at| row[at]).collect());
            predict(&Sample::Row(Tensor { shape: vec![width], values }))
        };
        let own = (0..width).collect_vec();
        let answers = rows.map(|(row, label)| (predict_in(&row, &own), (row, label))).collect_vec();
        // What the best renaming of the classes gets right. A gain up to that is no sign of the columns.
        let by_answer = answers.iter().map(|(answer, (_, label))| (answer, label)).into_group_map();
        let renamed: usize = by_answer
            .values()
            .filter_map(|labels| labels.iter().counts().into_values().max())
            .sum();
        let (right, wrong): (Vec<_>, Vec<_>) =
            answers.iter().partition(|(answer, (_, label))| *answer == Some(*label));
        let mut is_right = |(_, (row, label)): &(_, (Vec<f64>, usize)), order: &[usize]| {
            predict_in(row, order) == Some(*label)
        };
        let swapped = |[a, b]: [usize; 2]| {
            let mut order = own.clone();
            order.swap(a, b);
            order
        };
        let orders = match width {
            ..=PERMUTED => (0..width).permutations(width).collect_vec(),
            _ => (0..width).array_combinations().map(swapped).collect(),
        };
        let is_clear = |gained, lost| {
            gained >= lost + wrong.len().div_ceil(2)
                && mcnemar_p(gained, lost) * (orders.len() as f64) < CLEAR
        };
        let better = orders.iter().filter(|_| is_clear(wrong.len(), 0)).filter_map(|order| {
            let gained = wrong.iter().filter(|row| is_right(row, order)).count();
            is_clear(gained, 0).then_some(())?;
            let lost = right.iter().filter(|row| !is_right(row, order)).count();
            is_clear(gained, lost).then_some((right.len() + gained - lost, order))
        });
        let Some((hits, order)) = better.max().filter(|(hits, _)| *hits > renamed) else {
            return Ok(());
        };
        bail!(
            "the model gets {} of {} rows right with the features in the present order, and {hits} \
             with them in the order {}, as others may too: put the columns in the order of training, or name them in \
             the model's feature_names metadata",
            right.len(),
            right.len() + wrong.len(),
            order.iter().map(|at| at + 1).join(", ")
        )
    }
}
