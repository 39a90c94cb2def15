//! Kernels.

pub mod resize;
