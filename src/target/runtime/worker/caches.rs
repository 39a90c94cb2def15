//! Keeps what an accelerator has compiled for one model from every other model.
//!
//! Several delegates take whatever lies at their cache's path as the model, and overwrite it.

use std::collections::BTreeMap;
use std::sync::Mutex;

use anyhow::{Result, bail};
use itertools::Itertools;
use xxhash_rust::xxh3::xxh3_128;

use crate::model::ModelFile;
use crate::target::runtime::{LoadOptions, RuntimeOptions};
use crate::target::shared::lock;

/// Parts of the keys of options and variables that ask for a cache, in lower case.
const CACHES: [&str; 5] = ["cache", "serializ", "model_token", "ep.context_", "optimized_model"];
/// A runtime cannot do without these.
const ARTIFACTS: &str = "artifact";

type KeyValue = (String, String);

/// For the settings that name a cache, the hash of the model that had them first.
static OWNERS: Mutex<BTreeMap<Vec<KeyValue>, u128>> = Mutex::new(BTreeMap::new());

fn is_tied((key, _): &KeyValue) -> bool {
    let key = key.to_lowercase();
    // This one is where programs keep all kinds of things.
    key != "xdg_cache_home" && CACHES.iter().chain([&ARTIFACTS]).any(|part| key.contains(part))
}

impl RuntimeOptions {
    /// Without the options and variables that belong to one model.
    pub fn without_caches(&self) -> Self {
        let untied = |all: &[KeyValue]| all.iter().filter(|it| !is_tied(it)).cloned().collect();
        Self {
            compute_options: untied(&self.compute_options),
            env: untied(&self.env),
            ..self.clone()
        }
    }
}

/// The options that `file` may be given, and a note if that is not all. A model that `is_made_here`,
/// as a piece is, owns no cache.
pub fn own_to(
    file: &ModelFile,
    is_made_here: bool,
    options: &LoadOptions,
) -> Result<(LoadOptions, Option<String>)> {
    let all = options.runtime.compute_options.iter().chain(&options.runtime.env);
    let tied = all.filter(|setting| is_tied(setting)).cloned().sorted().collect_vec();
    let is_owner = || {
        let (mut owners, hash) = (lock(&OWNERS), xxh3_128(&file.bytes));
        *owners.entry(tied.clone()).or_insert(hash) == hash
    };
    if tied.is_empty() || !is_made_here && is_owner() {
        return Ok((options.clone(), None));
    }
    if let Some((key, _)) = tied.iter().find(|(key, _)| key.to_lowercase().contains(ARTIFACTS)) {
        bail!(
            "'{key}' names what was compiled for one whole model, and this is another model or a \
             part of it: give each model its own, and test it whole with run or compare"
        );
    }
    let keys = tied.iter().map(|(key, _)| key).join(", ");
    let note = format!("a cache belongs to one model, so this one is loaded without {keys}");
    Ok((LoadOptions { runtime: options.runtime.without_caches(), ..options.clone() }, Some(note)))
}
