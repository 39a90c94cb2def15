//! What `--compute` names.

use std::borrow::Cow;
use std::fmt;
use std::path::PathBuf;

use serde::{Deserialize, Serialize};

use super::concealed::{Concealed, shown_command};
use crate::paths::without_home;

const WORKER: &str = "worker:";
/// The accelerators that have names of their own.
pub(super) const ACCELERATORS: [&str; 2] = ["litert:gpu", "litert:npu"];

/// A runtime, in its usual spelling. The registry parses it. It is printed, stored and compared
/// without the values in a worker's command, and with `~` for the home folder.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(try_from = "String")]
pub struct RuntimeName(Concealed);

/// Runtimes in order of preference. None means the default one. It serializes with the real
/// commands, for a board or a benchmark's process, and so belongs in no stored file.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(from = "Vec<(String, String)>", into = "Vec<(String, String)>")]
pub struct RuntimeList(pub Vec<RuntimeName>);

impl RuntimeName {
    pub(super) const fn named(name: &'static str) -> Self {
        Self(Concealed { shown: Cow::Borrowed(name), real: None })
    }

    /// As the user gives it on this machine.
    pub(super) fn typed(real: &str) -> Self {
        Self(Concealed::new(real, Self::stored(&without_home(real)).to_string()))
    }

    /// As a file or a board gives it. Earlier releases stored whole commands.
    pub fn stored(name: &str) -> Self {
        let command = name.strip_prefix(WORKER).map(|it| format!("{WORKER}{}", shown_command(it)));
        Self(Concealed::new(name, command.unwrap_or(name.into())))
    }

    pub fn name(&self) -> &str {
        &self.0.shown
    }

    pub(super) fn real(&self) -> &str {
        self.0.real.as_deref().unwrap_or(self.name())
    }

    /// What really follows the colon, such as a delegate's path.
    pub(super) fn argument(&self) -> Option<&str> {
        self.real().split_once(':').map(|(_, argument)| argument)
    }

    /// Whether it may stand for one device, to which the CPU is no substitute.
    pub fn is_accelerator(&self) -> bool {
        self.is_custom() || ACCELERATORS.contains(&self.name())
    }

    /// A worker's real command.
    pub fn command(&self) -> Option<&str> {
        self.real().strip_prefix(WORKER)
    }

    /// The real name, with each path that `moved` gives in place of a word or of the whole argument.
    pub fn with_paths(&self, moved: impl Fn(&str, bool) -> Option<PathBuf>) -> String {
        let moved = |word: &str, is_whole| Some(moved(word, is_whole)?.display().to_string());
        let argument = match self.command().and_then(shlex::split) {
            Some(words) => {
                let words =
                    Vec::from_iter(words.into_iter().map(|it| moved(&it, false).unwrap_or(it)));
                shlex::try_join(words.iter().map(String::as_str)).ok()
            }
            None => self.argument().and_then(|argument| moved(argument, true)),
        };
        argument.map_or(self.real().into(), |argument| format!("{}:{argument}", self.runtime()))
    }

    /// The same name, for a runtime that is really reached as `real`.
    pub fn reached_as(&self, real: &str) -> Self {
        Self(Concealed::new(real, self.to_string()))
    }
}

impl fmt::Display for RuntimeName {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.pad(self.name())
    }
}

impl From<RuntimeName> for String {
    fn from(name: RuntimeName) -> Self {
        name.0.into()
    }
}

impl std::ops::Deref for RuntimeList {
    type Target = [RuntimeName];

    fn deref(&self) -> &[RuntimeName] {
        &self.0
    }
}

impl From<RuntimeName> for RuntimeList {
    fn from(only: RuntimeName) -> Self {
        Self(vec![only])
    }
}

impl From<RuntimeList> for Vec<(String, String)> {
    fn from(list: RuntimeList) -> Self {
        list.iter().map(|name| (name.real().into(), name.to_string())).collect()
    }
}

impl From<Vec<(String, String)>> for RuntimeList {
    fn from(names: Vec<(String, String)>) -> Self {
        Self(
            names
                .into_iter()
                .map(|(real, shown)| RuntimeName(Concealed::new(&real, shown)))
                .collect(),
        )
    }
}
