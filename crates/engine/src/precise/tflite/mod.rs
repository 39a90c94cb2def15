//! TFLite's operators in float64. Quantized tensors are held as their real values.

/// The options of `$operation`, which must have them.
macro_rules! options {
    ($operation:expr, $kind:ident) => {
        $operation.node.options.$kind().context("it has no options")?
    };
}

mod layers;

use std::collections::HashMap;

use anyhow::{Context, Result, ensure};
use itertools::Itertools;
use tract_onnx::prelude::rctensor1;
use tract_tflite::tflite::{ActivationFunctionType as Fused, BuiltinOperator as Code, TensorType};

use super::algebra::{
    Array, along, apply, binary, clamp, dequantize, map, number, reals, reduce, reshape, transpose,
};
use crate::model::ModelFile;
use crate::model::onnx::graph::axis;
use crate::model::onnx::rewrite::{float, integer, text};
use crate::model::onnx::weights::elements;
use crate::model::tflite::align::align;
use crate::model::tflite::declared::Declared;
use crate::model::tflite::graph::{Graph, Node};
use crate::tflite::Bounds;

/// The operators that are one of ONNX's, with the same inputs.
const SAME: &str = "\
    ABS=Abs ADD=Add ADD_N=Sum COS=Cos DENSIFY=Identity DEQUANTIZE=Identity DIV=Div ELU=Elu EXP=Exp \
    HARD_SWISH=HardSwish LOG=Log LOGISTIC=Sigmoid MAXIMUM=Max MINIMUM=Min MUL=Mul NEG=Neg POW=Pow \
    PRELU=PRelu QUANTIZE=Identity RELU=Relu SIN=Sin SQRT=Sqrt SUB=Sub TANH=Tanh";
const REDUCTIONS: &str = "MEAN=ReduceMean SUM=ReduceSum REDUCE_MAX=ReduceMax REDUCE_MIN=ReduceMin REDUCE_PROD=ReduceProd";
/// The operators that work on stored values, and so have no real form if the scale changes.
const KEEP_SCALE: &str = "\
    AVERAGE_POOL_2D EXPAND_DIMS MAX_POOL_2D MAXIMUM MINIMUM PAD REDUCE_MAX REDUCE_MIN RESHAPE SQUEEZE \
    TRANSPOSE";

pub fn evaluate(file: &ModelFile, inputs: &HashMap<&str, Array>, output: &str) -> Result<Array> {
    let bytes = align(&file.bytes);
    let graph = &Graph::read(&bytes)?;
    let wanted = graph.outputs.iter().copied().find(|&index| graph.tensors[index].name == output);
    let wanted = wanted.with_context(|| format!("the model has no output '{output}'"))?;
    let mut values = HashMap::new();
    for (index, declared) in graph.inputs.iter().map(|&index| (index, &graph.tensors[index])) {
        if let Some(stored) = inputs.get(&*declared.name) {
            values.insert(index, real(declared, &reshape(stored, &declared.shape)?)?);
        }
    }
    for node in graph.ancestors(&[wanted]) {
        // Shapes are declared, so whatever computes them is not needed.
        let &[index] = &node.outputs[..] else { continue };
        let declared = &graph.tensors[index];
        if declared.kind != TensorType::FLOAT32 && declared.quantization().is_none() {
            continue;
        }
        let operation = Operation { graph, node, values: &values };
        let result = operation.result().with_context(|| format!("the {}", node.operator))?;
        values.insert(index, result);
    }
    let result = values.remove(&wanted).context("the output has no float64 form")?;
    let Some(own) = graph.tensors[wanted].quantization() else { return Ok(result) };
    map(&result, |real| real / f64::from(own.scale) + f64::from(own.zero_point))
}

fn real(declared: &Declared, stored: &Array) -> Result<Array> {
    let Some(channels) = declared.channels().ok().filter(|_| declared.is_quantized_type()) else {
        return reals(stored);
    };
    let (scales, zero_points): (Vec<_>, Vec<_>) =
        channels.iter().map(|channel| (channel.scale, channel.zero_point)).unzip();
    let spread = |list| along(&list, declared.channel_axis(), stored.rank());
    dequantize(stored, &spread(rctensor1(&scales))?, &spread(rctensor1(&zero_points))?)
}

fn in_onnx(table: &'static str, node: &Node) -> Option<&'static str> {
    let mut pairs = table.split(' ').filter_map(|pair| pair.split_once('='));
    pairs.find(|(own, _)| *own == node.operator).map(|(_, name)| name)
}

struct Operation<'a> {
    graph: &'a Graph<'a>,
    node: &'a Node<'a>,
    values: &'a HashMap<usize, Array>,
}

impl Operation<'_> {
    fn index(&self, position: usize) -> Result<usize> {
        self.node.inputs.get(position).copied().flatten().context("it lacks an input")
    }

    fn declared(&self, position: usize) -> Result<&Declared<'_>> {
        Ok(&self.graph.tensors[self.index(position)?])
    }

    fn input(&self, position: usize) -> Result<Array> {
        let (index, declared) = (self.index(position)?, self.declared(position)?);
        let constant = || real(declared, &declared.content()?.into());
        self.values.get(&index).cloned().map_or_else(constant, Ok)
    }

    fn integers(&self, position: usize) -> Result<Vec<i64>> {
        elements(&self.declared(position)?.content()?)
    }

    /// With the fused activation, within the output's range, and in its shape.
    fn result(&self) -> Result<Array> {
        let (options, output) = (self.node.options, &self.graph.tensors[self.node.outputs[0]]);
        let keeps_scale = KEEP_SCALE.split(' ').any(|name| name == self.node.operator);
        ensure!(
            !keeps_scale || self.declared(0)?.quantization() == output.quantization(),
            "its scale changes"
        );
        macro_rules! fused {
            ($($kind:ident)*) => { None$(.or(options.$kind().map(|own| own.fused_activation_function())))* };
        }
        let fused = fused!(
            builtin_options_as_conv_2_doptions builtin_options_as_depthwise_conv_2_doptions
            builtin_options_as_fully_connected_options builtin_options_as_pool_2_doptions
            builtin_options_as_add_options builtin_options_as_sub_options
            builtin_options_as_mul_options builtin_options_as_div_options
            builtin_options_as_concatenation_options builtin_options_as_l2_norm_options
        );
        let Bounds(low, high) = Bounds::fused(fused.unwrap_or(Fused::NONE))?;
        let mut result = clamp(&self.compute()?, [low.into(), high.into()])?;
        if output.quantization().is_some() {
            let (scale, range) = output.range()?;
            let real = |stored: i32| f64::from(stored - range.zero_point) * f64::from(scale);
            result = clamp(&result, [range.min, range.max].map(real))?;
        }
        reshape(&result, &output.shape)
    }

    fn compute(&self) -> Result<Array> {
        let (x, options) = (&self.input(0)?, self.node.options);
        let all =
            || (0..self.node.inputs.len()).map(|at| self.input(at)).try_collect::<_, Vec<_>, _>();
        if let Some(operator) = in_onnx(SAME, self.node) {
            return apply(operator, &all()?.iter().collect_vec(), Vec::new());
        }
        if let Some(operator) = in_onnx(REDUCTIONS, self.node) {
            let axes = self.integers(1)?.into_iter().map(|index| axis(index, x.rank()));
            return reduce(operator, x, &axes.process_results(|axes| axes.unique().collect_vec())?);
        }
        let last = || vec![integer("axis", -1)];
        match self.node.code {
            Code::SOFTMAX => {
                let beta = options!(self, builtin_options_as_softmax_options).beta();
                apply("Softmax", &[&binary("Mul", x, &number(beta))?], last())
            }
            Code::LOG_SOFTMAX => apply("LogSoftmax", &[x], last()),
            Code::L2_NORMALIZATION => {
                let length = reduce("ReduceL2", x, &[axis(-1, x.rank())?])?;
                binary("Div", x, &clamp(&length, [1e-6_f32.into(), f64::INFINITY])?)
            }
            Code::GELU => {
                let is_tanh =
                    options.builtin_options_as_gelu_options().is_some_and(|own| own.approximate());
                apply(
                    "Gelu",
                    &[x],
                    vec![text("approximate", if is_tanh { "tanh" } else { "none" })],
                )
            }
            Code::LEAKY_RELU => {
                let slope =
                    options.builtin_options_as_leaky_relu_options().map_or(0.0, |own| own.alpha());
                apply("LeakyRelu", &[x], vec![float("alpha", slope)])
            }
            Code::RELU6 => clamp(x, [0.0, 6.0]),
            Code::RELU_0_TO_1 => clamp(x, [0.0, 1.0]),
            Code::RELU_N1_TO_1 => clamp(x, [-1.0, 1.0]),
            Code::RSQRT => map(x, |value| value.sqrt().recip()),
            Code::SQUARE => map(x, |value| value * value),
            Code::SQUARED_DIFFERENCE => map(&binary("Sub", x, &self.input(1)?)?, |gap| gap * gap),
            Code::RESHAPE | Code::SQUEEZE | Code::EXPAND_DIMS => Ok(x.clone()),
            Code::TRANSPOSE => {
                let order = self.integers(1)?.into_iter();
                transpose(
                    x,
                    &order.map(|axis| axis.rem_euclid(x.rank().max(1) as i64)).collect_vec(),
                )
            }
            Code::CONCATENATION => {
                let axis = options!(self, builtin_options_as_concatenation_options).axis();
                apply("Concat", &all()?.iter().collect_vec(), vec![integer("axis", axis.into())])
            }
            Code::PAD if self.node.inputs.len() == 2 => {
                let (before, after): (Vec<_>, Vec<_>) =
                    self.integers(1)?.into_iter().tuples().unzip();
                binary("Pad", x, &rctensor1(&[before, after].concat()))
            }
            _ => self.layer(x),
        }
    }
}
