//! Reads the options of convolutions and fully connected layers.

use anyhow::{Context, Result, ensure};
use tract_onnx::tract_core::internal::DatumType;
use tract_tflite::tflite::TensorType;

use super::super::context::{OpContext, Value, sides};
use super::bounds::Bounds;
use super::convolution::{Convolution, Kind};
use super::product;
use super::window::Geometry;
use crate::model::tflite::table::CheckedTable;
use boardcheck_kernels::{ConvShape, Rescale};

// Positions of options that are newer than the bindings.
const CONVOLUTION_BIAS_TYPE: usize = 6;
const FULLY_CONNECTED_QUANT_SPEC: usize = 5;

/// The two kinds of convolution have options of different types, with the same fields.
macro_rules! convolve {
    ($op:expr, $options:ident, $kind:expr) => {{
        let options = $op.options().$options().context("it has no options")?;
        let [_, height, width, _] = sides(&$op.input(1)?.shape)?;
        let geometry = Geometry {
            padding: options.padding(),
            kernel: [height as i32, width as i32],
            stride: [options.stride_h(), options.stride_w()],
            dilation: [options.dilation_h_factor(), options.dilation_w_factor()],
        };
        convolve($op, &geometry, Bounds::fused(options.fused_activation_function())?, $kind)
    }};
}

pub fn convolution(op: &mut OpContext) -> Result<Value> {
    let options = op.options().builtin_options_as_conv_2_doptions().context("it has no options")?;
    let bias_type = match op.declared(2) {
        Ok(bias) => bias.kind,
        Err(_) => TensorType(i8::from_le_bytes(
            CheckedTable::from(options._tab).number(CONVOLUTION_BIAS_TYPE)?,
        )),
    };
    let kind = Kind::Dense { sums_32_bits: bias_type == TensorType::INT32 };
    convolve!(op, builtin_options_as_conv_2_doptions, kind)
}

pub fn depthwise_convolution(op: &mut OpContext) -> Result<Value> {
    convolve!(op, builtin_options_as_depthwise_conv_2_doptions, Kind::Depthwise)
}

fn convolve(op: &mut OpContext, geometry: &Geometry, bounds: Bounds, kind: Kind) -> Result<Value> {
    let (x, [first, _, _, last]) = (op.input(0)?, sides(&op.input(1)?.shape)?);
    let (window, input_channels) = (geometry.over(&x.shape)?, x.shape[3]);
    let (output_channels, depth) = if kind == Kind::Depthwise { (last, 1) } else { (first, last) };
    ensure!(
        depth > 0 && input_channels % depth == 0,
        "filters of depth {depth} do not fit {input_channels} channels"
    );
    let layer = Convolution {
        shape: ConvShape {
            window,
            input_channels,
            output_channels,
            groups: input_channels / depth,
        },
        output_shape: window.output_shape(output_channels).to_vec(),
        bounds,
        kind,
    };
    layer.wire(op, &x)
}

pub fn fully_connected(op: &mut OpContext) -> Result<Value> {
    let options = op.options().builtin_options_as_fully_connected_options();
    ensure!(
        options.is_none_or(|options| options.weights_format().0 == 0),
        "shuffled weights are not supported"
    );
    let has_spec = options
        .map(|options| CheckedTable::from(options._tab).vector(FULLY_CONNECTED_QUANT_SPEC, 1));
    ensure!(
        has_spec.transpose()?.is_none_or(|(_, spec)| spec.is_empty()),
        "quant_spec is not supported"
    );
    let (x, [units, depth]) = (op.input(0)?, sides(&op.input(1)?.shape)?);
    let rows = x.length() / depth.max(1);
    let leading = match x.shape.split_last() {
        Some((_, leading)) if options.is_some_and(|options| options.keep_num_dims()) => leading,
        _ => &[rows],
    };
    let output_shape = [leading, &[units]].concat();
    let bounds = options
        .map_or(Ok(Bounds::NONE), |options| Bounds::fused(options.fused_activation_function()))?;
    let weights = op.input(1)?;
    // Converters can unfold the matrix products of attention into layers like this.
    if weights.constant.is_none()
        && !op.has_input(2)
        && (x.datum_type, weights.datum_type) != (DatumType::I16, DatumType::I8)
    {
        let operands = [op.reshape(&x, &[1, rows, depth])?, op.insert_axis(&weights, 0)?];
        let rounding = |factor| Rescale::TiesAway(vec![factor]);
        return product::multiply(op, operands, &output_shape, bounds, rounding);
    }
    let layer = Convolution {
        shape: ConvShape::fully_connected(rows, depth, units),
        output_shape,
        bounds,
        kind: Kind::FullyConnected {
            asymmetric: options.is_some_and(|options| options.asymmetric_quantize_inputs()),
        },
    };
    layer.wire(op, &x)
}
