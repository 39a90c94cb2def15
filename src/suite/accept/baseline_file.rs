//! Accepts answers, placement and figures into a baseline.

use std::path::Path;

use anyhow::Result;
use itertools::Itertools;

use super::{all_agree_and_pass, disagreement, refusal, twins};
use crate::files::{OutputFile, Staged};
use crate::judge::baseline::{Baseline, FigureGates, GATE, Held};
use crate::record::Check;
use crate::record::suite::Trial;
use crate::suite::Suite;

pub fn earlier(file: &OutputFile) -> Result<Baseline> {
    let text = std::fs::read(file.path()).unwrap_or_default();
    match text.trim_ascii().is_empty() {
        true => Ok(Baseline::empty(file.path())),
        false => Baseline::read(file.path()),
    }
}

pub fn accept<'f>(
    file: &'f OutputFile,
    suite: &Suite,
    mut trials: Vec<&mut Trial>,
    down: &[&mut Trial],
    takes_worse: bool,
) -> Result<Option<Staged<'f>>> {
    let old = earlier(file)?;
    trials.iter_mut().for_each(|trial| old.recall(trial));
    let gates = |trial: &Trial| &suite.test_of(trial).figures;
    let doubts = (0..trials.len()).map(|at| doubt(&old, gates(trials[at]), &mut trials, at, down));
    let mut doubts = doubts.collect_vec().into_iter();
    // Such a board's target keeps what it has, and the others go on.
    trials.retain_mut(|trial| doubts.next().flatten().map(|it| trial.checks.push(it)).is_none());
    let gated = trials.iter().map(|trial| (&**trial, gates(trial))).collect_vec();
    let new = old.accepting(&gated);

    let mut lines = Vec::new();
    for place in 0..trials.len() {
        let has_twin = trials.iter().any(|other| trials[place].is_twin_of(other));
        let trial = &mut *trials[place];
        let outlier = unlike_the_others(&new, trial, gates(trial), has_twin, file.path());
        let (changes, refusals) = changes(&old, trial, gates(trial));
        // No flag lets an outlier in, so none is advised.
        let refusals = refusals.into_iter().filter(|_| !takes_worse && outlier.is_none());
        trial.checks.extend(refusals);
        trial.checks.extend(outlier);
        lines.push(changes);
    }
    if !all_agree_and_pass(GATE, file.path(), &mut trials, takes_worse) {
        return Ok(None);
    }
    for (trial, mut lines) in trials.iter_mut().zip(lines) {
        lines.iter_mut().take(1).for_each(|it| *it = format!("{}: {it}", file.path().display()));
        trial.accepted.extend(lines);
    }
    (new != old).then(|| file.stage(|out| new.write(out))).transpose()
}

/// The failure of the trial `at`, if its twins are down and its new results may be a fault of its own.
fn doubt(
    old: &Baseline,
    gates: &FigureGates,
    trials: &mut [&mut Trial],
    at: usize,
    down: &[&mut Trial],
) -> Option<Check> {
    let (missed, held) = (twins::missed(trials[at], trials, down)?, old.hold_trial(trials[at])?);
    let (rescored, trial) = (held.compare(trials[at].record.as_mut()?).rescored, &*trials[at]);
    let finding = if held.is_own() && rescored > 0 {
        format!("{rescored} cases got other scores from the same model and inputs")
    } else if let Some(worse) = worse_than_accepted(&held, trial, gates).into_iter().next() {
        worse.message
    } else {
        twins::lack_of_witness(trial, trials)?.into()
    };
    (!trial.status().is_failure()).then(|| twins::unconfirmed(&finding, missed))
}

/// The failures in all but the answers.
fn runtime_failures(held: &Held, trial: &Trial, gates: &FigureGates) -> Vec<Check> {
    let checks = held.judge_placement().into_iter().chain(held.judge_figures(gates, trial));
    checks.filter(|check| !check.passed).collect()
}

/// The failures that tell of a change for the worse, and not of a figure that is still to be added.
fn worse_than_accepted(held: &Held, trial: &Trial, gates: &FigureGates) -> Vec<Check> {
    let mut checks = runtime_failures(held, trial, gates);
    checks.retain(|it| held.is_own() && (it.value.is_some() || it.limit.is_none()));
    checks
}

/// The failure of a trial that would fail against `new`, which another gave its part of.
fn unlike_the_others(
    new: &Baseline,
    trial: &mut Trial,
    gates: &FigureGates,
    has_twin: bool,
    file: &Path,
) -> Option<Check> {
    let held = new.hold_trial(trial).filter(|_| !trial.status().is_failure())?;
    let left_over = held.compare(trial.record.as_mut()?);
    let finding = if left_over.is_empty() {
        format!("its runtime ({}) differs", runtime_failures(&held, trial, gates).first()?.message)
    } else {
        format!("its cases ({}) differ", left_over.lines()[0])
    };
    Some(match has_twin {
        true => Check::new(twins::GATE, false, format!("{finding} from its twin's")),
        false => disagreement(GATE, &finding, file),
    })
}

/// What accepting `trial` changes, a line each, and the refusals of what is worse than before.
fn changes(old: &Baseline, trial: &mut Trial, gates: &FigureGates) -> (Vec<String>, Vec<Check>) {
    let Some((held, record)) = old.hold_trial(trial).zip(trial.record.as_mut()) else {
        return Default::default();
    };
    let changes = held.compare(record);
    let mut lines = changes.lines();
    let stale = changes.is_stale.then(|| changes.check());
    let worse = stale.into_iter().chain(worse_than_accepted(&held, trial, gates));
    let refused = |check: Check| Check { message: refusal(GATE, &check.message).message, ..check };
    if let Some(since) = trial.since_accepted.as_ref().filter(|_| held.is_own()) {
        let placement = held.judge_placement().filter(|_| !since.placement.iter().all_equal());
        let figures = held.judge_figures(gates, trial).into_iter();
        let judged = placement.into_iter().chain(figures.filter(|check| check.value.is_some()));
        // Before the cases, whose list may be cut.
        lines.splice(1..1, since.runtime_change().into_iter().chain(judged.map(|it| it.message)));
    }
    (lines, worse.map(refused).collect())
}
