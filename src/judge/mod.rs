//! Gives verdicts from a record, an optional reference and the gates.
//!
//! Gates are grouped by what they judge. A new one is a field of its group and a few lines of that
//! group's `judge`, in one file. Every command that takes the group then has it, and suites too.

pub mod baseline;
mod class_order;
mod comparison;
pub mod cost;
mod drift;
mod matcher;
mod near_ties;
mod quality;
mod run;
mod shared;
mod skipped;
mod soak;
pub mod validation;
mod verdicts;

pub use self::comparison::{
    ChangeGates, ClassMap, ComparisonGates, Observed, compare, has_same_listing,
    require_same_values,
};
pub use self::cost::CostGates;
use self::run::faults;
pub use self::run::{Judge, RunGates};
pub use self::shared::SharedGates;
pub use self::skipped::skipped_unasked;
pub use self::soak::SOAK;
pub use self::verdicts::Gates;
