//! Portable kernels that only TFLite models need. They give the bytes of LiteRT's reference kernels.

pub mod exponential;
mod fixed_point;
pub mod gelu;
pub mod hybrid;
pub mod int16;
pub mod int16_conv;
pub mod lstm;
pub mod mfcc;
pub mod ordered;
pub mod resize;
pub mod softmax;
pub mod steps;
