//! Reads ONNX files.

mod binary;
mod describe;
pub mod ends;
pub mod graph;
pub mod steps;
pub mod weights;

pub use self::binary::lone_score;
pub use self::describe::describe;
