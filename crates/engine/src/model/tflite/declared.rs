//! A tensor as the file declares it. Its parts are checked when they are used, so that a model
//! can be described even if it cannot run.

use anyhow::{Context, Result, bail, ensure};
use itertools::Itertools;
use tract_onnx::tract_core::internal::{DatumType, Tensor};
use tract_tflite::tflite::{self as schema, TensorType};

use super::sparse;
use super::table::CheckedTable;
use crate::tensor::byte_size;
use boardcheck_kernels::quant::ByteKind;

// What is newer than the bindings.
pub const INT2: TensorType = TensorType(19);
const NEWER_TYPES: [(i8, &str); 5] =
    [(18, "bfloat16"), (INT2.0, "int2"), (20, "uint4"), (21, "float8_e4m3fn"), (22, "float8_e5m2")];
const TENSOR_EXTERNAL_BUFFER: usize = 10;
const DETAILS_BLOCKWISE: u8 = 2;

pub struct Declared<'a> {
    pub name: String,
    pub kind: TensorType,
    /// Only that of an input or a constant counts: the others follow from the operators.
    pub shape: Vec<usize>,
    /// Empty unless the tensor is a constant.
    pub data: &'a [u8],
    /// The id of the buffer in another file that `data` is to come from, or 0.
    pub external_buffer: u32,
    pub(super) table: schema::Tensor<'a>,
}

impl<'a> Declared<'a> {
    pub fn read(index: usize, table: schema::Tensor<'a>, data: &'a [u8]) -> Result<Self> {
        let name = table.name().filter(|name| !name.is_empty());
        let name = name.map_or_else(|| format!("tensor_{index}"), String::from);
        let shape: Vec<usize> = (table.shape().into_iter().flatten().map(usize::try_from))
            .try_collect()
            .with_context(|| format!("'{name}' has an axis of negative size"))?;
        let external_buffer =
            u32::from_le_bytes(CheckedTable::from(table._tab).number(TENSOR_EXTERNAL_BUFFER)?);
        Ok(Self { name, kind: table.type_(), shape, data, external_buffer, table })
    }

    pub fn is_constant(&self) -> bool {
        !self.data.is_empty() || self.external_buffer != 0
    }

    /// Whether it holds a recurrent operator's state.
    pub fn is_variable(&self) -> bool {
        self.table.is_variable()
    }

    pub fn is_sparse(&self) -> bool {
        self.table.sparsity().is_some()
    }

    /// Whether its type can be that of an input or an output.
    pub fn is_plain(&self) -> bool {
        use TensorType as Type;
        [Type::FLOAT32, Type::UINT8, Type::INT8, Type::INT16, Type::INT32, Type::INT64, Type::BOOL]
            .contains(&self.kind)
    }

    /// Whether the file gives it a scale for each block, or in a still newer form.
    fn is_blockwise(&self) -> bool {
        self.table.quantization().is_some_and(|given| given.details_type().0 >= DETAILS_BLOCKWISE)
    }

    /// The shape, with `None` where the model leaves a size to its user.
    pub fn open_shape(&self) -> Vec<Option<usize>> {
        let mut signature = self.table.shape_signature().into_iter().flatten();
        self.shape
            .iter()
            .map(|&side| signature.next().is_none_or(|given| given >= 0).then_some(side))
            .collect()
    }

    /// The element type as messages spell it.
    pub fn type_name(&self) -> String {
        let newer =
            NEWER_TYPES.iter().find(|(number, _)| *number == self.kind.0).map(|(_, name)| *name);
        let name = self.kind.variant_name().or(newer);
        let name = name.map_or_else(|| format!("type {}", self.kind.0), str::to_lowercase);
        if self.is_blockwise() { format!("blockwise {name}") } else { name }
    }

    /// The type that the engine keeps the elements in.
    pub fn datum_type(&self) -> Result<DatumType> {
        Ok(match self.kind {
            _ if self.is_blockwise() => bail!("'{}' has a scale for each block", self.name),
            TensorType::FLOAT32 => DatumType::F32,
            TensorType::FLOAT16 => DatumType::F16,
            TensorType::UINT8 | TensorType::BOOL => DatumType::U8,
            TensorType::INT8 | TensorType::INT4 | INT2 => DatumType::I8,
            TensorType::INT16 => DatumType::I16,
            TensorType::INT32 | TensorType::RESOURCE => DatumType::I32,
            TensorType::INT64 | TensorType::COMPLEX64 => DatumType::I64,
            _ => bail!("'{}' holds {}, which is not supported", self.name, self.type_name()),
        })
    }

    /// The bits of a type that stands for real numbers through a scale.
    pub(super) fn quantized_bits(&self) -> Option<u32> {
        match self.kind {
            INT2 => Some(2),
            TensorType::INT4 => Some(4),
            TensorType::UINT8 | TensorType::INT8 => Some(8),
            TensorType::INT16 => Some(16),
            _ => None,
        }
    }

    pub fn is_quantized_type(&self) -> bool {
        self.quantized_bits().is_some()
    }

    /// How to read a quantized type that is kept in a byte.
    pub fn byte_kind(&self) -> Option<ByteKind> {
        let kind =
            if self.kind == TensorType::UINT8 { ByteKind::Unsigned } else { ByteKind::Signed };
        (self.quantized_bits()? <= 8).then_some(kind)
    }

    /// The elements of a constant, unpacked and dense.
    pub fn content(&self) -> Result<Tensor> {
        let datum_type = self.datum_type()?;
        let element = datum_type.size_of();
        let dense = byte_size(&self.shape, element)?;
        let places = self.table.sparsity().map(|sparsity| sparse::places(sparsity, &self.shape));
        let places =
            places.transpose().with_context(|| format!("the sparse '{}' is damaged", self.name))?;
        let size = places.as_ref().map_or(dense, |places| places.len() * element);
        // Narrow types fill each byte from its low end.
        let bits = self.quantized_bits().map_or(8, |bits| bits.min(8) as usize);
        let stored = size.div_ceil(8 / bits);
        ensure!(
            stored <= self.data.len(),
            "'{}' is not computed before its use, and the file holds {} of its {stored} bytes",
            self.name,
            self.data.len()
        );
        let unpack = |at: usize| {
            let (byte, place) = (self.data[at / (8 / bits)], at % (8 / bits));
            ((byte << (8 - bits - place * bits)) as i8 >> (8 - bits)) as u8
        };
        let unpacked = (bits < 8).then(|| (0..size).map(unpack).collect_vec());
        let values = unpacked.as_deref().unwrap_or(&self.data[..stored]);

        let mut tensor = Tensor::zero_dt(datum_type, &self.shape)?;
        let bytes = tensor.as_bytes_mut();
        match places {
            None => bytes.copy_from_slice(values),
            Some(places) => {
                (places.iter().zip(values.chunks(element))).for_each(|(place, value)| {
                    bytes[place * element..][..element].copy_from_slice(value)
                })
            }
        }
        Ok(tensor)
    }
}
