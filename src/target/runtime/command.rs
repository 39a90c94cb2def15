//! Any program that speaks the worker protocol, as a runtime.

use anyhow::{Context, Result};

use super::compile::SourceModel;
use super::name::RuntimeName;
use super::options::LoadOptions;
use super::traits::{Model, Runtime};
use super::worker::{self, Launch};
use crate::model::ModelFile;

pub struct WorkerCommand;

impl Runtime for WorkerCommand {
    fn name(&self) -> &'static str {
        "worker"
    }

    fn argument(&self) -> Option<&'static str> {
        Some("COMMAND")
    }

    fn driver(&self, name: &RuntimeName) -> String {
        name.name().into()
    }

    fn reads_any_format(&self) -> bool {
        true
    }

    fn load(
        &self,
        source: Option<&SourceModel>,
        file: &ModelFile,
        options: &LoadOptions,
    ) -> Result<Model> {
        let chosen = &options.compute[0];
        let name = format!("`{}`", chosen.name().trim_start_matches("worker:"));
        let words = chosen.command().and_then(shlex::split).filter(|words| !words.is_empty());
        let words = words.with_context(|| format!("{name} is no command: check its quotes"))?;
        let command = words.into_iter().map(Into::into).collect();
        let remedy = "after `worker:`, give a program on the machine that runs the model, with ./ \
                      before one in the working directory";
        let launch = Launch::new(name, command, remedy.into(), &options.runtime);
        worker::load(source, file, options, launch, "the worker")
    }
}
