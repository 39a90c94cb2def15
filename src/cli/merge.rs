//! The `merge` command.

use std::path::PathBuf;

use anyhow::Result;
use itertools::Itertools;

use super::flags::GateFlags;
use super::record_files::{RecordFiles, RecordFlags};
use super::{Verdict, console};
use crate::files::{Staged, refuse_overlap};
use crate::record::{self, Gates, Hash, Record};
use crate::report::terminal;
use crate::validation::Validation;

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
    gates: GateFlags,
    #[command(flatten)]
    outputs: RecordFlags,
}

pub(super) fn execute(args: Args) -> Result<Verdict> {
    let gates = args.gates.gates();
    let files = RecordFiles::check(&args.outputs, &gates)?;
    refuse_overlap(files.all(), &args.records)?;
    let shards = args.records.iter().map(|path| Record::read(path).map(|shard| (&**path, shard)));
    let mut record = record::merge(shards.try_collect()?)?;
    add_gates(&mut record, gates)?;
    files.stage(&record)?.into_iter().try_for_each(Staged::commit)?;
    console::print_beside(files.all(), |out| terminal::write(out, &record))?;
    Ok(Verdict::of(record.passed()))
}

/// The shards' own gates stay, unless one of the same kind replaces them.
fn add_gates(record: &mut Record, added: Gates) -> Result<()> {
    added.check_usable(record.has_labels())?;
    let header = &mut record.header;
    header.gates.require_correct |= added.require_correct;
    header.gates.min_accuracy = added.min_accuracy.or(header.gates.min_accuracy);
    if let Some(path) = added.validation_file {
        let validation = Validation::read(&path, header.classes.count)?;
        for case in &mut record.cases {
            case.expected = Some(validation.expected(case.id)?);
        }
        header.validation_hash = Some(Hash::of_numbers(validation.entries()));
        header.gates.validation_file = Some(path);
    }
    Ok(())
}
