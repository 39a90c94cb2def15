//! Operators that change the elements' type.

use anyhow::Result;
use bytemuck::cast_slice;
use tract_onnx::tract_core::internal::DatumType;
use tract_onnx::tract_core::ops::cast;

use super::super::site::{Site, Value};
use super::activation::{Bounds, tabulate};
use crate::engine::ops;
use crate::kernels::reference::steps;

pub fn quantize(site: &mut Site) -> Result<Value> {
    let Some(x) = site.float_input()? else {
        return tabulate(site, Bounds::NONE, |input, output| Ok(steps::rescale(input, output)));
    };
    let ((scale, range), datum_type) = (site.output().range()?, site.output().datum_type()?);
    site.add(|node| {
        node.wire(&[x.outlet], datum_type, &x.shape, move |inputs, output| {
            for (byte, real) in output.iter_mut().zip(cast_slice::<u8, f32>(inputs[0])) {
                *byte = range.byte(steps::round_ties_away(real / scale));
            }
        })
    })
}

pub fn dequantize(site: &mut Site) -> Result<Value> {
    let (x, declared) = (site.input(0)?, site.declared(0)?);
    match &x.constant {
        Some(stored) => site.literal(declared.widen(stored)?),
        None if x.datum_type == DatumType::F16 => cast(site),
        None => site.add(|node| ops::dequantize(node, x.outlet, declared.bytes()?.1)),
    }
}

/// Converts the stored numbers, and ignores their quantization.
pub fn cast(site: &mut Site) -> Result<Value> {
    let (x, datum_type) = (site.input(0)?, site.output().datum_type()?);
    site.wire(cast::cast(datum_type), &[&x])
}
