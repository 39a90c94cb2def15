//! The geometry of a convolution or a pooling, from a node's attributes.

use anyhow::{Result, bail, ensure};
use tract_onnx::pb::NodeProto;

use crate::onnx::value::{Wire, channels_last};
use boardcheck_kernels::{Axis, Window};

pub struct Geometry {
    pub window: Window,
    /// The padding before and after each spatial axis, as the node states it.
    pub pads: Vec<[usize; 2]>,
}

impl Geometry {
    /// For an input of `shape` with one or two spatial axes, and otherwise `None`.
    pub fn of(node: &NodeProto, shape: &[usize], kernel: &[usize]) -> Result<Option<Self>> {
        let ([batch, _, sizes @ ..], 3 | 4) = (shape, shape.len()) else { return Ok(None) };
        let spatial = sizes.len();
        // Sizes of 32 bits cannot overflow the 64-bit arithmetic below.
        let list = |name, length, least: i64| {
            let given = node.get_attr_opt_vec::<i64>(name)?.filter(|given| !given.is_empty());
            let given = given.unwrap_or_else(|| vec![least; length]);
            ensure!(
                given.len() == length && given.iter().all(|size| (least..1 << 30).contains(size)),
                "its {name} {given:?} do not fit an input of shape {shape:?}"
            );
            Ok(given)
        };
        let (strides, dilations) = (list("strides", spatial, 1)?, list("dilations", spatial, 1)?);
        let stated = list("pads", 2 * spatial, 0)?;
        ensure!(
            kernel.len() == spatial && kernel.iter().all(|size| (1..1 << 30).contains(size)),
            "its kernel {kernel:?} does not fit an input of shape {shape:?}"
        );
        let rounds_up = node.get_attr_opt("ceil_mode")?.unwrap_or(false);

        let (mut axes, mut pads) = ([Axis::pointwise(1); 2], Vec::new());
        for (at, axis) in axes[..spatial].iter_mut().enumerate() {
            let (input, stride) = (sizes[at] as i64, strides[at]);
            let reach = (kernel[at] as i64 - 1) * dilations[at] + 1;
            let same = ((input - 1) / stride * stride + reach - input).max(0);
            let [before, after] = match node.get_attr_opt("auto_pad")?.unwrap_or("") {
                "" | "NOTSET" => [stated[at], stated[spatial + at]],
                "VALID" => [0, 0],
                "SAME_UPPER" => [same / 2, same - same / 2],
                "SAME_LOWER" => [same - same / 2, same / 2],
                other => bail!("the padding '{other}' is unknown"),
            };
            let room = input + before + after - reach + if rounds_up { stride - 1 } else { 0 };
            ensure!(room >= 0, "its window is larger than its input of shape {shape:?}");
            let mut output = room / stride + 1;
            // Rounding up never adds a window that starts behind the input.
            if rounds_up && output > 1 && (output - 1) * stride >= input + before {
                output -= 1;
            }
            *axis = Axis {
                input: sizes[at],
                output: output.try_into()?,
                kernel: kernel[at],
                stride: stride.try_into()?,
                dilation: dilations[at].try_into()?,
                padding: before.try_into()?,
            };
            pads.push([axis.padding, after.try_into()?]);
        }
        Ok(Some(Self { window: Window { batch: *batch, rows: axes[0], columns: axes[1] }, pads }))
    }

    /// `x` with the shape and layout of the result.
    pub fn result(&self, x: &Wire, channels: usize) -> Wire {
        let Window { batch, rows, columns } = self.window;
        let shape = [batch, channels, rows.output, columns.output][..x.shape.len()].to_vec();
        Wire { layout: channels_last(shape.len()), shape, ..x.clone() }
    }
}
