//! Float32 operators on our own kernels, which fuse with the layer before them.
//!
//! A model that rounds floats to integers keeps tract's, whose last bits decide some of its bytes.

use anyhow::{Result, ensure};
use itertools::Itertools;
use tract_onnx::pb::NodeProto;
use tract_onnx::prelude::{DatumType, OutletId, tensor0};

use crate::model::onnx::graph;
use crate::onnx::importer::{Folded, Importer, one};
use crate::onnx::support::known_name;
use crate::onnx::value::{Value, Wire, broadcast, extended};
use crate::ops::{self, Arithmetic};
use boardcheck_kernels::Curve;
use boardcheck_kernels::quant::bounded;

const F32: DatumType = DatumType::F32;

impl Importer<'_> {
    /// The node's result, if it is an element-wise one that we have.
    pub fn float_elementwise(
        &mut self,
        node: &NodeProto,
        values: &[Value],
    ) -> Result<Option<Wire>> {
        if self.rounds_floats || values.iter().any(|value| value.datum_type() != F32) {
            return Ok(None);
        }
        let operator = known_name(&node.op_type);
        let operation = match operator {
            "Add" | "Sum" => Some(Arithmetic::Add),
            "Sub" => Some(Arithmetic::Subtract),
            "Mul" => Some(Arithmetic::Multiply),
            "Div" => Some(Arithmetic::Divide),
            _ => None,
        };
        // Old operator sets have attributes that broadcast in another way.
        if let (Some(operation), [a, b], true) = (operation, values, node.attribute.is_empty()) {
            return self.arithmetic(operator, [a, b], operation).map(Some);
        }
        let Some(x) = values[0].wire() else { return Ok(None) };
        let x = self.real(x)?;
        let scalar = values.get(1).filter(|value| value.shape().len() <= x.shape.len());
        let scalar =
            scalar.map(Value::constant).transpose()?.flatten().filter(|tensor| tensor.len() == 1);
        let exponent = scalar.map(|tensor| tensor.cast_to_scalar::<f32>()).transpose()?;
        let outlet = self.float_map(node, x.outlet, exponent)?;
        Ok(outlet.map(|outlet| Wire { outlet, ..x }))
    }

    fn float_map(
        &mut self,
        node: &NodeProto,
        x: OutletId,
        exponent: Option<f32>,
    ) -> Result<Option<OutletId>> {
        let operator = known_name(&node.op_type);
        if let Some(bounds) = self.clamp_bounds(node)? {
            return ops::map(self.node(operator), x, F32, move |x: f32| bounded(x, bounds))
                .map(Some);
        }
        let number =
            |name, default| node.get_attr_opt::<f32>(name).map(|given| given.unwrap_or(default));
        if let "QuickGelu" | "Swish" = operator {
            let slope = number("alpha", if operator == "Swish" { 1.0 } else { 1.702 })?;
            let slope = self.computed(&Value::Constant(tensor0(slope).into()))?.outlet;
            let steep = ops::arithmetic(self.node(operator), [x, slope], Arithmetic::Multiply)?;
            let gate = ops::curve(self.node(operator), steep, Curve::Logistic)?;
            return ops::arithmetic(self.node(operator), [x, gate], Arithmetic::Multiply).map(Some);
        }
        let new = self.node(operator);
        Ok(Some(match (operator, node.get_attr_opt("approximate")?) {
            ("Erf", _) => ops::curve(new, x, Curve::Erf),
            ("Exp", _) => ops::curve(new, x, Curve::Exponential),
            ("Gelu", None | Some("none")) => ops::curve(new, x, Curve::Gelu),
            ("Gelu", Some("tanh")) => ops::curve(new, x, Curve::TanhGelu),
            ("HardSwish", _) => ops::curve(new, x, Curve::HardSwish),
            ("Sigmoid", _) => ops::curve(new, x, Curve::Logistic),
            ("Tanh", _) => ops::curve(new, x, Curve::Tanh),
            ("HardSigmoid", _) => {
                let (alpha, beta) = (number("alpha", 0.2)?, number("beta", 0.5)?);
                ops::map(new, x, F32, move |x: f32| (alpha * x + beta).clamp(0.0, 1.0))
            }
            ("LeakyRelu", _) => {
                let alpha = number("alpha", 0.01)?;
                ops::map(new, x, F32, move |x: f32| if x < 0.0 { alpha * x } else { x })
            }
            ("Pow", _) if exponent == Some(2.0) => ops::map(new, x, F32, |x: f32| x * x),
            ("Pow", _) if exponent == Some(3.0) => ops::map(new, x, F32, |x: f32| x * x * x),
            ("Sqrt", _) => ops::map(new, x, F32, f32::sqrt),
            _ => return Ok(None),
        }?))
    }

    /// One rounded operation on float32 values, in the layout of the largest that is computed.
    pub fn arithmetic(
        &mut self,
        operator: &'static str,
        values: [&Value; 2],
        operation: Arithmetic,
    ) -> Result<Wire> {
        let shape = broadcast(values.map(Value::shape))?;
        let mut wires = Vec::new();
        for value in values {
            ensure!(value.datum_type() == F32, "its inputs differ in type");
            let wire = self.computed(value)?;
            let wire = self.real(&wire)?;
            wires.push((
                value.wire().map(|wire| wire.outlet.node),
                self.reshaped(&wire, &extended(&wire.shape, shape.len()))?,
            ));
        }
        // Of two alike, the later has the layout that the layers nearby work in.
        let rank = |(node, wire): &(Option<usize>, Wire)| {
            (node.is_some(), wire.shape.iter().product::<usize>(), *node)
        };
        let layout = wires[usize::from(rank(&wires[1]) > rank(&wires[0]))].1.layout.clone();
        let inputs = [self.stored(&wires[0].1, &layout)?, self.stored(&wires[1].1, &layout)?];
        let outlet = ops::arithmetic(self.node(operator), inputs, operation)?;
        Ok(Wire { layout, ..Wire::plain(outlet, F32, &shape) })
    }

    /// MatMul of two stacks of matrices.
    pub fn float_products(&mut self, x: &Wire, right: &Value) -> Folded {
        let (Some((outer_left, &[rows, depth])), Some((outer_right, &[other, columns]))) =
            (x.shape.split_last_chunk(), right.shape().split_last_chunk())
        else {
            return Ok(None);
        };
        if self.rounds_floats
            || !x.is_float32()
            || right.datum_type() != F32
            || other != depth
            || right.shape().contains(&0)
        {
            return Ok(None);
        }
        let outer = broadcast([outer_left, outer_right])?;
        let mut stack = |value: &Value, matrix: [usize; 2]| {
            let outlet = self.materialized(value)?.outlet;
            ops::broadcast(self.node("Broadcast"), outlet, &[&outer[..], &matrix].concat())
        };
        let inputs =
            [stack(&Value::Computed(x.clone()), [rows, depth])?, stack(right, [depth, columns])?];
        let (sizes, shape) = (
            [outer.iter().product(), rows, depth, columns],
            [&outer[..], &[rows, columns]].concat(),
        );
        one(Wire::plain(
            ops::matrix_products(self.node("MatMul"), inputs, sizes, &shape)?,
            F32,
            &shape,
        ))
    }

    /// Gather of one position that is known at load, which is how exporters take a token or a head.
    pub fn gather_position(&mut self, node: &NodeProto, x: &Wire) -> Folded {
        let index = self
            .input(node, 1)?
            .constant()?
            .filter(|index| index.rank() == 0 && index.datum_type().is_signed());
        let Some(index) = index.filter(|_| x.datum_type == F32 && !self.rounds_floats) else {
            return Ok(None);
        };
        let axis = graph::axis(node.get_attr_opt("axis")?.unwrap_or(0), x.shape.len())?;
        let Ok(position) = graph::axis(index.cast_to_scalar()?, x.shape[axis]) else {
            return Ok(None);
        };
        let slice = self.sliced(x, axis, position..position + 1)?;
        let others = (0..x.shape.len()).filter(|&other| other != axis);
        one(self.reshaped(&slice, &others.map(|other| x.shape[other]).collect_vec())?)
    }
}
