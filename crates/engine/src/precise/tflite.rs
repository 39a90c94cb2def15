//! TFLite's operators in float64. Quantized tensors are held as their real values.

use std::collections::HashMap;

use anyhow::{Context, Result, bail, ensure};
use itertools::Itertools;
use tract_onnx::pb::AttributeProto;
use tract_onnx::prelude::{rctensor1, tensor0};
use tract_tflite::tflite::{
    ActivationFunctionType as Fused, BuiltinOperator as Code, Padding, TensorType,
};

use super::algebra::{
    Array, along, apply, binary, clamp, dequantize, map, number, reals, reduce, reshape, transpose,
};
use crate::model::ModelFile;
use crate::model::onnx::graph::axis;
use crate::model::onnx::rewrite::{float, integer, integers, text};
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

/// The options of `$operation`, which must have them.
macro_rules! options {
    ($operation:expr, $kind:ident) => {
        $operation.node.options.$kind().context("it has no options")?
    };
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
            Code::CONV_2D => {
                let own = options!(self, builtin_options_as_conv_2_doptions);
                let dilations = [own.dilation_h_factor(), own.dilation_w_factor()];
                let window = window(own.padding(), [own.stride_h(), own.stride_w()]);
                self.convolve(x, [0, 3, 1, 2], window, dilations)
            }
            Code::DEPTHWISE_CONV_2D => {
                let own = options!(self, builtin_options_as_depthwise_conv_2_doptions);
                let dilations = [own.dilation_h_factor(), own.dilation_w_factor()];
                let window = window(own.padding(), [own.stride_h(), own.stride_w()]);
                self.convolve(x, [3, 0, 1, 2], window, dilations)
            }
            Code::FULLY_CONNECTED => {
                let weights = transpose(&self.weights()?, &[1, 0])?;
                let depth = weights.shape()[0].max(1);
                self.plus_bias(&binary(
                    "MatMul",
                    &reshape(x, &[x.len() / depth, depth])?,
                    &weights,
                )?)
            }
            Code::BATCH_MATMUL => {
                let own = options.builtin_options_as_batch_mat_mul_options();
                let flips = own.map_or([false; 2], |own| [own.adj_x(), own.adj_y()]);
                let flips =
                    vec![integer("transA", flips[0].into()), integer("transB", flips[1].into())];
                apply("FusedMatMul", &[x, &self.input(1)?], flips)
            }
            Code::AVERAGE_POOL_2D | Code::MAX_POOL_2D => {
                let own = options!(self, builtin_options_as_pool_2_doptions);
                let mut window = window(own.padding(), [own.stride_h(), own.stride_w()]);
                window.push(pair("kernel_shape", [own.filter_height(), own.filter_width()]));
                let is_max = self.node.code == Code::MAX_POOL_2D;
                over_images(if is_max { "MaxPool" } else { "AveragePool" }, x, None, window)
            }
            Code::SOFTMAX => {
                let beta = options!(self, builtin_options_as_softmax_options).beta();
                apply("Softmax", &[&binary("Mul", x, &number(beta))?], last())
            }
            Code::LOG_SOFTMAX => apply("LogSoftmax", &[x], last()),
            Code::L2_NORMALIZATION => {
                let length = reduce("ReduceL2", x, &[axis(-1, x.rank())?])?;
                binary("Div", x, &clamp(&length, [1e-6_f32.into(), f64::INFINITY])?)
            }
            Code::LOCAL_RESPONSE_NORMALIZATION => self.normalize_locally(x),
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
            _ => bail!("it has no float64 form"),
        }
    }

    /// LiteRT reads some weights otherwise than the file states them. Those have no clear meaning.
    fn weights(&self) -> Result<Array> {
        let (input, weights) = (self.declared(0)?, self.declared(1)?);
        let has_zero_points =
            weights.channels().is_ok_and(|all| all.iter().any(|one| one.zero_point != 0));
        let is_clear = match weights.kind {
            TensorType::UINT8 => input.kind == TensorType::UINT8,
            _ => !has_zero_points,
        };
        ensure!(is_clear, "its weights have no float64 form");
        self.input(1)
    }

    /// An integer bias counts in steps of the sums, whatever scale it states.
    fn plus_bias(&self, sums: &Array) -> Result<Array> {
        let Ok(declared) = self.declared(2) else { return Ok(sums.clone()) };
        let mut bias = self.input(2)?;
        if matches!(declared.kind, TensorType::INT32 | TensorType::INT64) {
            let input = f64::from(self.declared(0)?.per_tensor()?.scale);
            let steps = self.declared(1)?.channels()?.into_iter();
            let steps = steps.map(|channel| input * f64::from(channel.scale)).collect_vec();
            bias = binary("Mul", &bias, &rctensor1(&steps))?;
        }
        binary("Add", sums, &bias)
    }

    /// `order` takes the weights to ONNX's layout.
    fn convolve(
        &self,
        x: &Array,
        order: [i64; 4],
        mut window: Vec<AttributeProto>,
        dilations: [i32; 2],
    ) -> Result<Array> {
        let weights = transpose(&self.weights()?, &order)?;
        let groups = x.shape().last().unwrap_or(&1) / weights.shape()[1].max(1);
        window.extend([integer("group", groups as i64), pair("dilations", dilations)]);
        self.plus_bias(&over_images("Conv", x, Some(&weights), window)?)
    }

    fn normalize_locally(&self, x: &Array) -> Result<Array> {
        let own = options!(self, builtin_options_as_local_response_normalization_options);
        let channels = x.shape().last().map_or(1, |&channels| channels.max(1));
        let radius = usize::try_from(own.radius())?.min(channels);
        let squares = reshape(&map(x, |value| value * value)?, &[x.len() / channels, 1, channels])?;
        let ones = tensor0(1.0_f64).broadcast_scalar_to_shape(&[1, 1, 2 * radius + 1])?.into();
        let sums = apply("Conv", &[&squares, &ones], vec![pair("pads", [radius as i32; 2])])?;
        let [bias, alpha, beta] = [own.bias(), own.alpha(), own.beta()].map(f64::from);
        binary("Mul", x, &reshape(&map(&sums, |sum| (bias + alpha * sum).powf(-beta))?, x.shape())?)
    }
}

fn pair(name: &str, values: [i32; 2]) -> AttributeProto {
    integers(name, values.map(i64::from).into())
}

fn window(padding: Padding, strides: [i32; 2]) -> Vec<AttributeProto> {
    let padding = if padding == Padding::SAME { "SAME_UPPER" } else { "VALID" };
    vec![text("auto_pad", padding), pair("strides", strides)]
}

/// ONNX has the channels before the rows.
fn over_images(
    operator: &str,
    x: &Array,
    weights: Option<&Array>,
    window: Vec<AttributeProto>,
) -> Result<Array> {
    let x = transpose(x, &[0, 3, 1, 2])?;
    let inputs = [&x].into_iter().chain(weights).collect_vec();
    transpose(&apply(operator, &inputs, window)?, &[0, 2, 3, 1])
}
