//! The `run` command.

use std::path::PathBuf;

use anyhow::Result;

use super::Verdict;
use super::board::BoardFlags;
use super::console::{self, Console};
use crate::jobs::executor::{Executor, Observer};
use crate::outputs::Recording;
use crate::record::Record;
use crate::report::terminal;
use crate::run::Event;
use crate::spec::{OutputOptions, RunSpec};

const EXAMPLES: &str = "\
Examples:
  Measure accuracy on a folder for each class:
    boardcheck run testdata/digits-int8.tflite -d testdata/digits
  Save the predictions on a PC, then check them on a board:
    boardcheck run model.tflite -d images --validation-file-out predictions.txt
    boardcheck run model.tflite -d images --validation-file-in predictions.txt
  Gate an ImageNet model that has a background class:
    boardcheck run mobilenet.tflite -d val -l truth.txt --label-offset 1 --crop 0.875 --min-accuracy 0.7";

#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct Args {
    /// A .tflite or .onnx file
    #[arg(value_name = "MODEL")]
    path: PathBuf,
    #[command(flatten)]
    flags: RunFlags,
    #[command(flatten)]
    board: BoardFlags,
}

/// The flags that `run` and `armnn-test` share.
#[derive(clap::Args)]
pub(super) struct RunFlags {
    #[command(flatten)]
    job: RunSpec,
    #[command(flatten)]
    pub outputs: OutputOptions,
}

impl RunFlags {
    pub fn job(&self, model: PathBuf) -> RunSpec {
        let mut job = self.outputs.complete(self.job.clone());
        job.model.path = model;
        job
    }
}

pub(super) fn execute(args: Args) -> Result<Verdict> {
    let (job, outputs) = (args.flags.job(args.path), &args.flags.outputs);
    let executor = args.board.executor();
    let recording = Recording::check(outputs, &job)?.on(board_of(&executor));
    let console = Console::new("cases", recording.files());
    let record = record(&executor, &job, &recording, outputs.verbose, &console)?;
    console::print_beside(recording.files(), |out| terminal::write(out, &record))?;
    Ok(Verdict::of(record.passed()))
}

fn board_of(executor: &Executor) -> Option<&str> {
    match executor {
        Executor::Local => None,
        Executor::Board(board) => Some(board.host()),
    }
}

/// Does `job` and writes its files, while the user watches.
pub(super) fn record(
    executor: &Executor,
    job: &RunSpec,
    recording: &Recording,
    verbose: bool,
    observer: &dyn Observer,
) -> Result<Record> {
    let mut show = show_progress(verbose);
    recording.record(
        |resume, emit| executor.run(job, resume, observer, emit),
        |event, finished| {
            show(event, finished);
            print_profile(recording, event)
        },
    )
}

pub(super) fn print_profile(recording: &Recording, event: &Event) -> Result<()> {
    let Event::Profile(report) = event else { return Ok(()) };
    console::print_beside(recording.files(), |out| writeln!(out, "{report}"))
}

/// Shows the notes, a progress bar and, if `verbose`, each case.
fn show_progress(verbose: bool) -> impl FnMut(&Event, usize) {
    let mut shown = None;
    move |event, finished| match (event, &shown) {
        (Event::Started(header), _) => {
            console::show_notes(&header.notes);
            let bar = console::progress_bar(header.planned).with_position(finished as u64);
            shown = Some((bar, header.classes.clone()));
        }
        (Event::Case { case, .. }, Some((bar, classes))) => {
            if verbose {
                bar.suspend(|| console::tell(&terminal::top_line(case, classes)));
            }
            bar.inc(1);
        }
        (Event::Skipped(_), Some((bar, _))) => bar.inc(1),
        (Event::Profile(_), Some((bar, _))) => bar.finish_and_clear(),
        _ => {}
    }
}
