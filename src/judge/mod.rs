//! What a model must achieve to pass.
//!
//! Gates are grouped by what they judge. A new one is a field of its group and a few lines of that
//! group's `judge`, in one file. Every command that takes the group then has it, and suites too.

pub mod baseline;
mod comparison;
pub mod cost;
mod drift;
mod quality;
mod run;
mod shared;
mod skipped;
pub mod validation;
mod verdicts;

pub use self::comparison::ComparisonGates;
pub use self::cost::CostGates;
pub use self::drift::Drift;
pub use self::run::{RunGates, near_ties};
pub use self::shared::{SharedGates, guessed_normalization};
pub use self::skipped::skipped_unasked;
pub use self::verdicts::Gates;
