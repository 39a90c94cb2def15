//! The `compare` command.

use std::path::PathBuf;

use anyhow::{Result, bail};

use super::board_sides::SideBoardFlags;
use super::flags::{CaseFlags, DataFlags, fraction};
use super::side_flags::SideFlags;
use super::{Verdict, console};
use crate::compare::{Job, Plan, Source};
use crate::files::{OutputFile, Staged, refuse_overlap};
use crate::record::comparison::{Comparison, Gates};
use crate::report::{self, html::Page};

const AFTER_HELP: &str = "\
A flag for the model, its classes, its preprocessing or its backend applies to both sides. With -a
or -b at its end it applies to one: --normalize-a signed, --label-offset-b 1, --compute-b CpuAcc.

Examples:
  Did quantization hurt, and in which layer?
    boardcheck compare testdata/digits-float.tflite testdata/digits-int8.tflite -d testdata/digits --max-drop 0.01 --layers
  One model on two backends:
    boardcheck compare model.tflite model.tflite -d images --compute-b CpuAcc --min-agreement 0.98
  Is my board right?
    boardcheck compare model.tflite model.tflite -d images --board-b pi@raspberrypi --exact
  Two records from `run --json`:
    boardcheck compare pc.json board.json --exact";

#[derive(clap::Args)]
#[command(
    after_help = AFTER_HELP,
    mut_arg("data_dir", |flag| flag.required(false)),
    mut_group("DataFlags", |flags| flags.requires("data_dir")),
)]
pub struct Args {
    /// The reference: a .tflite or .onnx file, or a record from `run --json`
    a: PathBuf,
    /// The model or record to judge against it
    b: PathBuf,
    /// Compare the two models' intermediate tensors too, and find where the damage starts
    #[arg(long)]
    layers: bool,
    #[command(flatten)]
    data: Option<DataFlags>,
    #[command(flatten)]
    models: SideFlags,
    #[command(flatten)]
    cases: CaseFlags,
    #[command(flatten)]
    gates: ComparisonGateFlags,
    /// Write the comparison, with every flipped case
    #[arg(long, value_name = "FILE", help_heading = "Output")]
    json: Option<PathBuf>,
    /// Write the comparison as one HTML page
    #[arg(long, value_name = "FILE", help_heading = "Output")]
    html: Option<PathBuf>,
    #[command(flatten)]
    boards: SideBoardFlags,
}

/// What makes a comparison fail.
#[derive(clap::Args)]
#[command(next_help_heading = "Checks")]
struct ComparisonGateFlags {
    /// Fail if B's top-1 accuracy is more than this below A's, such as 0.01 for one point
    #[arg(long, value_name = "FRACTION", value_parser = fraction)]
    max_drop: Option<f64>,
    /// Fail if B keeps less than this share of A's top-1 accuracy, such as MLPerf's 0.99
    #[arg(long, value_name = "FRACTION", value_parser = fraction)]
    min_relative_accuracy: Option<f64>,
    /// Fail if the sides predict the same class for less than this share of the cases
    #[arg(long, value_name = "FRACTION", value_parser = fraction)]
    min_agreement: Option<f64>,
    /// Fail unless every score has the same bytes on both sides
    #[arg(long)]
    exact: bool,
}

impl Args {
    fn job(&self) -> Result<Job> {
        let open = |side: usize, path: &PathBuf| {
            Source::open(self.models.sides[side].options(path.clone()))
        };
        let sides = [open(0, &self.a)?, open(1, &self.b)?];
        self.refuse_idle_flags(sides.each_ref().map(|side| matches!(side, Source::Record(_))))?;
        let ComparisonGateFlags { max_drop, min_relative_accuracy, min_agreement, exact } =
            self.gates;
        Ok(Job {
            sides,
            data: self.data.as_ref().map(DataFlags::options),
            selection: self.cases.selection(),
            jobs: self.cases.jobs,
            skip_unreadable: self.cases.skip_unreadable,
            layers: self.layers,
            gates: Gates { max_drop, min_relative_accuracy, min_agreement, exact },
        })
    }

    /// A flag cannot change a finished run, and must not seem to.
    fn refuse_idle_flags(&self, is_record: [bool; 2]) -> Result<()> {
        let own = self.models.own.iter().zip(is_record).filter(|(_, is_record)| *is_record);
        let mut idle: Vec<&str> = own.flat_map(|(flags, _)| flags).map(String::as_str).collect();
        if is_record == [true; 2] {
            idle.extend(self.models.shared.iter().map(String::as_str));
            idle.extend(self.data.as_ref().map(|_| "data-dir"));
        }
        match idle.first() {
            Some(flag) => bail!(
                "--{flag} has no effect on a record, whose run is over: leave it out, or give the \
                 model in the record's place"
            ),
            None => Ok(()),
        }
    }
}

pub(super) fn execute(args: Args) -> Result<Verdict> {
    let json = OutputFile::optional(args.json.as_deref())?;
    let html = OutputFile::optional(args.html.as_deref())?;
    let outputs = Vec::from_iter(json.iter().chain(&html));
    refuse_overlap(outputs.clone(), [&args.a, &args.b])?;
    let mut job = args.job()?;
    let comparison = match args.boards.run(&mut job, &outputs)? {
        Some(comparison) => comparison,
        None => compare_here(job, &outputs)?,
    };

    console::show_notes(&comparison.notes);
    let page = Page { comparisons: vec![&comparison], ..Page::default() };
    let staged = [
        json.as_ref().map(|file| file.stage(|out| comparison.write(out))).transpose()?,
        html.as_ref().map(|file| file.stage(|out| page.write(out))).transpose()?,
    ];
    staged.into_iter().flatten().try_for_each(Staged::commit)?;
    console::print_beside(outputs, |out| report::comparison::write(out, &comparison))?;
    Ok(Verdict::of(comparison.passed()))
}

fn compare_here(job: Job, outputs: &[&OutputFile]) -> Result<Comparison> {
    let plan = Plan::prepare(job)?;
    refuse_overlap(outputs.iter().copied(), plan.input_files())?;
    console::show_notes(&plan.notes());
    let bar = console::progress_bar(plan.planned());
    plan.execute(&mut || {
        bar.inc(1);
        console::check_interrupt()
    })
}
