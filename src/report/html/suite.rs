//! A suite's page: the grid, a line for each failure, and all else behind a fold.

use super::gallery::Gallery;
use super::{Page, Sections};
use crate::jobs::bench::ranking::Ranking;
use crate::record::suite::{SuiteResults, Trial};
use crate::report::blocks::Report;
use crate::report::suite::{Findings, figures, glance, remarks, told_in_full};
use crate::report::{benchmark, comparison, run, verification};

/// The pictures, and the room for the list of cases, of a trial that passed among others.
const PASSED_CARDS: usize = 6;
const PASSED_LIST_BYTES: usize = 20_000;

pub fn describe(page: &Page, suite: &SuiteResults, ranking: &Ranking, sections: &mut Sections) {
    let outcomes = suite.outcomes();
    let report = sections.open("Results", "Models by targets");
    report.notes(&suite.error);
    report.table("grid", "", glance::grid(&outcomes));

    let all = itertools::izip!(&suite.trials, &outcomes, told_in_full(&outcomes));
    let (failed, passed): (Vec<_>, Vec<_>) = all.partition(|it| it.1.result.is_failure());
    let report = sections.open("Failures", "What did not pass");
    for (trial, outcome, in_full) in failed {
        let line = glance::failure(outcome).unwrap_or_default();
        report.fold(&line, |part| details(part, trial, in_full));
    }

    let mut across = Sections { gallery: sections.gallery, all: Vec::new() };
    page.across(ranking, &mut across);
    let report = sections.open("Details", "Figures and remarks");
    report.list("", usize::MAX, remarks(&suite.trials).into_iter());
    if let ([(trial, ..)], [_]) = (&passed[..], &outcomes[..]) {
        details(report, trial, true);
    } else {
        report.fold("The figures of every test", |part| {
            part.table("figures-of-tests", "", figures(&suite.trials));
        });
        report.fold("What passed", |part| {
            part.gallery = part.gallery.map(|gallery| Gallery {
                cards: PASSED_CARDS,
                list_bytes: PASSED_LIST_BYTES,
                ..gallery
            });
            for (trial, outcome, in_full) in passed {
                let title = format!("{}: {}", outcome.title, outcome.result);
                part.fold(&title, |part| details(part, trial, in_full));
            }
        });
    }
    report.fold("Tests side by side", |part| {
        for (_, title, section) in across.all {
            part.fold(&title, |part| part.blocks = section.blocks);
        }
    });
}

/// Classes and cases make a page large, so they are there only `in_full`.
fn details(report: &mut Report, trial: &Trial, in_full: bool) {
    Findings::of(trial).describe(report, |_| true, usize::MAX);
    if let Some(record) = &trial.record {
        report.fold("The run", |part| match in_full {
            true => run::describe(part, record),
            false => run::settings(part, &record.header),
        });
    }
    if let Some(both) = trial.comparison.as_ref().filter(|_| in_full) {
        report.fold("Against the reference", |part| comparison::describe(part, both));
    }
    if let Some(one) = &trial.verification {
        report.fold("Verification", |part| verification::describe(part, one));
    }
    if let Some(one) = &trial.benchmark {
        report.fold("Benchmark", |part| benchmark::describe(part, one));
    }
}
