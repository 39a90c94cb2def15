//! The `compare` command.

mod benchmarks;

use std::path::PathBuf;

use anyhow::{Result, bail, ensure};

use super::Verdict;
use super::board::BoardFlags;
use super::console::{self, Console};
use super::side_flags::SideFlags;
use crate::dataset::DataOptions;
use crate::files::refuse_overlap;
use crate::jobs::compare::CompareJob;
use crate::jobs::executor::Executor;
use crate::judge::ComparisonGates;
use crate::judge::cost::SlowdownGates;
use crate::outputs::Reports;
use crate::record::comparison::Comparison;
use crate::report::{self, html::Page};
use crate::resolve::{self, Side};
use crate::spec::{CaseOptions, PictureOptions};
use crate::target::board::Board;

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
    boardcheck compare pc.json board.json --exact
  Did it get slower? Two benchmarks from `bench --json`:
    boardcheck compare v1.json v2.json --max-slowdown 10%";

#[derive(clap::Args)]
#[command(
    after_help = AFTER_HELP,
    mut_arg("data_dir", |flag| flag.required(false)),
    mut_group("DataOptions", |flags| flags.requires("data_dir")),
)]
pub struct Args {
    /// The reference: a .tflite or .onnx file, a record from `run --json`, or a benchmark from `bench --json`
    a: PathBuf,
    /// The model, record or benchmark to judge against it, or a device's scores: a .npy file or a folder
    b: PathBuf,
    /// Compare the two models' intermediate tensors too, and find the cause of the damage by undoing it
    #[arg(long)]
    layers: bool,
    #[command(flatten)]
    data: Option<DataOptions>,
    #[command(flatten)]
    models: SideFlags,
    #[command(flatten)]
    cases: CaseOptions,
    #[command(flatten)]
    gates: ComparisonGates,

    #[command(flatten)]
    slowdown: SlowdownGates,
    /// Write the comparison, with every flipped case
    #[arg(long, value_name = "FILE", help_heading = "Output")]
    json: Option<PathBuf>,
    /// Write the comparison as one HTML page
    #[arg(long, value_name = "FILE", help_heading = "Output")]
    html: Option<PathBuf>,
    #[command(flatten, next_help_heading = "Output")]
    pictures: PictureOptions,
    #[command(flatten)]
    board: BoardFlags,
    /// --board for A alone
    #[arg(long, value_name = "[USER@]HOST", value_parser = Board::new, group = "boards")]
    board_a: Option<Board>,
    /// --board for B alone
    #[arg(long, value_name = "[USER@]HOST", value_parser = Board::new, group = "boards")]
    board_b: Option<Board>,
}

impl Args {
    fn sides(&self) -> Result<[Side; 2]> {
        let models = self.models.models([&self.a, &self.b]);
        // One side may be the engine's, beside the other's runtime.
        if models.iter().all(|model| model.load.compute.is_empty()) {
            models.iter().try_for_each(|model| model.load.runtime.require_runtime(&[]))?;
        }
        let sides = resolve::sides(models, self.data.as_ref(), &self.cases)?;
        self.refuse_idle_flags(sides.each_ref().map(|side| side.plan().is_none()))?;
        Ok(sides)
    }

    /// Where each side runs.
    fn executors(&self, sides: &[Side; 2]) -> Result<[Executor; 2]> {
        let own = [&self.board_a, &self.board_b];
        for ((own, side), letter) in own.iter().zip(sides).zip(['a', 'b']) {
            ensure!(
                own.is_none() || side.plan().is_some(),
                "--board-{letter} has no effect on a record, whose run is over: leave it out"
            );
        }
        let boards = own.map(|own| self.board.or_own(own.as_ref()));
        ensure!(
            sides.iter().any(|side| side.plan().is_some()) || boards == [None, None],
            "--board has no effect on two records: leave it out"
        );
        Ok(boards.map(Executor::from))
    }

    /// A flag cannot change a finished run, and must not seem to.
    fn refuse_idle_flags(&self, is_record: [bool; 2]) -> Result<()> {
        let own = self.models.own.iter().zip(is_record).filter(|(_, is_record)| *is_record);
        let mut idle: Vec<&str> = own.flat_map(|(flags, _)| flags).map(String::as_str).collect();
        if is_record == [true; 2] {
            idle.extend(self.models.shared.iter().map(String::as_str));
            idle.extend(self.data.as_ref().map(|_| "data-dir"));
        }
        // A record keeps the scores that a threshold is applied to.
        match idle.iter().find(|flag| !flag.starts_with("threshold")) {
            Some(flag) => bail!(
                "--{flag} has no effect on a record, whose run is over: leave it out, or give the \
                 model in the record's place"
            ),
            None => Ok(()),
        }
    }
}

pub(super) fn execute(args: Args) -> Result<Verdict> {
    if benchmarks::are_given(&args)? {
        return benchmarks::execute(&args);
    }
    let mut reports = Reports::check(Comparison::KIND, &args.json, &args.html)?;
    reports.pictures = args.pictures.clone();
    refuse_overlap(&reports.files, [&args.a, &args.b])?;
    let (sides, console) = (args.sides()?, Console::new("cases", &reports.files));
    let executors = args.executors(&sides)?;
    let (names, chosen) = (resolve::SIDES.map(Some), args.cases.selection());
    let job =
        CompareJob::resolve(sides, executors.each_ref(), names, &chosen, &args.gates, &console)?;
    let comparison = job.execute(args.layers, &console)?;
    drop(console);
    console::show_notes(&comparison.all_notes());

    let page = Page { comparisons: vec![&comparison], ..Page::default() };
    reports.write(page, |_, out| comparison.write(out))?;
    console::print_beside(&reports.files, |out| report::comparison::write(out, &comparison))?;
    Ok(Verdict::of(comparison.passed()))
}
