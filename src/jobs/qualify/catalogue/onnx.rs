//! ONNX's operators. The integer types are in the QDQ form.

use super::{
    ACTIVATION, BATCH, CHANNELS, DILATION, FEATURES, KERNEL, PADDING, SCALING, SCORES, SECOND,
    SIZE, STRIDE, WINDOW, binary, concatenation, op, prelu, reshape, softmax, tanh, unary,
};
use crate::jobs::qualify::layer::Operand::{self, Absent, Bias, Constant, Input, Number, Weights};
use crate::jobs::qualify::layer::{Layer, Range};
use crate::jobs::qualify::qdq::OPERATOR_SET_FOR_16_BITS;
use crate::jobs::qualify::variants::{OpTemplate, Trait, Variant, WEIGHTS};
use crate::model::build::Attribute::{Float, Int, Text};
use crate::record::qualification::Precision;

const ALL: &str = "float32 int8 uint8 uint16";
const WEIGHTED: &str = "float32 int8 uint8 uint16 dynamic";
const QUANTIZED: &str = "int8 uint8 uint16";

const POOLING: &[Trait] = &[WINDOW, STRIDE, PADDING, SIZE];
const AXES: &[Trait] = &[("axes", "2,3|1"), ("keepdims", "1|0")];

pub const TEMPLATES: &[OpTemplate] = &[
    OpTemplate {
        kind: "Conv",
        types: ALL,
        crossed: &[KERNEL, STRIDE, PADDING, ACTIVATION, CHANNELS, SIZE, WEIGHTS, DEPTHWISE],
        single: &[DILATION, BATCH, ("bias", "present|none")],
        layer: convolution,
    },
    OpTemplate {
        crossed: &[FEATURES, WEIGHTS],
        ..op("Gemm", ALL, &[("transB", "1|0"), ROWS], gemm)
    },
    OpTemplate {
        crossed: &[FEATURES, WEIGHTS],
        ..op("MatMul", WEIGHTED, &[("rows", "1|6|2x6")], |variant| {
            let [from, to] = variant.pair("features");
            let input = Input([variant.sizes("rows"), vec![from]].concat());
            Layer::of([input, Weights(vec![from, to], 1)])
        })
    },
    OpTemplate {
        crossed: POOLING,
        ..op("AveragePool", ALL, &[("count_include_pad", "0|1")], |variant| {
            numbered(pooling(variant), variant, "count_include_pad")
        })
    },
    OpTemplate { crossed: POOLING, ..op("MaxPool", ALL, &[], |variant| pooling(variant).shared()) },
    op("GlobalAveragePool", ALL, &[], |variant| Layer::of([Input(variant.image([7, 7], 48))])),
    op("ReduceMean", ALL, AXES, mean),
    op("Add", ALL, &[SECOND], binary),
    op("Sub", ALL, &[SECOND], binary),
    op("Mul", ALL, &[SECOND], binary),
    op("Relu", ALL, &[], |variant| unary(variant).ranging(Range::Clamped)),
    op("Clip", ALL, &[], |variant| {
        Layer::of([variant.input(), Number(0.0), Number(6.0)]).ranging(Range::Clamped)
    }),
    op("LeakyRelu", ALL, &[], |variant| unary(variant).with("alpha", Float(0.2))),
    op("PRelu", ALL, &[], prelu),
    op("HardSwish", ALL, &[], unary),
    op("HardSigmoid", ALL, &[], |variant| unary(variant).with("alpha", Float(1.0 / 6.0))),
    op("Gelu", ALL, &[], |variant| unary(variant).needs(20, true)),
    op("Sigmoid", ALL, &[], unary),
    op("Tanh", ALL, &[], tanh),
    op("Softmax", ALL, &[SCORES], |variant| softmax(variant).with("axis", Int(-1))),
    op("LayerNormalization", ALL, &[], |_| {
        Layer::of([Input(vec![1, 24, 48]), Constant(vec![48], (0.5, 1.5)), Bias(48)])
    }),
    op("BatchNormalization", "float32", &[], |variant| {
        let [scale, bias, mean, variance] =
            [(0.5, 1.5), (-2.0, 2.0), (-2.0, 2.0), (0.5, 4.0)].map(|span| Constant(vec![12], span));
        Layer::of([variant.input(), scale, bias, mean, variance])
    }),
    op("Reshape", ALL, &[("shape", "1x1440|1x10x12x12")], reshape),
    op("Transpose", ALL, &[("order", "0,2,3,1|0,1,3,2")], |variant| {
        unary(variant).ints("perm", variant.sizes("order")).shared()
    }),
    op("Concat", ALL, &[("axis", "1|2")], concatenation),
    op("Pad", ALL, &[("mode", "constant|reflect|edge")], |variant| {
        let layer = Layer::of([variant.input(), Operand::list([0, 0, 1, 0, 0, 0, 2, 1])]);
        layer.with("mode", Text(variant.get("mode"))).shared()
    }),
    op("Slice", ALL, &[("stride", "1|2")], |variant| {
        let [down, across] = variant.pair("stride");
        let [starts, ends, axes, steps] =
            [[0, 1, 2], [9, 10, 11], [1, 2, 3], [1, down, across]].map(Operand::list);
        Layer::of([variant.input(), starts, ends, axes, steps]).shared()
    }),
    op("DepthToSpace", ALL, &[("mode", "DCR|CRD")], |variant| {
        unary(variant).int("blocksize", 2_u8).with("mode", Text(variant.get("mode"))).shared()
    }),
    op("Resize", ALL, &[SCALING, ("mode", "linear|nearest"), SAMPLING], |variant| {
        let (input, size) = variant.scaling();
        Layer::of([input, Absent, Absent, Operand::list(variant.image(size, 8))])
            .with("mode", Text(variant.get("mode")))
            .with("coordinate_transformation_mode", Text(variant.get("sampling")))
            .shared()
    }),
    op("QuantizeLinear", QUANTIZED, &[], |variant| Layer {
        converts: Some([Precision::Float32, variant.precision]),
        ..unary(variant)
    }),
    op("DequantizeLinear", QUANTIZED, &[], |variant| Layer {
        converts: Some([variant.precision, Precision::Float32]),
        ..unary(variant)
    }),
];

const DEPTHWISE: Trait = ("groups", "one|depthwise");
const ROWS: Trait = ("rows", "1|6");
const SAMPLING: Trait = ("sampling", "half_pixel|align_corners|asymmetric");

/// Gives the option `name` the number that the trait of that name has.
fn numbered(layer: Layer, variant: &Variant, name: &'static str) -> Layer {
    layer.int(name, variant.pair(name)[0])
}

/// Pads as exporters do: by explicit numbers, with the odd one at the end.
fn sliding(layer: Layer, variant: &Variant, window: [usize; 2]) -> Layer {
    let (dilation, is_padded) = (variant.pair("dilation"), variant.is("padding", "same"));
    let [down, across] =
        [0, 1].map(|axis| usize::from(is_padded) * (window[axis] - 1) * dilation[axis]);
    let pads = [down / 2, across / 2, down.div_ceil(2), across.div_ceil(2)];
    layer.ints("kernel_shape", window).ints("strides", variant.pair("stride")).ints("pads", pads)
}

fn convolution(variant: &Variant) -> Layer {
    let (kernel, [from, to]) = (variant.pair("kernel"), variant.pair("channels"));
    let (groups, to) = if variant.is("groups", "depthwise") { (from, from) } else { (1, to) };
    let weights = Weights(vec![to, from / groups, kernel[0], kernel[1]], 0);
    let mut operands = vec![Input(variant.image(variant.pair("size"), from)), weights];
    operands.extend((!variant.is("bias", "none")).then_some(Bias(to)));
    let then_clips = match variant.get("activation") {
        "relu" => Some((0.0, f64::INFINITY)),
        "relu6" => Some((0.0, 6.0)),
        _ => None,
    };
    let layer = Layer { then_clips, ..Layer::of(operands) }.int("group", groups);
    sliding(layer, variant, kernel).ints("dilations", variant.pair("dilation"))
}

fn gemm(variant: &Variant) -> Layer {
    let ([from, to], [rows, _]) = (variant.pair("features"), variant.pair("rows"));
    let weights = match variant.is("transB", "1") {
        true => Weights(vec![to, from], 0),
        false => Weights(vec![from, to], 1),
    };
    numbered(Layer::of([Input(vec![rows, from]), weights, Bias(to)]), variant, "transB")
}

fn pooling(variant: &Variant) -> Layer {
    let layer = Layer::of([Input(variant.image(variant.pair("size"), 19))]);
    sliding(layer, variant, variant.pair("window"))
}

fn mean(variant: &Variant) -> Layer {
    let (input, axes) = (Input(variant.image([7, 7], 48)), variant.sizes("axes"));
    // In the newer operator set the axes are an input.
    let layer = match variant.precision {
        Precision::Uint16 => {
            Layer::of([input, Operand::list(axes)]).needs(OPERATOR_SET_FOR_16_BITS, true)
        }
        _ => Layer::of([input]).ints("axes", axes),
    };
    numbered(layer, variant, "keepdims")
}
