//! What `--compute` names.

use std::borrow::Cow;
use std::fmt;

use serde::{Deserialize, Serialize};

/// A runtime, in its usual spelling. The registry parses it.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(try_from = "String", into = "String")]
pub struct RuntimeName(pub(super) Cow<'static, str>);

/// Runtimes in order of preference. None means the default one.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct RuntimeList(pub Vec<RuntimeName>);

impl RuntimeName {
    pub(super) const fn named(name: &'static str) -> Self {
        Self(Cow::Borrowed(name))
    }

    pub fn name(&self) -> &str {
        &self.0
    }

    /// What follows the colon, such as a delegate's path.
    pub(super) fn argument(&self) -> Option<&str> {
        self.0.split_once(':').map(|(_, argument)| argument)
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
