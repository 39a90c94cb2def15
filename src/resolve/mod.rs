//! What a spec means: the model and the data are opened, and every open choice is made.
//!
//! A [`Plan`] is a spec with what the other side of a comparison lends it. A [`Setup`] is a plan
//! that is resolved on the machine that runs it.

mod choices;
mod classifier;
mod columns;
mod config;
mod counterpart;
mod expected;
mod feed;
mod inherit;
mod neighbours;
mod plan;
mod row_order;
mod score_kind;
mod setup;
mod sides;
mod subject;
mod unquantized;

use std::path::Path;

pub use self::classifier::{Classifier, last_of, load_on_engine};
pub use self::config::Config;
use self::config::Outline;
pub use self::feed::Feed;
pub use self::plan::{Extras, Plan};
pub use self::setup::Setup;
pub use self::sides::{SIDES, Side, is_record, sides};
pub use self::subject::{Subject, storable};
use crate::model::ModelFile;

/// The model's file, for a look ahead of loading. A pipe can be read only once, and a file that
/// cannot be read is left for loading to report.
pub fn preview(path: &Path) -> Option<ModelFile> {
    path.is_file().then(|| ModelFile::read(path))?.ok()
}
