//! Runs a cut model on tensors that go by name.

use std::collections::HashMap;
use std::rc::Rc;

use anyhow::{Context, Result};

use crate::model::ModelFile;
use crate::record::verification::Device;
use crate::target::runtime::{self, LoadOptions, Model, Session};
use crate::tensor::Tensor;

/// The values of some of a model's tensors during one inference.
pub type Tensors = HashMap<String, Rc<Tensor>>;

/// Those of `tensors` that are named, unless one is missing.
pub fn select(tensors: &Tensors, names: &[impl AsRef<str>]) -> Option<Tensors> {
    let entry = |name: &str| Some((name.to_owned(), Rc::clone(tensors.get(name)?)));
    names.iter().map(|name| entry(name.as_ref())).collect()
}

pub fn load(file: &ModelFile, output: &str, mut options: LoadOptions) -> Result<Box<dyn Model>> {
    options.tensors.output_name = Some(output.into());
    runtime::load(file, &options)
}

/// Who runs the operator of a model that has only one.
pub fn device(model: &dyn Model, kind: &str) -> Option<Device> {
    let placement = model.runtime().placement.as_ref()?;
    let fell_back = placement.delegated.is_empty() || placement.fallback.contains_key(kind);
    Some(if fell_back { Device::Cpu } else { Device::Delegate })
}

pub struct Runner<'a> {
    model: &'a dyn Model,
    session: Box<dyn Session + 'a>,
}

impl<'a> Runner<'a> {
    pub fn new(model: &'a dyn Model) -> Result<Self> {
        Ok(Self { model, session: model.session()? })
    }

    pub fn run(&mut self, tensors: &Tensors) -> Result<Rc<Tensor>> {
        let info = self.model.info();
        let inputs = info.inputs.iter().map(|input| {
            let tensor = tensors
                .get(&input.name)
                .with_context(|| format!("'{}' has no value", input.name))?;
            // A runtime may describe a single number as a list of one.
            Ok(Tensor { shape: input.shape.clone(), values: tensor.values.clone() })
        });
        let inputs = inputs.collect::<Result<Vec<_>>>()?;
        if info.is_stateful {
            self.session.reset()?;
        }
        Ok(Rc::new(self.session.infer(&inputs)?.outputs.output))
    }
}
