//! Aligns lists of zero points that do not start at a multiple of eight bytes. Some tools write
//! them so, empty ones above all. LiteRT takes them, and the flatbuffer verifier does not.

use std::borrow::Cow;

use anyhow::Result;

use super::table::CheckedTable;

// Positions of fields in the schema.
const MODEL_SUBGRAPHS: usize = 2;
const SUBGRAPH_TENSORS: usize = 0;
const TENSOR_QUANTIZATION: usize = 4;
const QUANTIZATION_ZERO_POINTS: usize = 3;

/// The file, with each such list replaced by an aligned copy at its end.
pub fn align(file: &[u8]) -> Cow<'_, [u8]> {
    let mut aligned = Cow::Borrowed(file);
    // The verifier names the damage in a file that cannot be aligned.
    if copy_unaligned(file, &mut aligned).is_ok() { aligned } else { file.into() }
}

fn copy_unaligned(file: &[u8], aligned: &mut Cow<[u8]>) -> Result<()> {
    // The file is not verified yet, and its tables could share their parts many times over.
    let mut allowance = file.len();
    for graph in CheckedTable::root(file)?.tables(MODEL_SUBGRAPHS)? {
        for tensor in graph?.tables(SUBGRAPH_TENSORS)? {
            let Some(left) = allowance.checked_sub(4) else { return Ok(()) };
            allowance = left;
            let Some(table) = tensor?.table(TENSOR_QUANTIZATION)? else { continue };
            let Some(field) = table.position(QUANTIZATION_ZERO_POINTS)? else { continue };
            let (start, list) = table.vector(QUANTIZATION_ZERO_POINTS, size_of::<i64>())?;
            if start % 8 != 0 {
                allowance = allowance.saturating_sub(list.len() + 8);
                let bytes = aligned.to_mut();
                let copy = bytes.len().next_multiple_of(8) + 4;
                bytes.resize(copy, 0);
                bytes.extend(&file[start - 4..start + list.len()]);
                bytes[field..][..4].copy_from_slice(&u32::try_from(copy - field)?.to_le_bytes());
            }
        }
    }
    Ok(())
}
