//! Tells whether a runtime's differences from the exact engine are rounding or a fault, and in
//! which operator. `docs/verify.md` has the method and the reasons for each bound.

mod alone;
mod bias;
mod bounds;
mod choice;
mod effect;
mod errors;
mod experiment;
mod grading;
mod inputs;
mod numbers;
mod pieces;
mod refusal;
mod reproducer;
mod runner;
mod sensitivity;
mod spec;
mod verifier;
mod whole;

use anyhow::{Context, Error, Result, bail, ensure};
use boardcheck_settings::COMPUTE;
use itertools::Itertools;

pub(super) use self::choice::OPERATORS;
use self::experiment::NotRepeatable;
pub(super) use self::experiment::unless_own;
pub use self::inputs::MAX_CASES;
pub(super) use self::inputs::seeded;
pub(super) use self::numbers::Random;
pub(super) use self::runner::{leading_to, on_engine, producer};
pub use self::spec::{VerifyOptions, VerifySpec};
use self::verifier::Verifier;
use crate::engine;
use crate::host::Host;
use crate::model::ModelFile;
use crate::model::cut::Cutter;
use crate::record::verification::{Device, Effect, Operator, Verdict, Verification};
use crate::target::runtime::{self, LoadOptions, RuntimeFacts, WorkerFault, compile};

/// Hears the steps that are done and the steps in all. An error ends the job.
pub type Progress<'a> = &'a mut dyn FnMut(usize, usize) -> Result<()>;

/// A runtime that has run none of so many operators at the model's start runs nothing at all.
const FIRST_OPERATORS: usize = 8;

pub fn verify(job: &VerifySpec, progress: Progress) -> Result<Verification> {
    job.compute()?;
    let file = ModelFile::read(&job.model.path)?;
    let _kept = runtime::keep_workers();
    let mut found = verify_file(job, &file, false, progress)?;
    if found.verdict < Verdict::Fault {
        require_evidence(&found)?;
        // As when each operator is sound, but no piece of them could be judged.
        if !found.passed() {
            found.verdict = Verdict::NotJudged;
        }
    }
    Ok(found)
}

/// With `allow_fallback`, a model that a delegate leaves wholly to the CPU is judged there.
pub fn verify_file(
    job: &VerifySpec,
    file: &ModelFile,
    allow_fallback: bool,
    progress: Progress,
) -> Result<Verification> {
    compile::require_source(file)?;
    let job = &mut job.clone();
    job.model.load.runtime.compile.is_refereed = true;
    job.model.load.tensors.input_shape =
        crate::resolve::Config::settled_shape(&job.model, job.data.is_some())?;
    let cutter =
        Cutter::new(file).with_context(|| format!("cannot verify {}", file.path.display()))?;
    let (mut verifier, whole, mut notes) = load_whole(file, job, &cutter, allow_fallback)?;
    let (whole_model, not_repeatable) = match search(&mut verifier, &whole, progress) {
        Ok(effect) => (effect, None),
        Err(error) => (None, Some(error.downcast::<NotRepeatable>()?.0)),
    };
    if not_repeatable.is_some() {
        verifier.outputs.clear();
        for blamed in verifier.blamed.drain(..) {
            verifier.operators[blamed.place].verdict = Verdict::NotJudged;
        }
    }
    let refusal = match &whole {
        Whole::Refused(error) => Some(verifier.explain_refusal(error)?),
        _ => None,
    };
    let verdict = match whole {
        _ if not_repeatable.is_some() => Verdict::NotRepeatable,
        _ if verifier.has_fault() => Verdict::Fault,
        Whole::Crashed(crash) => {
            return Err(crash.context("the runtime fails on the whole model, and on no part of it"));
        }
        Whole::Refused(_) => Verdict::NotJudged,
        Whole::Loaded | Whole::NotTried => verdict(&verifier),
    };
    let pieces = verifier.pieces();
    let Verifier { operators, chosen, outputs, blamed, runtime, .. } = verifier;
    let operators = operators.into_iter().zip(&chosen).filter(|(_, chosen)| **chosen);
    let operators = operators.map(|(row, _)| row).collect_vec();
    let (imprecise, faults): (Vec<_>, Vec<_>) = blamed.into_iter().partition(|one| one.is_small);
    let (faults, reproducers): (_, Vec<_>) =
        faults.into_iter().map(|one| (one.fault, one.reproducer)).unzip();
    notes.extend(runtime.as_ref().and_then(|runtime| placement_note(runtime, &operators)));
    let not_judged = operators.iter().filter(|operator| operator.verdict == Verdict::NotJudged);
    Ok(Verification {
        verdict,
        faults,
        imprecise: imprecise.into_iter().map(|one| one.fault).collect(),
        whole_model,
        refusal,
        not_repeatable,
        not_judged: not_judged.map(|operator| operator.operator).collect(),
        notes,
        left_out: chosen.len() - operators.len(),
        operators,
        pieces,
        outputs,
        boardcheck_version: env!("CARGO_PKG_VERSION").into(),
        host: Host::detect(),
        backend: runtime,
        compute: job.compute()?.clone(),
        model: file.path.display().to_string(),
        data: job.data.as_ref().map(|data| data.path.display().to_string()),
        seed: job.options.seed,
        allow_float16: job.allows_float16(),
        max_steps: job.options.max_steps,
        require_rounding: job.options.require_rounding,
        judge_all: job.options.max_unjudged == 0,
        reproducers: reproducers.into_iter().flatten().collect(),
    })
}

/// What the runtime made of the user's own file.
enum Whole {
    Loaded,
    /// Only some operators were chosen.
    NotTried,
    Crashed(Error),
    Refused(Error),
}

/// From the smallest parts to the user's own file. Gives the effect of all that was found.
fn search(verifier: &mut Verifier, whole: &Whole, progress: Progress) -> Result<Option<Effect>> {
    let (count, is_loaded) = (verifier.operators.len(), matches!(whole, Whole::Loaded));
    let options = verifier.job.model.load.options();
    let _ahead = compile::ahead((0..count).filter_map(|place| verifier.cut_early(place)), &options);
    for place in 0..count {
        progress(place, 2 * count)?;
        verifier.judge_alone(place)?;
        if place + 1 != FIRST_OPERATORS.min(count) {
            continue;
        }
        let first = &verifier.operators[..=place];
        if !is_loaded && first.iter().all(|row| row.is_refused) {
            return Ok(None);
        }
        // Only a failure that another kind of operator is free of tells of an operator.
        if let [blamed, ..] = &verifier.blamed[..]
            && verifier.blamed.iter().map(|one| &one.fault.kind).unique().count() > 1
            && first.iter().all(|row| row.errors.is_none())
            && !verifier.chosen[..=place].contains(&false)
        {
            let cause = &blamed.fault.message;
            bail!("the runtime fails on every operator alike, so none is to blame: {cause}");
        }
    }
    verifier.judge_pieces(progress)?;
    if !verifier.has_fault() && matches!(whole, Whole::Loaded | Whole::Crashed(_)) {
        verifier.judge_file()?;
    }
    verifier.repeat_first()?;
    let effect = verifier.weigh(is_loaded)?;
    progress(2 * count, 2 * count)?;
    Ok(effect)
}

/// Sees whether the runtime takes the model, and settles the shapes of its inputs. Also gives the
/// runtime's notes.
fn load_whole<'a>(
    file: &'a ModelFile,
    job: &'a VerifySpec,
    cutter: &'a Cutter,
    allow_fallback: bool,
) -> Result<(Verifier<'a>, Whole, Vec<String>)> {
    let load = |options: &LoadOptions| {
        // Every operator is judged, so any output serves if the model has several.
        runtime::load(file, options).or_else(|error| {
            let has_several = cutter.outputs(&Vec::from_iter(0..cutter.operators.len())).len() > 1
                || engine::describe(file).is_ok_and(|ports| ports.outputs.len() > 1);
            if options.tensors.output_name.is_some() || error.is::<WorkerFault>() || !has_several {
                return Err(error);
            }
            let mut options = options.clone();
            options.tensors.output_name =
                cutter.operators.iter().rev().find_map(|last| last.outputs.first().cloned());
            runtime::load(file, &options).or(Err(error))
        })
    };
    let cannot_load = || format!("cannot load {}", file.path.display());
    let are_all_chosen =
        !choice::chosen(&job.options.operators, &cutter.operators)?.contains(&false);
    let on_engine = load(&job.on_engine().load.options());
    let options = |allow_fallback| LoadOptions { allow_fallback, ..job.model.load.options() };
    let tried = (are_all_chosen || on_engine.is_err()).then(|| load(&options(allow_fallback)));
    let (tested, whole) = match tried.map(unless_own).transpose().with_context(cannot_load)? {
        None => (None, Whole::NotTried),
        Some(Ok(model)) if are_all_chosen => (Some(model), Whole::Loaded),
        Some(Ok(model)) => (Some(model), Whole::NotTried),
        // The operator that causes it is yet to be found.
        Some(Err(error)) if error.is::<WorkerFault>() => (None, Whole::Crashed(error)),
        // No operator is to blame if the runtime loads the model and its delegate takes nothing.
        Some(Err(error))
            if on_engine.is_err() || (!allow_fallback && load(&options(true)).is_ok()) =>
        {
            return Err(error.context(cannot_load()));
        }
        Some(Err(error)) => (None, Whole::Refused(error)),
    };
    ensure!(
        tested.iter().all(|model| model.stored_scores().is_none()),
        "a device's scores cannot run single operators: choose another {COMPUTE}"
    );
    let runtime = tested.as_ref().map(|model| model.runtime().clone());
    let notes = tested.iter().flat_map(|model| model.info().notes.clone()).collect();
    let wanted = tested.iter().flat_map(|model| model.info().inputs.clone()).collect();
    let model = on_engine.or_else(|error| tested.ok_or(error)).with_context(cannot_load)?;
    let verifier = Verifier { runtime, ..Verifier::new(job, file, cutter, model.info(), wanted)? };
    Ok((verifier, whole, notes))
}

/// For a search that has found no fault.
fn verdict(verifier: &Verifier) -> Verdict {
    let (Verifier { operators, chosen, outputs, job, .. }, pieces) = (verifier, verifier.pieces());
    let operators = operators.iter().zip(chosen).filter(|(_, chosen)| **chosen);
    let verdicts =
        operators.map(|(one, _)| one.verdict).chain(outputs.iter().map(|one| one.verdict));
    let unjudged = verdicts.clone().filter(|&verdict| verdict == Verdict::NotJudged).count();
    match verdicts.max() {
        _ if unjudged > job.options.max_unjudged => Verdict::NotJudged,
        _ if !verifier.blamed.is_empty() => Verdict::Imprecise,
        Some(Verdict::Exact) if pieces.differing + pieces.not_judged == 0 => Verdict::Exact,
        _ => Verdict::Rounding,
    }
}

/// Fails if nothing was learned about the runtime, or about its delegate.
fn require_evidence(found: &Verification) -> Result<()> {
    let Verification { operators, backend, compute, model, .. } = found;
    let is_judged = |operator: &Operator| operator.verdict != Verdict::NotJudged;
    if !operators.iter().any(is_judged) {
        if let Some(refusal) = &found.refusal {
            bail!("cannot load {model}: {}", refusal.message);
        }
        let mut reasons = operators.iter().filter_map(|operator| operator.reason.as_ref());
        bail!("no operator could be judged: {}", reasons.next().map_or("", String::as_str));
    }
    let whole = backend.as_ref().and_then(|runtime| runtime.placement.as_ref());
    let is_delegated = |operator: &&Operator| match operator.ran_on {
        Some(device) => device == Device::Delegate,
        // It did not load alone, so only the whole model tells who would run it.
        None => whole.is_some_and(|whole| whole.delegated.contains_key(&operator.kind)),
    };
    let mut delegated = operators.iter().filter(is_delegated).peekable();
    let is_choice_for_accelerator =
        found.left_out > 0 && whole.is_some() && compute.is_accelerator();
    ensure!(
        delegated.peek().is_some() || !is_choice_for_accelerator,
        "{compute} takes none of the chosen operators, so the CPU would be tested in its place: \
         choose others"
    );
    ensure!(
        delegated.peek().is_none() || delegated.any(is_judged),
        "none of the operators that the delegate takes could be judged"
    );
    Ok(())
}

/// Names the kinds of operator that the delegate takes only inside the whole model.
fn placement_note(runtime: &RuntimeFacts, operators: &[Operator]) -> Option<String> {
    let placement = runtime.placement.as_ref()?;
    let on_cpu = operators.iter().filter(|operator| operator.ran_on == Some(Device::Cpu));
    let is_taken = |&kind: &&String| {
        placement.delegated.contains_key(kind) && !placement.fallback.contains_key(kind)
    };
    let kinds = on_cpu.map(|operator| &operator.kind).unique().filter(is_taken).join(", ");
    (!kinds.is_empty()).then(|| {
        format!(
            "the delegate takes {kinds} in the whole model but not alone, so only pieces test that"
        )
    })
}
