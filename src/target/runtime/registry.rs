//! The list of backends, and the names that lead to them.

use std::path::Path;
use std::str::FromStr;

use anyhow::Result;
use clap::{Arg, ArgAction, ArgMatches, Command};
use itertools::Itertools;

use super::name::{RuntimeList, RuntimeName};
use super::options::RuntimeOptions;
use super::traits::{Installation, Runtime};
use super::{armnn, command, litert, onnxruntime, scores, tflite_micro, tract};
use crate::model::ModelFile;

/// A new backend is one more entry here.
const RUNTIMES: &[&dyn Runtime] = &[
    &tract::Tract,
    &armnn::entry::Armnn,
    &litert::LiteRt,
    &tflite_micro::TfliteMicro,
    &onnxruntime::OnnxRuntime,
    &command::WorkerCommand,
    &scores::Scores,
];

/// Every device of the backends that are part of this program.
pub fn listed_devices() -> Vec<RuntimeName> {
    RUNTIMES
        .iter()
        .filter(|backend| backend.is_linked())
        .flat_map(|backend| backend.devices())
        .collect()
}

/// What this machine has of each backend.
pub fn survey(options: &RuntimeOptions) -> Result<Vec<Installation>> {
    RUNTIMES.iter().filter_map(|backend| backend.survey(options).transpose()).collect()
}

/// Reads a model for `devices`: a file of any format, if one of them may know it.
pub fn read_model(path: &Path, devices: &[RuntimeName]) -> Result<ModelFile> {
    match devices.iter().any(|device| device.backend().reads_any_format()) {
        true => ModelFile::read_any(path),
        false => ModelFile::read(path),
    }
}

/// The device that the user means by `typed`, if it is one of this backend's.
fn parse(backend: &dyn Runtime, typed: &str) -> Option<RuntimeName> {
    let named =
        backend.devices().into_iter().find(|device| device.name().eq_ignore_ascii_case(typed));
    named.or_else(|| {
        let (name, argument) = backend.argument().and(typed.split_once(':'))?;
        (name.eq_ignore_ascii_case(backend.name()) && !argument.trim().is_empty())
            .then(|| RuntimeName(format!("{}:{}", backend.name(), argument.trim()).into()))
    })
}

impl RuntimeName {
    pub(super) fn backend(&self) -> &'static dyn Runtime {
        let found = RUNTIMES.iter().find(|backend| parse(**backend, self.name()).is_some());
        *found.expect("a device was parsed or listed by its backend")
    }

    /// Whether this is the built-in engine, which takes the same models on every machine.
    pub fn is_engine(&self) -> bool {
        *self == Self::default()
    }

    /// Whether the two run one model together, and neither merely stands in for the other.
    pub fn shares_layers_with(&self, other: &Self) -> bool {
        self.runtime() == other.runtime() && self.backend().shares_layers()
    }

    /// As records and benchmarks name the runtime.
    pub fn runtime(&self) -> &'static str {
        self.backend().name()
    }

    /// A benchmark's `driver/delegate` column.
    pub fn driver(&self) -> String {
        self.backend().driver(self)
    }

    /// Why this build cannot use the device at all.
    pub fn not_built_in(&self) -> Option<&'static str> {
        self.backend().not_built_in()
    }
}

impl Default for RuntimeName {
    fn default() -> Self {
        tract::DEVICE
    }
}

impl FromStr for RuntimeName {
    type Err = String;

    fn from_str(typed: &str) -> Result<Self, String> {
        let found = RUNTIMES.iter().find_map(|backend| parse(*backend, typed));
        found.ok_or_else(|| format!("'{typed}' is no backend: choose from {}", choices()))
    }
}

impl TryFrom<String> for RuntimeName {
    type Error = String;

    fn try_from(name: String) -> Result<Self, String> {
        name.parse()
    }
}

fn choices() -> String {
    let of_backend = |backend: &&dyn Runtime| {
        let open = backend.argument().map(|argument| format!("{}:{argument}", backend.name()));
        backend.devices().into_iter().map(String::from).chain(open)
    };
    RUNTIMES.iter().flat_map(of_backend).join(", ")
}

impl FromStr for RuntimeList {
    type Err = String;

    /// Commas and spaces part the devices, but a path or a command may hold either.
    fn from_str(typed: &str) -> Result<Self, String> {
        let mut devices: Vec<RuntimeName> = Vec::new();
        for part in typed.split(',') {
            let by_words = || part.split_whitespace().map(str::parse).try_collect();
            let is_open = |last: &RuntimeName| !last.backend().devices().contains(last);
            match part.trim().parse().map(|device| vec![device]).or_else(|_| by_words()) {
                Ok(named) => devices.extend::<Vec<_>>(named),
                Err(unknown) => match devices.last_mut() {
                    Some(last) if is_open(last) => *last = format!("{last},{part}").parse()?,
                    _ => return Err(unknown),
                },
            }
        }
        Ok(Self(devices))
    }
}

/// By hand, since each use of the flag may hold several devices.
impl clap::Args for RuntimeList {
    fn augment_args(command: Command) -> Command {
        let help = format!(
            "What runs the model, in order of preference: {} [default: {}]",
            choices(),
            RuntimeName::default()
        );
        let flag = Arg::new("compute").short('c').long("compute").value_name("LIST");
        let flag = flag.action(ArgAction::Append).value_parser(Self::from_str);
        command.arg(flag.help(help).help_heading("Backend"))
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
            assert_eq!(list.iter().map(RuntimeName::name).collect_vec(), expected);
        }
        for typed in ["worker", "worker: ", "litert,npu", "tflite-micro:x"] {
            assert!(typed.parse::<RuntimeList>().unwrap_err().contains("worker:COMMAND"));
        }
    }
}
