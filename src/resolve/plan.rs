//! A run as plain data, ready to be resolved here or on a board.

use std::collections::HashMap;
use std::path::PathBuf;

use serde::{Deserialize, Serialize};

use crate::paths::{PathRole, Paths};
use crate::preprocess::Evidence;
use crate::record::{Hash, Prediction, Selection, Tested};
use crate::spec::{OutputOptions, RunSpec};
use crate::target::runtime::LoadOptions;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Plan {
    pub spec: RunSpec,
    pub extras: Extras,
    pub evidence: Evidence,
    /// The settings of `spec` that a reference record filled in.
    pub inherited: Vec<String>,
    /// The other side's, for a model that has as many classes and names none.
    pub class_names: Option<Vec<String>>,
    /// The reference's features, or its inputs if it has several.
    pub feature_names: Option<Vec<String>>,
    /// The other side's, for a model that states none.
    pub sample_rate: Option<u32>,
    /// The SHA-256 of a record's model, if the names and the order of its classes were no assumption.
    pub classes_stated_for: Option<String>,
    /// What a baseline or a reference predicts for each content. A case that departs from it is repeated.
    pub earlier: HashMap<Hash, Prediction>,
    /// Set once an assumed normalization has withstood its test.
    pub tested: Option<Tested>,
    /// The user gave only scores, and the model is the other side's.
    pub borrows_model: bool,
    /// A baseline will fail an accelerator that takes nothing, and name what it has lost.
    pub holds_placement: bool,
}

/// What a command wants of a run beside the record.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Extras {
    /// Let each thread run case 0 once first, untimed and unchecked.
    pub warm_up: bool,
    /// See [`Selection::wrap`].
    pub wrap: bool,
    pub scores: bool,
    pub inputs: bool,
    pub real_inputs: bool,
    pub graph: bool,
    pub profile: bool,
}

impl From<&OutputOptions> for Extras {
    fn from(outputs: &OutputOptions) -> Self {
        Self {
            scores: outputs.save_outputs.is_some(),
            inputs: outputs.save_inputs.is_some(),
            real_inputs: outputs.real_inputs,
            graph: outputs.visualize_optimized_model,
            profile: outputs.event_based_profiling,
            ..Self::default()
        }
    }
}

impl Plan {
    pub fn new(spec: RunSpec, outputs: &OutputOptions) -> Self {
        Self { spec, extras: outputs.into(), ..Self::default() }
    }

    /// The same cases and inputs, on the built-in engine.
    pub fn on_engine(&self) -> Self {
        let mut plan =
            Self { extras: Extras { wrap: self.extras.wrap, ..Extras::default() }, ..self.clone() };
        plan.spec.model.load = self.spec.model.load.on_engine();
        plan
    }

    pub fn selection(&self) -> Selection {
        Selection { wrap: self.extras.wrap, ..self.spec.cases.selection() }
    }

    pub fn load_options(&self) -> LoadOptions {
        // In a list of runtimes, the next takes over from such an accelerator.
        let allow_fallback = self.holds_placement && self.spec.model.load.compute.len() == 1;
        LoadOptions {
            profiling: self.extras.profile,
            allow_fallback,
            ..self.spec.model.load.options()
        }
    }
}

impl Paths for Plan {
    fn paths(&mut self) -> Vec<(&mut PathBuf, PathRole)> {
        self.spec.paths()
    }
}
