//! Reads the text files that users save.

use std::path::Path;

use anyhow::{Context, Result, ensure};

use crate::limits;

/// The file's text: UTF-8, or UTF-16 behind a byte order mark.
pub fn read(path: &Path) -> Result<String> {
    let cannot_read = || format!("cannot read {}", path.display());
    ensure!(
        std::fs::metadata(path).with_context(cannot_read)?.len() <= limits::TEXT_BYTES,
        "{} is larger than the limit of {} MiB for a text file",
        path.display(),
        limits::TEXT_BYTES >> 20
    );
    let bytes = std::fs::read(path).with_context(cannot_read)?;
    let (text, _, malformed) = encoding_rs::UTF_8.decode(&bytes);
    ensure!(!malformed, "{} is not UTF-8 or UTF-16 text: save it as UTF-8", path.display());
    Ok(text.into_owned())
}
