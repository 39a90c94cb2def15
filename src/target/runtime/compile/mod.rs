//! Turns a source model into what a runtime loads.

use serde::{Deserialize, Serialize};

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, clap::Args)]
#[command(next_help_heading = "Runtime")]
pub struct CompileOptions {
    /// A command that turns {model} into the {output} that the runtime loads
    #[arg(long, value_name = "COMMAND")]
    pub compile: Option<String>,
}
