//! Which of a test's keys need each other, and which exclude each other.

use anyhow::Context;
use anyhow::{Result, ensure};
use itertools::Itertools;

use super::OF_REFERENCE;
use super::{Key, Test};
use crate::judge::Gates;
use crate::paths::Paths;
use crate::record::suite::LOCAL;
use crate::target::runtime::RuntimeName;

impl Test {
    pub fn check(&self, keys: &[Key], earlier: &[Self]) -> Result<()> {
        let has = |name: &str| keys.iter().any(|key| key.name == name);
        let has_outputs = !self.outputs.clone().paths().is_empty();
        let needs_data = self.job.gates.any()
            || self.accepted_files().count() > 0
            || self.reference.as_ref().is_some_and(|reference| reference.gates.any())
            || has_outputs
            || !(self.is_measured() || self.verify.is_some());
        for required in ["model"].into_iter().chain(needs_data.then_some("data")) {
            ensure!(has(required), "this test has no '{required}': give it here or in [defaults]");
        }
        ensure!(
            earlier.iter().all(|other| other.name != self.name),
            "an earlier test is also named '{}': give this one another 'name'",
            self.name
        );
        ensure!(
            self.reference.is_none() || has("reference"),
            "this test has a gate against a reference model, and no 'reference': give the path of \
             a model or of a run record"
        );
        ensure!(
            self.target.is_none() || self.backends.len() == 1,
            "a target has one runtime: give each of these a target of its own"
        );
        ensure!(
            !self.is_pool || self.boards.iter().all(Option::is_some),
            "the boards of a pool are reached through ssh: leave out '{LOCAL}'"
        );
        ensure!(
            self.backends.len() == 1 && (self.boards.len() == 1 || self.is_pool) || !has_outputs,
            "this test runs several times, and each run would replace the other's output files: \
             give it one runtime and one board"
        );
        ensure!(
            self.baseline.is_some() || !self.figures.any(),
            "'max-slowdown' and 'max-memory-growth' hold a test to the figures in its baseline: \
             name a file in 'baseline', and create it with --accept"
        );
        self.lab.check(self.target.is_some())?;
        if let Some(reference) = &self.reference {
            reference.model.preprocess.validate().context(OF_REFERENCE)?;
        }
        self.job.model.preprocess.validate()
    }

    /// For what one `[[test]]` comes to on all its targets.
    pub fn check_across_targets(tests: &[Self]) -> Result<()> {
        ensure!(
            tests.iter().map(|test| &test.name).all_equal(),
            "this test has another model on each target: give it a 'name'"
        );
        let mut verified = tests.iter().filter(|test| test.verify.is_some()).peekable();
        ensure!(
            verified.peek().is_none()
                || !verified.flat_map(|test| &test.backends).all(RuntimeName::is_engine),
            "'verify' holds a runtime to the built-in engine: name the runtime in 'backends'"
        );
        let files = |test: &Self| {
            test.outputs.clone().paths().into_iter().map(|it| it.0.clone()).unique().collect_vec()
        };
        ensure!(
            tests.iter().flat_map(files).all_unique(),
            "each target would replace the other's output files: give each its own, as in \
             target.NAME.json"
        );
        Ok(())
    }
}
