//! The operators with weights or with a window.

use anyhow::{Context, Result, bail, ensure};
use itertools::Itertools;
use tract_onnx::pb::AttributeProto;
use tract_onnx::prelude::{rctensor1, tensor0};
use tract_tflite::tflite::{BuiltinOperator as Code, Padding, TensorType};

use super::Operation;
use crate::model::onnx::rewrite::{integer, integers, text};
use crate::precise::algebra::{Array, apply, binary, map, reshape, transpose};

impl Operation<'_> {
    pub fn layer(&self, x: &Array) -> Result<Array> {
        let options = self.node.options;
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
            Code::LOCAL_RESPONSE_NORMALIZATION => self.normalize_locally(x),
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
