//! The `merge` command.

use std::path::PathBuf;

use anyhow::Result;
use itertools::Itertools;

use super::{Verdict, console};
use crate::files::claim;
use crate::jobs::merge::merge;
use crate::judge::RunGates;
use crate::outputs::Reports;
use crate::paths::Paths;
use crate::record::Record;
use crate::report;
use crate::spec::RecordOptions;

const EXAMPLES: &str = "\
Example:
  boardcheck run model.tflite -d images --shard 1/2 --json 1.json
  boardcheck run model.tflite -d images --shard 2/2 --json 2.json
  boardcheck merge 1.json 2.json --json all.json --min-accuracy 0.85";

#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct Args {
    /// The record of every shard, in any order
    #[arg(value_name = "RECORD", required = true)]
    records: Vec<PathBuf>,
    #[command(flatten)]
    gates: RunGates,
    #[command(flatten)]
    outputs: RecordOptions,
}

pub(super) fn execute(args: Args) -> Result<Verdict> {
    let shards = args.records.iter().map(|path| Record::read(path).map(|shard| (&**path, shard)));
    let shards: Vec<_> = shards.try_collect()?;
    let reports = Reports::of_run(&args.outputs, &args.gates, &shards[0].1.header.data.options)?;
    claim(&reports.files, args.records.iter().chain(&args.gates.read_paths()))?;
    let record = merge(shards, &args.gates)?;
    reports.write_run(&record, Vec::new())?;
    console::print_beside(&reports.files, |out| report::run::write(out, &record))?;
    Ok(Verdict::of(record.passed()))
}
