//! TIFF files with a palette or grey with alpha, which the `image` crate refuses, or in CMYK, which it rounds down.

use std::io::Cursor;

use anyhow::{Context, Result, bail};
use image::metadata::Orientation;
use image::{DynamicImage, GrayImage, RgbImage};
use tiff::ColorType;
use tiff::decoder::{Decoder, DecodingResult};
use tiff::tags::{PhotometricInterpretation, Tag};

use crate::decode::Turn;

/// The image, or `None` if it is of another kind.
pub fn decode(bytes: &[u8], turn: &mut Turn) -> Result<Option<(DynamicImage, Orientation)>> {
    let mut decoder = Decoder::new(Cursor::new(bytes))?;
    let (width, height) = decoder.dimensions()?;
    turn.admit(width as usize, height as usize)?;
    let has_palette = decoder.find_tag_unsigned(Tag::PhotometricInterpretation)?
        == Some(PhotometricInterpretation::RGBPalette.to_u16());
    let interleaved = decoder.find_tag_unsigned(Tag::PlanarConfiguration)? != Some(2_u16);
    let orientation = decoder.find_tag_unsigned(Tag::Orientation)?.and_then(Orientation::from_exif);
    let orientation = orientation.unwrap_or(Orientation::NoTransforms);
    let pixels = if has_palette {
        let palette = decoder.get_tag_u16_vec(Tag::ColorMap)?;
        let directory = decoder.ifd_pointer().context("there is no image")?.0;
        look_up(&marked_as_grey(bytes, directory)?, &palette, width as usize)?
    } else if interleaved && matches!(decoder.colortype(), Ok(ColorType::CMYK(8))) {
        let light = |ink: u8, black: u8| (u32::from(!ink) * u32::from(!black) + 127) / 255;
        let inks = samples(&mut decoder)?;
        let rgb = |&[c, m, y, k]: &[u8; 4]| [c, m, y].map(|ink| light(ink, k) as u8);
        inks.as_chunks().0.iter().flat_map(rgb).collect()
    } else if interleaved
        && matches!(decoder.colortype(), Ok(ColorType::Multiband { bit_depth: 8, num_samples: 2 }))
    {
        let grey = samples(&mut decoder)?.into_iter().step_by(2).collect();
        let image = GrayImage::from_raw(width, height, grey).context("pixels are missing")?;
        return Ok(Some((image.into(), orientation)));
    } else {
        return Ok(None);
    };
    let image = RgbImage::from_raw(width, height, pixels).context("pixels are missing")?;
    Ok(Some((image.into(), orientation)))
}

/// A copy that calls its indices grey levels, because the decoder reads no palette images.
fn marked_as_grey(bytes: &[u8], directory: u64) -> Result<Vec<u8>> {
    // The directory entry for tag 262, one short, of value 3; and the place of that 3.
    let (entry, value): (&[u8], _) = match bytes[0] {
        b'I' => (&[6, 1, 3, 0, 1, 0, 0, 0, 3, 0], 8),
        _ => (&[1, 6, 0, 3, 0, 0, 0, 1, 0, 3], 9),
    };
    let mut copy = bytes.to_vec();
    let mut entries =
        copy.get_mut(directory as usize + 2..).unwrap_or_default().chunks_exact_mut(12);
    let found = entries.find(|candidate| candidate.starts_with(entry));
    found.context("this kind of palette is not supported: convert the image to PNG")?[value] = 1;
    Ok(copy)
}

fn look_up(grey: &[u8], palette: &[u16], width: usize) -> Result<Vec<u8>> {
    let mut decoder = Decoder::new(Cursor::new(grey))?;
    let bits = match decoder.colortype()? {
        ColorType::Gray(bits @ (1 | 2 | 4 | 8)) if palette.len() == 3 << bits => usize::from(bits),
        _ => bail!("the palette does not fit the pixels"),
    };
    let colour = |row: &[u8], x: usize| {
        let index = usize::from((row[x * bits / 8] << (x * bits % 8)) >> (8 - bits));
        [0, 1, 2].map(|channel| (palette[(channel << bits) + index] >> 8) as u8)
    };
    let indices = samples(&mut decoder)?;
    let rows = indices.chunks_exact((width * bits).div_ceil(8));
    Ok(rows.flat_map(|row| (0..width).flat_map(move |x| colour(row, x))).collect())
}

fn samples(decoder: &mut Decoder<Cursor<&[u8]>>) -> Result<Vec<u8>> {
    match decoder.read_image()? {
        DecodingResult::U8(samples) => Ok(samples),
        _ => bail!("the samples are not bytes"),
    }
}
