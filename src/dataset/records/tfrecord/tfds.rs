//! What TensorFlow Datasets keeps beside its shards: class names, and the shapes of tensors.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use serde_json::Value;

use crate::dataset::label::BY_PYTHON;
use crate::dataset::records::Within;
use crate::dataset::records::cells::{Column, Kind};
use crate::text::{self, excerpt};

/// Completes the `columns` from the files in `folder`, and gives those files.
pub fn describe(columns: &mut [Column], folder: &Path) -> Result<Vec<PathBuf>> {
    let (path, mut files, mut features) = (folder.join("features.json"), Vec::new(), Value::Null);
    if path.is_file() {
        features =
            serde_json::from_str(&text::read(&path)?).with_context(|| Within::file(&path))?;
        files.push(path);
    }
    for column in columns {
        // A slash in a key may be its own, or part the levels of a dictionary.
        let feature = member(&features, &column.name)
            .or_else(|| column.name.split('/').try_fold(&features, member));
        let feature = feature.unwrap_or(&Value::Null);
        ensure!(
            feature["image"]["dtype"] != "float32" && feature["tensor"]["encoding"] != "zlib",
            "only TensorFlow Datasets can unpack {}, as features.json describes it: {BY_PYTHON}",
            excerpt(&column.name)
        );
        column.shape = feature["tensor"]["shape"]["dimensions"]
            .as_array()
            .and_then(|axes| axes.iter().map(|axis| axis.as_str()?.parse().ok()).collect());
        let mut lists =
            ["-", "."].iter().map(|it| folder.join(column.name.replace('/', it) + ".labels.txt"));
        if let (Kind::Number(_), Some(path)) = (column.kind, lists.find(|path| path.is_file())) {
            column.classes =
                Some(text::lines(&text::read(&path)?).map(|(_, name)| name.into()).collect());
            files.push(path);
        }
    }
    Ok(files)
}

fn member<'a>(dictionary: &'a Value, key: &str) -> Option<&'a Value> {
    dictionary["featuresDict"]["features"].get(key)
}
