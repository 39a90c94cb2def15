//! Decodes an image file to the 8-bit pixels that Pillow gives.

use std::io::Cursor;
use std::sync::{Mutex, MutexGuard, PoisonError};

use anyhow::{Context, Result, anyhow, bail, ensure};
use image::metadata::Orientation;
use image::{DynamicImage, GrayImage, ImageDecoder, ImageFormat, ImageReader, RgbImage};
use zune_core::bytestream::ZCursor;
use zune_core::colorspace::ColorSpace;
use zune_core::options::DecoderOptions;

use super::tiff_colours;
use crate::limits;
use crate::sample::Picture;

const DAMAGED: &str = "the image is damaged or cut off";

/// Decoding takes several times a picture's size, so the jobs take turns with the largest.
#[derive(Default)]
pub struct Turn(Option<MutexGuard<'static, ()>>);

impl Turn {
    /// Checks the size, and for a large image waits until no other is being decoded.
    pub fn admit(&mut self, width: usize, height: usize) -> Result<()> {
        static LARGE_IMAGE: Mutex<()> = Mutex::new(());
        ensure_size(width, height)?;
        if self.0.is_none() && (width * height) as u64 > limits::IMAGE_PIXELS / 4 {
            self.0 = Some(LARGE_IMAGE.lock().unwrap_or_else(PoisonError::into_inner));
        }
        Ok(())
    }
}

/// The picture in `bytes`, whose content tells the format.
pub fn decode(bytes: &[u8], ignore_exif: bool) -> Result<Picture> {
    let turn = &mut Turn::default();
    let (mut image, orientation) = match image::guess_format(bytes) {
        Ok(ImageFormat::Jpeg) => decode_jpeg(bytes, turn)?,
        Ok(ImageFormat::Tiff) => match tiff_colours::decode(bytes, turn).context(DAMAGED)? {
            Some(decoded) => decoded,
            None => decode_other(bytes, ImageFormat::Tiff, turn)?,
        },
        Ok(format) if format.reading_enabled() => decode_other(bytes, format, turn)?,
        _ if bytes.is_empty() => bail!("the file is empty"),
        _ if bytes.starts_with(b"version https://git-lfs") => {
            bail!("it is a Git LFS pointer: fetch the image with `git lfs pull`")
        }
        _ => bail!("it is not a JPEG, PNG, BMP, PPM, TIFF, WebP or GIF image"),
    };
    if !ignore_exif {
        image.apply_orientation(orientation);
    }
    let (width, height) = (image.width() as usize, image.height() as usize);
    let channels = if image.color().has_color() { 3 } else { 1 };
    let stored_channels = usize::from(image.color().channel_count());
    // Alpha is dropped, not blended. Of 16 bits the high byte stays.
    let pixels = match (image.as_flat_samples_u16(), channels) {
        (Some(wide), _) => (wide.samples.chunks_exact(stored_channels))
            .flat_map(|pixel| pixel[..channels].iter().map(|sample| (sample >> 8) as u8))
            .collect(),
        (None, 1) => image.into_luma8().into_raw(),
        (None, _) => image.into_rgb8().into_raw(),
    };
    Ok(Picture { width, height, channels, pixels })
}

pub fn ensure_size(width: usize, height: usize) -> Result<()> {
    ensure!(
        (1..=limits::IMAGE_PIXELS).contains(&(width as u64 * height as u64)),
        "an image of {width}x{height} is outside the limit of 1 to {} pixels",
        limits::IMAGE_PIXELS
    );
    Ok(())
}

fn decode_other(
    bytes: &[u8],
    format: ImageFormat,
    turn: &mut Turn,
) -> Result<(DynamicImage, Orientation)> {
    let explain = |error| match error {
        image::ImageError::Unsupported(error) => anyhow!("{error}: convert the image to PNG"),
        image::ImageError::Limits(error) => anyhow!("the image is too large: {error}"),
        error => anyhow!("{DAMAGED}: {error}"),
    };
    let mut decoder =
        ImageReader::with_format(Cursor::new(bytes), format).into_decoder().map_err(explain)?;
    let (width, height) = decoder.dimensions();
    turn.admit(width as usize, height as usize)?;
    ensure!(
        decoder.total_bytes() <= limits::IMAGE_FILE_BYTES,
        "an image of {width}x{height} with so many bits a pixel unpacks to more than the limit of \
         {} MiB: save it with 8 bits a channel",
        limits::IMAGE_FILE_BYTES >> 20
    );
    let orientation = decoder.orientation().map_err(explain)?;
    Ok((DynamicImage::from_decoder(decoder).map_err(explain)?, orientation))
}

/// The `image` crate fills what a JPEG lacks with grey, so its decoder is called directly.
fn decode_jpeg(bytes: &[u8], turn: &mut Turn) -> Result<(DynamicImage, Orientation)> {
    let options = DecoderOptions::default().set_max_width(usize::MAX).set_max_height(usize::MAX);
    // Cameras leave harmless junk between headers. Only the pixel data must be flawless.
    let mut decoder = zune_jpeg::JpegDecoder::new_with_options(
        ZCursor::new(bytes),
        options.set_strict_mode(false),
    );
    decoder.decode_headers().context(DAMAGED)?;
    let (width, height) = decoder.output_dimensions().context(DAMAGED)?;
    turn.admit(width, height)?;
    let grey = decoder.input_colorspace() == Some(ColorSpace::Luma);
    let colours = if grey { ColorSpace::Luma } else { ColorSpace::RGB };
    decoder.set_options(options.set_strict_mode(true).jpeg_set_out_colorspace(colours));
    let pixels = decoder.decode().context(DAMAGED)?;
    let image = if grey {
        GrayImage::from_raw(width as u32, height as u32, pixels).map(DynamicImage::from)
    } else {
        RgbImage::from_raw(width as u32, height as u32, pixels).map(DynamicImage::from)
    };
    let orientation = decoder.exif().and_then(|exif| Orientation::from_exif_chunk(exif));
    Ok((image.context(DAMAGED)?, orientation.unwrap_or(Orientation::NoTransforms)))
}
