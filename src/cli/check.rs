//! The `check` command.

use std::sync::atomic::{AtomicUsize, Ordering};

use anyhow::{Result, ensure};
use boardcheck_settings::word_as_keys;
use itertools::Itertools;

use super::{Verdict, console};
use crate::files::{OutputFile, Overlap};
use crate::jobs::executor::Observer;
use crate::judge::baseline;
use crate::outputs::{Recording, SuiteOutputs};
use crate::record::suite::{SuiteResults, Trial, TrialStatus};
use crate::report;
use crate::run::origin;
use crate::suite::{self, Audience, SuiteSpec, Watcher};

const EXAMPLES: &str = "\
Examples:
  boardcheck check testdata/suite.toml --junit junit.xml
  boardcheck check testdata/suite.toml --only int8 --accept";

#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct Args {
    #[command(flatten)]
    spec: SuiteSpec,
    #[command(flatten)]
    outputs: SuiteOutputs,
}

pub(super) fn execute(args: Args) -> Result<Verdict> {
    word_as_keys(true);
    let name = args.spec.suite.display().to_string();
    let error = Some("the suite has not finished: it is still running, or was killed".into());
    let mut results = SuiteResults { name, trials: Vec::new(), error };
    args.outputs.write_unfinished(&results, OutputFile::is_filled);
    let lines = Lines { accepting: args.spec.accept, finished: AtomicUsize::new(0) };
    let done = suite::check(&args.spec, &args.outputs, &lines).and_then(|(trials, reports)| {
        (results.trials, results.error) = (trials, None);
        let passed = results.trials.iter().filter(|trial| trial.status() < TrialStatus::Failed);
        passed.flat_map(|trial| &trial.record).for_each(origin::remember);
        console::print_beside(&reports.files, |out| report::suite::write(out, &results))?;
        args.outputs.write(&reports, &results)
    });
    if let Err(error) = done {
        results.error = Some(format!("{error:#}"));
        args.outputs.write_unfinished(&results, |file| !Overlap::concerns(&error, file.path()));
        return Err(error);
    }

    let mut checks = results.trials.iter().flat_map(|trial| &trial.checks);
    let can_be_accepted = |name: &str| ["validation-file", baseline::GATE].contains(&name);
    if !args.spec.accept && checks.any(|check| !check.passed && can_be_accepted(&check.name)) {
        log::info!("if the new predictions are right, --accept makes them the baseline");
    }
    let errors = results.count(TrialStatus::Error);
    ensure!(errors == 0, "{errors} of {} tests could not be done", results.trials.len());
    Ok(Verdict::of(results.passed()))
}

/// Boards work side by side, and mostly in CI, so progress is a line for each test and no bar.
struct Lines {
    accepting: bool,
    finished: AtomicUsize,
}

impl Observer for Lines {
    fn check_interrupt(&self) -> Result<()> {
        console::check_interrupt()
    }
}

impl Audience for Lines {
    fn watch<'a>(&self, recording: &'a Recording, verbose: bool) -> Watcher<'a> {
        Box::new(super::run::watch(recording, verbose))
    }

    fn finished(&self, trial: &Trial, trials: usize) {
        let title = trial.title();
        let notes = trial.record.iter().flat_map(|record| &record.header.notes);
        let mut lines = notes.map(|note| format!("{title}: {note}")).collect_vec();
        let finished = 1 + self.finished.fetch_add(1, Ordering::Relaxed);
        let status = match trial.status() {
            // The file that it is accepted into will be its gate.
            TrialStatus::Ungated if self.accepting => "ran".into(),
            status => status.to_string(),
        };
        let problems = trial.problems().into_iter().join(". Also: ");
        let result = if problems.is_empty() { status } else { format!("{status}: {problems}") };
        lines.push(format!("[{finished}/{trials}] {title} {result}"));
        console::show_notes(&lines);
    }
}
