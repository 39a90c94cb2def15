//! What a model must achieve to pass.
//!
//! Gates are grouped by what they judge. A new one is a field of its group and a few lines of that
//! group's `judge`, in one file. Every command that takes the group then has it, and suites too.

pub mod baseline;
mod comparison;
mod cost;
mod run;
pub mod validation;
mod verdicts;

pub use self::comparison::ComparisonGates;
pub use self::cost::CostGates;
pub use self::run::RunGates;
pub use self::verdicts::Gates;
