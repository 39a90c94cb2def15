//! Finds a record's cases again in the data that it names.

use std::cell::OnceCell;
use std::collections::HashMap;

use image::{DynamicImage, GrayImage, RgbImage};

use crate::dataset::{DataOptions, Dataset};
use crate::record::Case;
use crate::sample::{Picture, Sample};

/// The data set as it is today.
pub struct CaseFinder {
    dataset: Dataset,
    ids: OnceCell<HashMap<String, usize>>,
}

impl CaseFinder {
    pub fn open(options: &DataOptions) -> Option<Self> {
        // A page has `~` for the home folder.
        let options = &mut options.clone();
        crate::paths::restore(options, "".as_ref());
        // The images may outlive their lists.
        let images_alone = DataOptions { labels: None, exclude_list: None, ..options.clone() };
        let dataset = Dataset::open(options).or_else(|_| Dataset::open(&images_alone)).ok()?;
        Some(Self { dataset, ids: OnceCell::new() })
    }

    /// The case's content, if it still has the bytes that the run saw.
    pub fn sample(&self, case: &Case) -> Option<Sample> {
        let Self { dataset, ids } = self;
        // Files that were added or removed shift the ids.
        let id = if case.id < dataset.len() && dataset.name(case.id) == case.name {
            case.id
        } else {
            let by_name = || (0..dataset.len()).map(|id| (dataset.name(id), id)).collect();
            *ids.get_or_init(by_name).get(&case.name)?
        };
        let (sample, hash) = dataset.sample(id).ok()?;
        (hash == case.source_hash.0).then_some(sample)
    }
}

pub fn image_of(Picture { width, height, channels, pixels }: Picture) -> Option<DynamicImage> {
    let (width, height) = (u32::try_from(width).ok()?, u32::try_from(height).ok()?);
    Some(match channels {
        1 => GrayImage::from_raw(width, height, pixels)?.into(),
        _ => RgbImage::from_raw(width, height, pixels)?.into(),
    })
}
