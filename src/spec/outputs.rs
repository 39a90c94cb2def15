//! The files that a run is asked to write.

use std::path::PathBuf;

use crate::paths::{PathRole, Paths};

/// What a page may show.
#[derive(Clone, Debug, Default, PartialEq, clap::Args)]
pub struct PictureOptions {
    /// Leave the cases' pictures out of the page, for data that others may not see
    #[arg(long)]
    pub no_pictures: bool,
}

/// Where to write a record and its extracts.
#[derive(Clone, Debug, Default, PartialEq, clap::Args)]
#[command(next_help_heading = "Output")]
pub struct RecordOptions {
    /// Write the run record. Here and in every output, - is standard output
    #[arg(long, value_name = "FILE")]
    pub json: Option<PathBuf>,
    /// Write the results as one HTML page
    #[arg(long, value_name = "FILE")]
    pub html: Option<PathBuf>,
    #[command(flatten)]
    pub pictures: PictureOptions,
    /// Write the predictions, for --validation-file-in, unless a check fails
    #[arg(long, value_name = "FILE")]
    pub validation_file_out: Option<PathBuf>,
    /// Write `ID MILLISECONDS` lines: the time of each inference alone
    #[arg(long, value_name = "FILE")]
    pub inference_times_file: Option<PathBuf>,
    /// Write a row for each case, as CSV that is safe in a spreadsheet
    #[arg(long, value_name = "FILE")]
    pub cases_csv: Option<PathBuf>,
    /// Copy the cases that failed into this folder, and list them there in failures.csv
    #[arg(long, value_name = "DIR")]
    pub save_failures: Option<PathBuf>,
}

/// What a run writes.
#[derive(Clone, Debug, Default, PartialEq, clap::Args)]
#[command(next_help_heading = "Output")]
pub struct OutputOptions {
    #[command(flatten)]
    pub record: RecordOptions,
    /// Write the scores as the model gave them, as an array of shape [cases, classes]
    #[arg(long, value_name = "FILE.npy")]
    pub save_outputs: Option<PathBuf>,
    /// Write the input tensors for a device: one array, or with a / at the end, a raw file for each case
    #[arg(long, value_name = "FILE.npy|DIR/")]
    pub save_inputs: Option<PathBuf>,
    /// Save a quantized input as float32, with the values that it has before it is rounded and clipped
    #[arg(long, requires = "save_inputs")]
    pub real_inputs: bool,
    /// Print the runtime's profiler report
    #[arg(short, long)]
    pub event_based_profiling: bool,
    /// Write the optimized graph beside the model, as a .dot file
    #[arg(short, long)]
    pub visualize_optimized_model: bool,
    /// Go on from the finished cases of the same command, which was interrupted
    #[arg(long)]
    pub resume: bool,
    /// Log each case's top five classes
    #[arg(long)]
    pub verbose: bool,
}

impl Paths for OutputOptions {
    fn paths(&mut self) -> Vec<(&mut PathBuf, PathRole)> {
        let files = [
            &mut self.record.json,
            &mut self.record.html,
            &mut self.record.validation_file_out,
            &mut self.record.inference_times_file,
            &mut self.save_outputs,
            &mut self.save_inputs,
            &mut self.record.cases_csv,
            &mut self.record.save_failures,
        ];
        PathRole::Output.of(files.into_iter().flatten())
    }
}
