//! What `--accept` may take from a target whose other boards are down.

use std::collections::HashMap;

use crate::record::suite::{Trial, TrialStatus};
use crate::record::{Case, Check, Record};

pub const GATE: &str = "twins";

pub fn are_twins(one: &Trial, other: &Trial) -> bool {
    one.target.is_some()
        && (&one.test, &one.target) == (&other.test, &other.target)
        && one.board != other.board
}

/// A twin that is `down`, if no other is `up` to confirm the answers of `trial`.
pub fn missed<'t>(trial: &Trial, up: &[&mut Trial], down: &'t [&mut Trial]) -> Option<&'t Trial> {
    let missed = down.iter().find(|other| are_twins(trial, other))?;
    up.iter().all(|other| !are_twins(trial, other)).then_some(missed)
}

/// The failure of a board that could be the broken one of its pair.
pub fn unconfirmed(finding: &str, missed: &Trial) -> Check {
    let twin = missed.place();
    let message = format!(
        "{finding}, and its twin {twin} is down, so they are not accepted: bring {twin} back, or \
         take it out of the target"
    );
    Check::new(GATE, false, message)
}

/// Whether the test ran on other boards, and each contradicts a new prediction of `trial`.
pub fn is_contradicted(trial: &Trial, up: &[&mut Trial]) -> bool {
    let Some(record) = &trial.record else { return false };
    let witnesses = up.iter().filter(|other| {
        other.test == trial.test
            && other.board != trial.board
            && other.status() < TrialStatus::Failed
    });
    let mut witnesses = witnesses.flat_map(|other| &other.record).peekable();
    witnesses.peek().is_some() && witnesses.all(|witness| contradicts(witness, record))
}

fn contradicts(witness: &Record, record: &Record) -> bool {
    let others: HashMap<_, _> = witness.cases.iter().map(|case| (&case.name, case)).collect();
    let scale = witness.scale();
    // Runtimes round differently. The witness's scores decide, since a broken board's may be flat.
    let is_near_tie = |case: &Case, other: &Case| {
        let [best, rival] = [other, case].map(|it| other.score_of(it.best_class()?));
        Some(scale.is_near_tie(best?, rival?) && case.best_class() != other.best_class())
    };
    let mut new = record.cases.iter().filter(|case| case.accepted.is_none() || case.has_changed());
    new.any(|case| {
        others.get(&case.name).is_some_and(|other| {
            case.predicted() != other.predicted() && is_near_tie(case, other) != Some(true)
        })
    })
}
