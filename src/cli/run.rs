//! The `run` command.

use std::time::{Duration, Instant};

use anyhow::{Result, bail};
use indicatif::{ProgressBar, ProgressStyle};

use super::Verdict;
use super::board::BoardFlags;
use super::console::{self, Console};
use crate::jobs::run::RunJob;
use crate::outputs::Recording;
use crate::record::soak::{Ending, Soak};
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
  Keep a board's NPU busy for half an hour, to catch rare faults and leaks:
    boardcheck run model.tflite -d images --board pi -c litert:npu --soak 30m --html soak.html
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
    match record.soak.as_ref().and_then(|soak| soak.ending.as_ref()) {
        Some(Ending::Interrupted) => bail!("interrupted: the results are those of the soak so far"),
        Some(Ending::Lost(cause)) => bail!("{cause}\nThe results are those of the soak so far"),
        _ => Ok(Verdict::of(record.passed())),
    }
}

/// Shows a soak's progress: a bar on a terminal, and a line now and then in a log.
#[derive(Default)]
struct SoakProgress {
    bar: Option<ProgressBar>,
    logged: Option<Instant>,
}

impl SoakProgress {
    const STEPS: usize = 1000;
    const LOG_INTERVAL: Duration = Duration::from_secs(60);

    fn show(&mut self, soak: &Soak) {
        if soak.ending.is_some() {
            self.bar = None;
            return;
        }
        let bar = self.bar.get_or_insert_with(|| {
            let style = ProgressStyle::with_template("{wide_bar} {msg}, {eta} left");
            let style = style.unwrap_or(ProgressStyle::default_bar());
            console::progress_bar(Self::STEPS, "").with_style(style)
        });
        let progress = report::run::soak::progress(soak);
        let is_due = self.logged.is_none_or(|logged| logged.elapsed() >= Self::LOG_INTERVAL);
        if bar.is_hidden() && is_due && soak.reached.inferences > 0 {
            log::info!("soaking: {progress}");
            self.logged = Some(Instant::now());
        }
        bar.set_message(progress);
        bar.set_position((soak.share_done() * Self::STEPS as f64) as u64);
    }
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
    let (mut shown, mut soaking) = (None, SoakProgress::default());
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
            (Event::Soak(soak), _) => {
                shown = None;
                soaking.show(soak);
            }
            _ => {}
        }
        print_profile(recording, event)
    }
}
