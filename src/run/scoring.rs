//! Takes one case from its input to its result.

use anyhow::{Context, Result, ensure};

use crate::record::{Case, Fault, Hash, OutputKind, Score};
use crate::resolve::Setup;
use crate::target::runtime::{Inference, Session};
use crate::tensor::Tensor;

/// A case that is ready to run.
pub struct Prepared {
    pub id: usize,
    pub frames: Vec<Vec<Tensor>>,
    source_hash: Hash,
    pub(super) input_hash: Hash,
}

/// A case that ran.
pub struct Scored {
    pub case: Case,
    /// As the model wrote them.
    pub bytes: Vec<u8>,
    pub dequantized: Vec<f32>,
}

impl Setup {
    /// Reads case `id`. An error is the case's own, and may be skipped.
    pub fn read(&self, id: usize) -> Result<Prepared> {
        let (input, source_hash) = self.feed.read(self.item(id))?;
        self.prepared(id, input, source_hash)
    }

    pub fn prepared(&self, id: usize, input: Vec<u8>, source_hash: u64) -> Result<Prepared> {
        let (source_hash, input_hash) = (Hash(source_hash), Hash::of(&input));
        Ok(Prepared { id, source_hash, input_hash, frames: self.frames(input)? })
    }

    pub fn run_case(&self, session: &mut dyn Session, case: &Prepared) -> Result<Scored> {
        self.score(case, self.infer(session, case.id, &case.frames)?)
    }

    pub(super) fn score(&self, prepared: &Prepared, inference: Inference) -> Result<Scored> {
        let Inference { outputs, time } = inference;
        let &Prepared { id, source_hash, input_hash, .. } = prepared;
        let classifier = self.classifier();
        let info = classifier.info();
        let scores = classifier.scores(&outputs.output, self.scoring.options.score_kind);
        ensure!(
            scores.len() == classifier.classes.count(),
            "the model gave an output of shape {:?}, and not {:?}",
            outputs.output.shape,
            info.output.shape
        );
        let bytes = outputs.output.bytes()[..outputs.output.bytes().len() / info.batch].to_vec();
        let time_ms = time.as_nanos() as f64 / 1e6 / info.batch as f64;
        let output_hash = Hash::of(&bytes);
        let mut case = Case { source_hash, input_hash, output_hash, time_ms, ..self.case(id) };
        let named = outputs.labels.and_then(|labels| labels.first().copied());
        self.keep_scores(&mut case, &scores, named)?;
        if let Some(expected) = self.subject.expected_output(self.item(id))? {
            let values = classifier.values(&outputs.output);
            hold_to(&mut case, &values, &expected, classifier.facts.step());
        }
        Ok(Scored { case, bytes, dequantized: scores })
    }

    /// Case `id` with its ground truth, and no result yet.
    fn case(&self, id: usize) -> Case {
        let item = self.item(id);
        let label = self.subject.labels.as_ref().map(|labels| labels[item]);
        let (label, labels) = match self.scoring.options.multi_label {
            true => {
                let set = self.subject.label_sets.as_ref().map(|sets| sets[item].clone());
                (None, set.or(label.map(|label| vec![label])))
            }
            false => (label, None),
        };
        Case { id, name: self.name(id), label, labels, ..Case::default() }
    }

    /// `named` is the class that the model's label output gives beside its scores.
    fn keep_scores(&self, case: &mut Case, scores: &[f32], named: Option<usize>) -> Result<()> {
        let scoring = &self.scoring;
        if scoring.output == OutputKind::Label {
            let class = scores.iter().position(|&score| score > 0.0).with_context(|| {
                let (Case { id, name, .. }, count) = (&case, scores.len());
                format!("the model's label for case {id} ({name}) is none of its {count} classes")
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
