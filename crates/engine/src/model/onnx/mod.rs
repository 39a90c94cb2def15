//! Reads ONNX files.

mod binary;
mod class_count;
mod describe;
mod functions;
mod fused;
pub mod graph;
pub mod interface;
pub mod labels;
pub mod metadata;
pub mod qoperators;
pub mod rewrite;
pub mod shapes;
pub mod steps;
pub mod weights;

pub use self::binary::single_score;
pub use self::class_count::label_classes;
pub use self::describe::describe;
pub use self::metadata::metadata;
