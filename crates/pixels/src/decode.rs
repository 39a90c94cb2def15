//! Decodes an image file to the 8-bit pixels that Pillow gives.

use boardcheck_settings::named_choice;
use std::io::Cursor;
use std::sync::{Mutex, MutexGuard, PoisonError};

use anyhow::{Context, Result, anyhow, bail, ensure};
use boardcheck_settings::{ALPHA, BIT_DEPTH};
use image::metadata::Orientation;
use image::{DynamicImage, GrayImage, ImageDecoder, ImageFormat, ImageReader, RgbImage};
use itertools::Itertools;
use zune_core::bytestream::ZCursor;
use zune_core::colorspace::ColorSpace;
use zune_core::options::DecoderOptions;

use crate::{Picture, limits, tiff_colours};

/// Cameras and scanners store up to so many bits in the low end of a 16-bit sample.
const MAX_SENSOR_BITS: u32 = 14;
const DAMAGED: &str = "the image is damaged or cut off";

named_choice! {
    /// What becomes of an image's alpha channel.
    pub enum Alpha {
        Drop,
        /// It is the image, in grey.
        Mask,
        /// It blends the image with a background.
        White,
        Black,
    }
}

/// The choices that an image file leaves open.
#[derive(Clone, Copy, Debug, Default)]
pub struct Decoding {
    pub ignore_exif: bool,
    pub alpha: Option<Alpha>,
    /// The bits in use of a 16-bit sample.
    pub bit_depth: Option<u8>,
}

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
pub fn decode(bytes: &[u8], options: Decoding) -> Result<Picture> {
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
    if !options.ignore_exif {
        image.apply_orientation(orientation);
    }
    let (width, height, colour) = (image.width() as usize, image.height() as usize, image.color());
    let channels = if colour.has_color() { 3 } else { 1 };
    let stored = usize::from(colour.channel_count());
    let samples = match (image.as_flat_samples_u16(), stored) {
        (Some(wide), _) => narrowed(wide.samples, stored, channels, options.bit_depth)?,
        (None, 1) => image.into_luma8().into_raw(),
        (None, 2) => image.into_luma_alpha8().into_raw(),
        (None, 3) => image.into_rgb8().into_raw(),
        (None, _) => image.into_rgba8().into_raw(),
    };
    let picture = Picture { width, height, channels: stored, pixels: samples };
    if stored == channels { Ok(picture) } else { without_alpha(&picture, options.alpha) }
}

/// Whether `bytes` are an image whose 16-bit samples reach past a sensor's bits.
pub fn uses_high_bits(bytes: &[u8], options: Decoding) -> bool {
    let fits = |bits| decode(bytes, Decoding { bit_depth: Some(bits), ..options }).is_ok();
    !fits(MAX_SENSOR_BITS as u8) && fits(16)
}

/// The highest 8 of the bits in use, of pixels with `stored` samples, the colours first.
fn narrowed(samples: &[u16], stored: usize, colours: usize, depth: Option<u8>) -> Result<Vec<u8>> {
    let colour_samples = samples.chunks_exact(stored).flat_map(|pixel| &pixel[..colours]);
    let brightest = colour_samples.copied().max().unwrap_or(0);
    let used = u16::BITS - brightest.leading_zeros();
    ensure!(
        depth.is_some() || !(1..=MAX_SENSOR_BITS).contains(&used),
        "its samples have 16 bits, but the largest is {brightest}, so it would decode as nearly \
         black: give the bits in use with {BIT_DEPTH}, such as {}, or 16 if it is dark",
        used.next_multiple_of(2).max(8)
    );
    let depth = u32::from(depth.unwrap_or(16));
    ensure!(used <= depth, "it has a sample of {brightest}, which is past {BIT_DEPTH} {depth}");
    let shifts =
        (0..stored).map(|channel| if channel < colours { depth.saturating_sub(8) } else { 8 });
    Ok(samples.iter().zip(shifts.cycle()).map(|(sample, shift)| (sample >> shift) as u8).collect())
}

/// `picture`, whose last channel is alpha, without that.
fn without_alpha(picture: &Picture, alpha: Option<Alpha>) -> Result<Picture> {
    let colours = picture.channels - 1;
    let pixels = || {
        picture
            .pixels
            .chunks_exact(picture.channels)
            .map(|pixel| (&pixel[..colours], pixel[colours]))
    };
    ensure!(
        alpha.is_some()
            || !pixels().map(|(colour, _)| colour).all_equal()
            || pixels().map(|(_, alpha)| alpha).all_equal(),
        "it has one colour, and all its content is in the alpha channel: choose {ALPHA} mask to use \
         that as a grey image, {ALPHA} white or black for a background, or {ALPHA} drop"
    );
    let over = |background: u32| {
        let blend = move |(colour, alpha): (&'_ [u8], u8)| {
            let alpha = u32::from(alpha);
            let mix = |&sample: &u8| {
                ((u32::from(sample) * alpha + background * (255 - alpha) + 127) / 255) as u8
            };
            colour.iter().map(mix).collect_vec()
        };
        pixels().flat_map(blend).collect()
    };
    let (channels, pixels) = match alpha.unwrap_or(Alpha::Drop) {
        Alpha::Drop => (colours, pixels().flat_map(|(colour, _)| colour).copied().collect()),
        Alpha::Mask => (1, pixels().map(|(_, alpha)| alpha).collect()),
        Alpha::White => (colours, over(255)),
        Alpha::Black => (colours, over(0)),
    };
    Ok(Picture { channels, pixels, ..*picture })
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
