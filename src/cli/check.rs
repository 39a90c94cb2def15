//! The `check` command.

use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::SystemTime;

use anyhow::{Result, ensure};
use boardcheck_settings::word_as_keys;
use itertools::Itertools;

use super::{Verdict, console};
use crate::files::{OutputFile, Overlap};
use crate::jobs::executor::Observer;
use crate::judge::baseline;
use crate::outputs::{Recording, SuiteOutputs};
use crate::record::suite::{SuiteResults, Trial, TrialOutcome, TrialStatus};
use crate::report::{self, words::plain};
use crate::run::origin;
use crate::spec::Release;
use crate::suite::{self, Audience, SuiteSpec, Watcher};

const EXAMPLES: &str = "\
Examples:
  boardcheck check testdata/suite.toml --junit junit.xml
  boardcheck check testdata/suite.toml --only int8 --accept
  boardcheck check testdata/suite.toml --tag night-1 --json night-1.json";

#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
#[command(mut_arg("tag", |tag| tag.help("Name this night in its results, for `report` to show")))]
pub struct Args {
    #[command(flatten)]
    spec: SuiteSpec,
    #[command(flatten)]
    outputs: SuiteOutputs,
    #[command(flatten)]
    night: Release,
    /// Also show what is sent to boards, and the notes, figures and verdicts of the tests that pass
    #[arg(short, long, help_heading = "Output")]
    verbose: bool,
}

pub(super) fn execute(args: Args) -> Result<Verdict> {
    word_as_keys(true);
    if args.spec.list {
        let list = suite::list(&args.spec, args.outputs.json.as_deref())?;
        return console::print(|out| writeln!(out, "{list}")).map(|()| Verdict::Passed);
    }
    console::hide_uploads(!args.verbose);
    let name = args.spec.suite.display().to_string();
    let error = Some("the suite has not finished: it is still running, or was killed".into());
    let (tag, started) = (args.night.tag, SystemTime::now().max(SystemTime::UNIX_EPOCH));
    let mut results = SuiteResults { name, tag, started, trials: Vec::new(), error };
    args.outputs.write_unfinished(&results, OutputFile::is_filled);
    let lines = Lines {
        accepting: args.spec.accept,
        verbose: args.verbose,
        has_stdout: !args.outputs.takes_stdout(),
        finished: AtomicUsize::new(0),
    };
    let checked = suite::check(&args.spec, &args.outputs, &lines, &mut results.trials);
    let done = checked.and_then(|reports| {
        results.error = None;
        let passed = results.trials.iter().filter(|trial| !trial.status().is_failure());
        passed.flat_map(|trial| &trial.record).for_each(origin::remember);
        let mut checks = results.trials.iter().flat_map(|trial| &trial.checks);
        let can_be_accepted = |name: &str| ["validation-file", baseline::GATE].contains(&name);
        if !args.spec.accept && checks.any(|check| !check.passed && can_be_accepted(&check.name)) {
            log::info!("if the new predictions are right, --accept makes them the baseline");
        }
        console::print_beside(&reports.files, |out| {
            report::suite::write(out, &results, args.verbose)
        })?;
        args.outputs.write(&reports, &results)
    });
    if let Err(error) = done {
        results.error = Some(format!("{error:#}"));
        args.outputs.write_unfinished(&results, |file| !Overlap::concerns(&error, file.path()));
        return Err(error);
    }
    let counts = results.counts();
    // The error is the last line, so it is the summary too.
    ensure!(counts.error == 0, "not every test could be done: {counts}");
    Ok(Verdict::of(counts.is_green()))
}

/// Boards work side by side, and mostly in CI, so progress is a line for each test and no bar.
struct Lines {
    accepting: bool,
    verbose: bool,
    has_stdout: bool,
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

    /// A pass is a result, and all that is said of it. The others are news, and told again at the end.
    fn finished(&self, trial: &Trial, trials: usize) {
        let TrialOutcome { title, result, reason, .. } = TrialOutcome::of(trial);
        let is_result = !result.is_failure() && !self.accepting;
        if self.verbose || !is_result || result == TrialStatus::Ungated {
            let notes = trial.record.iter().flat_map(|record| &record.header.notes);
            console::show_notes(&notes.map(|note| format!("{title}: {note}")).collect_vec());
        }
        // The file that it is accepted into will be its gate.
        let status = if self.accepting && result == TrialStatus::Ungated {
            "ran".into()
        } else {
            result.to_string()
        };
        let finding = reason.unwrap_or_else(|| report::suite::in_a_line(trial));
        let colon = if finding.is_empty() { "" } else { ": " };
        let finished = 1 + self.finished.fetch_add(1, Ordering::Relaxed);
        let line = plain(&format!("[{finished}/{trials}] {title} {status}{colon}{finding}"));
        match is_result && self.has_stdout {
            // The summary meets the same fault, and reports it.
            true => drop(console::print(|out| writeln!(out, "{line}"))),
            false => console::show_notes(&[line]),
        }
    }
}
