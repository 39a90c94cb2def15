//! Tests TFLite and ONNX classifiers, on a PC or an ARM Linux board.
//!
//! The `boardcheck` program is the main interface. The library runs one [`Evaluation`], for use in
//! a test or a tool of your own. An integer model gives the same results on every CPU.
//!
//! ```
//! use boardcheck::Evaluation;
//!
//! fn main() -> Result<(), boardcheck::Error> {
//!     let results = Evaluation::new("testdata/digits-int8.tflite", "testdata/digits")
//!         .class_names("testdata/digits-names.txt")
//!         .run()?;
//!
//!     for case in results.cases().filter(|case| case.prediction != case.label) {
//!         println!("{}: expected {:?}, got {:?}", case.name, case.label, case.prediction);
//!     }
//!
//!     let accuracy = results.accuracy().expect("class folders are labels");
//!     println!("{:.1}% of {} cases", accuracy * 100.0, results.cases().len());
//!     assert_eq!(accuracy, 192.0 / 200.0);
//!     Ok(())
//! }
//! ```
//!
//! [`Evaluation::option`] takes every other option, gates included, and [`Results::compare`] says
//! what changed between two runs:
//!
//! ```
//! use boardcheck::Evaluation;
//!
//! fn main() -> Result<(), boardcheck::Error> {
//!     let run = |model: &str| Evaluation::new(model, "testdata/digits").option("min-recall", "80%").run();
//!     let (float, int8) = (run("testdata/digits-float.tflite")?, run("testdata/digits-int8.tflite")?);
//!     println!("{:?} a case", int8.latency().median);
//!
//!     let comparison = float.compare(&int8, &["--max-drop", "1%"])?;
//!     for case in comparison.broken() {
//!         println!("{} broke: {:?}", case.name, case.best_scores().next());
//!     }
//!     assert!(comparison.passed());
//!     Ok(())
//! }
//! ```

#![warn(missing_docs)]

mod api;
mod cli;
mod dataset;
mod files;
#[cfg(any(fuzzing, test))]
#[doc(hidden)]
pub mod fuzzing;
mod host;
mod interrupt;
mod jobs;
mod judge;
mod limits;
mod metrics;
mod outputs;
mod paths;
mod preprocess;
mod record;
mod report;
mod resolve;
mod run;
mod sample;
mod spec;
mod suite;
mod target;
mod text;
mod values;

use boardcheck_engine::{self as engine, model, suggest, tensor};
use boardcheck_kernels::{self as kernels, quant};

pub use api::{CaseResult, CheckResult, Comparison, Error, Evaluation, Latency, Results};
#[doc(hidden)]
pub use cli::run_command_line;
#[doc(hidden)]
pub use host::Allocator;
