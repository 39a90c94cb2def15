//! The `check` command.

use std::path::PathBuf;
use std::sync::atomic::{AtomicUsize, Ordering};

use anyhow::{Result, ensure};
use itertools::Itertools;

use super::board::BoardSettings;
use super::{Verdict, console};
use crate::bench::{self, Sweep};
use crate::board::{Board, Watch};
use crate::files::{OutputFile, Staged, refuse_overlap};
use crate::record::Record;
use crate::record::benchmark::Benchmark;
use crate::record::suite::{Standing, Trial, count};
use crate::report;
use crate::run::{Job, Run};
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
    boards: BoardSettings,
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
    refuse_overlap(outputs().chain(&baselines), named.into_iter().chain(opened))?;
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
        junit.as_ref().map(|file| file.stage(|out| Ok(report::junit::write(out, &name, &trials)?))),
        markdown
            .as_ref()
            .map(|file| file.stage(|out| Ok(report::suite::write_markdown(out, &name, &trials)?))),
        html.as_ref().map(|file| file.stage(|out| report::suite::write_html(out, &name, &trials))),
    ];
    Staged::commit_all(staged.into_iter().flatten())?;
    let errors = count(&trials, Standing::Error);
    ensure!(errors == 0, "{errors} of {} tests could not be done", trials.len());
    Ok(Verdict::of(count(&trials, Standing::Failed) == 0))
}

struct Places {
    boards: BoardSettings,
    trials: usize,
    finished: AtomicUsize,
}

/// Boards work side by side, and mostly in CI, so progress is a line for each test and no bar.
const QUIET: Watch = Watch { check_interrupt: &console::check_interrupt, sent: &|_, _| () };

impl Places {
    fn board(&self, host: &str) -> Result<Board> {
        Ok(self.boards.apply(Board::new(host)?))
    }
}

impl Place for Places {
    fn reach(&self, board: &str) -> Result<()> {
        self.board(board)?.reach(QUIET)
    }

    fn run(&self, board: Option<&str>, job: &Job) -> Result<Record> {
        match board {
            Some(host) => self.board(host)?.record(job, QUIET, &mut |_, _| ()),
            None => Run::prepare(job)?.record_watching(&mut |_| console::check_interrupt()),
        }
    }

    fn bench(&self, board: Option<&str>, plan: &bench::Plan) -> Result<Benchmark> {
        match board {
            Some(host) => self.board(host)?.bench(plan, QUIET, &mut |_, _| ()),
            None => Sweep::new(plan)?.run(
                &super::bench::launcher()?,
                &console::check_interrupt,
                &mut || (),
            ),
        }
    }

    fn check_interrupt(&self) -> Result<()> {
        console::check_interrupt()
    }

    fn finished(&self, trial: &Trial) {
        let title = trial.title();
        let notes = trial.record.iter().flat_map(|record| &record.header.notes);
        let mut lines = notes.map(|note| format!("{title}: {note}")).collect_vec();
        let finished = 1 + self.finished.fetch_add(1, Ordering::Relaxed);
        let result =
            [trial.standing().name().into()].into_iter().chain(trial.problems()).join(": ");
        lines.push(format!("[{finished}/{}] {title} {result}", self.trials));
        console::show_notes(&lines);
    }
}
