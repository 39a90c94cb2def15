//! Tells whether a runtime's differences from the exact engine are rounding or a fault, and in
//! which operator. `docs/verify.md` has the method and the reasons for each bound.

mod alone;
mod bias;
mod bounds;
mod errors;
mod inputs;
mod numbers;
mod pieces;
mod reproducer;
mod runner;
mod sensitivity;
mod spec;
mod subject;

use anyhow::{Context, Error, Result, bail, ensure};
use itertools::Itertools;

pub use self::inputs::MAX_CASES;
pub use self::spec::{VerifyOptions, VerifySpec};
use self::subject::Subject;
use crate::host::Host;
use crate::interrupt::NotStarted;
use crate::model::cut::Cutter;
use crate::model::{ModelFile, ModelInfo};
use crate::record::verification::{Device, Operator, Pieces, Verdict, Verification};
use crate::target::runtime::{self, Placement, RuntimeFacts, WorkerFault};

/// Hears the steps that are done and the steps in all. An error ends the job.
pub type Progress<'a> = &'a mut dyn FnMut(usize, usize) -> Result<()>;

pub fn verify(job: &VerifySpec, progress: Progress) -> Result<Verification> {
    let compute = job.compute()?;
    let file = ModelFile::read(&job.model.path)?;
    let cutter =
        Cutter::new(&file).with_context(|| format!("cannot verify {}", file.path.display()))?;
    let _kept = runtime::keep_workers();
    let Whole { runtime, crash, mut notes, info } = load_whole(&file, job, &cutter)?;
    let mut subject = Subject::new(job, &cutter, &info)?;

    // The second half of the steps is the search among pieces.
    let count = cutter.operators.len();
    let mut operators = Vec::new();
    for place in 0..count {
        progress(place, 2 * count)?;
        operators.push(subject.judge_alone(place)?);
    }
    let is_sound = |operator: &Operator| operator.verdict <= Verdict::Rounding;
    let sound = operators.iter().map(is_sound).collect();
    let pieces = subject.judge_pieces(sound, &mut |done| progress(count + done, 2 * count))?;
    progress(2 * count, 2 * count)?;

    let (faults, reproducers): (Vec<_>, Vec<_>) =
        std::mem::take(&mut subject.faults).into_values().unzip();
    for operator in &mut operators {
        if faults.iter().any(|fault| fault.operator == operator.operator) {
            operator.verdict = Verdict::Fault;
        }
    }
    if let Some(crash) = crash.filter(|_| faults.is_empty()) {
        return Err(crash.context("the runtime fails on the whole model, and on no part of it"));
    }
    let placement = runtime.as_ref().and_then(|runtime| runtime.placement.as_ref());
    let verdict = verdict(&operators, pieces, placement)?;
    notes.extend(runtime.as_ref().and_then(|runtime| placement_note(runtime, &operators)));
    let not_judged = operators.iter().filter(|operator| operator.verdict == Verdict::NotJudged);
    Ok(Verification {
        verdict,
        faults,
        not_judged: not_judged.map(|operator| operator.operator).collect(),
        notes,
        operators,
        pieces,
        boardcheck_version: env!("CARGO_PKG_VERSION").into(),
        host: Host::detect(),
        backend: runtime.or(subject.runtime),
        compute: compute.to_string(),
        model: file.path.display().to_string(),
        data: job.data.as_ref().map(|data| data.path.display().to_string()),
        seed: job.options.seed,
        allow_float16: job.allows_float16(),
        judge_all: job.options.judge_all,
        reproducers: reproducers.into_iter().flatten().collect(),
    })
}

/// What loading the whole model has shown.
struct Whole {
    /// `None` if the runtime crashed.
    runtime: Option<RuntimeFacts>,
    crash: Option<Error>,
    notes: Vec<String>,
    info: ModelInfo,
}

/// Sees that the runtime takes the model at all, and settles the shapes of its inputs.
fn load_whole(file: &ModelFile, job: &VerifySpec, cutter: &Cutter) -> Result<Whole> {
    let load = |options: &runtime::LoadOptions| {
        // Every operator is judged, so any output serves if the model has several.
        runtime::load(file, options).or_else(|error| {
            if options.tensors.output_name.is_some() || error.is::<WorkerFault>() {
                return Err(error);
            }
            let mut options = options.clone();
            options.tensors.output_name =
                cutter.operators.iter().rev().find_map(|last| last.outputs.first().cloned());
            runtime::load(file, &options).or(Err(error))
        })
    };
    let cannot_load = || format!("cannot load {}", file.path.display());
    let (tested, crash) = match load(&job.model.load.options()) {
        // The operator that causes it is yet to be found.
        Err(error) if error.is::<WorkerFault>() && !error.is::<NotStarted>() => (None, Some(error)),
        loaded => (Some(loaded.with_context(cannot_load)?), None),
    };
    ensure!(
        tested.iter().all(|model| model.stored_scores().is_none()),
        "a device's scores cannot run single operators: choose another --compute"
    );
    let runtime = tested.as_ref().map(|model| model.runtime().clone());
    let notes = tested.iter().flat_map(|model| model.info().notes.clone()).collect();
    let model = load(&job.on_engine().load.options())
        .or_else(|error| tested.ok_or(error))
        .with_context(cannot_load)?;
    Ok(Whole { runtime, crash, notes, info: model.info().clone() })
}

fn verdict(operators: &[Operator], pieces: Pieces, whole: Option<&Placement>) -> Result<Verdict> {
    let is_judged = |operator: &&Operator| operator.verdict != Verdict::NotJudged;
    let Some(worst) = operators.iter().filter(is_judged).map(|operator| operator.verdict).max()
    else {
        let mut reasons = operators.iter().filter_map(|operator| operator.reason.as_ref());
        bail!("no operator could be judged: {}", reasons.next().map_or("", String::as_str));
    };
    let is_delegated = |operator: &&Operator| match operator.ran_on {
        Some(device) => device == Device::Delegate,
        // It did not load alone, so only the whole model tells who would run it.
        None => whole.is_some_and(|whole| whole.delegated.contains_key(&operator.kind)),
    };
    let mut delegated = operators.iter().filter(is_delegated).peekable();
    ensure!(
        worst == Verdict::Fault
            || delegated.peek().is_none()
            || delegated.any(|one| is_judged(&one)),
        "none of the operators that the delegate takes could be judged"
    );
    let is_complete = operators.iter().all(|operator| is_judged(&operator));
    Ok(if is_complete && pieces.differing == 0 { worst } else { worst.max(Verdict::Rounding) })
}

/// Names the kinds of operator that the delegate takes only inside the whole model.
fn placement_note(runtime: &RuntimeFacts, operators: &[Operator]) -> Option<String> {
    let placement = runtime.placement.as_ref()?;
    let on_cpu = operators.iter().filter(|operator| operator.ran_on == Some(Device::Cpu));
    let mut kinds = on_cpu.map(|operator| &operator.kind).unique().filter(|&kind| {
        placement.delegated.contains_key(kind) && !placement.fallback.contains_key(kind)
    });
    let kinds = kinds.join(", ");
    (!kinds.is_empty()).then(|| {
        format!(
            "the delegate takes {kinds} in the whole model but not alone, so only pieces test that"
        )
    })
}
