//! TFLite's operators. Each type has the version that TensorFlow's converter gives it, since
//! delegates choose by that.

use super::{
    ACTIVATION, BATCH, CHANNELS, DILATION, FEATURES, KERNEL, PADDING, PROBABILITY, SCALING, SCORES,
    SECOND, SIZE, STRIDE, WINDOW, binary, concatenation, op, prelu, reshape, softmax, tanh, unary,
};
use crate::jobs::qualify::layer::Operand::{self, Indices, Input, Weights};
use crate::jobs::qualify::layer::{Layer, Range};
use crate::jobs::qualify::variants::{OpTemplate, Trait, Variant, WEIGHTS};
use crate::model::build::Attribute::Float;
use crate::record::qualification::Precision;

const USUAL: &str = "float32 int8:2 uint8 int16:3";
const LATE_INT16: &str = "float32 int8:2 uint8 int16:4";
const NO_INT16: &str = "float32 int8:2 uint8";
const UNCHANGED: &str = "float32 int8 uint8";

const FUSED: Trait = ("activation", "none|relu");
const SPATIAL_KERNEL: Trait = ("kernel", "3x3|5x5|4x1");
const DEPTH: Trait = ("channels", "16|19");
const POOLING: &[Trait] = &[WINDOW, STRIDE, PADDING, SIZE];
const AXES: &[Trait] = &[("axes", "1,2|3"), ("keep_dims", "true|false")];
const RESIZING: &[Trait] = &[SCALING, ("sampling", "half_pixel_centers|align_corners|corner")];

pub const TEMPLATES: &[OpTemplate] = &[
    OpTemplate {
        kind: "CONV_2D",
        types: "float32 int8:3 uint8 int16:4 dynamic:2",
        crossed: &[KERNEL, STRIDE, PADDING, ACTIVATION, CHANNELS, SIZE, WEIGHTS],
        single: &[DILATION, BATCH],
        layer: convolution,
    },
    OpTemplate {
        kind: "DEPTHWISE_CONV_2D",
        types: "float32 int8:3 uint8 int16:5 dynamic:4",
        crossed: &[SPATIAL_KERNEL, STRIDE, PADDING, ACTIVATION, DEPTH, SIZE, WEIGHTS],
        single: &[DILATION, BATCH, ("multiplier", "1|2")],
        layer: depthwise_convolution,
    },
    OpTemplate {
        kind: "FULLY_CONNECTED",
        types: "float32 int8:4 uint8 int16:7 dynamic:9",
        crossed: &[FEATURES, FUSED, WEIGHTS],
        single: &[("rows", "1|6|1x6"), ("bias", "present|none")],
        layer: fully_connected,
    },
    op("BATCH_MATMUL", "float32 int8:2 int16:3", &[("adj_y", "false|true")], |variant| {
        let is_transposed = variant.is("adj_y", "true");
        let second = if is_transposed { vec![2, 24, 16] } else { vec![2, 16, 24] };
        Layer::of([Input(vec![2, 20, 16]), Input(second)]).int("adj_y", is_transposed)
    }),
    OpTemplate { crossed: POOLING, ..op("AVERAGE_POOL_2D", USUAL, &[FUSED], pooling) },
    OpTemplate { crossed: POOLING, ..op("MAX_POOL_2D", USUAL, &[FUSED], pooling) },
    op("MEAN", USUAL, AXES, reduction),
    op("SUM", NO_INT16, AXES, reduction),
    op("REDUCE_MAX", USUAL, AXES, |variant| reduction(variant).shared()),
    op("ADD", USUAL, &[SECOND, FUSED], addition),
    op("SUB", "float32 int8:2 uint8 int16:5", &[SECOND], addition),
    op("MUL", LATE_INT16, &[SECOND, FUSED], |variant| fused(binary(variant), variant)),
    op("SQUARED_DIFFERENCE", "float32 int8:2", &[], binary),
    op("MAXIMUM", LATE_INT16, &[], |variant| binary(variant).shared()),
    op("MINIMUM", LATE_INT16, &[], |variant| binary(variant).shared()),
    op("RELU", "float32 int8:2 uint8:2 int16:3", &[], clamping),
    op("RELU6", USUAL, &[], clamping),
    op("LEAKY_RELU", "float32 int8 uint8 int16:2", &[], |variant| {
        unary(variant).with("alpha", Float(0.2))
    }),
    op("PRELU", UNCHANGED, &[], prelu),
    op("HARD_SWISH", UNCHANGED, &[], unary),
    op("GELU", "float32 int8:2", &[("approximate", "false|true")], |variant| {
        unary(variant).int("approximate", variant.is("approximate", "true"))
    }),
    op("LOGISTIC", USUAL, &[], |variant| unary(variant).ranging(PROBABILITY)),
    op("TANH", USUAL, &[], |variant| tanh(variant).ranging(Range::Fixed((-1.0, 1.0)))),
    op("SOFTMAX", USUAL, &[SCORES], |variant| softmax(variant).with("beta", Float(1.0))),
    op("RESHAPE", "float32 int8 uint8 int16", &[("shape", "1x1440|1x12x12x10")], reshape),
    op("TRANSPOSE", "float32 int8:2 uint8 int16:5", &[("order", "0,3,1,2|0,2,1,3")], |variant| {
        Layer::of([variant.input(), Operand::list(variant.sizes("order"))]).shared()
    }),
    op("CONCATENATION", USUAL, &[("axis", "3|1")], |variant| concatenation(variant).shared()),
    op("PAD", USUAL, &[("pads", "0,0,1,2,0,1,0,0|0,0,0,0,0,0,2,3")], padding),
    op("MIRROR_PAD", "float32 int8:2", &[("pads", "0,0,1,2,2,1,0,0")], padding),
    op("STRIDED_SLICE", "float32 int8:2 uint8 int16", &[("stride", "1|2")], |variant| {
        let [down, across] = variant.pair("stride");
        let [begin, end, strides] =
            [[0, 1, 2, 0], [1, 10, 11, 9], [1, down, across, 1]].map(Operand::list);
        Layer::of([variant.input(), begin, end, strides]).shared()
    }),
    op("SPACE_TO_BATCH_ND", NO_INT16, &[("pads", "0,0,0,0|2,2,1,3")], |variant| {
        blocks(variant.input(), variant, "pads")
    }),
    op("BATCH_TO_SPACE_ND", NO_INT16, &[("crops", "0,0,0,0|0,1,2,1")], |variant| {
        blocks(Input(vec![4, 5, 6, 12]), variant, "crops")
    }),
    op("SPACE_TO_DEPTH", NO_INT16, &[], regrouping),
    op("DEPTH_TO_SPACE", NO_INT16, &[], regrouping),
    op("RESIZE_BILINEAR", LATE_INT16, RESIZING, resizing),
    op("RESIZE_NEAREST_NEIGHBOR", LATE_INT16, RESIZING, resizing),
    op("QUANTIZE", "int8 uint8 int16:2", &[("from", "float32|int8")], |variant| {
        let from = variant.get("from").parse().unwrap_or(Precision::Float32);
        Layer { converts: Some([from, variant.precision]), ..unary(variant) }
    }),
    op("DEQUANTIZE", "int8:2 uint8 int16:3", &[], |variant| Layer {
        converts: Some([variant.precision, Precision::Float32]),
        ..unary(variant)
    }),
];

fn fused(layer: Layer, variant: &Variant) -> Layer {
    let code: u8 = match variant.get("activation") {
        "relu" => 1,
        "relu6" => 3,
        _ => return layer,
    };
    layer.int("fused_activation_function", code).ranging(Range::Clamped)
}

fn sliding(layer: Layer, variant: &Variant) -> Layer {
    let [down, across] = variant.pair("stride");
    let layer = layer.int("padding", variant.is("padding", "valid"));
    fused(layer.int("stride_h", down).int("stride_w", across), variant)
}

fn dilated(layer: Layer, variant: &Variant) -> Layer {
    let [down, across] = variant.pair("dilation");
    sliding(layer, variant).int("dilation_h_factor", down).int("dilation_w_factor", across)
}

fn has_dynamic_channels(variant: &Variant) -> bool {
    variant.precision == Precision::Dynamic && variant.is("weights", "int8 per channel")
}

fn convolution(variant: &Variant) -> Layer {
    let ([height, width], [from, to]) = (variant.pair("kernel"), variant.pair("channels"));
    let input = Input(variant.image(variant.pair("size"), from));
    let layer = Layer::of([input, Weights(vec![to, height, width, from], 0), variant.bias(to)]);
    dilated(layer, variant).needs(5, has_dynamic_channels(variant))
}

fn depthwise_convolution(variant: &Variant) -> Layer {
    let ([height, width], [from, _]) = (variant.pair("kernel"), variant.pair("channels"));
    let [multiplier, _] = variant.pair("multiplier");
    let (input, to) = (Input(variant.image(variant.pair("size"), from)), from * multiplier);
    let layer = Layer::of([input, Weights(vec![1, height, width, to], 3), variant.bias(to)]);
    dilated(layer.int("depth_multiplier", multiplier), variant)
        .needs(2, !variant.is("dilation", "1"))
        .needs(6, has_dynamic_channels(variant))
}

fn fully_connected(variant: &Variant) -> Layer {
    let ([from, to], rows) = (variant.pair("features"), variant.sizes("rows"));
    let keeps_axes = rows.len() > 1;
    let input = Input([rows, vec![from]].concat());
    fused(Layer::of([input, Weights(vec![to, from], 0), variant.bias(to)]), variant)
        .int("keep_num_dims", keeps_axes)
        .int("asymmetric_quantize_inputs", variant.precision == Precision::Dynamic)
        .needs(5, keeps_axes)
        .needs(12, has_dynamic_channels(variant))
}

fn pooling(variant: &Variant) -> Layer {
    let [height, width] = variant.pair("window");
    let layer = Layer::of([Input(variant.image(variant.pair("size"), 19))]);
    sliding(layer.int("filter_height", height).int("filter_width", width), variant).shared()
}

fn reduction(variant: &Variant) -> Layer {
    let operands = [Input(variant.image([7, 7], 48)), Operand::list(variant.sizes("axes"))];
    Layer::of(operands).int("keep_dims", variant.is("keep_dims", "true"))
}

fn addition(variant: &Variant) -> Layer {
    let layer = fused(binary(variant), variant);
    if variant.precision == Precision::Int16 { layer.int("pot_scale_int16", false) } else { layer }
}

fn clamping(variant: &Variant) -> Layer {
    unary(variant).ranging(Range::Clamped)
}

/// A table with two numbers for each axis.
fn margins(variant: &Variant, name: &str) -> Operand {
    let numbers = Vec::from_iter(variant.sizes(name).into_iter().map(|one| one as i64));
    Indices(vec![numbers.len() / 2, 2], numbers)
}

fn padding(variant: &Variant) -> Layer {
    Layer::of([variant.input(), margins(variant, "pads")]).shared()
}

fn blocks(input: Operand, variant: &Variant, name: &str) -> Layer {
    Layer::of([input, Operand::list([2, 2]), margins(variant, name)]).shared()
}

fn regrouping(variant: &Variant) -> Layer {
    unary(variant).int("block_size", 2_u8).shared()
}

fn resizing(variant: &Variant) -> Layer {
    let (input, size) = variant.scaling();
    let layer = Layer::of([input, Operand::list(size)]).shared();
    match variant.get("sampling") {
        "corner" => layer,
        option => layer.int(option, true).needs(3, true),
    }
}
