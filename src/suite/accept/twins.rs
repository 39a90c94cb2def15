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

/// Why the new answers of `trial` are in doubt, unless it has none or another target bears them out.
pub fn lack_of_witness(trial: &Trial, up: &[&mut Trial]) -> Option<&'static str> {
    let record = trial.record.as_ref()?;
    let witnesses = up.iter().filter(|other| {
        other.test == trial.test && !trial.must_agree_with(other) && !other.status().is_failure()
    });
    let mut witnesses = witnesses.flat_map(|other| &other.record).peekable();
    if witnesses.peek().is_none() {
        let is_new = |case: &Case| {
            case.has_changed()
                || case.accepted.as_ref().is_none_or(|it| it.scores != case.known_scores())
        };
        return record
            .cases
            .iter()
            .any(is_new)
            .then_some("no other target confirms its new answers");
    }
    let is_confirmed = witnesses.any(|witness| confirms(witness, record));
    (!is_confirmed).then_some("its new predictions are not those of any other target")
}

fn confirms(witness: &Record, record: &Record) -> bool {
    let others: HashMap<_, _> = witness.cases.iter().map(|case| (&case.name, case)).collect();
    let scale = witness.scale();
    // Runtimes round differently. The witness's scores decide, since a broken board's may be flat.
    let is_near_tie = |case: &Case, other: &Case| {
        let [best, rival] = [other, case].map(|it| other.score_of(it.best_class()?));
        Some(scale.is_near_tie(best?, rival?) && case.best_class() != other.best_class())
    };
    let mut new = record.cases.iter().filter(|case| case.accepted.is_none() || case.has_changed());
    new.all(|case| {
        others.get(&case.name).is_some_and(|other| {
            case.predicted() == other.predicted() || is_near_tie(case, other) == Some(true)
        })
    })
}
