//! The `check` command.

use std::path::PathBuf;
use std::sync::atomic::{AtomicUsize, Ordering};

use anyhow::{Result, ensure};
use itertools::Itertools;

use super::{Verdict, console};
use crate::files::{STDOUT, claim, refuse_overlap};
use crate::jobs::bench;
use crate::jobs::executor::{Executor, Observer};
use crate::jobs::verify;
use crate::judge::baseline::{self, Baseline};
use crate::outputs::{FailureFolder, Recording, SuiteFiles, SuiteOutputs};
use crate::record::Record;
use crate::record::benchmark::Benchmark;
use crate::record::suite::{SuiteResults, Trial, TrialStatus};
use crate::record::verification::Verification;
use crate::report;
use crate::spec::{OutputOptions, RunSpec};
use crate::suite::{self, Accepting, Place, Suite};
use crate::target::board::{Board, BoardOptions};

const EXAMPLES: &str = "\
Examples:
  boardcheck check testdata/suite.toml --junit junit.xml
  boardcheck check testdata/suite.toml --only int8 --accept";

#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct Args {
    /// A file of [defaults] and [[test]] tables
    #[arg(value_name = "SUITE.toml")]
    suite: PathBuf,
    /// Only the tests whose names hold this text
    #[arg(long, value_name = "TEXT")]
    only: Vec<String>,
    /// Write the predictions to the baselines and validation files, and show what changes
    #[arg(long)]
    accept: bool,
    #[command(flatten)]
    outputs: SuiteOutputs,
    #[command(flatten, next_help_heading = "Boards")]
    boards: BoardOptions,
}

pub(super) fn execute(args: Args) -> Result<Verdict> {
    let name = args.suite.display().to_string();
    let mut results = SuiteResults { name, trials: Vec::new(), error: None };
    let files = match args.outputs.check() {
        Ok(files) => files,
        Err(error) => {
            results.error = Some(format!("{error:#}"));
            args.outputs.earlier_files().write_failure(&results);
            return Err(error);
        }
    };
    results.error = Some("the suite has not finished: it is still running, or was killed".into());
    args.outputs.earlier_files().write_failure(&results);
    results.error = None;
    let done = run_suite(&args, &files).and_then(|done| {
        results.trials = done.trials;
        console::print_beside(files.all(), |out| report::suite::write(out, &results))?;
        files.write(&results, done.failures.as_ref())
    });
    if let Err(error) = done {
        results.error = Some(format!("{error:#}"));
        files.write_failure(&results);
        return Err(error);
    }

    let mut checks = results.trials.iter().flat_map(|trial| &trial.checks);
    let can_be_accepted = |name: &str| ["validation-file", baseline::GATE].contains(&name);
    if !args.accept && checks.any(|check| !check.passed && can_be_accepted(&check.name)) {
        log::info!("if the new predictions are right, --accept makes them the baseline");
    }
    let errors = results.count(TrialStatus::Error);
    ensure!(errors == 0, "{errors} of {} tests could not be done", results.trials.len());
    Ok(Verdict::of(results.passed()))
}

/// A suite that has run.
struct Done {
    trials: Vec<Trial>,
    failures: Option<FailureFolder>,
}

fn run_suite(args: &Args, files: &SuiteFiles) -> Result<Done> {
    let mut suite = Suite::read(&args.suite, args.accept)?;
    let accepted_files = suite.accepted_files().cloned().collect_vec();
    let named = [suite.input_files(), vec![args.suite.clone()]].concat();
    let with_data = suite.tests.iter().filter(|test| test.has_data);
    let failures = args.outputs.failure_folder(with_data.map(|test| &test.job.data), files)?;

    suite.filter(&args.only)?;
    let accepting = if args.accept { Accepting::check(&suite)? } else { Accepting::default() };
    if args.accept && accepting.files().count() == 0 {
        log::warn!(
            "there is nothing to accept: no test that runs has a 'baseline' or a 'validation-file'"
        );
    }

    let mut places = Places {
        boards: &args.boards,
        accepting: args.accept,
        trials: 0,
        finished: AtomicUsize::new(0),
    };
    let (mut trials, opened) = suite::prepare(&suite, &places)?;
    // Each test claims its own outputs again when its turn comes.
    let runs = |name: &str| trials.iter().any(|trial| trial.test == name && trial.error.is_none());
    let of_tests = suite
        .tests
        .iter()
        .filter(|test| test.outputs != OutputOptions::default() && runs(&test.name));
    let recordings: Vec<_> =
        of_tests.map(|test| Recording::check(&test.outputs, &test.job)).try_collect()?;
    ensure!(
        !recordings.iter().flat_map(Recording::files).any(|file| file.path() == STDOUT),
        "a test cannot write to standard output: give it a file, or use `check --json -`"
    );
    let written = files.all().chain(failures.iter().map(FailureFolder::index));
    let written = written.chain(recordings.iter().flat_map(Recording::files)).collect_vec();
    refuse_overlap(written.iter().copied(), accepted_files)?;
    claim(written.into_iter().chain(accepting.files()), named.into_iter().chain(opened))?;
    accepting.check_readable()?;
    drop(recordings);

    places.trials = trials.len();
    suite::execute(&suite, &mut trials, &places)?;
    accepting.accept(&suite, &mut trials)?;
    Ok(Done { trials, failures })
}

struct Places<'a> {
    boards: &'a BoardOptions,
    accepting: bool,
    trials: usize,
    finished: AtomicUsize,
}

/// Boards work side by side, and mostly in CI, so progress is a line for each test and no bar.
struct Quiet;

impl Observer for Quiet {
    fn check_interrupt(&self) -> Result<()> {
        console::check_interrupt()
    }
}

impl Places<'_> {
    /// The flags override a test's own keys.
    fn executor(&self, board: Option<&Board>) -> Executor {
        board.map(|board| self.boards.apply(board.clone())).into()
    }
}

impl Place for Places<'_> {
    fn reach(&self, board: &Board) -> Result<()> {
        self.executor(Some(board)).reach(&Quiet)
    }

    fn run(&self, board: Option<&Board>, job: &RunSpec, outputs: &OutputOptions) -> Result<Record> {
        let (executor, host) = (self.executor(board), board.map(Board::host));
        if *outputs != OutputOptions::default() {
            let recording = Recording::check(outputs, job)?.on(host);
            recording.protect([&job.model.path])?;
            return super::run::record(&executor, job, &recording, outputs.verbose, &Quiet);
        }
        let mut record = executor.record(job, &Quiet)?;
        if let Some(path) = &job.gates.baseline {
            Baseline::read(path)?.judge(&mut record, host)?;
        }
        Ok(record)
    }

    fn verify(&self, board: Option<&Board>, job: &verify::VerifySpec) -> Result<Verification> {
        self.executor(board).verify(job, &Quiet)
    }

    fn bench(&self, board: Option<&Board>, plan: &bench::BenchSpec) -> Result<Benchmark> {
        self.executor(board).bench(plan, &Quiet)
    }

    fn check_interrupt(&self) -> Result<()> {
        console::check_interrupt()
    }

    fn finished(&self, trial: &Trial) {
        let title = trial.title();
        let notes = trial.record.iter().flat_map(|record| &record.header.notes);
        let mut lines = notes.map(|note| format!("{title}: {note}")).collect_vec();
        let finished = 1 + self.finished.fetch_add(1, Ordering::Relaxed);
        let status = match trial.status() {
            // The file that it is accepted into will be its gate.
            TrialStatus::Ungated if self.accepting => "ran".into(),
            status => status.to_string(),
        };
        let result = [status].into_iter().chain(trial.problems()).join(": ");
        lines.push(format!("[{finished}/{}] {title} {result}", self.trials));
        console::show_notes(&lines);
    }
}
