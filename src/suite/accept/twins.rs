//! What `--accept` may take from a target whose other boards are down.

use std::collections::HashMap;

use crate::record::suite::Trial;
use crate::record::{Case, Check, Record};
pub use crate::suite::twins::GATE;

/// A twin that is `down`, if no other is `up` to confirm the answers of `trial`.
pub fn missed<'t>(trial: &Trial, up: &[&mut Trial], down: &'t [&mut Trial]) -> Option<&'t Trial> {
    let missed = down.iter().find(|other| trial.is_twin_of(other))?;
    up.iter().all(|other| !trial.is_twin_of(other)).then_some(missed)
}

/// The failure of a board that could be the broken one of its pair.
pub fn unconfirmed(finding: &str, missed: &Trial) -> Check {
    let twin = missed.place();
    let message = format!(
        "{finding}, and its twin {twin} is down, so that is not accepted: bring {twin} back, or \
         take it out of the target"
    );
    Check::new(GATE, false, message)
}

/// Whether the test ran on other targets, and each contradicts a new prediction of `trial`.
pub fn is_contradicted(trial: &Trial, up: &[&mut Trial]) -> bool {
    let Some(record) = &trial.record else { return false };
    let witnesses = up.iter().filter(|other| {
        other.test == trial.test && !trial.must_agree_with(other) && !other.status().is_failure()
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
