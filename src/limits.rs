//! Bounds on what a file may ask for, so that a damaged one is refused before memory runs out.
//! `docs/limits.md` states them for users.

/// Pixels of one image.
pub const IMAGE_PIXELS: u64 = 128 << 20;
/// Bytes of one tensor.
pub const TENSOR_BYTES: usize = 512 << 20;
/// Axes of one tensor.
pub const TENSOR_RANK: usize = 8;
/// Bytes of a model file, of its weights, and of the tensors that an inference holds at one time.
pub const MODEL_BYTES: u64 = 1 << 30;
/// Operators in a TFLite model.
pub const OPERATORS: usize = 1 << 14;
/// Scores for one case.
pub const CLASSES: usize = 1 << 20;
/// Bytes that a compressed file may unpack to.
pub const DECOMPRESSED_BYTES: u64 = 1 << 30;
/// Bytes of a text file that is read whole.
pub const TEXT_BYTES: u64 = 512 << 20;
/// Levels of folders below a data folder, and of structures in a model.
pub const NESTING: usize = 64;
/// Bytes of one image, as a file and unpacked.
pub const IMAGE_FILE_BYTES: u64 = 512 << 20;
/// Cases in one data set.
pub const CASES: usize = 1 << 23;
/// Cells in one row of a CSV file.
pub const COLUMNS: usize = 1 << 20;
/// Bytes of class names, in a file or packed in a model.
pub const CLASS_NAMES_BYTES: usize = 32 << 20;
