//! The table on top of a page: each check of each result.

use super::Page;
use crate::record::Check;
use crate::report::blocks::{Row, Tone, text};
use crate::report::words::percent;
use crate::report::{comparison, run};

/// A row, after whether it passed, if it was judged.
type Verdict = (Option<bool>, Row);

/// The totals in words, and the rows with the failures first.
pub fn table(page: &Page) -> (String, Vec<Row>) {
    let mut all = verdicts(page);
    all.sort_by_key(|(passed, _)| *passed != Some(false));
    let count = |wanted| all.iter().filter(|(passed, _)| *passed == Some(wanted)).count();
    let totals = match (count(true), count(false)) {
        (0, 0) => "No check was made".into(),
        (1, 0) => "The check passed".into(),
        (passed, 0) => format!("All {passed} checks passed"),
        (0, 1) => "The check failed".into(),
        (passed, failed) => format!("{failed} of {} checks failed", passed + failed),
    };
    (totals, all.into_iter().map(|(_, row)| row).collect())
}

fn verdicts(page: &Page) -> Vec<Verdict> {
    let mut all = Vec::new();
    // `finding` is told of a result that has no check.
    let mut add = |subject: &str, checks: &[Check], finding: Option<String>| {
        all.extend(checks.iter().map(|check| (Some(check.passed), judged(subject, check))));
        if let Some(finding) = finding.filter(|_| checks.is_empty()) {
            all.push((None, row(("not judged", Tone::Quiet), subject, "none set", &finding)));
        }
    };
    for record in &page.runs {
        let (title, name) = (run::title(&record.header), record.header.accuracy_name(1));
        let finding = record.accuracy().map(|share| format!("{name} {}", percent(share)));
        add(&title, &record.checks, finding.or(Some("the data has no labels".into())));
    }
    for both in &page.comparisons {
        let finding = format!("top-1 agreement {}", percent(both.agreement()));
        add(&comparison::title(both), &both.checks, Some(finding));
    }
    let verified = |passed, summary| [Check::new("verify", passed, summary)];
    for one in &page.verifications {
        add(&one.model, &verified(one.passed(), one.summary()), None);
    }
    for one in &page.qualifications {
        add(&one.compute.to_string(), &verified(one.passed(), one.summary()), None);
    }
    page.recoveries.iter().for_each(|one| add(&one.quantized.model.path, &one.checks, None));
    page.benchmarks.iter().for_each(|one| add(&one.host.name, &one.checks, None));
    page.benchmark_comparisons.iter().for_each(|both| add(both.b.name(), &both.checks, None));
    page.inspections.iter().for_each(|one| add(&one.path, &one.checks, None));
    all
}

fn judged(subject: &str, check: &Check) -> Row {
    let verdict = match (check.passed, check.undecided) {
        (true, true) => ("PASS, undecided", Tone::Quiet),
        (true, false) => ("PASS", Tone::Good),
        (false, _) => ("FAIL", Tone::Bad),
    };
    row(verdict, subject, &check.name, &check.message)
}

fn row((word, tone): (&str, Tone), subject: &str, check: &str, finding: &str) -> Row {
    let verdict = text("Verdict", word).toned(tone);
    vec![verdict, text("Subject", subject), text("Check", check), text("Finding", finding)]
}
