//! The `check` command.

use std::collections::HashMap;
use std::path::PathBuf;

use anyhow::{Context, Result, ensure};
use indicatif::ProgressBar;
use itertools::Itertools;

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
    /// The boardcheck to send to boards [default: the static build for each one's architecture]
    #[arg(long, value_name = "FILE")]
    board_binary: Option<PathBuf>,
    /// The folder on each board that holds its cache [default: ~/.cache]
    #[arg(long, value_name = "DIR", value_parser = clap::builder::NonEmptyStringValueParser::new())]
    board_cache: Option<String>,
    /// Write the results as JUnit XML
    #[arg(long, value_name = "FILE")]
    junit: Option<PathBuf>,
    /// Write the summary as Markdown
    #[arg(long, value_name = "FILE")]
    markdown: Option<PathBuf>,
    /// Write the report as one HTML page
    #[arg(long, value_name = "FILE")]
    html: Option<PathBuf>,
}

pub(super) fn execute(args: Args) -> Result<Verdict> {
    let mut suite = Suite::read(&args.suite, args.accept)?;
    let [junit, markdown, html] =
        [&args.junit, &args.markdown, &args.html].map(|path| OutputFile::optional(path.as_deref()));
    let (junit, markdown, html) = (junit?, markdown?, html?);
    let outputs = || [&junit, &markdown, &html].into_iter().flatten();
    refuse_overlap(outputs(), suite.baselines())?;
    let inputs = [suite.input_files(), vec![args.suite.clone()]].concat();
    let boards = boards(&suite, &args)?;

    suite.filter(&args.only)?;
    let baselines = suite.baselines().filter(|_| args.accept).map(|path| OutputFile::check(path));
    let baselines: Vec<_> = baselines.try_collect()?;
    refuse_overlap(outputs().chain(&baselines), inputs)?;

    let places = Places { boards, bar: console::progress_bar_of(suite.trials(), "tests") };
    let mut trials = suite::execute(&suite, args.accept, &places)?;
    drop(places);
    suite::accept(&suite, &baselines, &mut trials)?;

    console::print_beside(outputs(), |out| report::suite::write(out, &trials))?;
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

fn boards(suite: &Suite, args: &Args) -> Result<HashMap<String, Board>> {
    let mut boards = HashMap::new();
    for test in &suite.tests {
        for host in test.boards.iter().flatten() {
            let place = || format!("{}, test '{}'", args.suite.display(), test.name);
            let mut board = Board::new(host).with_context(place)?;
            board.binary.clone_from(&args.board_binary);
            board.cache.clone_from(&args.board_cache);
            boards.insert(host.clone(), board);
        }
    }
    Ok(boards)
}

struct Places {
    boards: HashMap<String, Board>,
    bar: ProgressBar,
}

/// Boards work side by side, so the one bar counts tests and not their steps.
const QUIET: Watch = Watch { check_interrupt: &console::check_interrupt, sent: &|_, _| () };

impl Place for Places {
    fn run(&self, board: Option<&str>, job: &Job) -> Result<Record> {
        if let Some(host) = board {
            return self.boards[host].record(job, QUIET, &mut |_, _| ());
        }
        Run::prepare(job)?.record_watching(&mut |_| console::check_interrupt())
    }

    fn bench(&self, board: Option<&str>, plan: &bench::Plan) -> Result<Benchmark> {
        match board {
            Some(host) => self.boards[host].bench(plan, QUIET, &mut |_, _| ()),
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
        let notes = trial.record.iter().flat_map(|record| &record.header.notes);
        let notes = notes.map(|note| format!("{}: {note}", trial.title())).collect_vec();
        self.bar.suspend(|| console::show_notes(&notes));
        self.bar.inc(1);
    }
}
