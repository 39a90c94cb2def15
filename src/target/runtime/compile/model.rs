//! Loads a model on one runtime, by way of the compile step if there is one.

use anyhow::{Error, Result};

use super::named::advice_on_refusal;
use super::options::COMPILE;
use super::product::extension;
use super::source::SourceModel;
use crate::interrupt::can_resume_after;
use crate::model::ModelFile;
use crate::target::runtime::{LoadOptions, Model};

/// `options.compute` holds the names of one runtime.
pub fn load(file: &ModelFile, mut options: LoadOptions) -> Result<Model> {
    let (name, asked) = (options.compute[0].clone(), &options.runtime.compile);
    if asked.step(name.runtime(), file.format).is_none() {
        let mut model = load_as_it_is(file, &options, None)?;
        if name.is_engine() && asked.compile.is_some() {
            model.add_notes(vec![format!("{COMPILE} has no effect on {name}")]);
        }
        return Ok(model);
    }
    let source = extension(file.format).map(|_| SourceModel::new(file, &options)).transpose()?;
    let file = source.as_ref().map_or(file, |source| &source.file);
    let product = match options.prepared {
        Some(_) => None,
        None => super::prepare(file, &mut options)?,
    };
    let made = options.prepared.take().expect("a step leaves what it has made");
    let compiled = made.path.as_deref().map(ModelFile::read_any).transpose()?;
    options.tensors.trace &= source.is_none();

    let mut model = load_as_it_is(compiled.as_ref().unwrap_or(file), &options, source.as_ref())?;
    source.inspect(|source| source.lend_metadata(&mut model.info));
    (model.runtime.compiled, model.product) = (Some(made.facts), product);
    Ok(model)
}

fn load_as_it_is(
    file: &ModelFile,
    options: &LoadOptions,
    source: Option<&SourceModel>,
) -> Result<Model> {
    let name = &options.compute[0];
    let advised = |error: Error| {
        let is_plain_refusal = !name.is_engine() && !name.is_custom() && !can_resume_after(&error);
        match is_plain_refusal.then(|| advice_on_refusal(file)).flatten() {
            Some(advice) => error.context(advice),
            None => error,
        }
    };
    name.entry().load(source, file, options).map_err(advised)
}
