//! What the feature extractor of a Hugging Face model states about its waveforms.

use std::path::{Path, PathBuf};

use anyhow::{Result, ensure};
use boardcheck_settings::{NORMALIZE, SAMPLE_RATE};
use serde_json::Value;

use crate::preprocess::{MODEL_CONFIG, Normalization, Normalize};

#[derive(Clone, Debug)]
pub struct StatedSound {
    pub(super) file: PathBuf,
    pub rate: u64,
    /// Whether each clip gets a mean of 0 and a deviation of 1.
    normalizes: bool,
}

impl StatedSound {
    pub fn of(file: &Path, json: &Value) -> Option<Self> {
        let is_wav2vec2 = json["feature_extractor_type"].as_str()?.starts_with("Wav2Vec2");
        let normalizes = json["do_normalize"].as_bool().unwrap_or(is_wav2vec2);
        Some(Self { file: file.into(), rate: json["sampling_rate"].as_u64()?, normalizes })
    }

    pub fn normalization(&self) -> Normalization {
        if self.normalizes { Normalize::PerCase } else { Normalize::None }.into()
    }

    /// Stops a job on clips that leaves these steps to the defaults. `rate` is the one that a flag
    /// or the model gives.
    pub fn require_flags(&self, rate: Option<u32>, has_normalization: bool) -> Result<()> {
        let flags = [
            rate.is_none().then(|| format!("{SAMPLE_RATE} {}", self.rate)),
            (self.normalizes && !has_normalization).then(|| format!("{NORMALIZE} per-case")),
        ];
        let flags = Vec::from_iter(flags.into_iter().flatten());
        ensure!(
            flags.is_empty(),
            "{} states how clips are prepared: give {} to follow it, or {MODEL_CONFIG} none",
            self.file.display(),
            flags.join(" and ")
        );
        Ok(())
    }
}
