//! Small pictures of cases for a page, from the data that a record names.

use std::io::Cursor;

use base64::prelude::{BASE64_STANDARD, Engine};
use image::ImageFormat;

use super::album::{Album, image_of};
use crate::options::PictureOptions;
use crate::record::{Case, DataFacts};
use crate::report::html::Thumbnails;
use crate::sample::Sample;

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
    Some(cases.iter().map(|case| thumbnail(album.sample(case)?)).collect())
}

fn thumbnail(sample: Sample) -> Option<String> {
    let Sample::Image(picture) = sample else { return None };
    let mut image = image_of(picture)?;
    let side = image.width().max(image.height());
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
