//! Which of a suite's trials are to run.

use anyhow::{Result, bail};
use itertools::Itertools;
use serde_json::{Value, json};

use super::Suite;
use super::test::Test;
use crate::record::suite::Trial;
use crate::suggest::did_you_mean;

/// A trial runs if each flag that is given lets it.
#[derive(clap::Args)]
pub struct TrialFilter {
    /// Only the tests whose names hold this text
    #[arg(long, value_name = "TEXT")]
    pub only: Vec<String>,
    /// Only on this target or, for tests without targets, on this board
    #[arg(long, value_name = "NAME")]
    pub target: Vec<String>,
    /// Only the test with this line in --list, and its twins
    #[arg(long, value_name = "ID")]
    pub select: Vec<String>,
}

/// Unique in a suite.
pub fn id(trial: &Trial) -> String {
    let target = trial.target.as_ref().map(|target| format!("{target}: ")).unwrap_or_default();
    format!("{} ({target}{} on {})", trial.test, trial.compute, trial.place())
}

/// What `--list --json` prints.
pub fn listing(trials: &[Trial]) -> Value {
    let entry = |trial: &Trial| {
        let Trial { test, target, compute, pool, .. } = trial;
        let (id, backend, board) = (id(trial), compute.name(), trial.place());
        json!({"id": id, "test": test, "target": target, "backend": backend, "board": board, "pool": pool})
    };
    json!({"tests": trials.iter().map(entry).collect_vec()})
}

/// What `--target` calls the place of `trial`.
fn target_of(trial: &Trial) -> &str {
    trial.target.as_deref().unwrap_or(trial.place())
}

impl TrialFilter {
    /// Gives the chosen trials, and leaves only their tests in the `suite`.
    ///
    /// While `accepting`, tests that share a file with those run too, since they have a say in it.
    pub(super) fn apply(&self, suite: &mut Suite, accepting: bool) -> Result<Vec<Trial>> {
        let mut all = suite.tests.iter().flat_map(Test::trials).collect_vec();
        self.check(&all)?;
        all.retain(|it| {
            self.target.is_empty() || self.target.iter().any(|name| name == target_of(it))
        });
        let selected = all.iter().filter(|trial| self.select.contains(&id(trial))).collect_vec();
        let is_chosen = |trial: &Trial| {
            let is_it = |one: &&Trial| id(one) == id(trial) || one.is_twin_of(trial);
            (self.only.is_empty() || self.only.iter().any(|part| trial.test.contains(part)))
                && (self.select.is_empty() || selected.iter().any(is_it))
        };
        let mut kept = all.iter().map(is_chosen).collect_vec();
        let pairs = (0..kept.len()).cartesian_product(0..kept.len());
        let share = |&(a, b): &(usize, usize)| {
            all[a].test != all[b].test
                && suite.test_of(&all[a]).shares_a_file_with(suite.test_of(&all[b]))
        };
        let sharing = pairs.filter(|&(a, _)| accepting && !kept[a]).filter(share).collect_vec();
        let mut joined = Vec::new();
        while let Some(&(joins, with)) = sharing.iter().find(|&&(a, b)| !kept[a] && kept[b]) {
            joined.push([joins, with].map(|index| &all[index].test));
            kept[joins] = true;
        }
        for [name, other] in joined.into_iter().unique_by(|[name, _]| *name) {
            log::info!("'{name}' runs too, since it shares a file to be accepted with '{other}'");
        }
        let trials = all.into_iter().zip(kept).filter(|it| it.1).map(|it| it.0).collect_vec();
        if trials.is_empty() {
            bail!("no test fits all of --only, --target and --select: --list shows the tests");
        }
        suite.tests.retain(|test| trials.iter().any(|trial| test.has(trial)));
        Ok(trials)
    }

    /// A misspelled name would leave tests out without a word.
    fn check(&self, trials: &[Trial]) -> Result<()> {
        let names = || trials.iter().map(|trial| trial.test.as_str()).unique();
        if let Some(part) = self.only.iter().find(|part| !names().any(|name| name.contains(*part)))
        {
            let (all, hint) = (names().join(", "), did_you_mean(part, names()));
            bail!("no test's name holds '{part}'. The tests are {all}.{hint}");
        }
        let targets = || trials.iter().map(target_of).unique();
        if let Some(name) = self.target.iter().find(|name| !targets().contains(name.as_str())) {
            let owner =
                trials.iter().find(|trial| trial.place() == name || trial.pool.contains(name));
            let hint = match owner {
                Some(trial) => format!(" That is a board of '{}'.", target_of(trial)),
                None => did_you_mean(name, targets()),
            };
            bail!(
                "no test has the target '{name}'. The targets are {}.{hint}",
                targets().join(", ")
            );
        }
        let ids = trials.iter().map(id).collect_vec();
        if let Some(unknown) = self.select.iter().find(|chosen| !ids.contains(chosen)) {
            let hint = did_you_mean(unknown, ids.iter().map(String::as_str));
            bail!("no test has the id '{unknown}': --list shows them.{hint}");
        }
        Ok(())
    }
}
