//! Finds the trials that cannot be done before any of them runs.

use std::collections::HashMap;
use std::path::PathBuf;
use std::sync::{Arc, OnceLock};

use anyhow::{Result, bail};

use super::Audience;
use super::execute::attempt;
use super::test::OF_REFERENCE;
use super::test::Test;
use crate::jobs::compare::{CompareJob, Source};
use crate::jobs::executor::Executor;
use crate::jobs::run::RunJob;
use crate::judge::validation::Validation;
use crate::limits;
use crate::record::Record;
use crate::record::suite::Trial;
use crate::resolve::{self, Extras, Plan, Side};
use crate::spec::RunSpec;
use crate::target::board::Board;
use crate::target::runtime::{self, RuntimeName};

/// A test's model and its reference, with what each takes from the other.
pub struct Resolved {
    pub plan: Plan,
    pub reference: Option<Side>,
    /// A reference runs once, however many runtimes and boards are held to it.
    pub reference_run: Arc<OnceLock<Result<Record, String>>>,
}

/// One for each of the `tests`, unless none of its trials can be done. Each trial that cannot gets
/// its error, and every file that the others read is added to `inputs`.
pub fn resolve(
    tests: &[Test],
    trials: &mut [Trial],
    inputs: &mut Vec<PathBuf>,
    audience: &dyn Audience,
) -> Vec<Option<Resolved>> {
    let mut all: Vec<Option<Resolved>> = Vec::new();
    for test in tests {
        let mut resolved = attempt(|| audience.check_interrupt().and_then(|()| sides(test)));
        let mut errors = HashMap::new();
        let alike = tests.iter().zip(&all).filter(|(other, _)| asks_the_same(test, other));
        if let (Ok(own), Some(other)) = (&mut resolved, { alike }.find_map(|it| it.1.as_ref())) {
            own.plan.tested = other.plan.tested;
            own.reference.clone_from(&other.reference);
            own.reference_run = Arc::clone(&other.reference_run);
        }
        for trial in trials.iter_mut().filter(|trial| test.has(trial)) {
            // The engine takes the same models everywhere. Another runtime may be the board's alone.
            let compute = &trial.compute;
            let loads_on = test.board_named(trial.place()).filter(|_| !compute.is_engine());
            let error = errors.entry((compute.clone(), loads_on.is_some())).or_insert_with(|| {
                let Ok(resolved) = &mut resolved else { return resolved.as_ref().err().cloned() };
                let files = attempt(|| open(test, resolved, compute, loads_on, audience));
                files.map(|files| inputs.extend(files)).err()
            });
            trial.error = error.clone();
        }
        all.push(resolved.ok());
    }
    all
}

/// Whether the two are one test on two targets, which differ in nothing that the engine would see.
fn asks_the_same(one: &Test, other: &Test) -> bool {
    let on_engine = |test: &Test| {
        let mut job = test.job.clone();
        job.model.load = job.model.load.on_engine();
        let has_step = test.job.model.load.runtime.compile.compile.is_some();
        (job, has_step, test.reference.as_ref().map(|it| (it.model.clone(), it.gates.clone())))
    };
    one.name == other.name && on_engine(one) == on_engine(other)
}

fn sides(test: &Test) -> Result<Resolved> {
    let own = Plan::new(test.job.clone(), &test.outputs);
    let Some(reference) = test.reference.as_ref().filter(|_| test.has_data) else {
        return Ok(Resolved { plan: own, reference: None, reference_run: Arc::default() });
    };
    let models = [reference.model.clone(), own.spec.model.clone()];
    let [reference, Side::Model(mut plan)] =
        resolve::sides(models, Some(&own.spec.data), &own.spec.cases)?
    else {
        bail!("'model' is a record, which cannot run again: give it as the 'reference'");
    };
    // The test's own gates are for the cases that it chose, whichever a record holds.
    plan.spec = RunSpec { model: plan.spec.model, ..own.spec };
    plan.extras = Extras::from(&test.outputs);
    Ok(Resolved { plan: *plan, reference: Some(reference), reference_run: Arc::default() })
}

/// Makes every check that needs no board and no run of the test, and gives the files that were
/// opened. `resolved` keeps what that has shown, so that no assumption is tested twice.
fn open(
    test: &Test,
    resolved: &mut Resolved,
    compute: &RuntimeName,
    loads_on: Option<&Board>,
    audience: &dyn Audience,
) -> Result<Vec<PathBuf>> {
    audience.check_interrupt()?;
    let mut plan = resolved.plan.clone();
    plan.spec.model.load.compute = test.runtime_on(compute, loads_on);
    let (model, executor) = (&plan.spec.model, Executor::from(loads_on.cloned()));
    if !test.has_data {
        let file = runtime::read_model(&model.path, &model.load.compute)?;
        return Ok(file.external_files().unwrap_or_default());
    }
    if let Some(path) = &plan.spec.gates.validation_file {
        Validation::read(path, limits::CLASSES)?;
    }
    let (Some(side), Some(reference)) = (&mut resolved.reference, &test.reference) else {
        let job = RunJob::resolve(plan, &executor, audience)?;
        resolved.plan.tested = job.plan().tested;
        return job.input_files();
    };
    let (sides, chosen) = ([side.clone(), Side::Model(Box::new(plan))], test.job.cases.selection());
    // An assumption must leave every verdict as it is, those on the model's own figures too.
    let mut gates = reference.gates.clone();
    gates.shared.quality = test.job.gates.shared.quality.clone();
    let (executors, names) = ([&Executor::Local, &executor], [Some(OF_REFERENCE), None]);
    let job = CompareJob::resolve(sides, executors, names, &chosen, &gates, audience)?;
    let files = job.input_files()?;
    let [a, b] = job.sides.map(Source::into_side);
    *side = a;
    resolved.plan = b.plan().expect("B is the test's model").clone();
    Ok(files)
}
