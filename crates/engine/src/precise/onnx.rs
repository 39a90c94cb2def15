//! ONNX's operators in float64.

use std::collections::{HashMap, HashSet};

use anyhow::{Context, Result, bail, ensure};
use itertools::Itertools;
use tract_onnx::pb::NodeProto;
use tract_onnx::pb::tensor_proto::DataType;
use tract_onnx::prelude::DatumType;

use super::algebra::{
    Array, along, apply, binary, clamp, dequantize, map, number, reals, reduce, reshape,
};
use crate::model::ModelFile;
use crate::model::onnx::graph::{self, Declared, Graph, optional_input};
use crate::model::onnx::qoperators::TYPE_OF;
use crate::model::onnx::steps::{self, Step};
use crate::model::onnx::weights::{self, elements};
use crate::onnx::{check_support, run_node};

/// The operators that stay in float64 if their inputs are. Many others have float32 inside.
const PLAIN: &str = "\
    Abs Add Affine AveragePool BatchNormalization Celu Clip Concat Constant ConstantOfShape Conv \
    ConvTranspose Cos CumSum Div Dropout Einsum Elu Equal Erf Exp Expand Expm1 Flatten FusedMatMul \
    Gather Gelu GlobalAveragePool GlobalMaxPool HardSigmoid HardSwish Identity LeakyRelu Log \
    Log1p LogSoftmax LpNormalization LRN MatMul Max MaxPool Mean Min Mish Mul Neg Pad Pow PRelu \
    QuickGelu Reciprocal ReduceL1 ReduceL2 ReduceLogSum ReduceLogSumExp ReduceMax ReduceMean \
    ReduceMin ReduceProd ReduceSum ReduceSumSquare Relu Reshape Selu Shape Sigmoid Sin Slice Softmax \
    Softplus Split Sqrt Squeeze Sub Sum Swish Tanh Transpose Unsqueeze Where ZipMap";

pub fn evaluate(file: &ModelFile, inputs: &HashMap<&str, Array>, output: &str) -> Result<Array> {
    let graph = Graph::decode(file)?;
    let order = graph.running_order(&[output])?;
    check_support(&graph, order.iter().map(|&node| &graph.nodes[node]))?;
    let mut run = Run { graph: &graph, file, values: HashMap::new(), varying: HashSet::new() };
    for port in &graph.inputs {
        let Some(mut value) = inputs.get(&*port.name).cloned() else { continue };
        // A runtime may describe a single number as a list of one.
        let Declared { data_type, shape } = Declared::of(port);
        if shape.is_some_and(|shape| shape.is_empty()) {
            value = reshape(&value, &[])?;
        }
        if data_type == Some(DataType::Bool) {
            value = value.cast_to::<bool>()?.into_owned().into();
        }
        run.values.insert(port.name.clone(), widened(value)?);
        run.varying.insert(port.name.clone());
    }
    for node in order {
        for step in steps::of_node(&graph, node)? {
            run.take(&step).with_context(|| graph::label(&graph.nodes[node]))?;
        }
    }
    run.value(output)
}

fn widened(value: Array) -> Result<Array> {
    if value.datum_type().is_float() { reals(&value) } else { Ok(value) }
}

struct Run<'a> {
    graph: &'a Graph,
    file: &'a ModelFile,
    values: HashMap<String, Array>,
    /// The tensors that depend on an input.
    varying: HashSet<String>,
}

impl Run<'_> {
    fn value(&self, name: &str) -> Result<Array> {
        match (self.values.get(name), self.graph.initializers.get(name)) {
            (Some(value), _) => Ok(value.clone()),
            (_, Some(constant)) => widened(weights::load(constant, &self.file.path)?.into()),
            _ => bail!("'{name}' has no value"),
        }
    }

    fn input(&self, node: &NodeProto, position: usize) -> Result<Array> {
        self.value(optional_input(node, position).context("it lacks an input")?)
    }

    fn input_or_zero(&self, node: &NodeProto, position: usize) -> Result<Array> {
        optional_input(node, position).map_or(Ok(number(0)), |name| self.value(name))
    }

    fn take(&mut self, step: &Step) -> Result<()> {
        let node = &*step.node;
        let names = node.output.iter().filter(|name| !name.is_empty());
        for (name, value) in names.clone().zip(self.compute(node, step.opset)?) {
            self.values.insert(name.clone(), widened(value)?);
        }
        if node.input.iter().any(|name| self.varying.contains(name)) {
            self.varying.extend(names.cloned());
        }
        Ok(())
    }

    fn compute(&self, node: &NodeProto, opset: i64) -> Result<Vec<Array>> {
        let operator = node.op_type.as_str();
        let plain = || {
            let inputs = graph::reads(node).into_iter().map(|name| Ok((name, self.value(name)?)));
            run_node(node, opset, inputs.collect::<Result<_>>()?)
        };
        if PLAIN.split(' ').contains(&operator) {
            return plain();
        }
        let x = &self.input(node, 0)?;
        let result = match operator {
            "Cast" if node.get_attr::<DatumType>("to")?.is_float() => reals(x)?,
            "Cast" => return plain(),
            // tract's own has its factors in float32.
            "Gemm" => {
                let product =
                    apply("FusedMatMul", &[x, &self.input(node, 1)?], node.attribute.clone())?;
                let beta = number(node.get_attr_opt("beta")?.unwrap_or(1.0_f32));
                binary("Add", &product, &binary("Mul", &self.input_or_zero(node, 2)?, &beta)?)?
            }
            "DequantizeLinear" => {
                let [scale, zero_point] = self.quantization(node, x)?;
                dequantize(x, &scale, &zero_point)?
            }
            "QuantizeLinear" => self.quantize(node, x)?,
            "DynamicQuantizeLinear" => return quantize_dynamically(x),
            "ConvInteger" | "MatMulInteger" => self.multiply_integers(node, x)?,
            "LayerNormalization" | "RMSNormalization" | "SimplifiedLayerNormalization" => {
                let first = graph::axis(node.get_attr_opt("axis")?.unwrap_or(-1), x.rank())?;
                let axes = (first..x.rank()).collect_vec();
                let x = if operator == "LayerNormalization" { &centred(x, &axes)? } else { x };
                let scaled = binary("Mul", &normalized(node, x, &axes)?, &self.input(node, 1)?)?;
                binary("Add", &scaled, &self.input_or_zero(node, 2)?)?
            }
            "InstanceNormalization" | "GroupNormalization" => self.normalize_groups(node, x)?,
            "MeanVarianceNormalization" => {
                let axes = node.get_attr_opt_vec("axes")?.unwrap_or(vec![0, 2, 3]).into_iter();
                let axes: Vec<_> = axes.map(|axis| graph::axis(axis, x.rank())).try_collect()?;
                let x = centred(x, &axes)?;
                binary("Div", &x, &map(&mean_square(&x, &axes)?, |mean| mean.sqrt() + 1e-9)?)?
            }
            _ => bail!("it has no float64 form"),
        };
        Ok(vec![result])
    }

    /// The scale and the zero point of a QuantizeLinear or a DequantizeLinear of `x`.
    fn quantization(&self, node: &NodeProto, x: &Array) -> Result<[Array; 2]> {
        ensure!(node.get_attr_opt("block_size")?.unwrap_or(0) == 0, "its scales come in blocks");
        let (scale, zero_point) = (self.input(node, 1)?, self.input_or_zero(node, 2)?);
        let axis = match scale.len().max(zero_point.len()) {
            1 => 0,
            _ => graph::axis(node.get_attr_opt("axis")?.unwrap_or(1), x.rank())?,
        };
        Ok([along(&scale, axis, x.rank())?, along(&zero_point, axis, x.rank())?])
    }

    fn quantize(&self, node: &NodeProto, x: &Array) -> Result<Array> {
        let stored = match optional_input(node, 2).or(node.get_attr_opt(TYPE_OF)?) {
            Some(name) if self.graph.constant(name).is_some_and(weights::is_four_bit) => None,
            Some(name) => Some(self.value(name)?.datum_type()),
            None if node.get_attr_opt("output_dtype")?.unwrap_or(0) == 0 => Some(DatumType::U8),
            None => node.get_attr_opt("output_dtype")?,
        };
        let limits = match stored {
            Some(DatumType::U8) => [0.0, 255.0],
            Some(DatumType::I8) => [-128.0, 127.0],
            Some(DatumType::U16) => [0.0, 65535.0],
            Some(DatumType::I16) => [-32768.0, 32767.0],
            _ => bail!("its type has no float64 form"),
        };
        let [scale, zero_point] = self.quantization(node, x)?;
        let mut steps = binary("Div", &reals(x)?, &scale)?;
        // Rounded weights are a part of the model, and every runtime rounds them in float32.
        if !self.varying.contains(&node.input[0]) {
            steps = map(&steps, |steps| (steps as f32).round_ties_even().into())?;
        }
        clamp(&binary("Add", &steps, &zero_point)?, limits)
    }

    fn multiply_integers(&self, node: &NodeProto, x: &Array) -> Result<Array> {
        let (weights, operator) = (self.input(node, 1)?, node.op_type.trim_end_matches("Integer"));
        let [own, of_weights] = [self.input_or_zero(node, 2)?, self.input_or_zero(node, 3)?];
        ensure!(own.len() == 1 && of_weights.rank() <= 1, "it has a zero point for each row");
        let later = if operator == "Conv" { weights.rank() } else { 1 };
        let x = binary("Sub", &reals(x)?, &along(&own, 0, 1)?)?;
        let weights = binary("Sub", &reals(&weights)?, &along(&of_weights, 0, later)?)?;
        apply(operator, &[&x, &weights], node.attribute.clone())
    }

    /// In an InstanceNormalization, each channel is a group.
    fn normalize_groups(&self, node: &NodeProto, x: &Array) -> Result<Array> {
        let &[batch, channels, ..] = x.shape() else { bail!("its input has no channels") };
        let split = |x: &Array, parts: usize| {
            reshape(x, &[batch, parts, x.len().checked_div(batch * parts).unwrap_or(0)])
        };
        let groups = split(x, node.get_attr_opt("num_groups")?.unwrap_or(channels))?;
        let groups = normalized(node, &centred(&groups, &[2])?, &[2])?;
        // Before operator set 21, a group has one scale and one bias.
        let (scale, bias) = (self.input(node, 1)?, self.input(node, 2)?);
        let scaled = binary("Mul", &split(&groups, scale.len())?, &along(&scale, 1, 3)?)?;
        reshape(&binary("Add", &scaled, &along(&bias, 1, 3)?)?, x.shape())
    }
}

fn centred(x: &Array, axes: &[usize]) -> Result<Array> {
    // tract's mean has a reciprocal in it, and so misses even that of equal values.
    let sums = reduce("ReduceSum", x, axes)?;
    binary("Sub", x, &map(&sums, |sum| sum / (x.len() / sums.len()) as f64)?)
}

fn mean_square(x: &Array, axes: &[usize]) -> Result<Array> {
    reduce("ReduceMean", &map(x, |value| value * value)?, axes)
}

fn normalized(node: &NodeProto, x: &Array, axes: &[usize]) -> Result<Array> {
    let epsilon = f64::from(node.get_attr_opt("epsilon")?.unwrap_or(1e-5_f32));
    binary("Div", x, &map(&mean_square(x, axes)?, |mean| (mean + epsilon).sqrt())?)
}

/// The steps, their scale and their zero point.
fn quantize_dynamically(x: &Array) -> Result<Vec<Array>> {
    let values = elements::<f64>(x)?.into_iter();
    let (low, high) = (values.clone().fold(0.0, f64::min), values.fold(0.0, f64::max));
    let scale = if low == high { 1.0 } else { (high - low) / 255.0 };
    let zero_point = (-low / scale).round_ties_even();
    let steps = map(x, |value| (value / scale + zero_point).clamp(0.0, 255.0))?;
    Ok(vec![steps, number(scale), number(zero_point)])
}
