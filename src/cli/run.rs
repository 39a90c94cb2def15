//! The `run` command.

use std::path::PathBuf;

use anyhow::Result;

use super::board::{BoardFlags, watched};
use super::flags::{CaseFlags, DataFlags, GateFlags, ModelFlags};
use super::recording::{OutputFlags, Recording};
use super::{Verdict, console};
use crate::board::{Inputs, Task};
use crate::report::terminal;
use crate::run::{Event, Job, Run};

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
    /// Log each case's top five classes
    #[arg(long)]
    verbose: bool,
    #[command(flatten)]
    flags: RunFlags,
    #[command(flatten)]
    board: BoardFlags,
}

/// The flags that `run` and `armnn-test` share.
#[derive(clap::Args)]
pub(super) struct RunFlags {
    #[command(flatten)]
    data: DataFlags,
    #[command(flatten)]
    model: ModelFlags,
    #[command(flatten)]
    cases: CaseFlags,
    #[command(flatten)]
    gates: GateFlags,
    #[command(flatten)]
    pub outputs: OutputFlags,
}

impl RunFlags {
    pub fn job(&self, model: PathBuf) -> Job {
        self.outputs.complete(Job {
            model: self.model.options(model),
            data: self.data.options(),
            selection: self.cases.selection(),
            gates: self.gates.gates(),
            jobs: self.cases.jobs,
            skip_unreadable: self.cases.skip_unreadable,
            ..Job::default()
        })
    }
}

pub(super) fn execute(args: Args) -> Result<Verdict> {
    let job = args.flags.job(args.path);
    let recording = Recording::check(&args.flags.outputs, &job)?;
    let show = show_progress(args.verbose);
    let record = if let Some(board) = args.board.board() {
        recording.protect(Inputs::of(&Task::Run(Box::new(job.clone()), None))?.files)?;
        watched(|watch| {
            recording.record(|resume, emit| board.run(&job, resume, watch, emit), show)
        })?
    } else {
        let run = Run::prepare(&job)?;
        recording.protect(run.input_files())?;
        recording.record(|resume, emit| run.execute(resume, emit), show)?
    };
    recording.print(|out| terminal::write(out, &record))?;
    Ok(Verdict::of(record.passed()))
}

/// Shows the notes, a progress bar and, if `verbose`, each case.
fn show_progress(verbose: bool) -> impl FnMut(&Event, usize) -> Result<()> {
    let mut shown = None;
    move |event, finished| {
        match (event, &shown) {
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
        Ok(())
    }
}
