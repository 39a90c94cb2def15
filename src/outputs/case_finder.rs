//! Finds a record's cases again in the data that it names.

use std::cell::OnceCell;
use std::collections::HashMap;
use std::path::{Path, PathBuf};

use image::{DynamicImage, GrayImage, RgbImage};
use itertools::Itertools;
use unicode_normalization::UnicodeNormalization;

use crate::dataset::{DataOptions, Dataset};
use crate::record::{Case, Hash};
use crate::sample::{Picture, Sample};

/// The data set as it is today.
pub struct CaseFinder {
    dataset: Dataset,
    ids: OnceCell<HashMap<String, usize>>,
    /// By the last part of their paths.
    files: OnceCell<HashMap<String, Vec<PathBuf>>>,
}

impl CaseFinder {
    pub fn open(options: &DataOptions) -> Option<Self> {
        // A page has `~` for the home folder.
        let options = &mut options.clone();
        crate::paths::restore(options, "".as_ref());
        // The images may outlive their lists.
        let images_alone = DataOptions { labels: None, exclude_list: None, ..options.clone() };
        let dataset = Dataset::open(options).or_else(|_| Dataset::open(&images_alone)).ok()?;
        Some(Self { dataset, ids: OnceCell::new(), files: OnceCell::new() })
    }

    /// The case's content, if it still has the bytes that the run saw.
    pub fn sample(&self, case: &Case) -> Option<Sample> {
        let Self { dataset, ids, .. } = self;
        let sample = |id| dataset.sample(id).ok().filter(|(_, hash)| *hash == case.source_hash.0);
        let by_name = || (0..dataset.len()).map(|id| (dataset.name(id), id)).collect();
        // Files that were added or removed shift the ids, and names depend on where a list lies.
        let in_place = Some(case.id).filter(|&id| id < dataset.len()).and_then(sample);
        Some(in_place.or_else(|| sample(*ids.get_or_init(by_name).get(&case.name)?))?.0)
    }

    /// The bytes of the case's own file, if it has one and they are those that the run saw.
    pub fn file(&self, case: &Case) -> Option<Vec<u8>> {
        let last_part = |path: &Path| -> String {
            path.file_name().unwrap_or_default().to_string_lossy().nfc().collect()
        };
        let by_name = || self.dataset.files().into_iter().into_group_map_by(|it| last_part(it));
        let paths = self.files.get_or_init(by_name).get(&last_part(case.name.as_ref()))?;
        paths.iter().find_map(|path| content_of(case, path))
    }
}

/// The file at `path`, if it is what the run saw as `case`.
pub fn content_of(case: &Case, path: &Path) -> Option<Vec<u8>> {
    std::fs::read(path).ok().filter(|bytes| Hash::of(bytes) == case.source_hash)
}

pub fn image_of(Picture { width, height, channels, pixels }: Picture) -> Option<DynamicImage> {
    let (width, height) = (u32::try_from(width).ok()?, u32::try_from(height).ok()?);
    Some(match channels {
        1 => GrayImage::from_raw(width, height, pixels)?.into(),
        _ => RgbImage::from_raw(width, height, pixels)?.into(),
    })
}
