//! What a test case holds before preprocessing.

use crate::tensor::Tensor;

/// The content of one test case.
#[derive(Clone, Debug, PartialEq)]
pub enum Sample {
    Image(Picture),
    /// A table row or a ready-made tensor, without a batch axis.
    Row(Tensor),
}

/// An upright image of 8-bit pixels, row by row.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Picture {
    pub width: usize,
    pub height: usize,
    /// 1 for grey, 3 for interleaved RGB.
    pub channels: usize,
    pub pixels: Vec<u8>,
}
