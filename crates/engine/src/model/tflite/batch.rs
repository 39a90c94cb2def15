//! Fixes an open batch size, for a compiler that does badly with one.

use anyhow::Result;

use super::align::align;
use super::graph::Graph;
use crate::model::ModelFile;

/// The file's bytes, with the stored size for each input's first axis where only that is open.
pub fn with_fixed_batch(file: &ModelFile) -> Result<Vec<u8>> {
    let bytes = align(&file.bytes);
    let (graphs, mut fixed) = (Graph::read_all(&bytes)?, bytes.to_vec());
    for input in graphs[0].inputs.iter().map(|&index| &graphs[0].tensors[index]) {
        if let [None, others @ ..] = &input.open_shape()[..]
            && !others.contains(&None)
            && let Some(signature) = input.table.shape_signature()
        {
            let start = signature.bytes().as_ptr().addr() - bytes.as_ptr().addr();
            fixed[start..start + 4].copy_from_slice(&(input.shape[0] as i32).to_le_bytes());
        }
    }
    Ok(fixed)
}
