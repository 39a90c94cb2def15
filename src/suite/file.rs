//! The suite file: its tables, and which of its tests are to run.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result, anyhow, bail, ensure};
use clap::{Arg, Command};
use itertools::Itertools;
use serde::Deserialize;
use toml::Spanned;

use super::keys::{Keys, SuiteText};
use super::settings::{Reader, known_keys, overriding};
use super::test::Test;
use crate::paths::Paths;
use crate::record::suite::Trial;

use crate::suggest::did_you_mean;
use crate::text;

const FORMAT_VERSION: u32 = 1;

/// A suite whose every key and path has been checked.
#[derive(Debug)]
pub struct Suite {
    pub tests: Vec<Test>,
    accepting: bool,
}

#[derive(Deserialize)]
struct Document {
    #[serde(rename = "format-version", alias = "format_version")]
    format_version: Option<u32>,
    #[serde(default)]
    defaults: Keys,
    #[serde(default)]
    test: Vec<Spanned<Keys>>,
}

impl Suite {
    /// With `accepting`, a validation file or baseline need not exist yet.
    pub fn read(path: &Path, accepting: bool) -> Result<Self> {
        Self::parse(SuiteText { path, text: &text::read(path)? }, accepting)
    }

    pub(super) fn parse(source: SuiteText, accepting: bool) -> Result<Self> {
        let path = source.path.display();
        // The parser's own message quotes the line, which may hold a password.
        let not_a_suite = |error: toml::de::Error| {
            let place = source.place(&Spanned::new(error.span().unwrap_or_default(), ()));
            anyhow!("{place}: {}", error.message())
                .context(format!("{path} is no suite of [defaults] and [[test]] tables in TOML"))
        };
        let document: Document = toml::from_str(source.text).map_err(not_a_suite)?;
        ensure!(
            document.format_version.is_none_or(|version| (1..=FORMAT_VERSION).contains(&version)),
            "{path} has a format-version that this boardcheck does not know. It reads up to \
             {FORMAT_VERSION}: use a newer boardcheck"
        );
        let top: Keys = toml::from_str(source.text).map_err(not_a_suite)?;
        let parts = ["format-version", "defaults", "test"].map(|name| Arg::new(name).long(name));
        source.keys(&top, &Command::new("suite").args(parts))?;
        ensure!(!document.test.is_empty(), "{path} has no test: add a [[test]] table");

        let (known, mut tests) = (known_keys(), Vec::<Test>::new());
        let reader = Reader { folder: source.path.parent().unwrap_or(Path::new("")), accepting };
        let defaults = source.keys(&document.defaults, &known)?;
        for table in &document.test {
            let keys = overriding(source.keys(table.get_ref(), &known)?, &defaults);
            let test = Test::new(&keys, &reader)?;
            if let Some(key) = keys.iter().find(|key| key.name == "iterations") {
                let runs_any = test.job.cases.first != Some(0);
                ensure!(runs_any, "{}: give a number of cases above 0", key.place);
            }
            test.check(&keys, &tests).with_context(|| source.place(table))?;
            tests.push(test);
        }
        Ok(Self { tests, accepting })
    }

    /// Keeps the tests whose names hold one of `parts`, or all if there are none.
    ///
    /// While accepting, tests that share a file with those stay too, since they have a say in it.
    pub fn filter(&mut self, parts: &[String]) -> Result<()> {
        let names = || self.tests.iter().map(|test| test.name.as_str());
        if let Some(part) = parts.iter().find(|part| !names().any(|name| name.contains(*part))) {
            let (all, hint) = (names().join(", "), did_you_mean(part, names()));
            bail!("no test's name holds '{part}'. The tests are {all}.{hint}");
        }
        let is_named =
            |test: &Test| parts.is_empty() || parts.iter().any(|part| test.name.contains(part));
        let mut kept = self.tests.iter().map(is_named).collect_vec();
        let pairs = (0..kept.len()).cartesian_product(0..kept.len());
        let share = |&(a, b): &(usize, usize)| self.tests[a].shares_a_file_with(&self.tests[b]);
        let sharing =
            pairs.filter(|&(a, _)| self.accepting && !kept[a]).filter(share).collect_vec();
        while let Some(&(joins, with)) = sharing.iter().find(|&&(a, b)| !kept[a] && kept[b]) {
            let [name, other] = [joins, with].map(|index| &self.tests[index].name);
            log::info!("'{name}' runs too, since it shares a file to be accepted with '{other}'");
            kept[joins] = true;
        }
        let mut kept = kept.into_iter();
        self.tests.retain(|_| kept.next() == Some(true));
        Ok(())
    }

    pub(super) fn test_of(&self, trial: &Trial) -> &Test {
        let test = self.tests.iter().find(|test| test.name == trial.test);
        test.expect("a trial comes from one of the suite's tests")
    }

    /// The validation files and baselines.
    pub fn accepted_files(&self) -> impl Iterator<Item = &PathBuf> {
        self.tests.iter().flat_map(Test::accepted_files).unique()
    }

    /// The other files that the suite names.
    pub fn input_files(&self) -> Vec<PathBuf> {
        let references = self.tests.iter().flat_map(|test| &test.reference);
        let of_references = references.flat_map(|reference| reference.model.read_paths());
        let named = self.tests.iter().flat_map(|test| test.job.read_paths()).chain(of_references);
        let accepted = self.accepted_files().collect_vec();
        named.filter(|path| !accepted.contains(&path)).collect()
    }
}
