//! The operators that the importer computes itself. Each file extends the importer.

mod affine;
mod dynamic;
pub mod elementwise;
mod linear;
mod logarithms;
mod movement;
mod pooling;
mod quantize;
pub mod tabular;
mod trees;
mod window;
