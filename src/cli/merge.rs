//! The `merge` command.

use std::path::PathBuf;

use anyhow::Result;
use itertools::Itertools;

use super::{Verdict, console};
use crate::files::{Staged, claim};
use crate::gates::RunGates;
use crate::options::RecordOptions;
use crate::outputs::RecordFiles;
use crate::record::Record;
use crate::report::terminal;
use crate::run;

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
    let files = RecordFiles::check(&args.outputs, &args.gates)?;
    claim(files.all(), &args.records)?;
    let shards = args.records.iter().map(|path| Record::read(path).map(|shard| (&**path, shard)));
    let record = run::merge(shards.try_collect()?, &args.gates)?;
    files.stage(&record)?.into_iter().try_for_each(Staged::commit)?;
    console::print_beside(files.all(), |out| terminal::write(out, &record))?;
    Ok(Verdict::of(record.passed()))
}
