//! The list of runtimes, and the names that lead to them.

use std::path::Path;
use std::str::FromStr;

use anyhow::Result;
use clap::{Arg, ArgAction, ArgMatches, Command};
use itertools::Itertools;

use super::name::{RuntimeList, RuntimeName};
use super::options::RuntimeOptions;
use super::traits::{Installation, Runtime};
use super::{armnn, command, python, scores, serial, tract};
use crate::model::ModelFile;

/// A new runtime is one more entry here.
const RUNTIMES: &[&dyn Runtime] = &[
    &tract::Tract,
    &armnn::entry::Armnn,
    &python::LITERT,
    &python::TFLITE_MICRO,
    &python::ONNX_RUNTIME,
    &python::OPENVINO,
    &python::EXECUTORCH,
    &python::IREE,
    &command::WorkerCommand,
    &serial::Serial,
    &scores::Scores,
];

/// The runtimes that are part of this program, so that trying them costs little.
pub fn listed_devices() -> Vec<RuntimeName> {
    [tract::ENGINE].into_iter().chain(armnn::entry::NAMES).collect()
}

/// What this machine has of each runtime.
pub fn survey(options: &RuntimeOptions) -> Result<Vec<Installation>> {
    RUNTIMES.iter().filter_map(|runtime| runtime.survey(options).transpose()).collect()
}

/// Reads a model for `names`: a file of any format, if one of them may know it.
pub fn read_model(path: &Path, names: &[RuntimeName]) -> Result<ModelFile> {
    match names.iter().any(|name| name.entry().reads_any_format()) {
        true => ModelFile::read_any(path),
        false => ModelFile::read(path),
    }
}

/// The name that the user means by `typed`, if it is one of this runtime's.
fn parse(runtime: &dyn Runtime, typed: &str) -> Option<RuntimeName> {
    let named = runtime.names().into_iter().find(|name| name.name().eq_ignore_ascii_case(typed));
    named.or_else(|| {
        let (name, argument) = runtime.argument().and(typed.split_once(':'))?;
        (name.eq_ignore_ascii_case(runtime.name()) && !argument.trim().is_empty())
            .then(|| RuntimeName::typed(&format!("{}:{}", runtime.name(), argument.trim())))
    })
}

impl RuntimeName {
    pub(super) fn entry(&self) -> &'static dyn Runtime {
        let start = self.name().split(':').next();
        let is_own = |runtime: &&&dyn Runtime| {
            Some(runtime.name()) == start || runtime.names().contains(self)
        };
        *RUNTIMES.iter().find(is_own).expect("a name was parsed or listed by its runtime")
    }

    /// Whether it holds the user's own delegate, provider, command or path.
    pub fn is_custom(&self) -> bool {
        !self.entry().names().contains(self)
    }

    /// Whether this is the built-in engine, which takes the same models on every machine.
    pub fn is_engine(&self) -> bool {
        *self == Self::default()
    }

    /// Whether the two run one model together, and neither merely stands in for the other.
    pub fn shares_layers_with(&self, other: &Self) -> bool {
        armnn::entry::NAMES.contains(self) && armnn::entry::NAMES.contains(other)
    }

    /// As records and benchmarks name the runtime.
    pub fn runtime(&self) -> &'static str {
        self.entry().name()
    }

    /// A benchmark's `driver/delegate` column.
    pub fn driver(&self) -> String {
        self.entry().driver(&self.reached_as(self.name()))
    }

    /// Why this build cannot use the runtime at all.
    pub fn not_built_in(&self) -> Option<&'static str> {
        (cfg!(not(feature = "armnn")) && armnn::entry::NAMES.contains(self))
            .then_some("this build has no Arm NN (see docs/armnn.md)")
    }
}

impl Default for RuntimeName {
    fn default() -> Self {
        tract::ENGINE
    }
}

impl FromStr for RuntimeName {
    type Err = String;

    fn from_str(typed: &str) -> Result<Self, String> {
        let found = RUNTIMES.iter().find_map(|runtime| parse(*runtime, typed));
        // What follows a misspelt `worker:` is a command.
        let typed = typed.trim().split_inclusive([':', ' ', '=']).next().unwrap_or_default().trim();
        found.ok_or_else(|| format!("'{typed}' is no runtime: choose from {}", choices()))
    }
}

impl TryFrom<String> for RuntimeName {
    type Error = String;

    fn try_from(name: String) -> Result<Self, String> {
        name.parse().map(|parsed: Self| Self::stored(parsed.real()))
    }
}

fn choices() -> String {
    let of_runtime = |runtime: &&dyn Runtime| {
        let open = runtime.argument().map(|argument| format!("{}:{argument}", runtime.name()));
        runtime.names().into_iter().map(String::from).chain(open)
    };
    RUNTIMES.iter().flat_map(of_runtime).join(", ")
}

impl FromStr for RuntimeList {
    type Err = String;

    /// Commas and spaces part the names, but a path or a command may hold either.
    fn from_str(typed: &str) -> Result<Self, String> {
        let mut names: Vec<RuntimeName> = Vec::new();
        for part in typed.split(',') {
            let by_words = || part.split_whitespace().map(str::parse).try_collect();
            match part.trim().parse().map(|name| vec![name]).or_else(|_| by_words()) {
                Ok(named) => names.extend::<Vec<_>>(named),
                Err(unknown) => match names.last_mut() {
                    Some(last) if last.is_custom() => {
                        *last = format!("{},{part}", last.real()).parse()?
                    }
                    _ => return Err(unknown),
                },
            }
        }
        Ok(Self(names))
    }
}

/// By hand, since each use of the flag may hold several names.
impl clap::Args for RuntimeList {
    fn augment_args(command: Command) -> Command {
        let help = format!(
            "What runs the model, in order of preference: {} [default: {}]",
            choices(),
            RuntimeName::default()
        );
        let flag = Arg::new("compute").short('c').long("compute").value_name("LIST");
        let flag = flag.action(ArgAction::Append).value_parser(Self::from_str);
        command.arg(flag.help(help).help_heading("Runtime"))
    }

    fn augment_args_for_update(command: Command) -> Command {
        Self::augment_args(command)
    }
}

impl clap::FromArgMatches for RuntimeList {
    fn from_arg_matches(matches: &ArgMatches) -> Result<Self, clap::Error> {
        let uses = matches.get_many::<Self>("compute").into_iter().flatten();
        Ok(Self(uses.flat_map(|list| list.0.clone()).collect()))
    }

    fn update_from_arg_matches(&mut self, matches: &ArgMatches) -> Result<(), clap::Error> {
        Self::from_arg_matches(matches).map(|list| *self = list)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_list_keeps_the_commas_and_spaces_of_a_command_or_path() {
        for (typed, expected) in [
            ("cpuacc, CpuRef tract", &["CpuAcc", "CpuRef", "tract"][..]),
            ("tract,LiteRT:Reference", &["tract", "litert:reference"]),
            ("litert:/My Libs/a.so,litert", &["litert:/My Libs/a.so", "litert"]),
            ("worker:./w --shape 1,8 litert,tract", &["worker:./w --shape 1,8 litert", "tract"]),
        ] {
            let list: RuntimeList = typed.parse().unwrap();
            assert_eq!(list.iter().map(RuntimeName::real).collect_vec(), expected);
        }
        for typed in ["worker", "worker: ", "litert,npu", "tflite-micro:x"] {
            assert!(typed.parse::<RuntimeList>().unwrap_err().contains("worker:COMMAND"));
        }
    }
}
