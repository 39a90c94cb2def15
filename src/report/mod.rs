//! Turns records into text for people and for other programs.

pub mod armnn_log;
pub mod benchmark;
pub mod benchmark_comparison;
pub mod benchmark_csv;
mod blocks;
pub mod cases;
pub mod cases_csv;
mod causes;
mod classes;
pub mod comparison;
pub mod diagnosis;
pub mod history;
pub mod host;
pub mod html;
pub mod inspection;
pub mod junit;
mod layers;
mod places;
pub mod qualification;
pub mod recovery;
pub mod review;
pub mod run;
pub mod suite;
mod terminal;
pub mod verification;
pub mod words;
