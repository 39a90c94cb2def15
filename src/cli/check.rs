//! The `check` command.

use std::path::PathBuf;
use std::sync::atomic::{AtomicUsize, Ordering};

use anyhow::{Result, ensure};
use itertools::Itertools;

use super::{Verdict, console};
use crate::bench;
use crate::board::{Board, BoardOptions};
use crate::executor::{Executor, Observer};
use crate::files::{OutputFile, Staged, refuse_overlap};
use crate::options::{Job, OutputOptions};
use crate::outputs::{Recording, thumbnails};
use crate::record::Record;
use crate::record::benchmark::Benchmark;
use crate::record::suite::{Standing, Trial, count};
use crate::report;
use crate::suite::{self, Place, Suite};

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
    /// Write the predictions to the validation files, and show what changes
    #[arg(long)]
    accept: bool,
    /// Write the results as JUnit XML
    #[arg(long, value_name = "FILE")]
    junit: Option<PathBuf>,
    /// Write the summary as Markdown
    #[arg(long, value_name = "FILE")]
    markdown: Option<PathBuf>,
    /// Write the report as one HTML page
    #[arg(long, value_name = "FILE")]
    html: Option<PathBuf>,
    #[command(flatten, next_help_heading = "Boards")]
    boards: BoardOptions,
}

pub(super) fn execute(args: Args) -> Result<Verdict> {
    let mut suite = Suite::read(&args.suite, args.accept)?;
    let [junit, markdown, html] =
        [&args.junit, &args.markdown, &args.html].map(|path| OutputFile::optional(path.as_deref()));
    let (junit, markdown, html) = (junit?, markdown?, html?);
    let outputs = || [&junit, &markdown, &html].into_iter().flatten();
    refuse_overlap(outputs(), suite.baselines())?;
    let named = [suite.input_files(), vec![args.suite.clone()]].concat();

    suite.filter(&args.only)?;
    let baselines = suite.baselines().filter(|_| args.accept).map(|path| OutputFile::check(path));
    let baselines: Vec<_> = baselines.try_collect()?;
    if args.accept && baselines.is_empty() {
        log::warn!("there is nothing to accept: no test that runs has a 'validation-file'");
    }

    let mut places = Places { boards: args.boards, trials: 0, finished: AtomicUsize::new(0) };
    let (mut trials, opened) = suite::prepare(&suite, &places)?;
    let of_tests = suite.tests.iter().filter(|test| test.outputs != OutputOptions::default());
    let recordings =
        of_tests.map(|test| Recording::check(&test.outputs, &test.job_on(&test.backends[0])));
    let recordings: Vec<_> = recordings.try_collect()?;
    let written = || outputs().chain(recordings.iter().flat_map(Recording::files));
    refuse_overlap(written(), suite.baselines())?;
    refuse_overlap(written().chain(&baselines), named.into_iter().chain(opened))?;
    places.trials = trials.len();
    suite::execute(&suite, &mut trials, &places)?;
    suite::accept(&suite, &baselines, &mut trials)?;

    console::print_beside(outputs(), |out| report::suite::write(out, &trials))?;
    let mut failed = trials.iter().flat_map(|trial| &trial.checks).filter(|check| !check.passed);
    if !args.accept && failed.any(|check| check.name == "validation-file") {
        log::info!("if the new predictions are right, --accept makes them the baseline");
    }
    let name = args.suite.display().to_string();
    let staged = [
        junit.as_ref().map(|file| file.stage(|out| report::junit::write(out, &name, &trials))),
        markdown
            .as_ref()
            .map(|file| file.stage(|out| Ok(report::suite::write_markdown(out, &name, &trials)?))),
        html.as_ref().map(|file| {
            file.stage(|out| report::suite::write_html(out, &name, &trials, thumbnails))
        }),
    ];
    Staged::commit_all(staged.into_iter().flatten())?;
    let errors = count(&trials, Standing::Error);
    ensure!(errors == 0, "{errors} of {} tests could not be done", trials.len());
    Ok(Verdict::of(count(&trials, Standing::Failed) == 0))
}

struct Places {
    boards: BoardOptions,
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

impl Places {
    /// The flags override a test's own keys.
    fn executor(&self, board: Option<&Board>) -> Executor {
        board.map(|board| self.boards.apply(board.clone())).into()
    }
}

impl Place for Places {
    fn reach(&self, board: &Board) -> Result<()> {
        self.executor(Some(board)).reach(&Quiet)
    }

    fn run(&self, board: Option<&Board>, job: &Job, outputs: &OutputOptions) -> Result<Record> {
        let executor = self.executor(board);
        if *outputs == OutputOptions::default() {
            return executor.record(job, &Quiet);
        }
        super::run::record(
            &executor,
            job,
            &Recording::check(outputs, job)?,
            outputs.verbose,
            &Quiet,
        )
    }

    fn bench(&self, board: Option<&Board>, plan: &bench::Plan) -> Result<Benchmark> {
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
        let result = [trial.standing().to_string()].into_iter().chain(trial.problems()).join(": ");
        lines.push(format!("[{finished}/{}] {title} {result}", self.trials));
        console::show_notes(&lines);
    }
}
