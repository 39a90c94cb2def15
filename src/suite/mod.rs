//! Runs a suite file: many models, runtimes, boards and gates.

mod accept;
mod execute;
mod file;
mod keys;
mod own_reports;
mod rack;
mod resolve;
mod select;
mod settings;
mod steps;
mod targets;
mod test;
mod twins;

use std::path::{Path, PathBuf};

use anyhow::{Result, ensure};
use itertools::Itertools;

pub use self::file::Suite;
pub use self::own_reports::reports_in;
use self::select::TrialFilter;
use self::settings::Purpose;
use self::test::Test;
use crate::files::{STDOUT, claim, refuse_overlap};
use crate::jobs::executor::Observer;
use crate::outputs::{Recording, Reports, SuiteOutputs};
use crate::record::suite::Trial;
use crate::run::Event;
use crate::spec::OutputOptions;
use crate::target::board::BoardOptions;

/// What `check` is asked to do.
#[derive(clap::Args)]
pub struct SuiteSpec {
    /// A file of [defaults], [target.NAME] and [[test]] tables
    #[arg(value_name = "SUITE.toml")]
    pub suite: PathBuf,
    #[command(flatten)]
    pub filter: TrialFilter,
    /// Print the tests, and run none. `--json -` gives their targets, runtimes and boards
    #[arg(long, conflicts_with_all = ["junit", "markdown", "html", "cases_csv", "save_failures"])]
    pub list: bool,
    /// Write the predictions to the baselines and validation files, and show what changes
    #[arg(long)]
    pub accept: bool,
    /// Accept also a result that is less accurate, slower, larger or less accelerated than the accepted one
    #[arg(long, requires = "accept")]
    pub accept_worse: bool,
    #[command(flatten, next_help_heading = "Boards")]
    pub boards: BoardOptions,
}

/// Sees each event of a run, and the number of cases finished before it.
pub type Watcher<'a> = Box<dyn FnMut(&Event, usize) -> Result<()> + 'a>;

/// Who follows a suite.
pub trait Audience: Observer + Sync {
    /// For a test that writes files of its own.
    fn watch<'a>(&self, recording: &'a Recording, verbose: bool) -> Watcher<'a>;
    /// One of so many `trials` has ended.
    fn finished(&self, trial: &Trial, trials: usize);
}

/// What `--list` prints, if the results were to go to `json`.
pub fn list(spec: &SuiteSpec, json: Option<&Path>) -> Result<String> {
    ensure!(json.is_none_or(|path| path == STDOUT), "--list writes no file: give `--json -`");
    let purpose = if spec.accept { Purpose::Accepting } else { Purpose::Listing };
    let trials = spec.filter.apply(&mut Suite::read_for(&spec.suite, purpose)?, spec.accept)?;
    Ok(match json {
        Some(_) => select::listing(&trials).to_string(),
        None => trials.iter().map(select::id).join("\n"),
    })
}

/// Gives the files that were claimed for the results. `results` gets every trial, also if the suite
/// is interrupted.
pub fn check(
    spec: &SuiteSpec,
    outputs: &SuiteOutputs,
    audience: &dyn Audience,
    results: &mut Vec<Trial>,
) -> Result<Reports> {
    let mut suite = Suite::read(&spec.suite, spec.accept)?;
    let accepted_files = suite.accepted_files().cloned().collect_vec();
    let named = [suite.input_files(), vec![spec.suite.clone()]].concat();
    let with_data = suite.tests.iter().filter(|test| test.has_data);
    let reports = outputs.check(with_data.map(|test| &test.job.data))?;

    let mut trials = spec.filter.apply(&mut suite, spec.accept)?;
    let accepting = if spec.accept { accept::files(&suite)? } else { Vec::new() };
    if spec.accept && accepting.is_empty() {
        log::warn!(
            "there is nothing to accept: no test that runs has a 'baseline' or a 'validation-file'"
        );
    }

    let mut opened = Vec::new();
    let resolved = resolve::resolve(&suite.tests, &mut trials, &mut opened, audience);
    // Each test claims its own outputs again when its turn comes.
    let runs = |test| trials.iter().any(|trial| Test::has(test, trial) && trial.error.is_none());
    let of_tests =
        suite.tests.iter().filter(|test| test.outputs != OutputOptions::default() && runs(test));
    let recordings: Vec<_> =
        of_tests.map(|test| Recording::check(&test.outputs, &test.job)).try_collect()?;
    ensure!(
        !recordings.iter().flat_map(Recording::files).any(|file| file.path() == STDOUT),
        "a test cannot write to standard output: give it a file, or use `check --json -`"
    );
    let written = reports.files.iter().chain(recordings.iter().flat_map(Recording::files));
    refuse_overlap(written.clone(), accepted_files)?;
    claim(written.chain(&accepting), named.into_iter().chain(opened))?;
    accepting.iter().try_for_each(accept::check_readable)?;
    drop(recordings);

    *results = trials;
    execute::execute(&suite, &resolved, results, &spec.boards, audience)?;
    // They would tell of files that were not written.
    accept::accept(&accepting, &suite, results, spec.accept_worse)
        .inspect_err(|_| results.clear())?;
    Ok(reports)
}
