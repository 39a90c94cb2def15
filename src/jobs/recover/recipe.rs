//! Writes a model's changes in the terms of the quantizer that made it.

use std::collections::HashSet;

use itertools::Itertools;
use serde_json::{Map, Value, json};

use crate::model::Format;
use crate::model::edit::{Coding, Form, Integers, Kind, Network, Width, source_name};

/// A quantizer's settings.
pub struct Recipe {
    pub quantizer: &'static str,
    pub settings: Value,
    /// The changed tensors and layers that the float model has no name for.
    pub unnamed: usize,
}

struct Terms<'a> {
    network: &'a Network,
    float: &'a Network,
    tensors: HashSet<&'a str>,
    /// How the file quantizes computed tensors, and weights.
    activations: Option<Integers>,
    weights: Option<Integers>,
    per_channel: bool,
    unnamed: usize,
}

pub fn of(network: &Network, float: &Network) -> Recipe {
    let tensors = float.tensors().iter().map(|tensor| &*tensor.name).collect();
    let activations = (0..network.tensors().len()).find_map(|it| match network.form_in_file(it) {
        Form::Coded(coding) => Some(coding.integers),
        _ => None,
    });
    let filters =
        network.layers().iter().filter_map(|it| match network.form_in_file(it.weights?.filter) {
            Form::Constant(constant) => constant.scales.as_ref(),
            _ => None,
        });
    let filters = filters.collect_vec();
    let per_channel = filters.iter().any(|scales| scales.each.len() > 1);
    let weights = filters.first().map(|scales| scales.integers);
    let mut terms =
        Terms { network, float, tensors, activations, weights, per_channel, unnamed: 0 };
    let (quantizer, settings) = match network.format() {
        Format::Tflite => ("ai-edge-quantizer", terms.for_ai_edge_quantizer()),
        _ => ("onnxruntime", terms.for_onnx_runtime()),
    };
    Recipe { quantizer, settings, unnamed: terms.unnamed }
}

fn quant_type(integers: Integers) -> String {
    format!("Q{}Int{}", if integers.is_signed() { "" } else { "U" }, 8 * integers.size())
}

/// A regular expression for the scope of the operator whose results have `name`.
fn scope(name: &str) -> String {
    let escaped = name.chars().flat_map(|letter| {
        letter.is_ascii_punctuation().then_some('\\').into_iter().chain([letter])
    });
    format!("^{};$", escaped.collect::<String>())
}

impl<'a> Terms<'a> {
    /// What the float model calls `tensor`.
    fn name(&mut self, tensor: usize) -> Option<&'a str> {
        let own = &*self.network.tensors()[tensor].name;
        let name = [own, source_name(own)].into_iter().find(|name| self.tensors.contains(name));
        self.unnamed += usize::from(name.is_none());
        name
    }

    fn changed_codings(&self) -> Vec<(usize, Coding)> {
        let network = self.network;
        let all = network.groups().into_iter().flatten();
        let changed = all.filter(|&tensor| network.form(tensor) != network.form_in_file(tensor));
        let computed = changed.filter(|&tensor| {
            !network.is_copy(tensor) || self.tensors.contains(&*network.tensors()[tensor].name)
        });
        computed.filter_map(|tensor| Some((tensor, network.coding(tensor)?))).collect()
    }

    /// The result of a ReLU behind the float model's tensor `name`, if the file has folded it away.
    /// In QDQ form the quantizer rounds that one.
    fn folded_clamp(&self, name: &str) -> Option<&'a str> {
        let (float, tensors) = (self.float, self.float.tensors());
        let readers =
            float.layers().iter().filter(|layer| layer.read().any(|it| tensors[it].name == name));
        let clamp = readers.exactly_one().ok().filter(|layer| layer.kind == Kind::Clamps)?;
        let result = &*tensors[*clamp.outputs.first()?].name;
        self.network.tensors().iter().all(|it| source_name(&it.name) != result).then_some(result)
    }

    /// Whether the weights of `layer` have a scale for each channel.
    fn is_per_channel(&self, layer: usize) -> bool {
        let weights = self.network.layers()[layer].weights;
        let filter = weights.and_then(|it| self.network.constant(it.filter));
        filter.is_some_and(|it| it.is_per_channel())
    }

    /// The keyword arguments of `quantize_static`.
    fn for_onnx_runtime(&mut self) -> Value {
        let Self { network, activations, per_channel, .. } = *self;
        let (mut excluded, mut overrides) = (Vec::new(), Map::new());
        for (place, layer) in network.layers().iter().enumerate() {
            if network.width(place) == Width::Float
                && !layer.outputs.iter().all(|&it| network.is_copy(it))
            {
                let names = [&*layer.name, layer.name.trim_end_matches("_quant")];
                let is_known = |name: &&str| {
                    !name.is_empty() && self.float.layers().iter().any(|it| it.name == *name)
                };
                let name = names.into_iter().find(is_known);
                self.unnamed += usize::from(name.is_none());
                excluded.extend(name);
            } else if let Some(weights) =
                layer.weights.filter(|_| !per_channel && self.is_per_channel(place))
                && let Some(name) = self.name(weights.filter)
            {
                overrides.insert(name.into(), json!([{ "axis": weights.output_axis }]));
            }
        }
        for (tensor, coding) in self.changed_codings() {
            let ([rmin, rmax], quant_type) = (coding.range(), quant_type(coding.integers));
            let changes = json!([{ "quant_type": quant_type, "rmin": rmin, "rmax": rmax }]);
            if let Some(name) = self.name(tensor) {
                let names = self.folded_clamp(name).into_iter().chain([name]);
                overrides.extend(names.map(|name| (name.into(), changes.clone())));
            }
        }
        let options = json!({
            "per_channel": per_channel,
            "activation_type": quant_type(activations.unwrap_or(Integers::Int8)),
            "weight_type": quant_type(self.weights.unwrap_or(Integers::Int8)),
            "nodes_to_exclude": excluded.into_iter().unique().collect_vec(),
            "extra_options": {
                "ActivationSymmetric": network.is_symmetric(),
                "TensorQuantOverrides": overrides,
            },
        });
        json!({ "quantize_static": options })
    }

    /// The recipe, and the entries to replace in the calibration's result.
    fn for_ai_edge_quantizer(&mut self) -> Value {
        let Self { network, activations, per_channel, .. } = *self;
        let rule = |regex: &str, bits: Option<usize>, per_channel: bool| {
            let tensors = |bits: usize, symmetric: bool, per_channel: bool| {
                let granularity = if per_channel { "CHANNELWISE" } else { "TENSORWISE" };
                json!({ "num_bits": bits, "symmetric": symmetric, "granularity": granularity, "dtype": "INT" })
            };
            let mut config = json!({ "weight_tensor_config": tensors(8, true, per_channel), "compute_precision": "INTEGER" });
            if let Some(bits) = bits {
                config["activation_tensor_config"] =
                    tensors(bits, bits == 16 || network.is_symmetric(), false);
            }
            json!({ "regex": regex, "operation": "*", "algorithm_key": "min_max_uniform_quantize", "op_config": config })
        };
        let bits = activations.map(|integers| 8 * integers.size());
        let mut rules = vec![rule(".*", bits, per_channel)];
        for (place, layer) in network.layers().iter().enumerate() {
            let (width, own) = (network.width(place), per_channel || self.is_per_channel(place));
            if (width, own) == (Width::AsInFile, per_channel)
                || layer.outputs.iter().all(|&it| network.is_copy(it))
            {
                continue;
            }
            let names: Option<Vec<_>> =
                layer.outputs.iter().map(|&tensor| self.name(tensor)).collect();
            rules.extend(names.map(|names| scope(&names.join(";"))).map(|regex| match width {
                Width::Float => {
                    json!({ "regex": regex, "operation": "*", "algorithm_key": "no_quantize" })
                }
                Width::Sixteen => rule(&regex, Some(16), own),
                Width::AsInFile => rule(&regex, bits, own),
            }));
        }
        let ranges = self.changed_codings().into_iter().filter_map(|(tensor, coding)| {
            let [min, max] = coding.range();
            Some((self.name(tensor)?.to_owned(), json!({ "min": min, "max": max })))
        });
        json!({ "recipe": rules, "calibration": ranges.collect::<Map<_, _>>() })
    }
}
