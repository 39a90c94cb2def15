//! Turns records into text for people and for other programs.

pub mod armnn_log;
pub mod benchmark;
pub mod benchmark_comparison;
pub mod benchmark_csv;
mod cases;
pub mod cases_csv;
pub mod comparison;
pub mod comparison_layers;
pub mod diagnosis;
mod figures;
pub mod host;
pub mod html;
pub mod inspection;
pub mod junit;
pub mod review;
pub mod suite;
pub mod terminal;
pub mod verification;
