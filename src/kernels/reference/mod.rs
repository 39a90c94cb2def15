//! Portable kernels that only TFLite models need. They give the bytes of LiteRT's reference kernels.

mod fixed_point;
pub mod resize;
pub mod softmax;
pub mod steps;
