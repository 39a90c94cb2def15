//! Tests a normalization that nothing states. It never chooses another: it lets the job go on, or
//! stops it and names the flag.

use std::sync::Arc;

use anyhow::{Result, bail, ensure};
use itertools::{Itertools, izip};

use super::diagnose::{Screening, screen};
use super::executor::Observer;
use super::run::{RunJob, Site};
use crate::judge::{self, ComparisonGates, SharedGates};
use crate::metrics::mcnemar_p;
use crate::preprocess::{Chosen, Normalization, Normalize, Origin};
use crate::record::comparison::Accuracy;
use crate::record::{Record, Tested};
use crate::resolve::{Extras, Plan, Setup};
use crate::run::Run;
use crate::spec::CaseOptions;
use crate::target::runtime::{self, RuntimeName};

/// The cases on which a rival that is as accurate is tried: a few that may rule it out, and then more.
const SAMPLES: [usize; 2] = [32, 256];
/// A difference must be this unlikely by chance.
const CLEAR: f64 = 0.01;
/// The share of predictions that a mere change of brightness leaves as they are.
const MIN_AGREEMENT: f64 = 0.8;

/// What the job will decide.
pub enum Question<'a> {
    Run(&'a SharedGates),
    Comparison(&'a ComparisonGates),
}

/// `jobs` are one run, or the sides of a comparison, of which a record has none.
pub fn test(
    jobs: &mut [Option<&mut RunJob>],
    question: &Question,
    observer: &dyn Observer,
) -> Result<()> {
    let is_due = |job: &&RunJob| {
        job.plan().tested.is_none() && !job.plan().spec.model.preprocess.has_normalization()
    };
    let due = jobs.iter().map(|job| job.as_deref().filter(is_due)).collect_vec();
    let on_engine = due.iter().map(|job| on_engine((*job)?)).collect_vec();
    let setups = izip!(&due, &on_engine).map(|(job, on_engine)| {
        let setup = on_engine.as_ref().or((*job)?.here().map(|run| &run.setup))?;
        assumed(setup).filter(|_| setup.classifier().model.stored_scores().is_none()).map(|_| setup)
    });
    let found = match setups.collect_vec()[..] {
        [Some(a), Some(b)] => test_both([a, b], question, observer)?.to_vec(),
        ref sides => {
            let has_two_models = jobs.iter().flatten().count() == 2;
            let test_alone = |(side, suffix): (&Option<&Setup>, _)| {
                let Some(setup) = side else { return Ok(None) };
                let screening = screen(setup, &|| observer.check_interrupt())?;
                conclude(
                    setup,
                    &[setup],
                    screening,
                    if has_two_models { suffix } else { "" },
                    question,
                    observer,
                )
            };
            sides.iter().zip(["-a", "-b"]).map(test_alone).try_collect()?
        }
    };
    for (job, tested) in jobs.iter_mut().zip(found) {
        job.iter_mut().zip(tested).for_each(|(job, tested)| job.set_tested(tested));
    }
    Ok(())
}

fn assumed(setup: &Setup) -> Option<&Chosen> {
    setup.feed.preprocessor.normalization().filter(|chosen| chosen.origin == Origin::Assumed)
}

/// The job's setup on the built-in engine, so that no fault of the runtime under test is blamed on
/// the normalization. `None` if the job's own setup will do, or the engine cannot stand in: what is
/// wrong with the job itself then shows where it runs.
fn on_engine(job: &RunJob) -> Option<Setup> {
    let mut plan = Plan { extras: Extras::default(), ..job.plan().clone() };
    let (asked, path) = (plan.spec.model.load.compute.clone(), plan.spec.model.path.clone());
    // Reading would empty a pipe.
    (path.is_file() && !asked.iter().any(|name| name.name().starts_with("scores:")))
        .then_some(())?;
    plan.spec.model.load = plan.spec.model.load.on_engine();
    let Site::Here(run) = &job.site else { return Setup::open(plan, None).ok() };
    assumed(&run.setup).filter(|_| !asked.iter().all(RuntimeName::is_engine))?;
    let model =
        runtime::load(&runtime::read_model(&path, &[]).ok()?, &plan.load_options()).ok()?.into();
    Setup::new(plan, Arc::new(run.setup.subject.with_model(model))).ok()
}

/// For two models that both go by one assumption.
fn test_both(
    sides: [&Setup; 2],
    question: &Question,
    observer: &dyn Observer,
) -> Result<[Option<Tested>; 2]> {
    let screen = |setup| screen(setup, &|| observer.check_interrupt());
    let quantizers = sides.map(|side| side.feed.preprocessor.quantizer());
    if let ([Some(_), Some(own)], Some(values)) =
        (quantizers, sides[0].feed.preprocessor.real_values())
    {
        let (low, high) = own.range();
        ensure!(
            values.suits(own),
            "A's input was calibrated for {values}, and B's on {low:.3} to {high:.3}, which does not \
             suit that. If both were trained alike, one calibration is at fault: give the training's \
             normalization with --normalize. If not, give --normalize-a and --normalize-b"
        );
    }
    // A float model shows what both were trained on. A quantized one may be damaged.
    let witness = sides[usize::from(quantizers[0].is_some() && quantizers[1].is_none())];
    let is_other_float = quantizers.iter().all(Option::is_none)
        && !sides.iter().map(|side| &side.classifier().facts.sha256).all_equal();
    let (mut first, second) =
        (screen(witness)?, if is_other_float { screen(sides[1])? } else { None });
    // The other model's answers vouch for the assumption.
    if let Some((first, second)) = first.as_mut().zip(second.as_ref()) {
        first.is_collapsed &= second.is_collapsed;
    }
    let better =
        |screening: &Option<Screening>| Some(screening.as_ref()?.better.as_ref()?.0.clone());
    let suffix = if second.is_some() && better(&first) != better(&second) { "-a" } else { "" };
    let tested = conclude(witness, &sides, first, suffix, question, observer)?;
    second.iter().try_for_each(|screening| refuse_beaten(sides[1], screening, "-b"))?;
    Ok([tested; 2])
}

/// `witness` is the one among `sides` that was screened. `suffix` makes a flag its own.
fn conclude(
    witness: &Setup,
    sides: &[&Setup],
    screening: Option<Screening>,
    suffix: &str,
    question: &Question,
    observer: &dyn Observer,
) -> Result<Option<Tested>> {
    screening.iter().try_for_each(|screening| refuse_beaten(witness, screening, suffix))?;
    let Some(Chosen { normalization, range, .. }) = assumed(witness) else { return Ok(None) };
    ensure!(
        range.is_some() || !screening.as_ref().is_some_and(|screening| screening.is_collapsed),
        "nothing states how pixels are scaled. With the assumed {own} every case gets one class, and \
no usual normalization is clearly better: find the preprocessing with `boardcheck diagnose`, or \
give {own} to see the figures all the same",
        own = flags(normalization, suffix)
    );
    // A model that was calibrated on wrongly scaled images looks sound on images that are scaled so
    // too. Layers with ReLU pass a factor on, so the float model's accuracy may not show it.
    let usual = Normalization::from(Normalize::Unit);
    let is_odd_range = range.is_some_and(|range| {
        *normalization != usual && !(normalization.is_usual() && usual.suits(range))
    });
    let doubts_range = is_odd_range && witness.feed.preprocessor.quantizer().is_none();
    let leading = screening.as_ref().and_then(|screening| screening.leading.clone());
    for rival in doubts_range.then_some(usual).into_iter().chain(leading).dedup() {
        // A few cases could not show that an unusual range makes no difference.
        let is_unknown = !normalization.is_usual() && witness.feed.dataset.len() < SAMPLES[0];
        if is_as_accurate(witness, &rival, observer)?
            && (is_unknown || changes_verdict(sides, &rival, question, observer)?)
        {
            let (own, other) = (flags(normalization, suffix), flags(&rival, suffix));
            bail!(
                "nothing states how pixels are scaled. {} does as well with {other} as with the assumed \
                 {own}, and the verdict may depend on which it was trained on: give one of the two{}",
                witness.classifier().facts.name(),
                contradiction(witness, &rival)
                    .map(|finding| format!(". If it is {other}, {finding}"))
                    .unwrap_or_default()
            );
        }
    }
    Ok(screening.map(|Screening { cases, leading, .. }| Tested {
        cases,
        confirmed: leading.is_none() && witness.feed.preprocessor.quantizer().is_none(),
    }))
}

fn refuse_beaten(setup: &Setup, screening: &Screening, suffix: &str) -> Result<()> {
    let (Some((rival, [assumed_right, right])), Some(chosen)) = (&screening.better, assumed(setup))
    else {
        return Ok(());
    };
    let (own, other) = (flags(&chosen.normalization, suffix), flags(rival, suffix));
    if let Some((low, high)) =
        setup.feed.preprocessor.quantizer().filter(|_| !rival.is_usual()).map(|own| own.range())
    {
        bail!(
            "the input of {} was calibrated on {low:.3} to {high:.3}, which no usual normalization makes of \
these images. It gets {right} of {} cases right if they fill that range, with {other}, and \
{assumed_right} with {own}. Give the training's: if that is the second, the calibration is at fault",
            setup.classifier().facts.name(),
            screening.cases
        );
    }
    bail!(
        "nothing states how pixels are scaled. {} gets {assumed_right} of {} cases right with the assumed \
         {own}, and {right} with {other}{}: give {other}, or the flags of its training",
        setup.classifier().facts.name(),
        screening.cases,
        contradiction(setup, rival).map(|finding| format!(", so {finding}")).unwrap_or_default()
    )
}

/// What it means for the quantized side if the float model was trained on `rival`.
fn contradiction(setup: &Setup, rival: &Normalization) -> Option<String> {
    let chosen = assumed(setup)?;
    let (low, high) = chosen
        .range
        .filter(|_| setup.feed.preprocessor.quantizer().is_none())
        .filter(|&range| !rival.suits(range) || !chosen.normalization.is_usual())?
        .range();
    Some(format!(
        "the calibration of the quantized model's input, on {low:.3} to {high:.3}, is at fault"
    ))
}

fn flags(normalization: &Normalization, suffix: &str) -> String {
    let Normalization { name, mean, std } = normalization;
    match name {
        Some(name) => format!("--normalize{suffix} {name}"),
        None => format!(
            "--mean{suffix}={} --std{suffix}={}",
            mean.iter().join(","),
            std.iter().join(",")
        ),
    }
}

/// The results on `count` cases from all of the data, whichever are chosen, so that all parts of
/// a job get one answer.
fn on_sample(
    setup: &Setup,
    rival: Option<&Normalization>,
    count: usize,
    observer: &dyn Observer,
) -> Result<Record> {
    let mut plan = Plan { extras: Extras::default(), ..setup.plan.clone() };
    let spec = &mut plan.spec;
    spec.gates = Default::default();
    spec.cases = CaseOptions {
        sample: Some(count),
        skip_unreadable: true,
        jobs: spec.cases.jobs,
        ..CaseOptions::default()
    };
    (spec.model.scoring.all_scores, spec.model.scoring.score_kind) =
        (true, setup.scoring.options.score_kind);
    if let Some(rival) = rival {
        spec.model.preprocess = rival.stated_in(&spec.model.preprocess);
    }
    Run::new(Setup::new(plan, Arc::clone(&setup.subject))?)?.record(&|| observer.check_interrupt())
}

fn is_as_accurate(setup: &Setup, rival: &Normalization, observer: &dyn Observer) -> Result<bool> {
    for count in SAMPLES {
        let (own, other) = (
            on_sample(setup, None, count, observer)?,
            on_sample(setup, Some(rival), count, observer)?,
        );
        let pairs = || izip!(&own.cases, &other.cases);
        let accuracy = Accuracy::of(pairs().map(|(a, b)| (a.is_correct(), b.is_correct())));
        let agreeing = pairs().filter(|(a, b)| a.predicted() == b.predicted()).count();
        // Without labels, only a usual range is worth taking for the truth.
        let is_behind = match own.has_labels() {
            true => accuracy.lost > accuracy.gained && accuracy.mcnemar_p < CLEAR,
            false if assumed(setup).is_some_and(|chosen| chosen.normalization.is_usual()) => {
                (agreeing as f64) < MIN_AGREEMENT * own.cases.len() as f64
            }
            false => continue,
        };
        // A model whose inputs are far too small may still rank the classes, but scores them all alike.
        let above_chance = |record: &Record| {
            let (scale, chance) = (record.scale(), 1.0 / record.header.classes.count as f32);
            let of_truth = izip!(&record.cases, &own.cases).map(|(case, own)| {
                Some(scale.probability(case, own.label.or(own.best_class())?)? - chance)
            });
            of_truth.sum::<Option<f32>>()
        };
        if is_behind
            || above_chance(&other)
                .zip(above_chance(&own))
                .is_some_and(|(other, own)| other < own / 2.0)
        {
            return Ok(false);
        }
    }
    Ok(true)
}

fn changes_verdict(
    sides: &[&Setup],
    rival: &Normalization,
    question: &Question,
    observer: &dyn Observer,
) -> Result<bool> {
    let mut verdicts = Vec::new();
    for normalization in [None, Some(rival)] {
        let run = |side| on_sample(side, normalization, SAMPLES[1], observer);
        // A sample is too small to be confident on, under any normalization.
        let (checks, flips) = match (question, sides) {
            (Question::Run(gates), [only]) => (
                SharedGates { confidence: None, ..SharedGates::clone(gates) }
                    .judge_quality(&run(only)?),
                0,
            ),
            (Question::Comparison(gates), [a, b]) => {
                let mut gates = ComparisonGates::clone(gates);
                gates.shared.confidence = None;
                let comparison = judge::compare(run(a)?, run(b)?, &gates, None)?;
                (comparison.checks, comparison.flips.len())
            }
            // The other side cannot be run again.
            _ => return Ok(true),
        };
        verdicts.push((checks.iter().map(|check| check.passed).collect_vec(), flips));
    }
    Ok(verdicts[0].0 != verdicts[1].0 || mcnemar_p(verdicts[0].1, verdicts[1].1) < CLEAR)
}
