//! Small pictures of cases for a page, from the data that a record names.

use base64::prelude::{BASE64_STANDARD, Engine};
use image::codecs::jpeg::JpegEncoder;
use image::codecs::png::PngEncoder;

use super::case_finder::{CaseFinder, image_of};
use crate::record::{Case, DataFacts};
use crate::report::html::Thumbnails;
use crate::sample::Sample;
use crate::spec::PictureOptions;

/// The longer side of a thumbnail.
const SIDE: u32 = 128;
/// Up to this side an image keeps every pixel.
const LOSSLESS_SIDE: u32 = 48;

/// Where a page gets its pictures.
pub fn pictures(options: &PictureOptions) -> Thumbnails {
    if options.no_pictures { |_, _| Some(Vec::new()) } else { thumbnails }
}

/// Each case's picture as a `data:` URL, or `None` if the data cannot be opened at all.
fn thumbnails(data: &DataFacts, cases: &[&Case]) -> Option<Vec<Option<String>>> {
    let case_finder = CaseFinder::open(&data.options)?;
    Some(cases.iter().map(|case| thumbnail(case_finder.sample(case)?)).collect())
}

fn thumbnail(sample: Sample) -> Option<String> {
    let Sample::Image(picture) = sample else { return None };
    let mut image = image_of(picture)?;
    let side = image.width().max(image.height());
    if side > SIDE {
        image = image.thumbnail(SIDE, SIDE);
    }
    let mut file = Vec::new();
    // Naming the encoders keeps all others out of the program.
    let (format, written) = match side <= LOSSLESS_SIDE {
        true => ("png", image.write_with_encoder(PngEncoder::new(&mut file))),
        false => ("jpeg", image.write_with_encoder(JpegEncoder::new(&mut file))),
    };
    written.ok()?;
    Some(format!("data:image/{format};base64,{}", BASE64_STANDARD.encode(file)))
}
