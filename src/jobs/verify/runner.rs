//! Runs a cut model on tensors that go by name.

use std::collections::HashMap;
use std::rc::Rc;

use anyhow::{Context, Result};

use crate::target::runtime::{Model, Session};
use crate::tensor::Tensor;

/// The values of some of a model's tensors during one inference.
pub type Tensors = HashMap<String, Rc<Tensor>>;

/// Those of `tensors` that are named, unless one is missing.
pub fn select(tensors: &Tensors, names: &[impl AsRef<str>]) -> Option<Tensors> {
    let entry = |name: &str| Some((name.to_owned(), Rc::clone(tensors.get(name)?)));
    names.iter().map(|name| entry(name.as_ref())).collect()
}

pub struct Runner<'a> {
    model: &'a dyn Model,
    session: Box<dyn Session + 'a>,
    /// The tensor that each of the model's inputs gets.
    pub names: Vec<String>,
}

impl<'a> Runner<'a> {
    pub fn new(model: &'a dyn Model) -> Result<Self> {
        let names = model.info().inputs.iter().map(|input| input.name.clone()).collect();
        Ok(Self { model, session: model.session()?, names })
    }

    pub fn run(&mut self, tensors: &Tensors) -> Result<Rc<Tensor>> {
        let info = self.model.info();
        let inputs = info.inputs.iter().zip(&self.names).map(|(input, name)| {
            let tensor = tensors.get(name).with_context(|| format!("'{name}' has no value"))?;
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
