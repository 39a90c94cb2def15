//! The operators that the importer computes itself. Most files extend the importer.

mod affine;
mod attention;
mod categories;
mod dynamic;
pub mod elementwise;
mod ensembles;
mod estimators;
mod features;
mod functions;
mod integers;
mod linear;
mod movement;
mod picking;
mod pooling;
mod quantize;
mod recurrent;
mod resize;
mod rows;
pub mod scan;
mod scores;
pub mod sequences;
mod softmax;
mod svm;
mod transposed;
mod trees;
mod window;
