//! Has `verify` judge one built-in model, and sums up what it found.

use anyhow::{Context, Result};

use super::QualifySpec;
use super::variants::Variant;
use crate::jobs::verify::{Progress, unless_own, verify_file};
use crate::record::qualification::{Outcome, Precision, Trial};
use crate::record::verification::{Device, Reproducer, Verdict, Verification};
use crate::target::runtime::{RuntimeFacts, WorkerFault};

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
    // The quantizers at the edges of such a model have rows of their own.
    let chosen = (precision == Precision::Uint16).then(|| entry.kind.to_owned());
    let found = verify_file(&job.for_model(Vec::from_iter(chosen)), &file, true, progress);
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
    Ok(match unless_own(found)? {
        Ok(found) => Tried {
            variant,
            trial: summed_up(&found, trial),
            runtime: found.backend,
            reproducer: found.reproducers.into_iter().next(),
        },
        Err(error) => {
            let outcome = if error.is::<WorkerFault>() { Outcome::Faulty } else { trial.outcome };
            let trial = Trial { outcome, message: Some(format!("{error:#}")), ..trial };
            Tried { variant, trial, runtime: None, reproducer: None }
        }
    })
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
