//! The suite file: what its keys mean, and which of them need each other.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail, ensure};
use clap::{Arg, Command};
use itertools::Itertools;
use serde::Deserialize;
use toml::Spanned;

use super::keys::{Key, SuiteText, Table};
use super::settings::{Reader, Settings, known_keys, overriding};
use crate::backend::Compute;
use crate::board::Board;
use crate::gates::{ComparisonGates, CostGates, Gates, RunGates};
use crate::options::{Job, ModelOptions, OutputOptions};
use crate::paths::Paths;
use crate::record::suite::{LOCAL, Trial};
use crate::suggest::did_you_mean;
use crate::text;

const FORMAT_VERSION: u32 = 1;

/// A suite whose every key and path has been checked.
#[derive(Debug)]
pub struct Suite {
    pub tests: Vec<Test>,
}

/// A run with its gates, to be done on each backend in each place.
#[derive(Debug)]
pub struct Test {
    pub name: String,
    job: Job,
    /// The validation file. While it is being accepted, `job` is not held to it.
    pub baseline: Option<PathBuf>,
    pub backends: Vec<Compute>,
    /// `None` is this machine.
    pub boards: Vec<Option<Board>>,
    pub reference: Option<(Job, ComparisonGates)>,
    pub cost: CostGates,
    /// Only a test of one trial has files among them.
    pub outputs: OutputOptions,
}

impl Test {
    pub fn job_on(&self, compute: &Compute) -> Job {
        let mut job = self.job.clone();
        job.model.load.compute = compute.clone().into();
        job
    }

    /// The board that `trial` runs on.
    pub fn board_of(&self, trial: &Trial) -> Option<&Board> {
        self.boards.iter().flatten().find(|board| Some(board.host()) == trial.board.as_deref())
    }
}

#[derive(Deserialize)]
struct Document {
    #[serde(rename = "format-version", alias = "format_version")]
    format_version: Option<u32>,
    #[serde(default)]
    defaults: Table,
    #[serde(default)]
    test: Vec<Spanned<Table>>,
}

impl Suite {
    /// With `accepting`, a validation file need not exist yet.
    pub fn read(path: &Path, accepting: bool) -> Result<Self> {
        Self::parse(SuiteText { path, text: &text::read(path)? }, accepting)
    }

    pub(super) fn parse(source: SuiteText, accepting: bool) -> Result<Self> {
        let path = source.path.display();
        let not_a_suite =
            || format!("{path} is no suite of [defaults] and [[test]] tables in TOML");
        let document: Document = toml::from_str(source.text).with_context(not_a_suite)?;
        ensure!(
            document.format_version.is_none_or(|version| (1..=FORMAT_VERSION).contains(&version)),
            "{path} has a format-version that this boardcheck does not know. It reads up to \
             {FORMAT_VERSION}: use a newer boardcheck"
        );
        let top: Table = toml::from_str(source.text).with_context(not_a_suite)?;
        let parts = ["format-version", "defaults", "test"].map(|name| Arg::new(name).long(name));
        source.keys(&top, &Command::new("suite").args(parts))?;
        ensure!(!document.test.is_empty(), "{path} has no test: add a [[test]] table");

        let (known, mut tests) = (known_keys(), Vec::<Test>::new());
        let reader = Reader { folder: source.path.parent().unwrap_or(Path::new("")), accepting };
        let defaults = source.keys(&document.defaults, &known)?;
        for table in &document.test {
            let keys = overriding(source.keys(table.get_ref(), &known)?, &defaults);
            let test = Test::new(reader.settings(&keys)?, reader.reference(&keys)?, accepting);
            if let Some(key) = keys.iter().find(|key| key.name == "iterations") {
                let runs_any = test.job.cases.selection.first != Some(0);
                ensure!(runs_any, "{}: give a number of cases above 0", key.place);
            }
            test.check(&keys, &tests).with_context(|| source.place(table))?;
            tests.push(test);
        }
        Ok(Self { tests })
    }

    /// Keeps the tests whose names hold one of `parts`, or all if there are none.
    pub fn filter(&mut self, parts: &[String]) -> Result<()> {
        let names = || self.tests.iter().map(|test| test.name.as_str());
        if let Some(part) = parts.iter().find(|part| !names().any(|name| name.contains(*part))) {
            let (all, hint) = (names().join(", "), did_you_mean(part, names()));
            bail!("no test's name holds '{part}'. The tests are {all}.{hint}");
        }
        self.tests
            .retain(|test| parts.is_empty() || parts.iter().any(|part| test.name.contains(part)));
        Ok(())
    }

    pub(super) fn test_of(&self, trial: &Trial) -> &Test {
        let test = self.tests.iter().find(|test| test.name == trial.test);
        test.expect("a trial comes from one of the suite's tests")
    }

    pub fn baselines(&self) -> impl Iterator<Item = &PathBuf> {
        self.tests.iter().flat_map(|test| &test.baseline).unique()
    }

    /// The other files that the suite names.
    pub fn input_files(&self) -> Vec<PathBuf> {
        let jobs = self.tests.iter().flat_map(|test| {
            [&test.job].into_iter().chain(test.reference.iter().map(|(job, _)| job))
        });
        let baselines = self.baselines().collect_vec();
        jobs.flat_map(Job::read_paths).filter(|path| !baselines.contains(&path)).collect()
    }
}

impl Test {
    fn new(settings: Settings, reference_model: ModelOptions, accepting: bool) -> Self {
        let Settings {
            name,
            model,
            reference,
            boards,
            mut job,
            outputs,
            against_reference,
            cost,
            board_options,
        } = settings;
        job.model.path = model.unwrap_or_default();
        let baseline = job.gates.validation_file.clone();
        job.gates.validation_file.take_if(|_| accepting);
        let reference = (reference.is_some() || against_reference.any()).then(|| {
            let model = ModelOptions { path: reference.unwrap_or_default(), ..reference_model };
            let mut job = Job { model, gates: RunGates::default(), ..job.clone() };
            job.cases.jobs = None;
            (job, against_reference)
        });
        let mut backends = job.model.load.compute.iter().unique().cloned().collect_vec();
        backends.resize(backends.len().max(1), Compute::default());
        let boards = boards.into_iter().unique_by(|board| board.host().to_owned());
        let mut boards = boards
            .map(|board| (board.host() != LOCAL).then(|| board_options.apply(board)))
            .collect_vec();
        boards.resize(boards.len().max(1), None);
        let stem = || job.model.path.file_stem().unwrap_or_default().to_string_lossy().into_owned();
        let name = name.unwrap_or_else(stem);
        Self {
            name,
            job: outputs.complete(job),
            baseline,
            backends,
            boards,
            reference,
            cost,
            outputs,
        }
    }

    fn check(&self, keys: &[Key], earlier: &[Self]) -> Result<()> {
        let has = |name: &str| keys.iter().any(|key| key.name == name);
        for required in ["model", "data"] {
            ensure!(has(required), "this test has no '{required}': give it here or in [defaults]");
        }
        ensure!(
            earlier.iter().all(|other| other.name != self.name),
            "an earlier test is also named '{}': give this one another 'name'",
            self.name
        );
        ensure!(
            self.reference.is_none() || has("reference"),
            "this test has a gate against a reference model, and no 'reference': give the model's path"
        );
        ensure!(
            self.backends.len() * self.boards.len() == 1 || self.outputs.clone().paths().is_empty(),
            "this test runs several times, and each run would replace the other's output files: \
             give it one backend and one board"
        );
        self.reference.iter().try_for_each(|(job, _)| job.model.preprocess.validate())?;
        self.job.model.preprocess.validate()
    }
}
