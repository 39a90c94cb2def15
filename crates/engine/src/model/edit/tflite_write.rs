//! Writes a network's layers as a TFLite graph, with conversions between those of unlike widths.

use std::collections::HashMap;
use std::sync::Arc;

use anyhow::{Context, Result, bail};
use itertools::Itertools;
use tract_tflite::tflite::BuiltinOperator as Code;

use super::tflite_file::{self, Graph, Operator, Tensor};
use super::tflite_read::Source;
use super::{Coding, Constant, Form, Kind, Network, Piece, Width};

struct Writer<'a> {
    network: &'a Network,
    source: &'a Source,
    graph: Graph,
    /// The codings in which each computed tensor is written so far, its own first, and where.
    versions: HashMap<usize, Vec<(Option<Coding>, usize)>>,
    constants: HashMap<*const Constant, usize>,
}

pub fn write(
    network: &Network,
    source: &Source,
    layers: &[usize],
    piece: Option<&Piece>,
) -> Result<Vec<u8>> {
    let (versions, constants) = (HashMap::new(), HashMap::new());
    let mut writer = Writer { network, source, graph: Graph::default(), versions, constants };
    for (tensor, shape) in piece.iter().flat_map(|piece| piece.inputs) {
        let place = writer.add_computed(*tensor, None, "");
        writer.graph.tensors[place].shape = Some(shape.clone());
        writer.graph.inputs.push(place);
        writer.define(*tensor, None, place);
    }
    for port in network.inputs().iter().filter(|_| piece.is_none()) {
        let coding = network.coding(port.tensor);
        let place = writer.add_computed(port.tensor, coding, "");
        writer.graph.inputs.push(place);
        writer.define(port.tensor, coding, place);
    }
    layers.iter().try_for_each(|&layer| writer.layer(layer))?;
    if let Some(piece) = piece {
        let place = writer.operand(piece.output, None)?;
        writer.graph.outputs.push(place);
    }
    for port in network.outputs().iter().filter(|_| piece.is_none()) {
        let place = writer.operand(port.tensor, network.coding(port.tensor))?;
        writer.graph.tensors[place].name.clone_from(&port.name);
        writer.graph.outputs.push(place);
    }
    let ports = network.inputs().iter().chain(network.outputs()).map(|port| port.tensor);
    let written = writer.graph.inputs.iter().chain(&writer.graph.outputs).copied();
    let ports = piece.is_none().then(|| ports.zip(written).collect());
    tflite_file::write(source, &writer.graph, ports)
}

fn ending(coding: Option<Coding>) -> &'static str {
    match coding.map(|coding| coding.integers.size()) {
        None => "_float",
        Some(1) => "_8_bits",
        Some(_) => "_16_bits",
    }
}

impl Writer<'_> {
    fn add(&mut self, tensor: usize, form: Option<Form>, ending: &str) -> usize {
        let name = format!("{}{ending}", self.network.tensors()[tensor].name);
        self.graph.tensors.push(Tensor {
            origin: self.source.origins[tensor],
            name,
            shape: None,
            form,
        });
        self.graph.tensors.len() - 1
    }

    fn add_computed(&mut self, tensor: usize, coding: Option<Coding>, ending: &str) -> usize {
        let is_real = coding.is_some() || *self.network.form_in_file(tensor) != Form::Plain;
        self.add(tensor, is_real.then(|| coding.map_or(Form::Plain, Form::Coded)), ending)
    }

    fn add_operator(&mut self, code: Code, input: usize, output: usize) {
        let (inputs, outputs) = (vec![Some(input)], vec![output]);
        self.graph.operators.push(Operator { origin: Err(code), inputs, outputs });
    }

    /// Notes that `tensor` is computed at `place` in `coding`, and rounds it to its own.
    fn define(&mut self, tensor: usize, coding: Option<Coding>, place: usize) {
        let own = self.network.coding(tensor);
        let place = self.convert(tensor, (coding, place), own);
        self.versions.insert(tensor, vec![(own, place)]);
    }

    fn convert(
        &mut self,
        tensor: usize,
        (from, input): (Option<Coding>, usize),
        to: Option<Coding>,
    ) -> usize {
        if from == to {
            return input;
        }
        let output = self.add_computed(tensor, to, ending(to));
        self.add_operator(
            if to.is_some() { Code::QUANTIZE } else { Code::DEQUANTIZE },
            input,
            output,
        );
        output
    }

    fn operand(&mut self, tensor: usize, coding: Option<Coding>) -> Result<usize> {
        if !self.versions.contains_key(&tensor) && !self.network.tensors()[tensor].varies {
            let place = self.add(tensor, None, "");
            self.versions.insert(tensor, vec![(coding, place)]);
        }
        let mut versions =
            self.versions.remove(&tensor).context("a piece lacks one of its inputs")?;
        let known = versions.iter().find(|version| version.0 == coding).map(|version| version.1);
        let place = known.unwrap_or_else(|| self.convert(tensor, versions[0], coding));
        versions.extend(known.is_none().then_some((coding, place)));
        self.versions.insert(tensor, versions);
        Ok(place)
    }

    fn constant(&mut self, tensor: usize, constant: &Arc<Constant>, as_floats: bool) -> usize {
        if as_floats && constant.scales.is_some() {
            let floats = Constant::of_floats(&constant.shape, &constant.values());
            return self.add(tensor, Some(Form::Constant(floats.into())), "");
        }
        let known = self.constants.get(&Arc::as_ptr(constant)).copied();
        let place =
            known.unwrap_or_else(|| self.add(tensor, Some(Form::Constant(constant.clone())), ""));
        self.constants.insert(Arc::as_ptr(constant), place);
        place
    }

    fn layer(&mut self, layer: usize) -> Result<()> {
        let network = self.network;
        let (own, is_float) = (&network.layers()[layer], network.width(layer) == Width::Float);
        if let (Kind::Converts, Some(input), &[output]) = (own.kind, own.input(0), &own.outputs[..])
        {
            let place = self.operand(input, network.coding(output))?;
            self.define(output, network.coding(output), place);
            return Ok(());
        }
        let mut operand = |tensor| match network.constant(tensor) {
            Some(constant) => Ok(self.constant(tensor, constant, is_float)),
            None => self.operand(tensor, network.working(layer, tensor)),
        };
        let inputs =
            own.inputs.iter().map(|input| input.map(&mut operand).transpose()).try_collect()?;
        let results = own.outputs.iter().map(|&tensor| {
            let coding = network.working(layer, tensor);
            let clamp = network.clamp(tensor, coding);
            (
                tensor,
                coding,
                clamp,
                self.add_computed(tensor, coding, clamp.map_or("", |_| "_unclamped")),
            )
        });
        let results = results.collect_vec();
        let outputs = results.iter().map(|result| result.3).collect();
        self.graph.operators.push(Operator { origin: Ok(own.index), inputs, outputs });
        for (tensor, coding, clamp, mut place) in results {
            if let Some(bounds) = clamp {
                let code = match bounds {
                    [0.0, f32::INFINITY] => Code::RELU,
                    [0.0, 6.0] => Code::RELU6,
                    [-1.0, 1.0] => Code::RELU_N1_TO_1,
                    _ => bail!("TFLite has no activation that clamps to {bounds:?}"),
                };
                let clamped = self.add_computed(tensor, coding, "");
                self.add_operator(code, std::mem::replace(&mut place, clamped), clamped);
            }
            self.define(tensor, coding, place);
        }
        Ok(())
    }
}
