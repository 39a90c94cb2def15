//! What a test case holds before preprocessing.

pub use boardcheck_pixels::Picture;

use crate::tensor::Tensor;

/// The content of one test case.
#[derive(Clone, Debug, PartialEq)]
pub enum Sample {
    Image(Picture),
    /// A table row or a ready-made tensor, without a batch axis.
    Row(Tensor),
    /// A tensor for each input of a model with several, by the input's name.
    Named(Vec<(String, Tensor)>),
}

impl Sample {
    /// In bytes.
    pub fn size(&self) -> usize {
        match self {
            Self::Image(picture) => picture.pixels.len(),
            Self::Row(row) => row.bytes().len(),
            Self::Named(rows) => rows.iter().map(|(_, row)| row.bytes().len()).sum(),
        }
    }
}

/// A few ids spread over a data set, whose contents a record hashes whatever is chosen.
pub fn spot_checks(length: usize) -> impl Iterator<Item = usize> {
    (0..length).step_by(length.div_ceil(32).max(1))
}

/// Whether two names mean the same input. TensorFlow exports `x` as `serving_default_x:0`.
pub fn is_same_input(a: &str, b: &str) -> bool {
    let plain = |name: &'_ str| {
        name.trim_start_matches("serving_default_").trim_end_matches(":0").to_lowercase()
    };
    plain(a) == plain(b)
}
