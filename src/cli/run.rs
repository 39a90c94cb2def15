//! The `run` command.

use anyhow::Result;

use super::Verdict;
use super::board::BoardFlags;
use super::console::{self, Console};
use crate::jobs::run::RunJob;
use crate::outputs::Recording;
use crate::report;
use crate::resolve::Plan;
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
    #[command(flatten)]
    spec: RunSpec,
    #[command(flatten)]
    outputs: OutputOptions,
    #[command(flatten)]
    board: BoardFlags,
}

pub(super) fn execute(Args { spec, outputs, board }: Args) -> Result<Verdict> {
    spec.model.load.runtime.require_runtime(&spec.model.load.compute)?;
    let recording = Recording::check(&outputs, &spec)?;
    let console = Console::new("cases", recording.files());
    let job = RunJob::resolve(Plan::new(spec, &outputs), &board.executor(), &console)?;
    let record = recording.record(&job, &console, watch(&recording, outputs.verbose))?;
    console::print_beside(recording.files(), |out| report::run::write(out, &record))?;
    Ok(Verdict::of(record.passed()))
}

pub(super) fn print_profile(recording: &Recording, event: &Event) -> Result<()> {
    let Event::Profile(report) = event else { return Ok(()) };
    console::print_beside(recording.files(), |out| writeln!(out, "{report}"))
}

/// Shows the notes, a progress bar, the profile and, if `verbose`, each case.
pub(super) fn watch(
    recording: &Recording,
    verbose: bool,
) -> impl FnMut(&Event, usize) -> Result<()> {
    let mut shown = None;
    move |event, finished| {
        match (event, &shown) {
            (Event::Started(header), _) => {
                console::show_notes(&header.notes);
                let bar = console::progress_bar(header.planned, "cases");
                shown = Some((bar.with_position(finished as u64), header.classes.clone()));
            }
            (Event::Case { case, .. }, Some((bar, classes))) => {
                if verbose {
                    bar.suspend(|| console::tell(&report::cases::top_line(case, classes)));
                }
                bar.inc(1);
            }
            (Event::Skipped(_), Some((bar, _))) => bar.inc(1),
            (Event::Profile(_), Some((bar, _))) => bar.finish_and_clear(),
            _ => {}
        }
        print_profile(recording, event)
    }
}
