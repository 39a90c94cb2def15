//! Tells whether a runtime's differences from the exact engine are rounding or a fault, and in
//! which operator. `docs/verify.md` has the method and the reasons for each bound.

mod alone;
mod bias;
mod bounds;
mod errors;
mod experiment;
mod inputs;
mod numbers;
mod pieces;
mod reproducer;
mod runner;
mod sensitivity;
mod spec;
mod subject;
mod whole;

use anyhow::{Context, Error, Result, bail, ensure};
use boardcheck_settings::COMPUTE;
use itertools::Itertools;

use self::experiment::NotRepeatable;
pub use self::inputs::MAX_CASES;
pub(super) use self::runner::{leading_to, on_engine};
pub use self::spec::{VerifyOptions, VerifySpec};
use self::subject::Subject;
use crate::host::Host;
use crate::interrupt::NotStarted;
use crate::model::ModelFile;
use crate::model::cut::Cutter;
use crate::record::verification::{Device, Operator, Verdict, Verification};
use crate::target::runtime::{self, RuntimeFacts, WorkerFault};

/// Hears the steps that are done and the steps in all. An error ends the job.
pub type Progress<'a> = &'a mut dyn FnMut(usize, usize) -> Result<()>;

pub fn verify(job: &VerifySpec, progress: Progress) -> Result<Verification> {
    let compute = job.compute()?;
    let file = ModelFile::read(&job.model.path)?;
    let cutter =
        Cutter::new(&file).with_context(|| format!("cannot verify {}", file.path.display()))?;
    let _kept = runtime::keep_workers();
    let (mut subject, crash, mut notes) = load_whole(&file, job, &cutter)?;
    let not_repeatable = search(&mut subject, progress).err().map(Error::downcast).transpose()?;
    if not_repeatable.is_some() {
        subject.faults.clear();
        subject.outputs.clear();
        let blamed = subject.operators.iter_mut().filter(|one| one.verdict == Verdict::Fault);
        blamed.for_each(|operator| operator.verdict = Verdict::NotJudged);
    }
    let verdict = match crash {
        _ if not_repeatable.is_some() => Verdict::NotRepeatable,
        _ if !subject.faults.is_empty() => Verdict::Fault,
        Some(crash) => {
            return Err(crash.context("the runtime fails on the whole model, and on no part of it"));
        }
        None => verdict(&subject)?,
    };
    let pieces = subject.pieces();
    let Subject { operators, outputs, faults, runtime, .. } = subject;
    let (faults, reproducers): (Vec<_>, Vec<_>) = faults.into_values().unzip();
    notes.extend(runtime.as_ref().and_then(|runtime| placement_note(runtime, &operators)));
    let not_judged = operators.iter().filter(|operator| operator.verdict == Verdict::NotJudged);
    Ok(Verification {
        verdict,
        faults,
        not_repeatable: not_repeatable.map(|NotRepeatable(seen)| seen),
        not_judged: not_judged.map(|operator| operator.operator).collect(),
        notes,
        operators,
        pieces,
        outputs,
        boardcheck_version: env!("CARGO_PKG_VERSION").into(),
        host: Host::detect(),
        backend: runtime,
        compute: compute.clone(),
        model: file.path.display().to_string(),
        data: job.data.as_ref().map(|data| data.path.display().to_string()),
        seed: job.options.seed,
        allow_float16: job.allows_float16(),
        judge_all: job.options.max_unjudged == 0,
        reproducers: reproducers.into_iter().flatten().collect(),
    })
}

/// From the smallest parts to the user's own file.
fn search(subject: &mut Subject, progress: Progress) -> Result<()> {
    let count = subject.operators.len();
    for place in 0..count {
        progress(place, 2 * count)?;
        subject.judge_alone(place)?;
    }
    subject.judge_pieces(progress)?;
    if subject.faults.is_empty() {
        subject.judge_file()?;
    }
    subject.repeat_first()?;
    progress(2 * count, 2 * count)
}

/// Sees that the runtime takes the model at all, and settles the shapes of its inputs.
/// Also gives the runtime's crash, if any, and its notes.
fn load_whole<'a>(
    file: &'a ModelFile,
    job: &'a VerifySpec,
    cutter: &'a Cutter,
) -> Result<(Subject<'a>, Option<Error>, Vec<String>)> {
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
        "a device's scores cannot run single operators: choose another {COMPUTE}"
    );
    let runtime = tested.as_ref().map(|model| model.runtime().clone());
    let notes = tested.iter().flat_map(|model| model.info().notes.clone()).collect();
    let wanted = tested.iter().flat_map(|model| model.info().inputs.clone()).collect();
    let model = load(&job.on_engine().load.options())
        .or_else(|error| tested.ok_or(error))
        .with_context(cannot_load)?;
    let subject = Subject { runtime, ..Subject::new(job, file, cutter, model.info(), wanted)? };
    Ok((subject, crash, notes))
}

/// For a search that has found no fault.
fn verdict(subject: &Subject) -> Result<Verdict> {
    let (Subject { operators, outputs, runtime, job, .. }, pieces) = (subject, subject.pieces());
    let is_judged = |operator: &Operator| operator.verdict != Verdict::NotJudged;
    if !operators.iter().any(is_judged) {
        let mut reasons = operators.iter().filter_map(|operator| operator.reason.as_ref());
        bail!("no operator could be judged: {}", reasons.next().map_or("", String::as_str));
    }
    let whole = runtime.as_ref().and_then(|runtime| runtime.placement.as_ref());
    let is_delegated = |operator: &&Operator| match operator.ran_on {
        Some(device) => device == Device::Delegate,
        // It did not load alone, so only the whole model tells who would run it.
        None => whole.is_some_and(|whole| whole.delegated.contains_key(&operator.kind)),
    };
    let mut delegated = operators.iter().filter(is_delegated).peekable();
    ensure!(
        delegated.peek().is_none() || delegated.any(is_judged),
        "none of the operators that the delegate takes could be judged"
    );
    let verdicts =
        operators.iter().map(|one| one.verdict).chain(outputs.iter().map(|one| one.verdict));
    let unjudged = verdicts.clone().filter(|&verdict| verdict == Verdict::NotJudged).count();
    Ok(match verdicts.max() {
        _ if unjudged > job.options.max_unjudged => Verdict::NotJudged,
        Some(Verdict::Exact) if pieces.differing + pieces.not_judged == 0 => Verdict::Exact,
        _ => Verdict::Rounding,
    })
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
