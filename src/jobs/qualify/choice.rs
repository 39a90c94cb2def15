//! Chooses the models: by the user's words, and by the formats that the runtime reads.

use anyhow::{Result, bail, ensure};
use itertools::Itertools;

use super::variants::Variant;
use super::{QualifySpec, catalogue, judging};
use crate::jobs::verify::{OPERATORS, unless_own};
use crate::model::Format;
use crate::record::qualification::Precision;

/// A runtime that loads none of these in any type is taken not to read their format.
const PROBES: [&str; 5] = ["CONV_2D", "FULLY_CONNECTED", "Conv", "Gemm", "Add"];

/// The variants of each operator and type that `words` name. No kind, or no type, means all.
pub fn named(words: &[String]) -> Result<Vec<Vec<Variant>>> {
    let (types, kinds): (Vec<Precision>, Vec<&str>) = (words.iter().map(|word| word.trim()))
        .map(|word| word.parse::<Precision>().map_err(|_| word))
        .partition_result();
    let mut groups = catalogue::all();
    for kind in &kinds {
        let mut known = groups.iter().map(|group| group[0].op.kind).dedup();
        ensure!(
            known.clone().any(|known| known.eq_ignore_ascii_case(kind)),
            "'{kind}' in {OPERATORS} is in no built-in model: give a type ({}) or one of {}",
            groups.iter().map(|group| group[0].precision).sorted().dedup().join(", "),
            known.join(", ")
        );
    }
    groups.retain(|group| {
        let Variant { op, precision, .. } = group[0];
        (types.is_empty() || types.contains(&precision))
            && (kinds.is_empty() || kinds.iter().any(|kind| kind.eq_ignore_ascii_case(op.kind)))
    });
    ensure!(
        !groups.is_empty(),
        "no built-in model of {} has the type {}: leave one of them out of {OPERATORS}",
        kinds.join(" or "),
        types.iter().join(" or ")
    );
    Ok(groups)
}

/// Those of `groups` whose format the runtime reads.
pub fn readable(job: &QualifySpec, mut groups: Vec<Vec<Variant>>) -> Result<Vec<Vec<Variant>>> {
    let mut refusals = Vec::new();
    for format in groups.iter().map(|group| group[0].format).dedup().collect_vec() {
        if let Some(refusal) = refusal_of(job, format)? {
            groups.retain(|group| group[0].format != format);
            refusals.push(format!("\n  {}: {refusal:#}", format.title()));
        } else if job.load.runtime.compile.flashes(job.load.compute[0].runtime()) {
            // Firmware reads one format, and may not survive the other.
            groups.retain(|group| group[0].format == format);
            break;
        }
    }
    if groups.is_empty() {
        bail!("the runtime loads none of the plainest built-in models:{}", refusals.concat());
    }
    Ok(groups)
}

/// What the runtime says to the first probe, if it loads none.
fn refusal_of(job: &QualifySpec, format: Format) -> Result<Option<anyhow::Error>> {
    let mut first = None;
    for group in named(&PROBES.map(String::from))?.iter().filter(|one| one[0].format == format) {
        match unless_own(judging::load(job, &group[0].file(job.options.seed)?))? {
            Ok(_) => return Ok(None),
            Err(error) => first = first.or(Some(error)),
        }
    }
    Ok(first)
}
