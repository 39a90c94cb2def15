//! Follows an order of preference among runtimes.

use anyhow::{Result, bail};
use itertools::Itertools;

use super::compile;
use super::name::{RuntimeList, RuntimeName};
use super::options::LoadOptions;
use super::traits::Model;
use crate::interrupt::Interrupted;
use crate::model::ModelFile;

/// Loads a model on the first runtime in `options.compute` that can run it.
pub fn load(file: &ModelFile, options: &LoadOptions) -> Result<Model> {
    options.runtime.compile.require_runtime(&options.compute)?;
    let mut names = options.compute.iter().unique().cloned().collect_vec();
    names.resize(names.len().max(1), RuntimeName::default());
    let load_on = |names: &[RuntimeName]| {
        compile::load(file, LoadOptions { compute: RuntimeList(names.to_vec()), ..options.clone() })
    };
    let groups = names.chunk_by(RuntimeName::shares_layers_with).collect_vec();
    if groups.len() <= 1 {
        return load_on(&names);
    }

    let mut refusals = Vec::new();
    for group in groups {
        match load_on(group) {
            Ok(mut model) => {
                model.add_notes(refusals);
                return Ok(model);
            }
            // Ctrl-C, or a compiler that is missing, is no reason to test another runtime.
            Err(cause) if cause.is::<Interrupted>() => return Err(cause),
            Err(cause) => {
                refusals.push(format!("{} is not used: {cause:#}", group.iter().join(",")));
            }
        }
    }
    bail!("no runtime can run {}:\n  {}", file.path.display(), refusals.join("\n  "))
}
