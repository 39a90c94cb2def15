//! Imports TFLite models, with the arithmetic of LiteRT's reference kernels.

mod builder;
mod context;
mod import;
mod operators;
#[cfg(test)]
mod tests;
mod variables;
mod walk;
mod wiring;

pub use self::import::import;
pub use self::operators::Bounds;
