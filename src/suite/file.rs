//! The suite file: its tables, and the tests that they come to.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result, anyhow, ensure};
use clap::{Arg, Command};
use itertools::Itertools;
use serde::Deserialize;
use serde::de::IntoDeserializer;
use toml::Spanned;
use toml::de::{DeTable, DeValue};

use super::keys::{Keys, SuiteText};
use super::settings::{Purpose, Reader, known_keys};
use super::targets::{self, ByTarget, Targets};
use super::test::Test;
use crate::paths::Paths;
use crate::record::suite::Trial;
use crate::text;

const FORMAT_VERSION: u32 = 1;

/// A suite whose every key and path has been checked.
#[derive(Debug)]
pub struct Suite {
    /// One for each target of each `[[test]]`.
    pub tests: Vec<Test>,
}

#[derive(Deserialize)]
struct Document {
    #[serde(rename = "format-version", alias = "format_version")]
    format_version: Option<u32>,
    #[serde(default)]
    defaults: Keys,
    #[serde(default)]
    target: ByTarget,
    #[serde(default)]
    test: Vec<Spanned<Keys>>,
}

impl Suite {
    /// With `accepting`, a validation file or baseline need not exist yet.
    pub fn read(path: &Path, accepting: bool) -> Result<Self> {
        Self::read_for(path, if accepting { Purpose::Accepting } else { Purpose::Checking })
    }

    pub(super) fn read_for(path: &Path, purpose: Purpose) -> Result<Self> {
        let source = SuiteText { path, text: &text::read(path)? };
        let path = source.path.display();
        // The parser's own message quotes the line, which may hold a password.
        let not_a_suite = |error: toml::de::Error| {
            let place = source.place(&Spanned::new(error.span().unwrap_or_default(), ()));
            anyhow!("{place}: {}", error.message()).context(format!(
                "{path} is no suite of [defaults], [target.NAME] and [[test]] tables in TOML"
            ))
        };
        let document: Document = toml::from_str(source.text).map_err(not_a_suite)?;
        ensure!(
            document.format_version.is_none_or(|version| (1..=FORMAT_VERSION).contains(&version)),
            "{path} has a format-version that this boardcheck does not know. It reads up to \
             {FORMAT_VERSION}: use a newer boardcheck"
        );
        let top: Keys = toml::from_str(source.text).map_err(not_a_suite)?;
        let parts =
            ["format-version", "defaults", "target", "test"].map(|name| Arg::new(name).long(name));
        source.keys(&top, &Command::new("suite").args(parts))?;
        ensure!(!document.test.is_empty(), "{path} has no test: add a [[test]] table");

        let (known, mut tests) = (known_keys(), Vec::<Test>::new());
        let reader = Reader { folder: source.path.parent().unwrap_or(Path::new("")), purpose };
        let mut defaults = source.keys(&document.defaults, &known)?;
        defaults.iter_mut().for_each(|key| key.is_default = true);
        let targets = Targets::read(&document.target, source, &known, &reader)?;
        // Only this form knows the lines of the keys in a test's own tables.
        let spanned =
            DeValue::Table(DeTable::parse(source.text).map_err(not_a_suite)?.into_inner());
        for (index, table) in document.test.iter().enumerate() {
            let single = spanned.get("test").and_then(|it| it.get_ref().get(index));
            let single = single.and_then(|test| test.get_ref().get(targets::ONE));
            let single = single.filter(|single| single.get_ref().is_table()).cloned();
            let single = single.map(|single| ByTarget::deserialize(single.into_deserializer()));
            let single = single.transpose().map_err(not_a_suite)?.unwrap_or_default();
            let single = Targets::read(&single, source, &known, &reader)?;
            let own = source.keys(table.get_ref(), &known)?;
            let (first, place) = (tests.len(), source.place(table));
            // A target may have a model of its own, which does not name the test.
            let model = own.iter().chain(&defaults).find(|key| key.name == "model").cloned();
            for (target, keys) in targets.expand(&defaults, own, &single)? {
                let test = Test::new(&keys, target, model.as_ref(), &reader)?;
                if let Some(key) = keys.iter().find(|key| key.name == "iterations") {
                    let runs_any = test.job.cases.first != Some(0);
                    ensure!(runs_any, "{}: give a number of cases above 0", key.place);
                }
                let on = target.map(|name| format!(", on the target '{name}'")).unwrap_or_default();
                test.check(&keys, &tests[..first]).with_context(|| format!("{place}{on}"))?;
                tests.push(test);
            }
            Test::check_across_targets(&tests[first..]).context(place)?;
        }
        Ok(Self { tests })
    }

    pub(super) fn place_of(&self, trial: &Trial) -> usize {
        let place = self.tests.iter().position(|test| test.has(trial));
        place.expect("a trial comes from one of the suite's tests")
    }

    pub(super) fn test_of(&self, trial: &Trial) -> &Test {
        &self.tests[self.place_of(trial)]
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
