//! The `compare` command.

use std::path::PathBuf;

use anyhow::{Result, bail, ensure};

use super::Verdict;
use super::board::BoardFlags;
use super::console::{self, Console};
use super::side_flags::SideFlags;
use crate::dataset::DataOptions;
use crate::files::{Content, OutputFile, Staged, refuse_overlap};
use crate::jobs::compare::{CompareSpec, SideInput};
use crate::jobs::executor::{Executor, compare_sides};
use crate::judge::cost::SlowdownGates;
use crate::judge::{ComparisonGates, SharedGates};
use crate::outputs::pictures;
use crate::record::comparison::Comparison;
use crate::report::{self, html::Page};
use crate::spec::{CaseOptions, ModelSpec, PictureOptions};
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
    /// Compare the two models' intermediate tensors too, and find where the damage starts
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
    shared_gates: SharedGates,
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
    fn for_benchmarks(&self) -> super::bench::compare::Args<'_> {
        let Self { a, b, slowdown, json, html, models, .. } = self;
        let boards = [&self.board_a, &self.board_b].map(|own| self.board.or_own(own.as_ref()));
        let has_other_flags = self.layers
            || self.data.is_some()
            || models.own.iter().chain([&models.shared]).any(|flags| !flags.is_empty())
            || self.cases != CaseOptions::default()
            || self.gates != ComparisonGates::default()
            || self.shared_gates != SharedGates::default()
            || boards != [None, None];
        super::bench::compare::Args { files: [a, b], gates: slowdown, json, html, has_other_flags }
    }

    fn job(&self) -> Result<CompareSpec> {
        let side = |side: usize, path: &PathBuf| ModelSpec {
            path: path.clone(),
            ..self.models.sides[side].clone()
        };
        let sides = SideInput::open_both([side(0, &self.a), side(1, &self.b)])?;
        self.refuse_idle_flags(sides.each_ref().map(|side| side.model().is_none()))?;
        let gates = ComparisonGates { shared: self.shared_gates.clone(), ..self.gates.clone() };
        let (data, cases) = (self.data.clone(), self.cases.clone());
        let mut job = CompareSpec { sides, data, cases, layers: self.layers, gates };
        let mut given = self.models.own.iter().flatten().chain(&self.models.shared);
        job.complete_sides(given.any(|flag| flag.starts_with("label-offset")))?;
        Ok(job)
    }

    /// Where each side runs.
    fn executors(&self, job: &CompareSpec) -> Result<[Executor; 2]> {
        let own = [&self.board_a, &self.board_b];
        for ((own, side), letter) in own.iter().zip(&job.sides).zip(['a', 'b']) {
            ensure!(
                own.is_none() || side.model().is_some(),
                "--board-{letter} has no effect on a record, whose run is over: leave it out"
            );
        }
        let boards = own.map(|own| self.board.or_own(own.as_ref()));
        ensure!(
            job.models().count() > 0 || boards == [None, None],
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
    if let Some(verdict) = super::bench::compare::execute(args.for_benchmarks())? {
        return Ok(verdict);
    }
    let json = OutputFile::if_asked(Content::Json(Comparison::KIND.name), &args.json)?;
    let html = OutputFile::if_asked(Content::Page, &args.html)?;
    let outputs = Vec::from_iter(json.iter().chain(&html));
    refuse_overlap(outputs.clone(), [&args.a, &args.b])?;
    let job = args.job()?;
    let executors = args.executors(&job)?;
    let comparison = compare_sides(job, &executors, &Console::new("cases", outputs.clone()))?;

    console::show_notes(&comparison.notes);
    let page = Page { comparisons: vec![&comparison], ..Page::default() };
    let staged = [
        json.as_ref().map(|file| file.stage(|out| comparison.write(out))).transpose()?,
        html.as_ref()
            .map(|file| file.stage(|out| page.write(out, pictures(&args.pictures))))
            .transpose()?,
    ];
    staged.into_iter().flatten().try_for_each(Staged::commit)?;
    console::print_beside(outputs, |out| report::comparison::write(out, &comparison))?;
    Ok(Verdict::of(comparison.passed()))
}
