//! Accepts answers, placement and figures into a baseline.

use std::collections::BTreeMap;
use std::path::Path;

use anyhow::Result;
use itertools::Itertools;

use super::{all_agree_and_pass, disagreement, refusal, twins};
use crate::files::{OutputFile, Staged};
use crate::judge::baseline::{Baseline, FigureGates, GATE, Held, Place};
use crate::record::Check;
use crate::record::suite::{Trial, TrialStatus};
use crate::suite::{Suite, measure};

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
    let (old, boards) = (earlier(file)?, boards_of_targets(trials.iter().chain(down)));
    trials.iter_mut().for_each(|trial| measure::recall(&old, trial));
    leave_out_unconfirmed(&old, &mut trials, down);
    let gates = |trial: &Trial| &suite.test_of(trial).cost.figures;
    let gated = trials.iter().map(|trial| (&**trial, gates(trial))).collect_vec();
    let new = old.accepting(&gated, &boards);

    let mut lines = Vec::new();
    for place in 0..trials.len() {
        let has_twin = trials.iter().any(|other| twins::are_twins(trials[place], other));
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

fn boards_of_targets<'t>(
    trials: impl Iterator<Item = &'t &'t mut Trial>,
) -> BTreeMap<String, Vec<String>> {
    let mut targets: BTreeMap<_, Vec<_>> = BTreeMap::new();
    for trial in trials {
        let Some(target) = trial.target.clone() else { continue };
        let boards = targets.entry(target).or_default();
        boards.extend(trial.pool.iter().cloned().chain([trial.place().into()]));
        boards.sort();
        boards.dedup();
    }
    targets
}

/// Fails each board whose twins are down, and whose new answers may be a fault of its own. Its
/// target keeps what it has, and the others go on.
fn leave_out_unconfirmed(old: &Baseline, trials: &mut Vec<&mut Trial>, down: &[&mut Trial]) {
    let mut doubts = Vec::new();
    for place in 0..trials.len() {
        let doubt = twins::missed(trials[place], trials, down).and_then(|missed| {
            let held = hold(old, trials[place])?;
            let rescored = held.compare(trials[place].record.as_mut()?).rescored;
            let finding = if held.is_own() && rescored > 0 {
                format!("{rescored} cases got other scores from the same model and inputs")
            } else if twins::is_contradicted(trials[place], trials) {
                "its new predictions are not those of any other board".into()
            } else {
                return None;
            };
            Some(twins::unconfirmed(&finding, missed))
        });
        doubts.push(doubt.filter(|_| trials[place].status() < TrialStatus::Failed));
    }
    let mut doubts = doubts.into_iter();
    trials.retain_mut(|trial| doubts.next().flatten().map(|it| trial.checks.push(it)).is_none());
}

fn hold<'b>(baseline: &'b Baseline, trial: &Trial) -> Option<Held<'b>> {
    Some(baseline.hold(&trial.record.as_ref()?.header, &Place::from(trial)))
}

/// The verdicts on all but the answers.
fn on_the_runtime(held: &Held, trial: &Trial, gates: &FigureGates) -> Vec<Check> {
    let figures = trial.figures.iter().flat_map(|now| held.judge_figures(gates, now));
    held.judge_placement().into_iter().chain(figures).collect()
}

/// The failure of a trial that would fail against `new`, which another gave its part of.
fn unlike_the_others(
    new: &Baseline,
    trial: &mut Trial,
    gates: &FigureGates,
    has_twin: bool,
    file: &Path,
) -> Option<Check> {
    let held = hold(new, trial).filter(|_| trial.status() < TrialStatus::Failed)?;
    let left_over = held.compare(trial.record.as_mut()?);
    let finding = if left_over.is_empty() {
        let failed = on_the_runtime(&held, trial, gates).into_iter().find(|check| !check.passed)?;
        format!("its runtime ({}) differs", failed.message)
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
    let Some((held, record)) = hold(old, trial).zip(trial.record.as_mut()) else {
        return Default::default();
    };
    let changes = held.compare(record);
    let mut lines = changes.lines();
    let mut refusals =
        Vec::from_iter(changes.is_stale.then(|| refusal(GATE, &changes.check().message)));
    if let Some(since) = trial.since_accepted.as_ref().filter(|_| held.is_own()) {
        let placement = held.judge_placement().filter(|_| !since.placement.iter().all_equal());
        let figures = trial.figures.iter().flat_map(|now| held.judge_figures(gates, now));
        let judged = placement.into_iter().chain(figures.filter(|check| check.value.is_some()));
        let mut others = Vec::from_iter(since.runtime_change());
        for check in judged {
            others.push(check.message.clone());
            if !check.passed {
                refusals.push(Check { message: refusal(GATE, &check.message).message, ..check });
            }
        }
        // Before the cases, whose list may be cut.
        lines.splice(1..1, others);
    }
    (lines, refusals)
}
