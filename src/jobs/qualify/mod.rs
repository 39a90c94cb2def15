//! Tests a runtime on built-in models of one operator each, which `verify` judges.

mod catalogue;
mod causes;
mod choice;
mod judging;
mod layer;
mod model;
mod qdq;
mod tensors;
#[cfg(test)]
mod tests;
mod variants;

use std::path::PathBuf;

use anyhow::Result;
use serde::{Deserialize, Serialize};

use self::judging::Tried;
use super::verify::{Progress, VerifyOptions, VerifySpec};
use crate::host::Host;
use crate::paths::{PathRole, Paths};
use crate::record::qualification::{Grade, ModelResult, Qualification};
use crate::record::verification::{Reproducer, Verdict};
use crate::spec::{LoadSpec, ModelSpec};
use crate::target::runtime::{self, RuntimeFacts, RuntimeName};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct QualifySpec {
    pub load: LoadSpec,
    pub options: VerifyOptions,
    /// Make a reproducer for each fault.
    pub reproduce: bool,
}

impl QualifySpec {
    /// Sees that it names one runtime, and only operators that there are models for.
    pub fn check(&self) -> Result<()> {
        self.for_model(Vec::new()).compute()?;
        choice::named(&self.options.operators).map(drop)
    }

    /// How the `operators` of one model are verified.
    fn for_model(&self, operators: Vec<String>) -> VerifySpec {
        VerifySpec {
            model: ModelSpec { load: self.load.clone(), ..ModelSpec::default() },
            data: None,
            options: VerifyOptions { operators, max_unjudged: 0, ..self.options.clone() },
            reproduce: self.reproduce,
        }
    }
}

impl Paths for QualifySpec {
    fn paths(&mut self) -> Vec<(&mut PathBuf, PathRole)> {
        self.load.runtime.paths()
    }
}

pub fn qualify(job: &QualifySpec, progress: Progress) -> Result<Qualification> {
    let compute = job.for_model(Vec::new()).compute()?.clone();
    let _kept = runtime::keep_workers();
    let groups = choice::readable(job, choice::named(&job.options.operators)?)?;
    let all = groups.iter().map(Vec::len).sum();
    let (mut models, mut faults, mut reproducers) = (Vec::new(), Vec::new(), Vec::new());
    let mut backend = None;
    for variants in groups {
        let mut tried: Vec<Tried> = Vec::new();
        for variant in variants {
            let done = models.len() + tried.len();
            tried.push(judging::run(job, variant, &mut |_, _| progress(done, all))?);
        }
        let last = models.len() + tried.len() - 1;
        let run = &mut |variant| judging::run(job, variant, &mut |_, _| progress(last, all));
        for (fault, reproducer) in causes::find(&tried, models.len(), run)? {
            faults.push(fault);
            let folder = format!("operator-{}", faults.len());
            reproducers.extend(reproducer.map(|own| Reproducer { folder, ..own }));
        }
        for Tried { result, runtime, .. } in tried {
            models.push(result);
            backend = backend.or(runtime);
        }
    }
    progress(all, all)?;
    let for_model = job.for_model(job.options.operators.clone());
    let allow_float16 = for_model.allows_float16();
    let VerifyOptions { seed, operators, max_steps, require_rounding, .. } = for_model.options;
    Ok(Qualification {
        verdict: verdict(&models, &compute),
        faults,
        models,
        boardcheck_version: env!("CARGO_PKG_VERSION").into(),
        host: Host::detect(),
        backend: backend.map(|one| RuntimeFacts { placement: None, arena_bytes: None, ..one }),
        compute,
        seed,
        operators,
        allow_float16,
        max_steps,
        require_rounding,
        reproducers,
    })
}

fn verdict(models: &[ModelResult], compute: &RuntimeName) -> Verdict {
    let shown = |model: &ModelResult| match model.outcome {
        Grade::Faulty => Some(Verdict::Fault),
        Grade::Imprecise => Some(Verdict::Imprecise),
        Grade::Right => Some(Verdict::Rounding),
        // The CPU's results say nothing about an accelerator that the user has named.
        Grade::Cpu => (!compute.is_accelerator()).then_some(Verdict::Rounding),
        Grade::Refused | Grade::NotJudged => None,
    };
    models.iter().filter_map(shown).max().unwrap_or(Verdict::NotJudged)
}
