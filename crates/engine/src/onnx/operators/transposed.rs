//! ConvTranspose, which tract computes rightly only if its padding is spelled out.

use anyhow::ensure;
use itertools::Itertools;
use tract_onnx::pb::NodeProto;

use crate::model::onnx::rewrite::integers;
use crate::onnx::importer::{Folded, Importer, one};
use crate::onnx::value::Wire;

impl Importer<'_> {
    pub fn transposed_convolution(&mut self, node: &NodeProto, x: &Wire) -> Folded {
        let padding = node.get_attr_opt("auto_pad")?.unwrap_or("NOTSET");
        let stated = node.get_attr_opt_slice::<i64>("output_shape")?;
        if stated.is_none() && !padding.starts_with("SAME") {
            return Ok(None);
        }
        let operands: Vec<_> =
            (0..3).filter_map(|at| self.optional(node, at).transpose()).try_collect()?;
        let (kernel, spatial) =
            (self.input(node, 1)?.shape().to_vec(), x.shape.len().saturating_sub(2));
        ensure!(kernel.len() == x.shape.len(), "its weights do not fit its input");
        let list = |name, usual| {
            let given = node.get_attr_opt_vec::<i64>(name)?.unwrap_or_else(|| vec![usual; spatial]);
            // The stated shape may start with the batch and the channels.
            let given = given[given.len().saturating_sub(spatial)..].to_vec();
            let fits =
                given.len() == spatial && given.iter().all(|size| (0..1 << 30).contains(size));
            ensure!(fits, "its {name} do not fit its input");
            Ok(given)
        };
        let (strides, dilations, sizes) =
            (list("strides", 1)?, list("dilations", 1)?, list("output_shape", 0)?);
        let (mut added, mut pads) = (list("output_padding", 0)?, vec![0; 2 * spatial]);
        for at in 0..spatial {
            let input = x.shape[2 + at] as i64;
            let whole = strides[at] * (input - 1)
                + added[at]
                + (kernel[2 + at] as i64 - 1) * dilations[at]
                + 1;
            let excess = whole - if stated.is_some() { sizes[at] } else { input * strides[at] };
            ensure!(excess > -strides[at], "its output's shape does not fit its input");
            ensure!(
                excess >= 0 || stated.is_some(),
                "a stride that is longer than the kernel is not supported"
            );
            added[at] -= excess.min(0);
            let (less, more) = (excess.max(0) / 2, (excess.max(0) + 1) / 2);
            (pads[at], pads[spatial + at]) =
                if padding == "SAME_UPPER" { (less, more) } else { (more, less) };
        }
        let kept = node
            .attribute
            .iter()
            .filter(|each| ["dilations", "group", "strides"].contains(&&*each.name));
        let attributes =
            kept.cloned().chain([integers("pads", pads), integers("output_padding", added)]);
        one(self.apply("ConvTranspose", &operands, attributes.collect())?)
    }
}
