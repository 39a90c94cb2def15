//! Has `verify` judge one built-in model, and sums up what it found.

use anyhow::{Context, Result};

use super::QualifySpec;
use super::variants::Variant;
use crate::interrupt::Declined;
use crate::jobs::verify::{Progress, unless_own, verify_file};
use crate::model::ModelFile;
use crate::record::qualification::{Grade, ModelResult, Precision};
use crate::record::verification::{Device, Reproducer, Verdict, Verification};
use crate::target::runtime::{self, LoadOptions, Model, RuntimeFacts, WorkerFault};

#[derive(Clone)]
pub struct Tried {
    pub variant: Variant,
    pub result: ModelResult,
    pub runtime: Option<RuntimeFacts>,
    pub reproducer: Option<Reproducer>,
}

pub fn run(job: &QualifySpec, variant: Variant, progress: Progress) -> Result<Tried> {
    let Variant { format, op, precision, .. } = variant;
    let file = variant.file(job.options.seed);
    let file = file.with_context(|| format!("cannot make a model of {precision} {}", op.kind))?;
    let result = ModelResult {
        format,
        kind: op.kind.into(),
        precision,
        variant: variant.settings().map(|(name, value)| (name.into(), value.into())).collect(),
        outcome: Grade::NotJudged,
        ran_on: None,
        errors: None,
        message: None,
    };
    progress(0, 1)?;
    let (outcome, error) = match unless_own(run_once(job, &file))? {
        // Some runtimes, such as TFLite Micro, look at the types only when they run an operator.
        Err(error) if error.is::<Declined>() => (Grade::Refused, error),
        _ => {
            // The quantizers at the edges of such a model have rows of their own.
            let chosen = Vec::from_iter((precision == Precision::Uint16).then(|| op.kind.into()));
            match unless_own(verify_file(&job.for_model(chosen), &file, true, progress))? {
                Ok(found) => {
                    let result = summed_up(&found, result);
                    let reproducer = found.reproducers.into_iter().next();
                    return Ok(Tried { variant, result, runtime: found.backend, reproducer });
                }
                Err(error) if error.is::<WorkerFault>() => (Grade::Faulty, error),
                Err(error) => (Grade::NotJudged, error),
            }
        }
    };
    let result = ModelResult { outcome, message: Some(format!("{error:#}")), ..result };
    Ok(Tried { variant, result, runtime: None, reproducer: None })
}

pub fn load(job: &QualifySpec, file: &ModelFile) -> Result<Model> {
    runtime::load(file, &LoadOptions { allow_fallback: true, ..job.load.options() })
}

/// On zeros, for which every built-in model has a result.
fn run_once(job: &QualifySpec, file: &ModelFile) -> Result<()> {
    let model = load(job, file)?;
    model.session()?.infer(&model.info().zeros()?).map(drop)
}

fn summed_up(found: &Verification, result: ModelResult) -> ModelResult {
    let rows = &found.operators;
    let finding = found.faults.iter().chain(&found.imprecise).next();
    // An ONNX model may have nodes that only serve the one that it is about.
    let row = rows.iter().find(|row| match finding {
        Some(finding) => row.operator == finding.operator,
        None => row.kind.starts_with(&result.kind),
    });
    let (ran_on, errors) = row.map_or((None, None), |row| (row.ran_on, row.errors));
    let outcome = match found.verdict {
        Verdict::Fault | Verdict::NotRepeatable => Grade::Faulty,
        Verdict::NotJudged if found.refusal.is_some() || rows.iter().any(|row| row.is_refused) => {
            Grade::Refused
        }
        Verdict::NotJudged => Grade::NotJudged,
        _ if ran_on == Some(Device::Cpu) => Grade::Cpu,
        Verdict::Imprecise => Grade::Imprecise,
        Verdict::Exact | Verdict::Rounding => Grade::Right,
    };
    let mut messages = (found.not_repeatable.iter())
        .chain(finding.map(|finding| &finding.message))
        .chain(found.refusal.iter().map(|refusal| &refusal.message))
        .chain(rows.iter().flat_map(|row| &row.reason))
        .chain(found.outputs.iter().flat_map(|output| &output.reason));
    ModelResult { outcome, ran_on, errors, message: messages.next().cloned(), ..result }
}
