//! One NumPy array, read along its first axis.

use std::sync::Arc;

use anyhow::{Context, Result, bail, ensure};
use itertools::Itertools;
use npyz::{DType, Endianness, NpyHeader, Order, TypeChar};

use super::ensure_few;
use super::label::Given;
use super::stored::StoredBytes;
use crate::limits::{CLASSES, DECOMPRESSED_BYTES};
use crate::tensor::{self, ElementType, Tensor, Values};

/// NumPy's own limit.
const HEADER_BYTES: u64 = 10_000;

pub struct Array {
    pub shape: Vec<usize>,
    kind: TypeChar,
    /// Bytes per element.
    size: usize,
    swapped: bool,
    /// The elements in row-major order, from `start` on.
    stored: StoredBytes,
    start: u64,
}

impl Array {
    pub fn new(stored: StoredBytes) -> Result<Self> {
        let prefix = stored.read(0, stored.len().min(HEADER_BYTES) as usize)?;
        let header_bytes = plain_header(&prefix)?;
        let header = NpyHeader::from_reader(&header_bytes[..]).context("its header is damaged")?;
        let DType::Plain(element) = header.dtype() else { bail!("it holds records, not numbers") };
        ensure!(
            !header.uses_pickled_array(),
            "it holds pickled Python objects: save the array after .astype(str) or .astype('float32')"
        );
        let size =
            element.num_bytes().filter(|&size| size > 0).context("its elements are empty")?;
        let shape: Vec<usize> = header.shape().iter().map(|&axis| axis.try_into()).try_collect()?;
        ensure!(!shape.contains(&0), "it is empty: its shape is {shape:?}");
        tensor::byte_size(shape.get(1..).context("it is a single value, not an array")?, size)?;
        let start = header_bytes.len() as u64;
        stored.ensure_len(header.len().saturating_mul(size as u64).saturating_add(start))?;
        let foreign =
            ![Endianness::of_machine(), Endianness::Irrelevant].contains(&element.endianness());
        let array =
            Self { shape, kind: element.type_char(), size, swapped: foreign, stored, start };
        if header.order() == Order::Fortran { array.transposed() } else { Ok(array) }
    }

    /// Elements in row-major order and in this machine's byte order.
    pub fn without_header(element: ElementType, shape: Vec<usize>, stored: StoredBytes) -> Self {
        let kind = match element {
            ElementType::Float32 | ElementType::Float64 => TypeChar::Float,
            ElementType::Uint8 | ElementType::Uint16 | ElementType::Bool => TypeChar::Uint,
            _ => TypeChar::Int,
        };
        Self { shape, kind, size: element.size(), swapped: false, stored, start: 0 }
    }

    /// Brings column-major elements into row-major order.
    fn transposed(self) -> Result<Self> {
        let size = self.stored.len() - self.start;
        // It is held twice meanwhile.
        let most = DECOMPRESSED_BYTES / 2;
        ensure!(
            size <= most,
            "it is in Fortran order and past the limit of {} MiB for that: save the array after \
             numpy.ascontiguousarray",
            most >> 20
        );
        let axes = self.shape.iter().rev().copied().chain([self.size]).collect_vec();
        let order = (0..self.shape.len()).rev().chain([self.shape.len()]).collect_vec();
        let bytes =
            ndarray::ArrayD::from_shape_vec(axes, self.stored.read(self.start, size as usize)?)?;
        let bytes = bytes.permuted_axes(order).iter().copied().collect();
        Ok(Self { stored: StoredBytes::Memory(bytes), start: 0, ..self })
    }

    /// Bytes of one step along the first axis.
    pub fn row_size(&self) -> usize {
        self.shape[1..].iter().product::<usize>() * self.size
    }

    /// One row's elements in this machine's byte order.
    pub fn read_row(&self, index: usize) -> Result<Vec<u8>> {
        let size = self.row_size();
        let mut bytes = self.stored.read(self.start + index as u64 * size as u64, size)?;
        if self.swapped {
            let unit = if self.kind == TypeChar::UnicodeStr { 4 } else { self.size };
            bytes.chunks_exact_mut(unit).for_each(<[u8]>::reverse);
        }
        Ok(bytes)
    }

    /// A row as a tensor. Types that no model takes are widened without loss.
    pub fn decode_row(&self, bytes: &[u8]) -> Result<Tensor> {
        let shape = if self.shape.len() > 1 { &self.shape[1..] } else { &[1] };
        let plain = |element_type| Tensor::from_bytes(element_type, shape, bytes);
        let values = match (self.kind, self.size) {
            (TypeChar::Float, 4) => return plain(ElementType::Float32),
            (TypeChar::Float, 8) => return plain(ElementType::Float64),
            (TypeChar::Uint | TypeChar::Bool, 1) => return plain(ElementType::Uint8),
            (TypeChar::Int, 1) => return plain(ElementType::Int8),
            (TypeChar::Int, 4) => return plain(ElementType::Int32),
            (TypeChar::Int, 8) => return plain(ElementType::Int64),
            (TypeChar::Float, 2) => of_halves(bytes),
            (TypeChar::Int, 2) => return plain(ElementType::Int16),
            (TypeChar::Uint, 2) => return plain(ElementType::Uint16),
            (TypeChar::Uint, 4) => Values::Int64(widen::<u32, _>(bytes, i64::from)),
            (TypeChar::Uint, 8) => Values::Int64(
                (widen::<u64, _>(bytes, i64::try_from).into_iter().try_collect())
                    .context("a uint64 value is too large")?,
            ),
            (kind, size) => bail!(
                "its elements ({kind:?}, {size} bytes) are not real numbers: save it after .astype('float32')"
            ),
        };
        Ok(Tensor { shape: shape.to_vec(), values })
    }

    /// Each row as a label: a string, a number, or a 0 or 1 for each class.
    pub fn labels(&self) -> Result<Vec<Given>> {
        ensure_few(self.shape[0], "labels")?;
        let width = self.row_size() / self.size;
        ensure!(width <= CLASSES, "it has more than the limit of {CLASSES} classes");
        let headings = vec![String::new(); width].into();
        (0..self.shape[0]).map(|index| self.label(&self.read_row(index)?, &headings)).collect()
    }

    fn label(&self, bytes: &[u8], headings: &Arc<[String]>) -> Result<Given> {
        let text = match self.kind {
            TypeChar::UnicodeStr if bytes.len() == self.size => {
                let letters = bytemuck::pod_collect_to_vec(bytes).into_iter().map(char::from_u32);
                letters.collect::<Option<String>>().context("a label is not Unicode text")?
            }
            TypeChar::ByteStr if bytes.len() == self.size => String::from_utf8(bytes.to_vec())?,
            _ => {
                let row = self.decode_row(bytes)?;
                match (&row.values, row.dequantized(None).as_slice()) {
                    (Values::Int32(whole), [_]) => whole[0].to_string(),
                    (Values::Int64(whole), [_]) => whole[0].to_string(),
                    (Values::Float64(wide), [_]) => wide[0].to_string(),
                    (_, [value]) => value.to_string(),
                    (_, values) => {
                        ensure!(
                            values.iter().all(|value| [0.0, 1.0].contains(value)),
                            "labels of shape {:?} are neither one a row nor rows of 0 and 1, such \
                             as one-hot ones",
                            self.shape
                        );
                        let ones = values.iter().positions(|&value| value == 1.0).collect();
                        return Ok(Given::Indicators(ones, Arc::clone(headings)));
                    }
                }
            }
        };
        Ok(Given::Text(text.trim_end_matches('\0').trim().to_owned()))
    }
}

fn widen<Narrow: bytemuck::Pod, Wide>(bytes: &[u8], convert: fn(Narrow) -> Wide) -> Vec<Wide> {
    bytemuck::pod_collect_to_vec(bytes).into_iter().map(convert).collect()
}

pub fn of_halves(bytes: &[u8]) -> Values {
    Values::Float32(widen(bytes, |bits| half::f16::from_bits(bits).to_f32()))
}

/// The header at the start of `prefix`. npyz trusts its length, nesting and sizes, so they are checked.
fn plain_header(prefix: &[u8]) -> Result<Vec<u8>> {
    let (start, length) = match prefix.strip_prefix(b"\x93NUMPY") {
        Some(&[1, _, a, b, ..]) => (10, u32::from_le_bytes([a, b, 0, 0])),
        Some(&[_, _, a, b, c, d, ..]) => (12, u32::from_le_bytes([a, b, c, d])),
        _ => bail!("it is not a .npy file, as numpy.save writes them"),
    };
    let header =
        prefix[start..].get(..length as usize).context("its header is damaged or cut off")?;
    // Python 2 wrote `(3L, 4L)`.
    let mut header = header.to_vec();
    for at in 1..header.len() {
        if header[at] == b'L' && header[at - 1].is_ascii_digit() {
            header[at] = b' ';
        }
    }
    let text = String::from_utf8_lossy(&header);
    ensure!(
        !text.contains('['),
        "it holds records with named fields: save a plain array of numbers"
    );
    let axes = text.split(['(', ')']).collect_tuple().and_then(|(_, axes, _)| {
        let axes = axes.split(',').map(str::trim).filter(|axis| !axis.is_empty());
        axes.map(|axis| axis.parse::<u64>().ok())
            .try_fold(1_u64, |all, axis| all.checked_mul(axis?.max(1)))
    });
    ensure!(axes.is_some() && text.matches('{').count() == 1, "its header is damaged");
    Ok([&prefix[..start], &header].concat())
}
