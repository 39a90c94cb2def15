//! Compares two sides, each a model or a saved run, case by case and layer by layer.
//!
//! Every side comes down to a run record, and two of those are compared. Two models run in
//! step, so that each case is decoded once and all of its scores and layers can be compared.

mod cases;
mod class_map;
mod flips;
mod in_step;
mod inherit;
mod layers;
mod pairing;
mod plan;
mod range_trial;
#[cfg(test)]
mod tests;

pub use self::cases::records;
pub use self::inherit::inherit;
pub use self::plan::{CompareSpec, Plan, SideInput};
pub use self::range_trial::require_sound_range;

/// The sides, as errors name them.
pub const SIDES: [&str; 2] = ["side A", "side B"];
