//! What lets the parts of one run, resumed or sharded, know each other.

use std::path::{Path, PathBuf};

use anyhow::Result;

use crate::dataset::Dataset;
use crate::interrupt;
use crate::record::{Hash, Selection};
use crate::resolve::Plan;
use crate::spec::RunSpec;

/// Beside the run's first output, or else in the user's cache under a name for what it runs.
pub fn journal_path(output: Option<&Path>, job: &RunSpec) -> PathBuf {
    if let Some(output) = output {
        return output.with_added_extension("unfinished");
    }
    let cache = dirs::cache_dir().unwrap_or_default();
    let [model, data] =
        [&job.model.path, &job.data.path].map(|path| std::path::absolute(path).ok());
    let name = Hash::of(format!("{:?}", (model, data, job.cases.shard)).as_bytes());
    cache.join("boardcheck").join(format!("{name}.unfinished"))
}

/// Over the bytes of every case that the job and its fellow shards run. It is made here, because a
/// board gets only its own shard's files.
///
/// `None` for data in one file, which the record's other hash covers whole, and for data that
/// cannot be opened, which is the run's to report.
pub fn chosen_hash(plan: &Plan) -> Result<Option<Hash>> {
    let job = &plan.spec;
    if !job.data.path.is_dir() {
        return Ok(None);
    }
    let all_shards = Selection { shard: None, ..plan.selection() };
    let Ok(dataset) = Dataset::open(&job.data) else { return Ok(None) };
    let Ok(mut ids) = all_shards.ids_in(&dataset) else { return Ok(None) };
    // A run that wraps meets each case again.
    ids.truncate(dataset.len());
    let hash = |id| interrupt::check_requested().map(|()| dataset.source_hash(id).unwrap_or(0));
    let hashes: Vec<u64> = ids.into_iter().map(hash).collect::<Result<_>>()?;
    Ok(Some(Hash::of_numbers(hashes)))
}
