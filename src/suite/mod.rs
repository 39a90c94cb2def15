//! Runs a suite file: many models, runtimes, boards and gates.

mod accept;

mod execute;
mod file;
mod keys;
mod measure;
mod own_reports;
mod resolve;
mod settings;
mod test;

use std::collections::HashMap;
use std::path::PathBuf;
use std::sync::OnceLock;

use anyhow::{Result, ensure};
use itertools::Itertools;

use self::execute::Work;
pub use self::file::Suite;
pub use self::own_reports::reports_in;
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
    /// A file of [defaults] and [[test]] tables
    #[arg(value_name = "SUITE.toml")]
    pub suite: PathBuf,
    /// Only the tests whose names hold this text
    #[arg(long, value_name = "TEXT")]
    pub only: Vec<String>,
    /// Write the predictions to the baselines and validation files, and show what changes
    #[arg(long)]
    pub accept: bool,
    /// Accept also a result that is clearly less accurate than the accepted one, or near chance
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

/// Gives every trial, and the files that were claimed for the results.
pub fn check(
    spec: &SuiteSpec,
    outputs: &SuiteOutputs,
    audience: &dyn Audience,
) -> Result<(Vec<Trial>, Reports)> {
    let mut suite = Suite::read(&spec.suite, spec.accept)?;
    let accepted_files = suite.accepted_files().cloned().collect_vec();
    let named = [suite.input_files(), vec![spec.suite.clone()]].concat();
    let with_data = suite.tests.iter().filter(|test| test.has_data);
    let reports = outputs.check(with_data.map(|test| &test.job.data))?;

    suite.filter(&spec.only)?;
    let accepting = if spec.accept { accept::files(&suite)? } else { Vec::new() };
    if spec.accept && accepting.is_empty() {
        log::warn!(
            "there is nothing to accept: no test that runs has a 'baseline' or a 'validation-file'"
        );
    }

    let (mut trials, mut opened, mut tests) = (Vec::new(), Vec::new(), HashMap::new());
    for test in &suite.tests {
        let (own, resolved) = resolve::resolve(test, &mut opened, audience)?;
        trials.extend(own);
        tests.extend(resolved.map(|resolved| (&*test.name, (resolved, OnceLock::new()))));
    }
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
    let written = reports.files.iter().chain(recordings.iter().flat_map(Recording::files));
    refuse_overlap(written.clone(), accepted_files)?;
    claim(written.chain(&accepting), named.into_iter().chain(opened))?;
    accepting.iter().try_for_each(accept::check_readable)?;
    drop(recordings);

    Work { suite: &suite, tests, boards: &spec.boards, audience, trials: trials.len() }
        .execute(&mut trials)?;
    accept::accept(&accepting, &suite, &mut trials, spec.accept_worse)?;
    Ok((trials, reports))
}
