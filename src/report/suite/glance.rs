//! What is read first: a grid of models by targets, and a line for each failure.

use std::cmp::Reverse;

use itertools::Itertools;

use crate::record::suite::{TrialOutcome, TrialStatus, retries};
use crate::report::blocks::{Cell, Row, Tone, text};

/// A failure's details have the rest of its reason.
const REASON_LETTERS: usize = 300;

/// A row a test and a column a target, in the suite's order.
pub fn grid(outcomes: &[TrialOutcome]) -> Vec<Row> {
    let targets = outcomes.iter().map(|outcome| &outcome.target).unique().collect_vec();
    let cells = outcomes.iter().into_group_map_by(|outcome| (&outcome.name, &outcome.target));
    let row = |name| {
        let results = targets.iter().map(|&target| match cells.get(&(name, target)) {
            Some(twins) => cell(target, twins),
            None => text(target.clone(), "-").toned(Tone::Quiet),
        });
        [text("model", name)].into_iter().chain(results).collect()
    };
    outcomes.iter().map(|outcome| &outcome.name).unique().map(row).collect()
}

/// Twins that ended alike are counted, and the others are named.
fn cell(target: &str, twins: &[&TrialOutcome]) -> Cell {
    let worst_first = twins.iter().sorted_by_key(|twin| Reverse(twin.result));
    let verdicts = worst_first.map(|twin| twin.verdict()).unique().collect_vec();
    let mut parts = match &verdicts[..] {
        [_] if twins.len() == 1 => verdicts,
        [verdict] => vec![format!("{} {verdict}", twins.len())],
        _ => Vec::from_iter(verdicts.iter().map(|verdict| {
            let alike = twins.iter().filter(|twin| twin.verdict() == *verdict);
            format!("{verdict} ({})", alike.map(|twin| twin.boards()).join(", "))
        })),
    };
    parts.extend(retries(twins.iter().map(|twin| twin.retries.len()).sum()));
    let any = |is_so: fn(&TrialOutcome) -> bool| twins.iter().any(|twin| is_so(twin));
    let tone = if any(|twin| twin.result.is_failure() && !twin.board_down) {
        Tone::Bad
    } else if any(|twin| twin.board_down) {
        Tone::Warning
    } else if any(|twin| twin.result == TrialStatus::Ungated) {
        Tone::Quiet
    } else {
        Tone::Good
    };
    text(target.to_owned(), parts.join("; ")).toned(tone)
}

/// `None` for a trial that has not failed.
pub fn failure(outcome: &TrialOutcome) -> Option<String> {
    let TrialOutcome { result, title, causes, reason, first_reason, .. } = outcome;
    let mut letters = first_reason.as_ref().or(reason.as_ref())?.chars();
    let mut reason = String::from_iter(letters.by_ref().take(REASON_LETTERS));
    reason.extend(letters.next().map(|_| "..."));
    Some(format!("{result} {title}: {}: {reason}", causes.join(", ")))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::record::Check;
    use crate::record::suite::{Counts, Trial};

    fn twin(test: &str, target: &str, board: &str, failed: Option<&str>) -> Trial {
        Trial {
            test: test.into(),
            target: Some(target.into()),
            board: Some(board.into()),
            checks: vec![Check::new(failed.unwrap_or("exact"), failed.is_none(), "a\nb".into())],
            ..Trial::default()
        }
    }

    #[test]
    fn twins_share_a_cell_and_each_is_counted() {
        let (error, retries) = (Some("no route".into()), vec!["it dropped".into()]);
        let outcomes = [
            twin("kws", "npu", "a", None),
            twin("kws", "npu", "b", Some("soak-memory")),
            twin("kws", "cpu", "c", None),
            Trial { retries, ..twin("kws", "cpu", "d", None) },
            Trial { error, is_board_down: true, ..twin("vww", "cpu", "c", None) },
        ]
        .map(|trial| TrialOutcome::of(&trial));
        let line = |row: &Row| row.iter().map(|cell| &cell.text).join("|");
        assert_eq!(
            grid(&outcomes).iter().map(line).collect_vec(),
            ["kws|FAILED: leak (b); passed (a)|2 passed; 1 retry", "vww|-|ERROR: board down"]
        );
        assert_eq!(
            outcomes.iter().filter_map(failure).collect_vec(),
            ["FAILED kws (npu on b): leak: a b", "ERROR vww (cpu on c): board down: no route"]
        );
        assert_eq!(
            Counts::of(&outcomes, false).to_string(),
            "3 passed, 1 failed, 1 could not be done (1 with a board down), 1 retry"
        );
    }
}
