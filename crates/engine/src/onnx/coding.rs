//! The ways between bytes and real numbers, and between types.

use anyhow::{Context, Result, ensure};
use itertools::Itertools;
use tract_onnx::pb::NodeProto;
use tract_onnx::prelude::DatumType;
use tract_onnx::tract_core::ops::cast::cast;

use super::importer::Importer;
use super::value::{Coding, Value, Wire, elements};
use crate::convert::byte_kind;
use crate::model::onnx::graph::{optional_input, type_name};
use crate::model::onnx::qoperators::TYPE_OF;
use crate::ops;
use boardcheck_kernels::quant::{ByteKind, Quantization};

impl Importer<'_> {
    /// What a QuantizeLinear to 8 bits with one positive scale makes of its input.
    pub fn coding_of(&self, node: &NodeProto) -> Result<Option<Coding>> {
        let datum_type = self.quantized_type(node)?;
        let quantization = self.parameters(node, datum_type)?.into_iter().exactly_one().ok();
        let kind = byte_kind(datum_type)?;
        Ok(quantization
            .filter(|only| only.scale > 0.0)
            .map(|quantization| Coding { kind, quantization }))
    }

    pub fn quantized_type(&self, node: &NodeProto) -> Result<DatumType> {
        if optional_input(node, 2).is_some() {
            return Ok(self.constant_input(node, 2)?.datum_type());
        }
        if let Some(name) = node.get_attr_opt(TYPE_OF)? {
            return Ok(self.value(name)?.datum_type());
        }
        match node.get_attr_opt::<i64>("output_dtype")? {
            None | Some(0) => Ok(DatumType::U8),
            Some(_) => Self::named_type(node, "output_dtype"),
        }
    }

    /// The scales and zero points of a QuantizeLinear or DequantizeLinear, for integers of a type.
    pub fn parameters(&self, node: &NodeProto, stored: DatumType) -> Result<Vec<Quantization>> {
        let scales = elements::<f32>(&*self.constant_input(node, 1)?)?;
        let zero_points = match optional_input(node, 2) {
            Some(_) => {
                let zero_points = self.constant_input(node, 2)?;
                ensure!(zero_points.datum_type() == stored, "its zero point has the wrong type");
                elements::<i32>(&zero_points)?
            }
            None => vec![0],
        };
        ensure!(scales.iter().all(|scale| scale.is_finite()), "a scale is not a finite number");
        let count = scales.len().max(zero_points.len());
        ensure!(
            [scales.len(), zero_points.len()].iter().all(|length| [1, count].contains(length))
                && count > 0,
            "it has {} scales and {} zero points",
            scales.len(),
            zero_points.len()
        );
        let pairs = scales.iter().cycle().zip(zero_points.iter().cycle()).take(count);
        Ok(pairs.map(|(&scale, &zero_point)| Quantization { scale, zero_point }).collect())
    }

    /// A tensor of real numbers, as bytes in `coding`.
    pub fn encoded(&mut self, x: &Wire, coding: Coding) -> Result<Wire> {
        if x.coding() == Some(coding) {
            return Ok(x.clone());
        }
        if let Some(from) = x.coding() {
            return self.mapped(x, [from, coding], "Requantize", |real| real);
        }
        let floats = self.cast(x, DatumType::F32)?.outlet;
        let outlet =
            ops::quantize(self.node("Quantize"), floats, coding.kind, coding.quantization)?;
        Ok(x.coded(outlet, coding))
    }

    /// A function of each real number, as a table from the bytes of one coding to those of another.
    pub fn mapped(
        &mut self,
        x: &Wire,
        [from, to]: [Coding; 2],
        operator: &'static str,
        function: impl Fn(f32) -> f32,
    ) -> Result<Wire> {
        let entry = |stored: i32| to.encode(function(from.decode(stored as u8)));
        let changes_nothing =
            |kind: ByteKind| (kind.min()..=kind.max()).all(|q| entry(q) == q as u8);
        if from.kind == to.kind && changes_nothing(from.kind) {
            return Ok(x.coded(x.outlet, to));
        }
        Ok(x.coded(ops::table(self.node(operator), x.outlet, to.kind, entry)?, to))
    }

    /// The tensor with elements of the type that the file means.
    pub fn real(&mut self, x: &Wire) -> Result<Wire> {
        let Some(Coding { quantization, .. }) = x.coding() else { return Ok(x.clone()) };
        let known =
            self.dequantized.iter().find(|known| (known.0, known.1) == (x.outlet, quantization));
        let outlet = match known {
            Some(known) => known.2,
            None => {
                let outlet = ops::dequantize(self.node("Dequantize"), x.outlet, quantization)?;
                self.dequantized.push((x.outlet, quantization, outlet));
                outlet
            }
        };
        Ok(x.holding(outlet, DatumType::F32))
    }

    pub fn cast(&mut self, wire: &Wire, datum_type: DatumType) -> Result<Wire> {
        let wire = self.real(wire)?;
        if wire.datum_type == datum_type {
            return Ok(wire);
        }
        let outlet = self.node("Cast").wire_tract(cast(datum_type), &[wire.outlet])?;
        Ok(wire.holding(outlet, datum_type))
    }

    /// The type that an attribute names.
    pub fn named_type(node: &NodeProto, attribute: &str) -> Result<DatumType> {
        let number: i64 = node.get_attr(attribute)?;
        let known = node.get_attr(attribute).ok().filter(|known| *known != DatumType::String);
        known.with_context(|| format!("the type {} is not supported", type_name(number as i32)))
    }

    /// Float16 is computed in float32, as ONNX Runtime does on a CPU.
    pub fn widened(&mut self, value: Value) -> Result<Value> {
        Ok(match value {
            Value::Constant(tensor) if tensor.datum_type() == DatumType::F16 => {
                Value::Constant(tensor.cast_to::<f32>()?.into_owned().into())
            }
            Value::Computed(wire) if wire.datum_type == DatumType::F16 => {
                Value::Computed(self.cast(&wire, DatumType::F32)?)
            }
            other => other,
        })
    }
}
