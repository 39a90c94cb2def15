//! Tests a normalization that nothing states, or only a file beside the model. It never chooses another: it lets the job go on, or
//! stops it and names the flag.

use std::sync::Arc;

use anyhow::{Result, bail, ensure};
use boardcheck_settings::{NORMALIZE, Side};
use itertools::{Itertools, izip};

use super::diagnose::{Screening, screen};
use super::executor::Observer;
use super::run::RunJob;
use crate::judge::{self, ComparisonGates, Gates, SharedGates};
use crate::metrics::mcnemar_p;
use crate::preprocess::{Chosen, Evidence, Normalization, Normalize, Origin};
use crate::record::comparison::Accuracy;
use crate::record::{Choice, Record, Selection, Tested};
use crate::resolve::{Extras, Plan, Setup, Subject, load_on_engine};
use crate::run::Run;
use crate::spec::RunSpec;
use crate::target::runtime::scores;

/// The cases on which a rival that is as accurate is tried: a few that may rule it out, and then more.
const SAMPLES: [usize; 2] = [32, 256];
/// A difference must be this unlikely by chance.
const CLEAR: f64 = 0.01;
/// The share of predictions that a mere change of brightness leaves as they are.
const MIN_AGREEMENT: f64 = 0.8;

/// What the job will decide.
#[derive(Clone, Copy)]
pub enum Question<'a> {
    Run(&'a SharedGates),
    Comparison(&'a ComparisonGates),
}

/// `jobs` are one run, or the sides of a comparison, of which a record has none.
pub fn test(
    jobs: &mut [Option<&mut RunJob>],
    question: Question,
    observer: &dyn Observer,
) -> Result<()> {
    let is_due = |job: &&RunJob| {
        job.plan().tested.is_none() && !job.plan().spec.model.preprocess.has_normalization()
    };
    let due = jobs.iter().map(|job| job.as_deref().filter(is_due)).collect_vec();
    let on_engine = due.iter().map(|job| on_engine((*job)?)).collect_vec();
    let setups = izip!(&due, &on_engine).map(|(job, on_engine)| {
        let setup = on_engine.as_ref().or((*job)?.here().map(|run| &run.setup))?;
        setup.classifier().model.stored_scores().is_none().then_some(setup)
    });
    let setups = setups.collect_vec();
    let test = AssumptionTest { question, check_interrupt: &|| observer.check_interrupt() };
    let owners =
        if jobs.iter().flatten().count() == 2 { [Some(Side::A), Some(Side::B)] } else { [None; 2] };
    let test_alone = |(setup, side): (&Option<&Setup>, _)| {
        let Some(setup) = *setup else { return Ok(None) };
        test.conclude(setup, &[setup], screen(setup, test.check_interrupt)?, side)
    };
    for (setup, side) in setups.iter().zip(owners) {
        setup.iter().try_for_each(|setup| test.require_files_to_fit(setup, side))?;
    }
    let setups = setups.into_iter().map(|setup| setup.filter(|it| assumed(it).is_some()));
    let setups = setups.collect_vec();
    if let (Question::Comparison(gates), [Some(a), Some(b)]) = (question, &*jobs)
        && gates.any()
    {
        match setups[..] {
            [None, Some(b)] => require_suiting(a, b, Side::B)?,
            [Some(a), None] => require_suiting(b, a, Side::A)?,
            _ => {}
        }
    }
    let found = match setups[..] {
        [Some(a), Some(b)] => vec![test.test_both([a, b])?; 2],
        ref sides => sides.iter().zip(owners).map(test_alone).try_collect()?,
    };
    for (job, tested) in jobs.iter_mut().zip(found) {
        job.iter_mut().zip(tested).for_each(|(job, tested)| job.set_tested(tested));
    }
    Ok(())
}

/// Refuses to go by the range of a quantized `side`, if the float model's stated values do not
/// suit it. Scaling pixels to a faulty calibration would hide the fault.
fn require_suiting(stated: &RunJob, setup: &Setup, side: Side) -> Result<()> {
    let Some(quantizer) = setup.feed.preprocessor.quantizer() else { return Ok(()) };
    let on_engine = on_engine(stated);
    let float = on_engine.as_ref().or(stated.here().map(|run| &run.setup));
    let values = float.filter(|it| is_float(it)).and_then(|it| it.feed.preprocessor.real_values());
    if let Some(values) = values.filter(|values| !values.suits(quantizer)) {
        let (low, high) = quantizer.range();
        bail!(
            "the float model gets pixels scaled as by {values}, and the input of {} was calibrated on \
             {low:.3} to {high:.3}, which does not suit that. If both were trained alike, give {values}. \
             If not, add {}",
            setup.classifier().facts.name(),
            NORMALIZE.of(Some(side))
        );
    }
    Ok(())
}

fn assumed(setup: &Setup) -> Option<&Chosen> {
    setup.feed.preprocessor.normalization().filter(|chosen| chosen.origin == Origin::Assumed)
}

/// Whether the assumption is a usual one, or leaves rows as they are, which may be ready tensors.
fn is_plain(setup: &Setup) -> bool {
    setup.feed.preprocessor.is_unscaled()
        || assumed(setup).is_some_and(|chosen| chosen.normalization.is_usual())
}

/// That of a float model, if configuration files state it.
fn configured(setup: &Setup) -> Option<&Chosen> {
    let preprocessor = &setup.feed.preprocessor;
    preprocessor.origin_of(Choice::NORMALIZE).filter(|_| is_float(setup))?;
    preprocessor.normalization().filter(|chosen| chosen.origin != Origin::Assumed)
}

/// How a message about the assumption starts.
fn nothing_states(setup: &Setup) -> &'static str {
    match setup.feed.preprocessor.holds_clips() {
        true => "nothing states how the clips' samples are scaled",
        false => "nothing states how pixels are scaled",
    }
}

fn is_float(setup: &Setup) -> bool {
    setup.feed.preprocessor.quantizer().is_none()
}

/// The job's setup on the built-in engine. `None` if the job's own setup will do, or the engine
/// cannot stand in: what is wrong with the job itself then shows where it runs.
fn on_engine(job: &RunJob) -> Option<Setup> {
    let (asked, plan) = (&job.plan().spec.model, job.plan().on_engine());
    let has_scores = asked.load.compute.iter().any(|name| name.runtime() == scores::NAME);
    // A pipe can be read only once.
    (asked.path.is_file() && !has_scores).then_some(())?;
    let Some(Run { setup, .. }) = job.here() else { return Setup::open(plan, None).ok() };
    assumed(setup).or(configured(setup)).filter(|_| !setup.classifier().is_on_engine())?;
    let mut subject = Subject::clone(&setup.subject);
    subject.classifier.model = load_on_engine(asked, None)?.0.into();
    Setup::new(plan, Arc::new(subject)).ok()
}

struct AssumptionTest<'a> {
    question: Question<'a>,
    check_interrupt: &'a dyn Fn() -> Result<()>,
}

impl AssumptionTest<'_> {
    /// An export may have taken the steps of its files into its graph.
    fn require_files_to_fit(&self, setup: &Setup, side: Option<Side>) -> Result<()> {
        let Some(Chosen { normalization, .. }) = configured(setup) else { return Ok(()) };
        let Some(Screening { better: Some((rival, [stated_right, right])), cases, .. }) =
            screen(setup, self.check_interrupt)?
        else {
            return Ok(());
        };
        let Evidence { steps, other_steps, .. } = &setup.plan.evidence;
        let source = if steps.normalization.is_some() { steps } else { other_steps };
        let (own, other) = (normalization.worded_for(side), rival.worded_for(side));
        bail!(
            "{} gets {stated_right} of {cases} cases right with {own} from {}, and {right} with {other}, \
             as a model does that normalizes its own input: give one of the two",
            setup.classifier().facts.name(),
            source.source
        )
    }

    /// For two models that both go by one assumption.
    fn test_both(&self, sides @ [a, b]: [&Setup; 2]) -> Result<Option<Tested>> {
        let values = a.feed.preprocessor.real_values().filter(|_| !is_float(a));
        if let Some((values, own)) = values.zip(b.feed.preprocessor.quantizer()) {
            let (low, high) = own.range();
            ensure!(
                values.suits(own)
                    && (values.is_usual() || values.is_like(&Normalization::filling(own))),
                "A's input was calibrated for {values}, and B's on {low:.3} to {high:.3}, which does not \
                 suit that. If both were trained alike, one calibration may be at fault: give the training's \
                 normalization with {NORMALIZE}. If not, give {} and {}",
                NORMALIZE.of(Some(Side::A)),
                NORMALIZE.of(Some(Side::B))
            );
        }
        // A float model shows what both were trained on. A quantized one may be damaged.
        let witness = if is_float(b) && !is_float(a) { b } else { a };
        let (mut first, mut side) = (screen(witness, self.check_interrupt)?, None);
        let are_two = a.classifier().facts.sha256 != b.classifier().facts.sha256;
        let is_b_due = is_float(a) && is_float(b) && are_two;
        let second = if is_b_due { screen(b, self.check_interrupt)? } else { None };
        if let Some((first, second)) = first.as_mut().zip(second.as_ref()) {
            // The other model's answers vouch for the assumption.
            first.is_collapsed &= second.is_collapsed;
            let better = |one: &Screening| one.better.clone().map(|(rival, _)| rival);
            side = (better(first) != better(second)).then_some(Side::A);
        }
        let tested = self.conclude(witness, &sides, first, side)?;
        second.iter().try_for_each(|screening| refuse_beaten(b, screening, Some(Side::B)))?;
        Ok(tested)
    }

    /// `witness` is the one among `sides` that was screened. `side` makes a flag its own.
    fn conclude(
        &self,
        witness: &Setup,
        sides: &[&Setup],
        screening: Option<Screening>,
        side: Option<Side>,
    ) -> Result<Option<Tested>> {
        screening.iter().try_for_each(|screening| refuse_beaten(witness, screening, side))?;
        let Some(Chosen { normalization, .. }) = assumed(witness) else { return Ok(None) };
        let (preprocessor, lead) = (&witness.feed.preprocessor, nothing_states(witness));
        let (own, range) = (normalization.worded_for(side), preprocessor.assumed_range());
        // Clips have no other steps that could be at fault, so there it is the model.
        let is_open = range.is_none() && !preprocessor.holds_clips();
        ensure!(
            !is_open || !screening.as_ref().is_some_and(|screening| screening.is_collapsed),
            "{lead}. With the assumed {own} every case gets one class, and \
             no usual normalization is clearly better: find the preprocessing with `boardcheck diagnose`, or \
             give {own} to see the figures all the same"
        );
        // A model that was calibrated on wrongly scaled images looks sound on images that are scaled so
        // too. Layers with ReLU pass a factor on, so the float model's accuracy may not show it.
        let unit = Normalization::from(Normalize::Unit);
        let is_odd = |range| *normalization != unit && !(is_plain(witness) && unit.suits(range));
        let doubts_range = range.is_some_and(is_odd) && is_float(witness);
        // A few cases could not show that an unusual range makes no difference.
        let is_unknown = !is_plain(witness) && witness.feed.dataset.len() < SAMPLES[0];
        let leading = screening.as_ref().and_then(|screening| screening.leading.clone());
        for rival in doubts_range.then_some(unit).into_iter().chain(leading).dedup() {
            if self.is_as_accurate(witness, &rival)?
                && (is_unknown || self.changes_verdict(sides, &rival)?)
            {
                let (name, other) = (witness.classifier().facts.name(), rival.worded_for(side));
                let finding = contradiction(witness, &rival, &format!(". If it is {other}, "));
                bail!(
                    "{lead}. {name} does as well with {other} as with the assumed \
                     {own}, and the verdict may depend on which it was trained on: give one of the two{}",
                    finding.unwrap_or_default()
                );
            }
        }
        Ok(screening.map(|Screening { cases, leading, .. }| Tested {
            cases,
            confirmed: leading.is_none() && is_float(witness),
        }))
    }

    /// The results on `count` cases from all of the data, whichever are chosen, so that all parts
    /// of a job get one answer.
    fn run(&self, setup: &Setup, rival: Option<&Normalization>, count: usize) -> Result<Record> {
        let mut plan = Plan { extras: Extras::default(), ..setup.plan.clone() };
        let RunSpec { gates, cases, model, .. } = &mut plan.spec;
        *gates = Default::default();
        *cases = cases.choosing(Selection { sample: Some(count), ..Selection::default() });
        cases.skip_unreadable = true;
        model.scoring.all_scores = true;
        model.scoring.score_kind = setup.scoring.options.score_kind;
        if let Some(rival) = rival {
            model.preprocess = rival.stated_in(&model.preprocess);
        }
        Run::new(Setup::new(plan, Arc::clone(&setup.subject))?)?.record(self.check_interrupt)
    }

    fn is_as_accurate(&self, setup: &Setup, rival: &Normalization) -> Result<bool> {
        // Without labels, only a usual range is worth taking for the truth.
        if !is_plain(setup) && setup.subject.data_facts.labels.is_none() {
            return Ok(true);
        }
        for count in SAMPLES {
            let (own, other) =
                (self.run(setup, None, count)?, self.run(setup, Some(rival), count)?);
            let pairs = || izip!(&own.cases, &other.cases);
            let accuracy = Accuracy::of(pairs().map(|(a, b)| (a.is_correct(), b.is_correct())));
            let agreeing = pairs().filter(|(a, b)| a.predicted() == b.predicted()).count();
            let is_behind = match own.has_labels() {
                true => accuracy.lost > accuracy.gained && accuracy.mcnemar_p < CLEAR,
                false => (agreeing as f64) < MIN_AGREEMENT * own.cases.len() as f64,
            };
            // A model whose inputs are far too small may still rank the classes, but scores them all alike.
            let above_chance = |record: &Record| {
                let (scale, chance) = (record.scale(), 1.0 / record.header.classes.count as f32);
                let of_truth = izip!(&record.cases, &own.cases).map(|(case, own)| {
                    Some(scale.probability(case, own.label.or(own.best_class())?)? - chance)
                });
                of_truth.sum::<Option<f32>>()
            };
            let sureness = above_chance(&other).zip(above_chance(&own));
            if is_behind || sureness.is_some_and(|(other, own)| other < own / 2.0) {
                return Ok(false);
            }
        }
        Ok(true)
    }

    fn changes_verdict(&self, sides: &[&Setup], rival: &Normalization) -> Result<bool> {
        let mut verdicts = Vec::new();
        for normalization in [None, Some(rival)] {
            let run = |side| self.run(side, normalization, SAMPLES[1]);
            // A sample is too small to be confident on, under any normalization.
            let (checks, flips) = match (self.question, sides) {
                (Question::Run(gates), [only]) => {
                    let gates = SharedGates { confidence: None, ..gates.clone() };
                    (gates.judge_quality(&run(only)?), 0)
                }
                (Question::Comparison(gates), [a, b]) => {
                    let mut gates = gates.clone();
                    gates.shared.confidence = None;
                    let comparison = judge::compare(run(a)?, run(b)?, &gates, Default::default())?;
                    (comparison.checks, comparison.flips.len())
                }
                // The other side cannot be run again.
                _ => return Ok(true),
            };
            verdicts.push((checks.iter().map(|check| check.passed).collect_vec(), flips));
        }
        Ok(verdicts[0].0 != verdicts[1].0 || mcnemar_p(verdicts[0].1, verdicts[1].1) < CLEAR)
    }
}

fn refuse_beaten(setup: &Setup, screening: &Screening, side: Option<Side>) -> Result<()> {
    let Some(((rival, [assumed_right, right]), chosen)) =
        screening.better.as_ref().zip(assumed(setup))
    else {
        return Ok(());
    };
    let (own, other) = (chosen.normalization.worded_for(side), rival.worded_for(side));
    let (name, cases) = (setup.classifier().facts.name(), screening.cases);
    if let Some(quantizer) = setup.feed.preprocessor.quantizer().filter(|_| !rival.is_usual()) {
        let (low, high) = quantizer.range();
        bail!(
            "the input of {name} was calibrated on {low:.3} to {high:.3}, which no usual normalization makes of \
             these images. It gets {right} of {cases} cases right if they fill that range, with {other}, and \
             {assumed_right} with {own}. Give the training's: if that is the second, the calibration is at fault"
        );
    }
    let finding = contradiction(setup, rival, ", so ").unwrap_or_default();
    bail!(
        "{}. {name} gets {assumed_right} of {cases} cases right with the assumed \
         {own}, and {right} with {other}{finding}: give {other}, or the flags of its training",
        nothing_states(setup)
    )
}

/// What it means for the quantized side if the float model was trained on `rival`, behind `lead`.
fn contradiction(setup: &Setup, rival: &Normalization, lead: &str) -> Option<String> {
    let range = setup.feed.preprocessor.assumed_range().filter(|_| is_float(setup));
    let (low, high) = range.filter(|&range| !rival.suits(range) || !is_plain(setup))?.range();
    Some(format!(
        "{lead}the calibration of the quantized model's input, on {low:.3} to {high:.3}, is at fault"
    ))
}
