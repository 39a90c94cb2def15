//! What a record keeps of its gates: their settings and their verdicts. `judge` gives them meaning.

use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

/// The verdict of one gate.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Check {
    pub name: String,
    pub passed: bool,
    pub message: String,
    /// The figure that was judged, in the limit's unit. Absent if there is none to judge.
    pub value: Option<f64>,
    pub limit: Option<f64>,
    /// Where the figure would lie on other cases of the same kind.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub interval: Option<(f64, f64)>,
    /// Whether the limit lies inside the interval.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub undecided: bool,
    /// About how many cases would settle an undecided gate, if the figure stayed the same.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub cases_needed: Option<u64>,
}

impl Check {
    pub fn new(name: &str, passed: bool, message: String) -> Self {
        Self { name: name.into(), passed, message, ..Self::default() }
    }

    pub fn with_numbers(self, value: f64, limit: f64) -> Self {
        Self { value: Some(value), limit: Some(limit), ..self }
    }

    /// The verdict on `count` things of which there may be none.
    pub fn none_allowed(name: &str, count: usize, message: String) -> Self {
        Self::new(name, count == 0, message).with_numbers(count as f64, 0.0)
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
