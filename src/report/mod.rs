//! Turns records into text for people and for other programs.

pub mod armnn_log;
pub mod comparison;
pub mod comparison_layers;
pub mod diagnosis;
pub mod host;
pub mod terminal;
