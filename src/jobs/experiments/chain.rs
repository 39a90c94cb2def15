//! Runs a network in stages, so that an experiment loads and runs only what it changes.

use std::borrow::Cow;
use std::collections::HashMap;
use std::sync::Arc;

use anyhow::{Context, Result};
use itertools::{Itertools, izip};

use super::Layout;
use crate::engine::Engine;
use crate::model::TensorOptions;
use crate::model::edit::{Integers, Network, Piece, Spread};
use crate::tensor::{self, Tensor};

/// One case's tensors.
pub type Values = HashMap<usize, Arc<Tensor>>;

/// A float tensor to round to 8 bits with a range for each channel, which no model file could do.
pub type Rounding<'a> = (usize, &'a Spread);

pub struct Stage {
    inputs: Vec<usize>,
    output: usize,
    /// All that its layers read or compute.
    tensors: Vec<usize>,
    engine: Engine,
}

pub struct Chain {
    network: Network,
    stages: Vec<Arc<Stage>>,
}

impl Stage {
    /// The layers that compute `output` from the tensors that are `given`.
    pub fn load(
        layout: &Layout,
        network: &Network,
        given: &[usize],
        output: usize,
        trace: bool,
    ) -> Result<Self> {
        let layers = network.leading_to(&[output], |tensor| given.contains(&tensor));
        let tensors =
            layers.iter().flat_map(|&it| network.layers()[it].tensors()).unique().collect_vec();
        let inputs = given.iter().copied().filter(|input| tensors.contains(input)).collect_vec();
        let shaped =
            inputs.iter().map(|&input| (input, layout.shape(input).to_vec())).collect_vec();
        let file = network.write_piece(&Piece { inputs: &shaped, output })?;
        let engine = Engine::load(&file, &TensorOptions { trace, ..TensorOptions::default() })?;
        Ok(Self { inputs, output, tensors, engine })
    }

    /// A single input is not copied.
    fn inputs_from<'v>(&self, values: &'v Values) -> Result<Cow<'v, [Tensor]>> {
        let value = |input| values.get(input).context("a stage lacks an input");
        Ok(match &self.inputs[..] {
            [only] => std::slice::from_ref(&**value(only)?).into(),
            all => all.iter().map(value).map_ok(|one| Tensor::clone(one)).try_collect()?,
        })
    }

    pub fn run(&self, values: &Values) -> Result<Tensor> {
        let output = self.engine.session(1)?.infer(&self.inputs_from(values)?)?.output;
        Ok(match self.engine.info().output.quantization {
            Some(known) if output.element_type().size() <= 2 => Tensor {
                values: tensor::Values::Float32(output.dequantized(Some(known))),
                ..output
            },
            _ => output,
        })
    }

    /// All that a stage of floats computes.
    pub fn trace(&self, network: &Network, values: &Values) -> Result<Vec<(usize, Tensor)>> {
        let traced = self.engine.session(1)?.trace(&self.inputs_from(values)?)?;
        let named = izip!(&self.engine.info().layers, traced).filter_map(|(layer, values)| {
            let is_it = |&&one: &&usize| {
                network.tensors()[one].varies && network.tensors()[one].name == layer.name
            };
            Some((*self.tensors.iter().find(is_it)?, values))
        });
        Ok(named.collect())
    }
}

impl Chain {
    /// A stage for each of `stops` and `roundings`. Those that are the same in `base` are shared.
    pub fn new(
        layout: &Layout,
        network: &Network,
        stops: &[usize],
        roundings: &[Rounding],
        base: Option<&Self>,
    ) -> Result<Self> {
        let stops = stops.iter().copied().chain(roundings.iter().map(|rounding| rounding.0));
        let stops = stops.filter_map(|stop| Some((network.tensors()[stop].producer?, stop)));
        let (mut given, mut stages) = (layout.inputs.clone(), Vec::new());
        for (_, stop) in stops.sorted().dedup() {
            let shared = base.and_then(|base| {
                let stage = base.stages.iter().find(|stage| stage.output == stop)?;
                let is_same = |&tensor: &usize| {
                    network.form(tensor) == base.network.form(tensor)
                        && given.contains(&tensor) == stage.inputs.contains(&tensor)
                };
                stage.tensors.iter().all(is_same).then(|| Arc::clone(stage))
            });
            let load = || Stage::load(layout, network, &given, stop, false).map(Arc::new);
            stages.push(shared.map_or_else(load, Ok)?);
            given.push(stop);
        }
        Ok(Self { network: network.clone(), stages })
    }

    /// Adds each stage's result to `values`. With a `base`, they hold what that gave, and the
    /// stages before the first difference do not run.
    pub fn run(
        &self,
        mut values: Values,
        roundings: &[Rounding],
        base: Option<&Self>,
    ) -> Result<Values> {
        let round = |values: &mut Values, tensor: usize| {
            let spread = roundings.iter().find(|rounding| rounding.0 == tensor)?.1;
            if let tensor::Values::Float32(real) =
                &mut Arc::make_mut(values.get_mut(&tensor)?).values
            {
                spread.round_by_channel(Integers::Int8, real);
            }
            Some(())
        };
        let mut has_changed = base.is_none();
        for port in self.network.inputs() {
            has_changed |= round(&mut values, port.tensor).is_some();
        }
        for stage in &self.stages {
            has_changed |=
                base.is_none_or(|base| !base.stages.iter().any(|it| Arc::ptr_eq(it, stage)));
            if has_changed {
                values.insert(stage.output, stage.run(&values)?.into());
            }
            has_changed |= round(&mut values, stage.output).is_some();
        }
        Ok(values)
    }
}
