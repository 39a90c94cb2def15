//! Small pictures of cases for a page, from the data that a record names.

use std::cell::OnceCell;
use std::collections::HashMap;
use std::io::Cursor;

use base64::prelude::{BASE64_STANDARD, Engine};
use image::{DynamicImage, GrayImage, ImageFormat, RgbImage};

use crate::dataset::{DataOptions, Dataset};
use crate::options::PictureOptions;
use crate::record::{Case, DataFacts};
use crate::report::html::Thumbnails;
use crate::sample::{Picture, Sample};

/// The longer side of a thumbnail.
const SIDE: u32 = 128;
/// Up to this side an image keeps every pixel.
const LOSSLESS_SIDE: u32 = 48;

/// Where a page gets its pictures.
pub fn pictures(options: &PictureOptions) -> Thumbnails {
    if options.no_pictures { |_, _| Some(Vec::new()) } else { thumbnails }
}

/// Each case's picture as a `data:` URL, or `None` if the data cannot be opened at all.
pub fn thumbnails(data: &DataFacts, cases: &[&Case]) -> Option<Vec<Option<String>>> {
    let album = Album::open(&data.options)?;
    Some(cases.iter().map(|case| thumbnail(album.picture(case)?)).collect())
}

/// The data set as it is today.
struct Album {
    dataset: Dataset,
    ids: OnceCell<HashMap<String, usize>>,
}

impl Album {
    fn open(options: &DataOptions) -> Option<Self> {
        // The images may outlive their lists.
        let images_alone = DataOptions { labels: None, exclude_list: None, ..options.clone() };
        let dataset = Dataset::open(options).or_else(|_| Dataset::open(&images_alone)).ok()?;
        Some(Self { dataset, ids: OnceCell::new() })
    }

    /// The case's image, if it still has the bytes that the run saw.
    fn picture(&self, case: &Case) -> Option<Picture> {
        let Self { dataset, ids } = self;
        // Files that were added or removed shift the ids.
        let id = if case.id < dataset.len() && dataset.name(case.id) == case.name {
            case.id
        } else {
            let by_name = || (0..dataset.len()).map(|id| (dataset.name(id), id)).collect();
            *ids.get_or_init(by_name).get(&case.name)?
        };
        match dataset.sample(id).ok()? {
            (Sample::Image(picture), hash) if hash == case.source_hash.0 => Some(picture),
            _ => None,
        }
    }
}

fn thumbnail(Picture { width, height, channels, pixels }: Picture) -> Option<String> {
    let (width, height) = (u32::try_from(width).ok()?, u32::try_from(height).ok()?);
    let mut image: DynamicImage = match channels {
        1 => GrayImage::from_raw(width, height, pixels)?.into(),
        _ => RgbImage::from_raw(width, height, pixels)?.into(),
    };
    let side = width.max(height);
    if side > SIDE {
        image = image.thumbnail(SIDE, SIDE);
    }
    let format = if side <= LOSSLESS_SIDE { ImageFormat::Png } else { ImageFormat::Jpeg };
    let mut file = Cursor::new(Vec::new());
    image.write_to(&mut file, format).ok()?;
    Some(format!(
        "data:{};base64,{}",
        format.to_mime_type(),
        BASE64_STANDARD.encode(file.get_ref())
    ))
}
