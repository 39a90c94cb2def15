//! The list of backends, and the names that lead to them.

use std::str::FromStr;

use anyhow::Result;
use clap::{Arg, ArgAction, ArgMatches, Command};
use itertools::Itertools;

use super::compute::{Compute, ComputeList};
use super::options::RuntimeOptions;
use super::traits::{Backend, Installation};
use super::{armnn, tract};

/// A new backend is one more entry here.
const BACKENDS: &[&dyn Backend] = &[&tract::Tract, &armnn::entry::Armnn];

/// Every device that has a fixed name.
pub fn listed_devices() -> Vec<Compute> {
    BACKENDS.iter().flat_map(|backend| backend.devices()).collect()
}

/// What this machine has of each backend.
pub fn survey(options: &RuntimeOptions) -> Result<Vec<Installation>> {
    BACKENDS.iter().map(|backend| backend.survey(options)).collect()
}

impl Compute {
    pub(super) fn backend(&self) -> &'static dyn Backend {
        let found = BACKENDS.iter().find(|backend| backend.parse(self.name()).is_some());
        *found.expect("a device was parsed or listed by its backend")
    }

    /// Whether this is the built-in engine, which takes the same models on every machine.
    pub fn is_engine(&self) -> bool {
        *self == Self::default()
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

impl Default for Compute {
    fn default() -> Self {
        tract::DEVICE
    }
}

impl FromStr for Compute {
    type Err = String;

    fn from_str(typed: &str) -> Result<Self, String> {
        let found = BACKENDS.iter().find_map(|backend| backend.parse(typed));
        found.ok_or_else(|| format!("'{typed}' is no backend: choose from {}", choices()))
    }
}

impl TryFrom<String> for Compute {
    type Error = String;

    fn try_from(name: String) -> Result<Self, String> {
        name.parse()
    }
}

fn choices() -> String {
    listed_devices().iter().join(", ")
}

impl FromStr for ComputeList {
    type Err = String;

    fn from_str(typed: &str) -> Result<Self, String> {
        let names = typed.split([',', ' ']).filter(|name| !name.is_empty());
        names.map(str::parse).try_collect().map(Self)
    }
}

/// By hand, since each use of the flag may hold several devices.
impl clap::Args for ComputeList {
    fn augment_args(command: Command) -> Command {
        let help = format!(
            "What runs the model, in order of preference: {} [default: {}]",
            choices(),
            Compute::default()
        );
        let flag = Arg::new("compute").short('c').long("compute").value_name("LIST");
        let flag = flag.action(ArgAction::Append).value_parser(Self::from_str);
        command.arg(flag.help(help).help_heading("Backend"))
    }

    fn augment_args_for_update(command: Command) -> Command {
        Self::augment_args(command)
    }
}

impl clap::FromArgMatches for ComputeList {
    fn from_arg_matches(matches: &ArgMatches) -> Result<Self, clap::Error> {
        let uses = matches.get_many::<Self>("compute").into_iter().flatten();
        Ok(Self(uses.flat_map(|list| list.0.clone()).collect()))
    }

    fn update_from_arg_matches(&mut self, matches: &ArgMatches) -> Result<(), clap::Error> {
        Self::from_arg_matches(matches).map(|list| *self = list)
    }
}
