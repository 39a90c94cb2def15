//! What one trial consists of: its run, its verification and its measurement.

mod measure;

use anyhow::{Context, Result, anyhow};

use super::Audience;
use super::execute::attempt;
use super::resolve::Resolved;
use super::test::OF_REFERENCE;
use super::test::Test;
use crate::jobs::compare;
use crate::jobs::executor::Executor;
use crate::jobs::run::RunJob;
use crate::jobs::verify::VerifySpec;
use crate::judge;
use crate::judge::{Gates, Observed};
use crate::outputs::Recording;
use crate::record::suite::{Costs, Trial};
use crate::record::{Check, Record};
use crate::resolve::{Plan, Side};
use crate::spec::RunSpec;

/// What the steps of one trial work with.
pub struct Steps<'a> {
    pub test: &'a Test,
    pub resolved: &'a Resolved,
    pub executor: &'a Executor,
    pub audience: &'a dyn Audience,
}

impl Steps<'_> {
    fn plan(&self, trial: &Trial) -> Plan {
        let mut plan = self.resolved.plan.clone();
        plan.spec.model.load.compute = self.test.runtime_on(&trial.compute, self.executor.board());
        plan
    }

    pub fn judge(&self, trial: &mut Trial) -> Result<()> {
        let Self { test, audience, .. } = *self;
        if !test.has_data {
            return Ok(());
        }
        let (mut plan, reference) = (self.plan(trial), self.reference());
        if let Some(Ok(reference)) = reference {
            plan.earlier.extend(reference.predictions());
        }
        let mut job = RunJob::resolve(plan, self.executor, audience)?;
        job.judge.target.clone_from(&trial.target);
        let record = trial.record.insert(match test.writes(trial) {
            false => job.record(audience)?,
            true => {
                let recording = Recording::check(&test.outputs, &test.job)?;
                recording.protect([&test.job.model.path])?;
                let watch = audience.watch(&recording, test.outputs.verbose);
                recording.record(&job, audience, watch)?
            }
        });
        trial.checks.clone_from(&record.checks);
        job.judge.baseline.iter().for_each(|baseline| baseline.recall(trial));
        let (Some(record), Some(reference), Some(test)) =
            (&trial.record, reference, &test.reference)
        else {
            return Ok(());
        };
        let reference = reference.as_ref().map_err(|error| anyhow!("{OF_REFERENCE}: {error}"))?;
        let is_gated = test.gates.any() || job.plan().spec.gates.shared.quality.any();
        let overflow = if is_gated { compare::overflow(&job, audience)? } else { None };
        let is_stored = [matches!(self.resolved.reference, Some(Side::Record(_))), false];
        let observed = Observed { is_stored, all_scores: None, overflow: overflow.as_ref() };
        trial.sizes_before = Costs::sizes_in(&reference.header);
        let comparison = judge::compare(reference.clone(), record.clone(), &test.gates, observed)
            .context("cannot compare with the reference")?;
        // The checks that are always on have failed the run itself already.
        let is_new = |check: &&Check| {
            check.passed || record.checks.iter().all(|own| own.passed || own.name != check.name)
        };
        let checks = &trial.comparison.insert(comparison).checks;
        trial.checks.extend(checks.iter().filter(is_new).cloned());
        Ok(())
    }

    fn reference(&self) -> Option<&Result<Record, String>> {
        let Resolved { reference, reference_run, .. } = self.resolved;
        let run = |side: &Side| match side.clone() {
            Side::Record(record) => Ok(*record),
            Side::Model(plan) => {
                RunJob::resolve(*plan, &Executor::Local, self.audience)?.record(self.audience)
            }
        };
        reference.as_ref().map(|side| reference_run.get_or_init(|| attempt(|| run(side))))
    }

    pub fn verify(&self, trial: &mut Trial) -> Result<()> {
        // The engine is the referee, so there is nothing to hold it to.
        let Some(options) = self.test.verify.clone().filter(|_| !trial.compute.is_engine()) else {
            return Ok(());
        };
        let RunSpec { model, data, .. } = self.plan(trial).spec;
        let data = self.test.has_data.then_some(data);
        let spec = VerifySpec { model, data, options, reproduce: false };
        let found = self.executor.verify(&spec, self.audience)?;
        let message = found.summary() + &self.in_pool();
        trial.checks.push(Check::new("verify", found.passed(), message));
        trial.verification = Some(found);
        Ok(())
    }

    /// The end of a verdict that only one board of a pool has earned.
    fn in_pool(&self) -> String {
        let pool = self.executor.board().filter(|board| !board.spares.is_empty());
        let first = pool.and_then(|pool| pool.living().into_iter().next());
        first.map(|board| format!("; of the pool, only on {}", board.host())).unwrap_or_default()
    }
}
