//! Reads ONNX files.

mod binary;
mod describe;
pub mod graph;
pub mod interface;
pub mod labels;
pub mod metadata;
pub mod shapes;
pub mod steps;
pub mod weights;

pub use self::binary::lone_score;
pub use self::describe::describe;
pub use self::labels::label_classes;
pub use self::metadata::metadata;
