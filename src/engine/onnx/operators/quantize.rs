//! QuantizeLinear and DequantizeLinear.

use std::sync::Arc;

use anyhow::{Result, bail, ensure};
use tract_onnx::pb::NodeProto;
use tract_onnx::prelude::Tensor;

use crate::engine::convert::byte_kind;
use crate::engine::onnx::importer::{Folded, Importer, one};
use crate::engine::onnx::value::{Coding, Value, Weights, Wire, elements};
use crate::model::onnx::graph;

impl Importer<'_> {
    pub fn quantize(&mut self, node: &NodeProto) -> Folded {
        let datum_type = self.quantized_type(node)?;
        let Ok(kind) = byte_kind(datum_type) else {
            bail!("it quantizes to {datum_type:?}, and only uint8 and int8 are supported");
        };
        let x = self.input(node, 0)?;
        if let Some(reals) = x.constant()? {
            let mut integers = Tensor::zero_dt(datum_type, reals.shape())?;
            let weights = self.weights(node, integers.clone().into())?;
            let pairs = elements(&reals)?.into_iter().zip(weights.of_each_element());
            for (byte, (real, quantization)) in integers.as_bytes_mut().iter_mut().zip(pairs) {
                *byte = Coding { kind, quantization }.encode(real);
            }
            return Ok(Some(vec![Value::Constant(integers.into())]));
        }
        let (Value::Computed(x), Some(coding)) = (x, self.coding_of(node)?) else {
            return Ok(None);
        };
        one(Wire { dequantized: false, ..self.encoded(&x, coding)? })
    }

    pub fn dequantize(&mut self, node: &NodeProto) -> Folded {
        match self.input(node, 0)? {
            Value::Constant(integers) => {
                Ok(Some(vec![Value::Weights(self.weights(node, integers)?)]))
            }
            Value::Computed(x) if !x.dequantized && byte_kind(x.datum_type).is_ok() => {
                let &[quantization] = self.parameters(node, x.datum_type)?.as_slice() else {
                    return Ok(None);
                };
                self.readings.entry(x.outlet).or_insert(quantization);
                one(Wire { quantization: Some(quantization), dequantized: true, ..x })
            }
            _ => Ok(None),
        }
    }

    fn weights(&self, node: &NodeProto, integers: Arc<Tensor>) -> Result<Weights> {
        let quantization = self.parameters(node, integers.datum_type())?;
        let mut axis = 0;
        if quantization.len() > 1 {
            axis = graph::axis(node.get_attr_opt("axis")?.unwrap_or(1), integers.rank())?;
            let (scales, size) = (quantization.len(), integers.shape()[axis]);
            ensure!(scales == size, "it has {scales} scales for an axis of size {size}");
        }
        Ok(Weights { integers, quantization, axis })
    }
}
