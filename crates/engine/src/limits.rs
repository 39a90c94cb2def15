//! Bounds on what a model may ask for, so that a damaged one is refused before memory runs out.
//! `docs/limits.md` states them for users.

/// Bytes of one tensor.
pub const TENSOR_BYTES: usize = 512 << 20;
/// Axes of one tensor.
pub const TENSOR_RANK: usize = 8;
/// Bytes of a model file, of its weights, and of the tensors that an inference holds at one time.
pub const MODEL_BYTES: u64 = 1 << 30;
/// Operations on constants as a model loads.
pub const FOLDING_WORK: u64 = 1 << 28;
/// Further such operations for each byte of the model's files.
pub const FOLDING_WORK_PER_BYTE: u64 = 32;
/// Operators in a TFLite model.
pub const OPERATORS: usize = 1 << 14;
/// Scores for one case.
pub const CLASSES: usize = 1 << 20;
/// Levels of folders below a data folder, and of structures in a model.
pub const NESTING: usize = 64;
/// Bytes of class names, in a file or packed in a model.
pub const CLASS_NAMES_BYTES: usize = 32 << 20;
