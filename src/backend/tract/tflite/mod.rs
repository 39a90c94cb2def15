//! Imports TFLite models.

use anyhow::Result;

use super::imported::Imported;
use crate::backend::{Description, LoadOptions, ModelFile};

pub fn import(_file: &ModelFile, _options: &LoadOptions) -> Result<Imported> {
    todo!()
}

pub fn describe(_file: &ModelFile) -> Result<Description> {
    todo!()
}

pub fn metadata(_file: &ModelFile) -> Result<crate::backend::Metadata> {
    todo!()
}
