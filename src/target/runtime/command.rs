//! Any program that speaks the worker protocol, as a backend.

use anyhow::{Context, Result};

use super::name::RuntimeName;
use super::options::{LoadOptions, RuntimeOptions};
use super::traits::{Installation, Model, Runtime};
use super::worker::{self, Launch};
use crate::model::ModelFile;

pub struct WorkerCommand;

impl Runtime for WorkerCommand {
    fn name(&self) -> &'static str {
        "worker"
    }

    fn devices(&self) -> Vec<RuntimeName> {
        Vec::new()
    }

    fn argument(&self) -> Option<&'static str> {
        Some("COMMAND")
    }

    fn driver(&self, device: &RuntimeName) -> String {
        device.name().into()
    }

    fn delegate_name(&self, _: &RuntimeName) -> String {
        "the worker".into()
    }

    fn is_one_device(&self, _: &RuntimeName) -> bool {
        true
    }

    fn reads_any_format(&self) -> bool {
        true
    }

    fn survey(&self, _: &RuntimeOptions) -> Result<Option<Installation>> {
        Ok(None)
    }

    fn load(&self, file: &ModelFile, options: &LoadOptions) -> Result<Box<dyn Model>> {
        let typed = options.compute[0].argument().unwrap_or_default();
        let words = shlex::split(typed).filter(|words| !words.is_empty());
        let words = words.with_context(|| format!("`{typed}` is no command: check its quotes"))?;
        let launch = Launch {
            name: format!("`{typed}`"),
            command: words.into_iter().map(Into::into).collect(),
            environment: Vec::new(),
            remedy: "after `worker:`, give a program on the machine that runs the model, with ./ \
                     before one in the working directory",
        };
        worker::load(file, options, launch)
    }
}
