//! Has `verify` judge one built-in model, and sums up what it found.

use anyhow::{Context, Result};

use super::QualifySpec;
use super::variants::Variant;
use crate::interrupt::Declined;
use crate::jobs::verify::{Progress, unless_own, verify_file};
use crate::model::ModelFile;
use crate::record::qualification::{Outcome, Precision, Trial};
use crate::record::verification::{Device, Reproducer, Verdict, Verification};
use crate::target::runtime::{self, LoadOptions, Model, RuntimeFacts, WorkerFault};

#[derive(Clone)]
pub struct Tried {
    pub variant: Variant,
    pub trial: Trial,
    pub runtime: Option<RuntimeFacts>,
    pub reproducer: Option<Reproducer>,
}

pub fn run(job: &QualifySpec, variant: Variant, progress: Progress) -> Result<Tried> {
    let Variant { format, entry, precision, .. } = variant;
    let file = variant.file(job.options.seed);
    let file =
        file.with_context(|| format!("cannot make a model of {precision} {}", entry.kind))?;
    let trial = Trial {
        format,
        kind: entry.kind.into(),
        precision,
        variant: variant.settings().map(|(name, value)| (name.into(), value.into())).collect(),
        outcome: Outcome::NotJudged,
        ran_on: None,
        errors: None,
        message: None,
    };
    progress(0, 1)?;
    let (outcome, error) = match unless_own(run_once(job, &file))? {
        // Some runtimes, such as TFLite Micro, look at the types only when they run an operator.
        Err(error) if error.is::<Declined>() => (Outcome::Refused, error),
        _ => {
            // The quantizers at the edges of such a model have rows of their own.
            let chosen =
                Vec::from_iter((precision == Precision::Uint16).then(|| entry.kind.into()));
            match unless_own(verify_file(&job.for_model(chosen), &file, true, progress))? {
                Ok(found) => {
                    let trial = summed_up(&found, trial);
                    let reproducer = found.reproducers.into_iter().next();
                    return Ok(Tried { variant, trial, runtime: found.backend, reproducer });
                }
                Err(error) if error.is::<WorkerFault>() => (Outcome::Faulty, error),
                Err(error) => (Outcome::NotJudged, error),
            }
        }
    };
    let trial = Trial { outcome, message: Some(format!("{error:#}")), ..trial };
    Ok(Tried { variant, trial, runtime: None, reproducer: None })
}

pub fn load(job: &QualifySpec, file: &ModelFile) -> Result<Box<dyn Model>> {
    runtime::load(file, &LoadOptions { allow_fallback: true, ..job.load.options() })
}

/// On zeros, for which every built-in model has a result.
fn run_once(job: &QualifySpec, file: &ModelFile) -> Result<()> {
    let model = load(job, file)?;
    model.session()?.infer(&model.info().zeros()?).map(drop)
}

fn summed_up(found: &Verification, trial: Trial) -> Trial {
    let rows = &found.operators;
    let finding = found.faults.iter().chain(&found.imprecise).next();
    // An ONNX model may have nodes that only serve the one that it is about.
    let row = rows.iter().find(|row| match finding {
        Some(finding) => row.operator == finding.operator,
        None => row.kind.starts_with(&trial.kind),
    });
    let (ran_on, errors) = row.map_or((None, None), |row| (row.ran_on, row.errors));
    let outcome = match found.verdict {
        Verdict::Fault | Verdict::NotRepeatable => Outcome::Faulty,
        Verdict::NotJudged if found.refusal.is_some() || rows.iter().any(|row| row.is_refused) => {
            Outcome::Refused
        }
        Verdict::NotJudged => Outcome::NotJudged,
        _ if ran_on == Some(Device::Cpu) => Outcome::Cpu,
        Verdict::Imprecise => Outcome::Imprecise,
        Verdict::Exact | Verdict::Rounding => Outcome::Right,
    };
    let mut messages = (found.not_repeatable.iter())
        .chain(finding.map(|finding| &finding.message))
        .chain(found.refusal.iter().map(|refusal| &refusal.message))
        .chain(rows.iter().flat_map(|row| &row.reason))
        .chain(found.outputs.iter().flat_map(|output| &output.reason));
    Trial { outcome, ran_on, errors, message: messages.next().cloned(), ..trial }
}
