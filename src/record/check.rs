//! What a record keeps of its gates: their settings and their verdicts. `gates/` gives them meaning.

use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

/// The verdict of one gate.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Check {
    pub name: String,
    pub passed: bool,
    pub message: String,
}

impl Check {
    pub fn new(name: &str, passed: bool, message: String) -> Self {
        Self { name: name.into(), passed, message }
    }
}

/// Each gate's setting, by the gate's name.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct GateSettings(pub Map<String, Value>);

impl GateSettings {
    /// The gates that are set.
    pub fn given(&self) -> impl Iterator<Item = (&String, &Value)> {
        let is_unset = |value: &Value| {
            value.is_null() || *value == false || value.as_array().is_some_and(Vec::is_empty)
        };
        self.0.iter().filter(move |(_, value)| !is_unset(value))
    }

    /// Paths, the only settings that are text, may differ between machines. Their files are hashed.
    pub fn asks_the_same_as(&self, other: &Self) -> bool {
        let is_limit = |(_, value): &(&String, &Value)| !value.is_string();
        self.given().filter(is_limit).eq(other.given().filter(is_limit))
    }
}
