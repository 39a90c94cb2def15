//! What really runs a model, as records and benchmarks store it.

use std::collections::BTreeMap;
use std::fmt;

use boardcheck_settings::COMPUTE_OPTION;
use itertools::Itertools;
use serde::{Deserialize, Deserializer, Serialize};

use super::compile::Compilation;
use super::concealed::Concealed;
use super::name::RuntimeName;
use super::options::ENV;

/// What really runs a model.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct RuntimeFacts {
    pub name: String,
    pub version: String,
    /// A hash of the built-in engine's source.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub build: Option<String>,
    /// Those in use, in order of preference.
    pub compute: Vec<RuntimeName>,
    /// The kernel set of the built-in engine.
    pub kernels: Option<String>,
    /// From `--compute-option`.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty", deserialize_with = "concealed")]
    pub options: BTreeMap<String, Concealed>,
    /// From `--env`.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty", deserialize_with = "concealed")]
    pub env: BTreeMap<String, Concealed>,
    /// Of what lies below the runtime, such as its `plugin` and the `driver`.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub versions: BTreeMap<String, String>,
    /// Of the delegate's file.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub library_sha256: Option<String>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub placement: Option<Placement>,
    /// The working memory of a runtime that takes it all from one block.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub arena_bytes: Option<u64>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub compiled: Option<Compilation>,
}

/// Earlier releases stored the real values.
fn concealed<'de, D: Deserializer<'de>>(input: D) -> Result<BTreeMap<String, Concealed>, D::Error> {
    let stored = BTreeMap::<String, String>::deserialize(input)?;
    Ok(stored.iter().map(|(key, value)| (key.clone(), Concealed::option(key, value))).collect())
}

impl RuntimeFacts {
    /// Whether an accelerator was asked for, and the CPU got every operator.
    pub fn is_idle_accelerator(&self) -> bool {
        self.compute.iter().any(RuntimeName::is_accelerator)
            && self.placement.as_ref().is_some_and(|placement| placement.delegated.is_empty())
    }

    /// The name and the versions. It has no `=`, at which a baseline takes the options to start.
    pub fn title(&self) -> String {
        let below = self.versions.iter().map(|(part, version)| format!("; {part} {version}"));
        format!("{} {}{}", self.name, self.version, below.collect::<String>().replace('=', " "))
    }

    /// What keeps the results of the two from being taken as one runtime's, if anything.
    pub fn difference(&self, other: &Self) -> Option<String> {
        [
            ("the runtime setting", (&self.name, &self.compute) != (&other.name, &other.compute)),
            ("the runtime's version", self.version != other.version),
            ("the version of a plug-in or driver", self.versions != other.versions),
            ("the compile step", Compilation::differ(&self.compiled, &other.compiled)),
            ("the engine's build", self.build != other.build),
            ("the delegate's library", self.library_sha256 != other.library_sha256),
            (&*format!("a {COMPUTE_OPTION} setting"), self.options != other.options),
            (&*format!("an {ENV} setting"), self.env != other.env),
        ]
        .into_iter()
        .find_map(|(what, differs)| differs.then(|| what.to_owned()))
    }
}

/// How many operators of each kind a delegate or provider took, and how many it left to the CPU.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Placement {
    pub delegated: BTreeMap<String, usize>,
    pub fallback: BTreeMap<String, usize>,
}

/// A sentence without its subject: `took 2 of 3 operators (2 ADD); fell back to the CPU: 1 PAD`.
impl fmt::Display for Placement {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let [(taken, delegated), (left, fallback)] =
            [&self.delegated, &self.fallback].map(|counts| {
                let listed =
                    counts.iter().map(|(operator, count)| format!("{count} {operator}")).join(", ");
                (counts.values().sum::<usize>(), listed)
            });
        write!(formatter, "took {taken} of {} operators", taken + left)?;
        if taken > 0 {
            write!(formatter, " ({delegated})")?;
        }
        match left {
            0 => write!(formatter, "; none fell back"),
            _ => write!(formatter, "; fell back to the CPU: {fallback}"),
        }
    }
}
