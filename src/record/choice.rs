//! The choices that a run rests on, each with its origin.

use serde::{Deserialize, Serialize};

use crate::preprocess::{Normalization, Origin, Preprocessing};

/// One setting, as it was resolved.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Choice {
    /// The flag that would state it, without its dashes.
    pub setting: String,
    pub value: String,
    pub origin: Origin,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub tested: Option<Tested>,
}

/// The test that an assumption withstood.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Tested {
    pub cases: usize,
    /// Whether the model was free to take any range, and no other was even slightly ahead.
    pub confirmed: bool,
}

impl Choice {
    pub const NORMALIZE: &str = "normalize";
    pub const CLASS_ORDER: &str = "class-order";
    pub const CONFIG: &str = "model-config";

    /// The one of `choices` for `setting`, if nothing stated it.
    pub fn assumed<'a>(choices: &'a [Self], setting: &str) -> Option<&'a Self> {
        choices.iter().find(|it| it.setting == setting && it.origin == Origin::Assumed)
    }
}

impl super::Header {
    pub fn assumed(&self, setting: &str) -> Option<&Choice> {
        Choice::assumed(&self.choices, setting)
    }

    /// The real values that the model got for pixels, samples or other numbers, if that is known.
    pub fn real_values(&self) -> Option<Normalization> {
        if let Preprocessing::Image(steps) = &self.preprocessing {
            return Normalization::of_steps(steps, &self.model.input);
        }
        Normalization::parse(&self.choices.iter().find(|it| it.setting == Choice::NORMALIZE)?.value)
    }

    /// Whether the normalization is an assumption that no test has confirmed.
    pub fn is_normalization_open(&self) -> bool {
        match self.assumed(Choice::NORMALIZE) {
            Some(choice) => !choice.tested.is_some_and(|tested| tested.confirmed),
            // Earlier releases kept only this.
            None => self.settings.guessed_normalization,
        }
    }
}
