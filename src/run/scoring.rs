//! Turns a batch's output into each case's result.

use std::time::Duration;

use anyhow::{Result, ensure};

use super::Setup;
use crate::engine::Outputs;
use crate::metrics::top_classes;
use crate::record::{Case, Fault, Hash, Score, TOP};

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
            let (top5, fault) = rank(scores, named);
            let case = Case {
                id,
                name: self.dataset.name(self.item(id)),
                label: self.labels.as_ref().map(|labels| labels[self.item(id)]),
                expected: None,
                top5,
                fault,
                source_hash,
                input_hash,
                output_hash: Hash::of(bytes),
                time_ms: time.as_nanos() as f64 / 1e6,
            };
            Scored { case, bytes: bytes.to_vec(), dequantized: scores.to_vec() }
        };
        Ok(rows.into_iter().map(|row| row.map(score_row)).collect())
    }
}

/// The best classes, and what is wrong with `scores` or with the class that the model `named`.
fn rank(scores: &[f32], named: Option<usize>) -> (Vec<Score>, Option<Fault>) {
    if !scores.iter().all(|score| score.is_finite()) {
        return (Vec::new(), Some(Fault::NotFinite));
    }
    let top = top_classes(scores, TOP);
    // A model may break a tie its own way.
    let disagreeing = named.filter(|&class| scores.get(class) != Some(&scores[top[0]]));
    let top = top.iter().map(|&class| Score { class, score: scores[class] }).collect();
    (top, disagreeing.map(Fault::LabelOutput))
}
