//! The table on top of a page: each check of each result.

use super::Page;
use crate::record::Check;
use crate::report::blocks::{Row, Tone, text};
use crate::report::words::percent;
use crate::report::{comparison, run};

/// Each row, after whether it passed, if it was judged.
#[derive(Default)]
struct Verdicts(Vec<(Option<bool>, Row)>);

/// The totals in words, and the rows with the failures first.
pub fn table(page: &Page) -> (String, Vec<Row>) {
    let Verdicts(mut all) = Verdicts::of(page);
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

impl Verdicts {
    fn of(page: &Page) -> Self {
        let mut all = Self::default();
        for record in &page.runs {
            let (title, name) = (run::title(&record.header), record.header.accuracy_name(1));
            let finding = record.accuracy().map(|share| format!("{name} {}", percent(share)));
            let finding = finding.as_deref().unwrap_or("the data has no labels");
            all.add(&title, &record.checks);
            all.add_unjudged(record.checks.is_empty(), &title, finding);
        }
        for both in &page.comparisons {
            let (title, agreement) = (comparison::title(both), percent(both.agreement()));
            all.add(&title, &both.checks);
            all.add_unjudged(
                both.checks.is_empty(),
                &title,
                &format!("top-1 agreement {agreement}"),
            );
        }
        for one in &page.verifications {
            all.add(&one.model, &[Check::new("verify", one.passed(), one.summary())]);
        }
        for one in &page.qualifications {
            all.add(&one.compute.to_string(), &[Check::new("verify", one.passed(), one.summary())]);
        }
        page.recoveries.iter().for_each(|one| all.add(&one.quantized.model.path, &one.checks));
        page.benchmarks.iter().for_each(|one| all.add(&one.host.name, &one.checks));
        page.benchmark_comparisons.iter().for_each(|both| all.add(both.b.name(), &both.checks));
        page.inspections.iter().for_each(|one| all.add(&one.path, &one.checks));
        all
    }

    fn add(&mut self, subject: &str, checks: &[Check]) {
        for Check { name, passed, undecided, message, .. } in checks {
            let verdict = match (passed, undecided) {
                (true, true) => ("PASS, undecided", Tone::Quiet),
                (true, false) => ("PASS", Tone::Good),
                (false, _) => ("FAIL", Tone::Bad),
            };
            self.0.push((Some(*passed), row(verdict, subject, name, message)));
        }
    }

    fn add_unjudged(&mut self, is_unjudged: bool, subject: &str, finding: &str) {
        let verdict = ("not judged", Tone::Quiet);
        self.0.extend(is_unjudged.then(|| (None, row(verdict, subject, "none set", finding))));
    }
}

fn row((word, tone): (&str, Tone), subject: &str, check: &str, finding: &str) -> Row {
    let verdict = text("Verdict", word).toned(tone);
    vec![verdict, text("Subject", subject), text("Check", check), text("Finding", finding)]
}
