//! The arithmetic on whole numbers in which tract would overflow, panic or round wrongly.

use anyhow::{Context, Result, ensure};
use itertools::{Itertools, izip};
use tract_onnx::pb::NodeProto;
use tract_onnx::prelude::{DatumType, Tensor, tensor1, tvec};

use crate::onnx::importer::{Folded, Importer};
use crate::onnx::support::known_name;
use crate::onnx::value::{Value, Wire, broadcast, elements};
use crate::ops;
use crate::tensor::byte_size;

impl Importer<'_> {
    /// Div, Mod, Pow and BitShift of integers. A division by zero fails the inference.
    pub fn checked_arithmetic(
        &mut self,
        node: &NodeProto,
        values: &[Value],
    ) -> Result<Option<Wire>> {
        let [a, b] = values else { return Ok(None) };
        let datum_type = a.datum_type();
        if !datum_type.is_integer() || !b.datum_type().is_integer() {
            return Ok(None);
        }
        let bits = 8 * datum_type.size_of() as i64;
        let operation: fn(i128, i128, bool) -> Option<i128> = match node.op_type.as_str() {
            "Div" => |a, b, _| a.checked_div(b),
            "Mod" if node.get_attr_opt("fmod")?.unwrap_or(false) => |a, b, _| a.checked_rem(b),
            "Mod" => |a, b, _| (a.checked_rem(b)? + b).checked_rem(b),
            "Pow" => |a, b, _| match u32::try_from(b) {
                Ok(power) => Some(a.wrapping_pow(power)),
                Err(_) => Some(libm::pow(a as f64, b as f64) as i128),
            },
            "BitShift" if node.get_attr::<&str>("direction")? == "LEFT" => {
                |a, b, is_within| Some(if is_within { a << b } else { 0 })
            }
            "BitShift" => |a, b, is_within| Some(a >> if is_within { b } else { 127 }),
            _ => return Ok(None),
        };
        let shape = broadcast([a.shape(), b.shape()])?;
        let mut filled = |value| {
            let wire = self.materialized(value)?;
            ops::broadcast(self.node("Broadcast"), wire.outlet, &shape)
        };
        let inputs = [filled(a)?, filled(b)?];
        let results = [(datum_type, shape)];
        let mut results =
            self.wire_fallible(known_name(&node.op_type), &inputs, &results, 0, move |inputs| {
                let result = |(a, b): (i128, i128)| {
                    let result = operation(a, b, (0..bits.into()).contains(&b));
                    result
                        .map(|result| result as i64)
                        .context("the model divides a whole number by zero")
                };
                let results: Vec<_> =
                    izip!(widest(&inputs[0])?, widest(&inputs[1])?).map(result).try_collect()?;
                let results = Tensor::from_shape(inputs[0].shape(), &results)?;
                Ok(tvec![results.cast_to_dt(datum_type)?.into_owned().into()])
            })?;
        Ok(results.pop())
    }

    /// Range, whose bounds must be constants since they settle a shape.
    pub fn range(&mut self, node: &NodeProto) -> Folded {
        let bounds: Vec<_> =
            (0..3).map(|position| self.constant_input(node, position)).try_collect()?;
        let real = |position: usize| bounds[position].cast_to_scalar::<f64>();
        let (start, step, datum_type) = (real(0)?, real(2)?, bounds[0].datum_type());
        ensure!(step != 0.0, "its step is zero");
        let mut count = (real(1)? - start) / step;
        if datum_type == DatumType::F32 {
            // As the specification has it, in the type of the bounds.
            count = f64::from((real(1)? - start) as f32 / step as f32);
        }
        let count = count.ceil() as usize;
        byte_size(&[count], size_of::<f64>())?;
        let values = if datum_type.is_float() {
            tensor1(&(0..count).map(|at| start + at as f64 * step).collect_vec())
        } else {
            let (start, step): (i64, i64) =
                (bounds[0].cast_to_scalar()?, bounds[2].cast_to_scalar()?);
            let value = |at: usize| start.wrapping_add(step.wrapping_mul(at as i64));
            tensor1(&(0..count).map(value).collect_vec())
        };
        Ok(Some(vec![Value::Constant(values.cast_to_dt(datum_type)?.into_owned().into())]))
    }
}

fn widest(tensor: &Tensor) -> Result<Vec<i128>> {
    Ok(match tensor.datum_type() {
        DatumType::U64 => elements::<u64>(tensor)?.into_iter().map(i128::from).collect(),
        _ => elements::<i64>(tensor)?.into_iter().map(i128::from).collect(),
    })
}
