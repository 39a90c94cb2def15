//! Conversions between our tensors and tract's.

use anyhow::{Result, bail};
use tract_onnx::tract_core::prelude::{DatumType, Tensor as TractTensor};

use crate::tensor::{ElementType, Tensor};
use boardcheck_kernels::quant::ByteKind;

/// A truth value enters a graph as a byte, which may then have any value.
pub fn datum_type(element_type: ElementType) -> DatumType {
    match element_type {
        ElementType::Float32 => DatumType::F32,
        ElementType::Float64 => DatumType::F64,
        ElementType::Uint8 | ElementType::Bool => DatumType::U8,
        ElementType::Uint16 => DatumType::U16,
        ElementType::Int8 => DatumType::I8,
        ElementType::Int16 => DatumType::I16,
        ElementType::Int32 => DatumType::I32,
        ElementType::Int64 => DatumType::I64,
    }
}

pub fn element_type(datum_type: DatumType) -> Result<ElementType> {
    Ok(match datum_type.unquantized() {
        DatumType::F32 => ElementType::Float32,
        DatumType::F64 => ElementType::Float64,
        DatumType::Bool => ElementType::Bool,
        DatumType::U8 => ElementType::Uint8,
        DatumType::U16 => ElementType::Uint16,
        DatumType::I8 => ElementType::Int8,
        DatumType::I16 => ElementType::Int16,
        DatumType::I32 => ElementType::Int32,
        DatumType::I64 => ElementType::Int64,
        other => bail!("tensors of type {other:?} are not supported"),
    })
}

pub fn byte_kind(datum_type: DatumType) -> Result<ByteKind> {
    match datum_type.unquantized() {
        DatumType::U8 => Ok(ByteKind::Unsigned),
        DatumType::I8 => Ok(ByteKind::Signed),
        other => bail!("expected a uint8 or int8 tensor, found {other:?}"),
    }
}

pub fn byte_type(kind: ByteKind) -> DatumType {
    match kind {
        ByteKind::Unsigned => DatumType::U8,
        ByteKind::Signed => DatumType::I8,
    }
}

pub fn from_tract(tensor: &TractTensor) -> Result<Tensor> {
    Tensor::from_bytes(element_type(tensor.datum_type())?, tensor.shape(), tensor.as_bytes())
}
