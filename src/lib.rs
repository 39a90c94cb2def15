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

mod backend;
mod bench;
mod board;
mod cli;
mod compare;
mod dataset;
mod diagnose;
mod evaluation;
mod files;
#[cfg(any(fuzzing, test))]
#[doc(hidden)]
pub mod fuzzing;
mod host;
mod inspect;
mod kernels;
mod limits;
mod metrics;
mod preprocess;
mod quant;
mod record;
mod report;
mod run;
mod sample;
mod standings;
mod suggest;
mod suite;
mod tensor;
mod text;
mod validation;

#[doc(hidden)]
pub use cli::run_command_line;
pub use evaluation::{CaseResult, Error, Evaluation, Results};
