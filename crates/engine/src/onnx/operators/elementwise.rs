//! Operators that work element by element, so in any layout.

use anyhow::{Result, ensure};
use itertools::Itertools;
use tract_onnx::pb::NodeProto;
use tract_onnx::prelude::DatumType;

use super::functions::real_function;
use crate::model::onnx::graph;
use crate::onnx::importer::{Folded, Importer, one};
use crate::onnx::layout::transposed;
use crate::onnx::value::{Coding, Value, Wire, broadcast, extended, inverse};
use crate::ops;
use boardcheck_kernels::{Add, AddRescale, Addend};

#[rustfmt::skip]
const OPERATORS: [&str; 42] = [
    "Abs", "Add", "Affine", "Binarizer", "BitShift", "Ceil", "Celu", "Clip", "Div", "Elu", "Erf",
    "Exp", "Expm1", "Floor", "Gelu", "HardSigmoid", "HardSwish", "LeakyRelu", "Log", "Log1p", "Max",
    "Min", "Mish", "Mod", "Mul", "Neg", "ParametricSoftplus", "PRelu", "Pow", "QuickGelu",
    "Reciprocal", "Relu", "Round", "Selu", "Sigmoid", "Softplus", "Sqrt", "Sub", "Sum", "Swish", "Tanh", "Where",
];

pub fn is_elementwise(operator: &str) -> bool {
    OPERATORS.contains(&operator)
}

type Function = Box<dyn Fn(f32) -> f32>;

impl<'a> Importer<'a> {
    pub fn elementwise(&mut self, node: &'a NodeProto) -> Folded {
        let values: Vec<_> =
            graph::reads(node).into_iter().map(|name| self.value(name)).try_collect()?;
        if values.iter().any(|value| value.shape().contains(&0)) {
            return Ok(None);
        }
        if let Some(result) = self.checked_arithmetic(node, &values)? {
            return one(result);
        }
        if let Some(result) = self.float_elementwise(node, &values)? {
            return one(result);
        }
        let keeps_bytes = values[0].coding().is_some() && self.destination(node).is_some();
        if !keeps_bytes && let Some(result) = self.float_function(node, &values[0])? {
            return one(result);
        }
        // The largest operand keeps its layout.
        let wires = values.iter().filter_map(Value::wire).rev();
        let Some(x) = wires.max_by_key(|wire| wire.shape.iter().product::<usize>()) else {
            return Ok(None);
        };
        let shape = broadcast(values.iter().map(Value::shape))?;
        let x = &self.reshaped(x, &extended(&x.shape, shape.len()))?;

        if let Some(from) = x.coding() {
            // A Relu needs no new coding, since every coding has an exact zero.
            let to = self.destination(node).or((node.op_type == "Relu").then_some(from));
            if let (Some(to), Some(function)) = (to, self.function(node, &values)?) {
                return one(self.mapped(x, [from, to], "Table", function)?);
            }
            if let (Some(to), [a, b]) = (to, values.as_slice())
                && let Some(result) = self.integer_binary(node, [a, b], &shape, &x.layout, to)?
            {
                return one(result);
            }
        }
        let results =
            self.delegate_with(node, &|importer, value| importer.as_stored(value, &x.layout))?;
        match results.as_slice() {
            [Value::Computed(stored)] if stored.shape.len() == shape.len() => {
                one(transposed(stored, &inverse(&x.layout)))
            }
            _ => Ok(None),
        }
    }

    /// Cast and CastLike. tract's own would compute on int64 as on symbols.
    pub fn convert(&mut self, node: &NodeProto, x: &Wire) -> Folded {
        let to = match node.op_type.as_str() {
            "Cast" => Self::named_type(node, "to")?,
            _ => self.input(node, 1)?.datum_type(),
        };
        ensure!(to.is_copy(), "it computes text, which is not supported");
        if x.dequantized && to == DatumType::F32 { one(x.clone()) } else { one(self.cast(x, to)?) }
    }

    /// The node as a function of its one varying input, if it is one that we know.
    fn function(&self, node: &NodeProto, values: &[Value]) -> Result<Option<Function>> {
        if let [a, b] = values
            && let Some(operation) = operation(node)
        {
            let (constant, comes_first) = if a.wire().is_none() { (a, true) } else { (b, false) };
            let Some(constant) = constant.constant()?.filter(|tensor| tensor.len() == 1) else {
                return Ok(None);
            };
            let constant: f32 = constant.cast_to_scalar()?;
            let operands = move |x| if comes_first { [constant, x] } else { [x, constant] };
            return Ok(Some(Box::new(move |x| operation(operands(x)))));
        }
        if let Some([low, high]) = self.clamp_bounds(node)? {
            return Ok(Some(Box::new(move |x| x.clamp(low, high))));
        }
        let number =
            |name, default| node.get_attr_opt::<f32>(name).map(|given| given.unwrap_or(default));
        Ok(Some(match node.op_type.as_str() {
            "HardSwish" => Box::new(|x| x * (x * (1.0 / 6.0) + 0.5).clamp(0.0, 1.0)),
            "HardSigmoid" => {
                let (alpha, beta) = (number("alpha", 0.2)?, number("beta", 0.5)?);
                Box::new(move |x| (alpha * x + beta).clamp(0.0, 1.0))
            }
            "LeakyRelu" => {
                let alpha = number("alpha", 0.01)?;
                Box::new(move |x| if x < 0.0 { alpha * x } else { x })
            }
            _ => match real_function(node)? {
                Some(function) => Box::new(move |x| function(x.into()) as f32),
                None => return Ok(None),
            },
        }))
    }

    /// Add, Sub and Mul of two tensors of bytes, with a result of this shape and layout.
    fn integer_binary(
        &mut self,
        node: &'a NodeProto,
        [a, b]: [&Value; 2],
        shape: &[usize],
        layout: &[usize],
        to: Coding,
    ) -> Result<Option<Wire>> {
        let operator = node.op_type.as_str();
        let (Some(first), Some(second), "Add" | "Sub" | "Sum" | "Mul") =
            (a.coding(), b.coding(), operator)
        else {
            return Ok(None);
        };
        let mut stored = |value| {
            let wire = self.computed(value)?;
            let wire = self.reshaped(&wire, &extended(&wire.shape, shape.len()))?;
            self.stored(&wire, layout)
        };
        let inputs = [stored(a)?, stored(b)?];
        let range = to.range(self.absorb_clamp(graph::result(node))?);
        let outlet = if operator == "Mul" {
            ops::zip(self.node("Mul"), inputs, to.datum_type(), move |a, b| {
                range.byte(to.steps(first.decode(a) * second.decode(b)))
            })?
        } else {
            let [a, b] =
                [first, second].map(|each| each.quantization.scale / to.quantization.scale);
            let rescale = AddRescale::TiesToEven([a, if operator == "Sub" { -b } else { b }]);
            let addends = [first, second]
                .map(|each| Addend { kind: each.kind, zero_point: each.quantization.zero_point });
            ops::add(self.node("Add"), inputs, Add { addends, rescale, range }, to.kind)?
        };
        let result =
            Wire { layout: layout.to_vec(), ..Wire::plain(outlet, to.datum_type(), shape) };
        Ok(Some(result.coded(outlet, to)))
    }
}

fn operation(node: &NodeProto) -> Option<fn([f32; 2]) -> f32> {
    Some(match node.op_type.as_str() {
        "Add" => |[a, b]| a + b,
        "Sub" => |[a, b]| a - b,
        "Mul" => |[a, b]| a * b,
        "Div" => |[a, b]| a / b,
        _ => return None,
    })
}
