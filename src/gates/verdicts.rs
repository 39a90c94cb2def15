//! What all groups of gates share: their stored form, and the wording of a bound.

use anyhow::{Context, Result};
use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::Value;

use crate::record::{Check, GateSettings};

/// A group of gates.
pub trait Gates: Default + PartialEq + Serialize + DeserializeOwned {
    fn any(&self) -> bool {
        *self != Self::default()
    }

    /// The settings as a record stores them.
    fn settings(&self) -> GateSettings {
        match serde_json::to_value(self) {
            Ok(Value::Object(fields)) => GateSettings(fields),
            _ => GateSettings::default(),
        }
    }

    fn from_settings(settings: &GateSettings) -> Result<Self> {
        serde_json::from_value(settings.0.clone().into()).context("its gates are damaged")
    }
}

/// The verdict on a `value` that must reach `minimum`. `figure` is that value in words.
pub fn at_least(name: &str, figure: &str, value: f64, minimum: f64) -> Check {
    let passed = value >= minimum;
    let relation = if passed { "reaches" } else { "is below" };
    Check::new(name, passed, format!("{figure} {relation} the minimum of {minimum}"))
}

/// The verdict on a `value` that may not pass `maximum`.
pub fn at_most(name: &str, figure: &str, value: f64, maximum: f64) -> Check {
    let passed = value <= maximum;
    let relation = if passed { "within" } else { "above" };
    Check::new(name, passed, format!("{figure} is {relation} the maximum of {maximum}"))
}
