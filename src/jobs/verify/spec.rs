//! What `verify` is asked to do, as plain data.

use std::path::PathBuf;

use anyhow::{Result, bail};
use boardcheck_settings::COMPUTE;
use serde::{Deserialize, Serialize};

use crate::dataset::DataOptions;
use crate::model::TensorOptions;
use crate::paths::{PathRole, Paths};
use crate::spec::ModelSpec;
use crate::target::runtime::{LoadOptions, RuntimeName};

/// Shorter than for a whole model, since a fault that hangs may be in dozens of operators.
const OPERATOR_TIMEOUT_SECONDS: f64 = 30.0;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, clap::Args)]
#[command(next_help_heading = "Verification")]
pub struct VerifyOptions {
    /// Chooses the generated inputs
    #[arg(long, value_name = "N", default_value_t = 0)]
    pub seed: u64,
    /// Judge only these operators: indices, ranges or kinds, such as 6,10-12,CONV_2D
    #[arg(long, value_name = "LIST", value_delimiter = ',')]
    pub operators: Vec<String>,
    /// The largest error that can be imprecise and no fault [default: 10 with weights, else 4; 256 times that in 16 bits]
    #[arg(long, value_name = "N")]
    pub max_steps: Option<u32>,
    /// Count imprecise operators as faults
    #[arg(long, conflicts_with = "max_steps")]
    pub require_rounding: bool,
    /// Count float16's errors in a float32 operator as rounding, and not as imprecise
    #[arg(long)]
    pub allow_float16: bool,
    /// Pass although up to N operators and outputs could not be judged
    #[arg(long, value_name = "N", default_value_t = 0)]
    pub max_unjudged: usize,
    /// Give no pass unless all could be judged, which is the default
    #[arg(long, conflicts_with = "max_unjudged")]
    pub judge_all: bool,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct VerifySpec {
    pub model: ModelSpec,
    pub data: Option<DataOptions>,
    pub options: VerifyOptions,
    /// Make a reproducer for each fault.
    pub reproduce: bool,
}

impl VerifySpec {
    /// The runtime under test.
    pub fn compute(&self) -> Result<&RuntimeName> {
        match &self.model.load.compute[..] {
            // A later one in a list would be judged in the first one's name.
            [first, others @ ..]
                if !first.is_engine()
                    && others.iter().all(|other| first.shares_layers_with(other)) =>
            {
                self.model.load.runtime.compile.require_flashing(first.runtime())?;
                Ok(first)
            }
            _ => bail!(
                "verify judges another runtime against the built-in engine: \
                 name that runtime alone with {COMPUTE}"
            ),
        }
    }

    pub fn allows_float16(&self) -> bool {
        self.options.allow_float16 || self.model.load.runtime.fp16_turbo_mode
    }

    pub(super) fn on_engine(&self) -> ModelSpec {
        ModelSpec { load: self.model.load.on_engine(), ..self.model.clone() }
    }

    /// How the runtime under test loads `output` of a cut model of `operators` operators.
    pub(super) fn cut_options(&self, operators: usize, output: &str) -> LoadOptions {
        let mut options = LoadOptions {
            tensors: TensorOptions { output_name: Some(output.into()), ..Default::default() },
            allow_fallback: true,
            ..self.model.load.options()
        };
        if operators == 1 {
            options.runtime.compute_timeout.get_or_insert(OPERATOR_TIMEOUT_SECONDS);
        }
        options
    }
}

impl Paths for VerifySpec {
    fn paths(&mut self) -> Vec<(&mut PathBuf, PathRole)> {
        [self.model.paths(), self.data.paths()].into_iter().flatten().collect()
    }
}
