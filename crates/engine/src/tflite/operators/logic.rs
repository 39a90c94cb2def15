//! Comparisons, and operators on their results. A bool is a byte that is 0 or 1.

use anyhow::{Result, ensure};
use bytemuck::{Pod, cast_slice, cast_slice_mut};
use itertools::Itertools;
use tract_onnx::tract_core::internal::{DatumType, Tensor};
use tract_tflite::tflite::BuiltinOperator as Code;

use super::super::context::{OpContext, Value, axis};
use super::elementwise::{common_shape, operands, zip};
use crate::tensor::byte_size;
use boardcheck_kernels::quant::Multiplier;

/// `answers` are the results where the first input is less, equal and greater.
pub fn compare(op: &mut OpContext, answers: [bool; 3]) -> Result<Value> {
    fn answer<T: PartialOrd>([less, equal, greater]: [bool; 3], a: T, b: T) -> u8 {
        // With NaN, only NOT_EQUAL holds.
        a.partial_cmp(&b)
            .map_or(less && greater, |order| [less, equal, greater][(order as i8 + 1) as usize])
            .into()
    }
    let [a, b] = operands(op)?;
    if a.datum_type == DatumType::F32 {
        return zip(op, [a, b], move |a: f32, b| answer(answers, a, b));
    }
    let operands = [comparable(op, &a, 0)?, comparable(op, &b, 1)?];
    zip(op, operands, move |a: i64, b| answer(answers, a, b))
}

/// The integers that are compared. For a quantized tensor, they are its real values in steps of 1/256.
fn comparable(op: &mut OpContext, x: &Value, input: usize) -> Result<Value> {
    if op.declared(input)?.byte_kind().is_none() {
        return op.cast(x, DatumType::I64);
    }
    let (kind, from) = op.declared(input)?.bytes()?;
    let factor = Multiplier::new(from.scale.into());
    op.convert(x, move |byte| {
        i64::from(factor.round_twice((kind.value(byte) - from.zero_point) << 8))
    })
}

pub fn connect(op: &mut OpContext, function: fn(bool, bool) -> bool) -> Result<Value> {
    let operands = operands(op)?;
    zip(op, operands, move |a: u8, b| u8::from(function(a != 0, b != 0)))
}

pub fn not(op: &mut OpContext) -> Result<Value> {
    let x = op.input(0)?;
    op.convert(&x, |byte: u8| u8::from(byte == 0))
}

/// SELECT or SELECT_V2. They choose stored integers, whatever their scales.
pub fn select(op: &mut OpContext) -> Result<Value> {
    let [mut condition, yes, no] = [op.input(0)?, op.input(1)?, op.input(2)?];
    // SELECT takes a list of conditions as one for each row.
    if let (Code::SELECT, &[rows], [_, rest @ ..]) =
        (op.node.code, &condition.shape[..], &yes.shape[..])
    {
        condition = op.reshape(&condition, &[vec![rows], vec![1; rest.len()]].concat())?;
    }
    choose(op, [condition, yes, no])
}

fn choose(op: &mut OpContext, operands: [Value; 3]) -> Result<Value> {
    fn typed<T: Pod>(inputs: &[&[u8]], output: &mut [u8]) {
        let options = cast_slice::<u8, T>(inputs[1]).iter().zip(cast_slice(inputs[2]));
        for (output, (&condition, (&yes, &no))) in
            cast_slice_mut(output).iter_mut().zip(inputs[0].iter().zip(options))
        {
            *output = if condition != 0 { yes } else { no };
        }
    }
    let (datum_type, shape) = (operands[1].datum_type, common_shape(&operands)?);
    ensure!(operands[2].datum_type == datum_type, "its tensors differ in type");
    let inputs: Vec<_> =
        operands.iter().map(|x| op.broadcast(x, &shape).map(|x| x.outlet)).try_collect()?;
    let compute = match datum_type.size_of() {
        1 => typed::<u8>,
        2 => typed::<u16>,
        4 => typed::<u32>,
        _ => typed::<u64>,
    };
    op.add(|node| node.wire(&inputs, datum_type, &shape, compute))
}

pub fn one_hot(op: &mut OpContext) -> Result<Value> {
    let (indices, depth) = (op.input(0)?, op.size(1)?);
    let options = op.options().builtin_options_as_one_hot_options();
    let position =
        axis(options.map_or(0, |options| options.axis()).into(), indices.shape.len() + 1)?;
    let shape = [vec![depth], vec![1; indices.shape.len() - position]].concat();
    byte_size(&shape, size_of::<i64>())?;
    let places = op.literal(Tensor::from_shape(&shape, &(0..depth as i64).collect_vec())?)?;
    let indices = op.cast(&indices, DatumType::I64)?;
    let indices = op.insert_axis(&indices, position)?;
    let is_hot = zip(op, [indices, places], |index: i64, place| u8::from(index == place))?;
    let [on, off] = [op.input(2)?, op.input(3)?].map(|value| op.reshape(&value, &[]));
    choose(op, [is_hot, on?, off?])
}
