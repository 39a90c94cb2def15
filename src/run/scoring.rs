//! Turns a batch's output into each case's result.

use std::time::Duration;

use anyhow::{Context, Result, ensure};
use itertools::Itertools;

use super::Setup;
use crate::engine::Outputs;
use crate::record::{Case, Fault, Hash, OutputKind, Score};

/// A case in a batch.
pub struct Row {
    pub id: usize,
    pub position: usize,
    pub source_hash: Hash,
    pub input_hash: Hash,
}

/// A case that ran.
pub struct Scored {
    pub case: Case,
    /// As the model wrote them.
    pub bytes: Vec<u8>,
    pub dequantized: Vec<f32>,
}

impl Setup {
    /// Completes how scores are read, from what the ground truth is like.
    pub(super) fn fit_scoring(&mut self) -> Result<()> {
        let scoring = &mut self.classifier.scoring;
        scoring.options.multi_label |= self.label_sets.is_some();
        ensure!(
            !scoring.options.multi_label || scoring.output != OutputKind::Label,
            "the cases have several labels, and the model gives one: choose an output with scores by --output-name"
        );
        if scoring.options.present_classes_only {
            let labels = self.labels.as_ref().filter(|_| !scoring.options.multi_label).context(
                "--present-classes-only needs one label for each case: give --labels FILE, or \
                 leave it out",
            )?;
            let present = labels.iter().copied().unique().sorted().collect_vec();
            ensure!(
                present.len() > 1,
                "--present-classes-only would leave one class, which is always right: leave it out"
            );
            scoring.among = Some(present);
        }
        Ok(())
    }

    /// Scores those of `rows` that could be read. `time` is each one's share of the inference.
    pub(super) fn score(
        &self,
        rows: Vec<Result<Row>>,
        outputs: &Outputs,
        time: Duration,
    ) -> Result<Vec<Result<Scored>>> {
        let info = self.classifier.info();
        let classes = self.classifier.classes.count();
        let all_scores = self.classifier.scores(&outputs.output);
        ensure!(
            all_scores.len() == classes * info.batch,
            "the model gave an output of shape {:?}, and not {:?}",
            outputs.output.shape,
            info.output.shape
        );
        let row_bytes = outputs.output.bytes().len() / info.batch;
        let score_row = |Row { id, position, source_hash, input_hash }| {
            let scores = &all_scores[position * classes..][..classes];
            let bytes = &outputs.output.bytes()[position * row_bytes..][..row_bytes];
            let named = outputs.labels.as_ref().and_then(|labels| labels.get(position).copied());
            let mut case = Case {
                source_hash,
                input_hash,
                output_hash: Hash::of(bytes),
                time_ms: time.as_nanos() as f64 / 1e6,
                ..self.case(id)
            };
            self.keep_scores(&mut case, scores, named)?;
            if let Some(expected) = self.expected_output(self.item(id))? {
                let values = outputs.output.dequantized(info.output.quantization);
                let step = info.output.quantization.map_or(0.0, |output| output.scale);
                hold_to(&mut case, &values[position * expected.len()..], &expected, step);
            }
            Ok(Scored { case, bytes: bytes.to_vec(), dequantized: scores.to_vec() })
        };
        // The outer error ends the run, and the inner one may be skipped.
        let outcome = |row: Result<Row>| {
            row.map_or_else(|error| Ok(Err(error)), |row| score_row(row).map(Ok))
        };
        rows.into_iter().map(outcome).collect()
    }

    /// Case `id` with its ground truth, and no result yet.
    fn case(&self, id: usize) -> Case {
        let item = self.item(id);
        let label = self.labels.as_ref().map(|labels| labels[item]);
        let (label, labels) = match self.classifier.scoring.options.multi_label {
            true => {
                let set = self.label_sets.as_ref().map(|sets| sets[item].clone());
                (None, set.or(label.map(|label| vec![label])))
            }
            false => (label, None),
        };
        Case { id, name: self.dataset.name(item), label, labels, ..Case::default() }
    }

    /// `named` is the class that the model's label output gives beside its scores.
    fn keep_scores(&self, case: &mut Case, scores: &[f32], named: Option<usize>) -> Result<()> {
        let scoring = &self.classifier.scoring;
        if scoring.output == OutputKind::Label {
            let class = scores.iter().position(|&score| score > 0.0).with_context(|| {
                format!(
                    "the model's label for case {} ({}) is none of its {} classes",
                    case.id,
                    case.name,
                    scores.len()
                )
            })?;
            case.top5 = vec![Score { class, score: 1.0 }];
            return Ok(());
        }
        scoring.keep(case, scores);
        // A model may break a tie its own way.
        let is_beaten = |&class: &usize| {
            scores.get(class).is_none_or(|own| scores.iter().any(|score| score > own))
        };
        case.fault = case.fault.or(named.filter(is_beaten).map(Fault::LabelOutput));
        Ok(())
    }
}

/// Notes in `case` how far its output `values` lie from the `expected` ones.
fn hold_to(case: &mut Case, values: &[f32], expected: &[f32], step: f32) {
    // The relative part is that of ONNX's own test runner. The absolute part is for values near
    // zero, whose error comes from the larger terms that cancel in them.
    const RELATIVE: f32 = 1e-3;
    const ABSOLUTE: f32 = 1e-4;
    let errors = || values.iter().zip(expected).map(|(value, want)| ((value - want).abs(), want));
    let is_close = errors().all(|(error, want)| {
        error.is_finite() && error <= (ABSOLUTE + RELATIVE * want.abs()).max(1.5 * step)
    });
    // JSON has no NaN or infinity.
    case.output_error = Some(errors().map(|(error, _)| error.min(f32::MAX)).fold(0.0, f32::max));
    case.fault = case.fault.or((!is_close).then_some(Fault::UnexpectedOutput));
}
