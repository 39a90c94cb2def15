//! The `recover` command.

use std::io::Write;
use std::path::PathBuf;

use anyhow::Result;
use itertools::Itertools;
use serde::Serialize;

use super::Verdict;
use super::console::{self, Console};
use super::side_flags::SideFlags;
use crate::dataset::DataOptions;
use crate::files::{Content, refuse_overlap};
use crate::jobs::recover::{self, Recovered, Request};
use crate::outputs::Reports;
use crate::record::Storable;
use crate::record::comparison::WithVerdict;
use crate::record::recovery::{Allowed, KIND, Promise, RECIPE};
use crate::report::{self, html::Page};
use crate::resolve;
use crate::spec::CaseOptions;
use crate::values::fraction;

const AFTER_HELP: &str = "\
The search sees half of the cases at most, and the figures come from the others. Flags for the
models apply to both. With -a at its end a flag is the float model's, and with -b the quantized one's.

Examples:
  boardcheck recover float.onnx int8.onnx -d photos -l truth.txt --max-drop 2% --output fixed.onnx
  For an NPU that runs only 8 bits, with the settings for the next training run:
    boardcheck recover float.tflite int8.tflite -d photos --allow ranges --recipe recipe.json";

#[derive(clap::Args)]
#[command(after_help = AFTER_HELP)]
pub struct Args {
    /// The float model: a .tflite or .onnx file
    float: PathBuf,
    /// The model that was quantized from it
    quantized: PathBuf,
    /// The top-1 accuracy that may be lost, such as 0.02 or 2% for two points. Without labels, the
    /// share of the predictions that may change
    #[arg(long, value_name = "FRACTION", value_parser = fraction, default_value = "1%")]
    max_drop: f64,
    /// The changes that the target can run
    #[arg(long, value_name = "LIST", value_delimiter = ',', default_value = "ranges,16-bit,float")]
    allow: Vec<Allowed>,
    #[command(flatten)]
    data: DataOptions,
    #[command(flatten)]
    models: SideFlags,
    #[command(flatten)]
    cases: CaseOptions,
    /// Write the changed model. If it misses the limit, it is the best that was found
    #[arg(short, long, value_name = "FILE", help_heading = "Output")]
    output: Option<PathBuf>,
    /// Write the changes as JSON for the quantizer: ONNX Runtime's, or AI Edge Quantizer
    #[arg(long, value_name = "FILE", help_heading = "Output")]
    recipe: Option<PathBuf>,
    /// Write the ranking and every step
    #[arg(long, value_name = "FILE", help_heading = "Output")]
    json: Option<PathBuf>,
    /// Write one HTML page, with plots of accuracy against cost
    #[arg(long, value_name = "FILE", help_heading = "Output")]
    html: Option<PathBuf>,
}

#[derive(Serialize)]
struct RecipeFile<'a> {
    promise: &'a Option<Promise>,
    #[serde(flatten)]
    settings: &'a serde_json::Value,
}

pub(super) fn execute(args: Args) -> Result<Verdict> {
    let reports = Reports::check(KIND, &args.json, &args.html)?
        .with(Content::Model, &args.output)?
        .with(Content::Json(RECIPE.name), &args.recipe)?;
    let paths = [&args.float, &args.quantized];
    refuse_overlap(&reports.files, paths)?;
    let sides = resolve::sides(args.models.models(paths), Some(&args.data), &args.cases)?;
    let request = Request {
        max_drop: args.max_drop,
        allowed: args.allow,
        wants_recipe: args.recipe.is_some(),
    };
    let Recovered { recovery, model, recipe } =
        recover::recover(sides, &request, &Console::new("stages", &reports.files))?;
    let notes = recovery.float.notes.iter().chain(&recovery.quantized.notes);
    console::show_notes(&notes.unique().cloned().collect_vec());

    let page = Page { recoveries: vec![&recovery], ..Page::default() };
    reports.write(page, |content, out| match content {
        Content::Model => Ok(out.write_all(&model.bytes)?),
        Content::Json(kind) if kind == RECIPE.name => {
            RECIPE.write_as_is(out, &RecipeFile { promise: &recovery.recipe, settings: &recipe })
        }
        _ => {
            let body = recovery.stored_in(out.folder);
            KIND.write_as_is(out, &WithVerdict { passed: recovery.passed(), body })
        }
    })?;
    console::print_beside(&reports.files, |out| report::recovery::write(out, &recovery))?;
    Ok(Verdict::of(recovery.passed()))
}
