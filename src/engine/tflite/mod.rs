//! Imports TFLite models, with the arithmetic of LiteRT's reference kernels.

mod builder;
mod import;
mod operators;
mod site;
#[cfg(test)]
mod tests;

pub use self::import::import;
