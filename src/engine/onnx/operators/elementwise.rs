//! Operators that work element by element, so in any layout, and Softmax.

use std::ops::Range;

use anyhow::{Result, ensure};
use itertools::{Itertools, izip};
use tract_onnx::pb::NodeProto;
use tract_onnx::prelude::DatumType;

use crate::engine::onnx::importer::{Folded, Importer, one};
use crate::engine::onnx::layout::transposed;
use crate::engine::onnx::value::{Coding, Value, Wire, broadcast, extended, inverse, permuted};
use crate::engine::ops;
use crate::kernels::{Add, AddRescale, Addend};
use crate::model::onnx::graph;

#[rustfmt::skip]
pub const OPERATORS: [&str; 33] = [
    "Abs", "Add", "Cast", "Ceil", "Clip", "Div", "Elu", "Erf", "Exp", "Floor", "Gelu", "HardSigmoid",
    "HardSwish", "LeakyRelu", "Log", "Max", "Min", "Mish", "Mul", "Neg", "PRelu", "Pow", "Reciprocal",
    "Relu", "Round", "Selu", "Sigmoid", "Softplus", "Sqrt", "Sub", "Sum", "Tanh", "Where",
];

type Function = Box<dyn Fn(f32) -> f32>;

impl<'a> Importer<'a> {
    pub fn elementwise(&mut self, node: &'a NodeProto) -> Folded {
        ensure!(
            node.get_attr_opt::<i64>("axis")?.is_none(),
            "it broadcasts as operator sets before 7 did: export the model with a newer one"
        );
        let values: Vec<_> =
            graph::reads(node).into_iter().map(|name| self.value(name)).try_collect()?;
        // The largest operand keeps its layout.
        let wires = values.iter().filter_map(Value::wire).rev();
        let Some(x) = wires.max_by_key(|wire| wire.shape.iter().product::<usize>()) else {
            return Ok(None);
        };
        if node.op_type == "Cast" {
            let meant = if x.dequantized { DatumType::F32 } else { x.datum_type };
            if node.get_attr::<DatumType>("to")? == meant {
                return one(x.clone());
            }
        }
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
        // Rounding from float64 hides the last bits, in which C libraries differ.
        Ok(Some(match node.op_type.as_str() {
            "Sigmoid" => Box::new(|x| (1.0 / (1.0 + f64::from(-x).exp())) as f32),
            "Tanh" => Box::new(|x| f64::from(x).tanh() as f32),
            "HardSwish" => Box::new(|x| x * (x * (1.0 / 6.0) + 0.5).clamp(0.0, 1.0)),
            "HardSigmoid" => {
                let (alpha, beta) = (number("alpha", 0.2)?, number("beta", 0.5)?);
                Box::new(move |x| (alpha * x + beta).clamp(0.0, 1.0))
            }
            "LeakyRelu" => {
                let alpha = number("alpha", 0.01)?;
                Box::new(move |x| if x < 0.0 { alpha * x } else { x })
            }
            _ => return Ok(None),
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
        let stored_shape = permuted(shape, layout);
        let mut filled = |value| {
            let wire = self.computed(value)?;
            let wire = self.reshaped(&wire, &extended(&wire.shape, shape.len()))?;
            let outlet = self.stored(&wire, layout)?;
            ops::broadcast(self.node("Broadcast"), outlet, &stored_shape)
        };
        let inputs = [filled(a)?, filled(b)?];
        let range = to.range(self.absorb_clamp(graph::result(node))?);
        let outlet = if operator == "Mul" {
            self.node("Mul").wire(
                &inputs,
                to.datum_type(),
                &stored_shape,
                move |inputs, output| {
                    for (output, &a, &b) in izip!(output, inputs[0], inputs[1]) {
                        *output = range.byte(to.steps(first.decode(a) * second.decode(b)));
                    }
                },
            )?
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

    /// The axes over which a Softmax or LogSoftmax sums.
    pub fn softmax_axes(&self, node: &NodeProto, x: &Wire) -> Result<Range<usize>> {
        let (rank, is_flattened) = (x.shape.len(), self.step().opset < 13);
        let axis = node.get_attr_opt("axis")?.unwrap_or(if is_flattened { 1 } else { -1 });
        let axis = graph::axis(axis, rank)?;
        Ok(axis..if is_flattened { rank } else { axis + 1 })
    }

    /// Softmax of bytes. It gives the same result on every CPU, be that bytes or floats.
    pub fn softmax(&mut self, node: &NodeProto, x: &Wire) -> Folded {
        let Some(from) = x.coding().filter(|from| from.quantization.scale > 0.0) else {
            return Ok(None);
        };
        let (rank, inner) = (x.shape.len(), self.softmax_axes(node, x)?);
        let length = x.shape[inner.clone()].iter().product();
        let layout = (0..rank).sorted_by_key(|axis| inner.contains(axis)).collect_vec();
        let x = self.arranged(x, &layout)?;

        let scale = f64::from(from.quantization.scale);
        let powers: [f32; 256] = std::array::from_fn(|below| (-scale * below as f64).exp() as f32);
        let sign_bit = from.kind.sign_bit();
        let shape = x.stored_shape();
        let outlet = self.node("Softmax").wire(
            &[x.outlet],
            DatumType::F32,
            &shape,
            move |inputs, output| {
                let output: &mut [f32] = bytemuck::cast_slice_mut(output);
                for (output, row) in
                    output.chunks_exact_mut(length).zip(inputs[0].chunks_exact(length))
                {
                    let highest = row.iter().fold(0, |highest, byte| highest.max(byte ^ sign_bit));
                    let power = |byte: &u8| powers[usize::from(highest - (byte ^ sign_bit))];
                    let sum: f32 = row.iter().map(power).sum();
                    izip!(output, row).for_each(|(output, byte)| *output = power(byte) / sum);
                }
            },
        )?;
        one(x.holding(outlet, DatumType::F32))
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
