//! Raw files that hold an image: plain pixels, or a frame as a camera gives it.

use anyhow::{Context, Result, ensure};
use boardcheck_pixels::{FrameFormat, ensure_size};
use boardcheck_settings::{RAW_TYPE, Setting};

use crate::dataset::{RawType, Request};
use crate::preprocess::image_shape;
use crate::sample::Picture;

pub const FRAME_SIZE: Setting = Setting::named("frame_size");
/// The sizes that camera modules offer, which a message tries on a file that does not fit.
const USUAL_SIZES: [(usize, usize); 13] = [
    (96, 96),
    (128, 128),
    (160, 120),
    (176, 144),
    (240, 240),
    (320, 240),
    (352, 288),
    (640, 480),
    (800, 600),
    (1024, 768),
    (1280, 720),
    (1600, 1200),
    (1920, 1080),
];

impl RawType {
    pub fn frame_format(self) -> Option<FrameFormat> {
        Some(match self {
            Self::Rgb565Le => FrameFormat::Rgb565 { high_byte_first: false },
            Self::Rgb565Be => FrameFormat::Rgb565 { high_byte_first: true },
            Self::Nv12 => FrameFormat::SemiPlanar { v_first: false },
            Self::Nv21 => FrameFormat::SemiPlanar { v_first: true },
            Self::Yuyv => FrameFormat::Yuyv,
            _ => return None,
        })
    }

    pub fn is_yuv(self) -> bool {
        matches!(self, Self::Nv12 | Self::Nv21 | Self::Yuyv)
    }
}

/// `raw_type` is a camera's format, or else the bytes are the pixels themselves.
pub fn decode(bytes: Vec<u8>, raw_type: RawType, request: &Request) -> Result<Picture> {
    let (width, height) = stated_size(request).with_context(|| {
        format!(
            "{RAW_TYPE} {raw_type} needs the image's size, and the model's input does not show it: \
             give {FRAME_SIZE} WIDTHxHEIGHT"
        )
    })?;
    ensure_size(width, height)?;
    let (format, length) = (raw_type.frame_format(), bytes.len());
    let channels = match request.frame_size {
        Some(_) if length == width * height => 1,
        Some(_) => 3,
        None => request.model.features() / (width * height),
    };
    let size = format.map_or(Some(channels * width * height), |it| it.bytes(width, height));
    let size = size.with_context(|| {
        format!("a frame in {raw_type} cannot be {width}x{height}, since its pixels share colours in pairs: give its size with {FRAME_SIZE}")
    })?;
    ensure!(
        length == size,
        "it has {length} bytes, and an image of {width}x{height} takes {size} as {raw_type}: {}",
        advice(length, request).unwrap_or(format!(
            "give the size with {FRAME_SIZE} WIDTHxHEIGHT, and save rows without padding"
        ))
    );
    Ok(match format {
        Some(format) => format.decode(&bytes, width, height, request.yuv_range.unwrap_or_default()),
        None => Picture { width, height, channels, pixels: bytes },
    })
}

/// The flags for a file of so many `bytes`, if those make a frame of the stated size or a usual one.
pub fn advice(bytes: usize, request: &Request) -> Option<String> {
    let stated = stated_size(request);
    stated.into_iter().chain(stated.and(Some(USUAL_SIZES)).into_iter().flatten()).find_map(|size| {
        let (width, height) = size;
        let (each, types) = match width as u64 * height as u64 {
            area if 2 * area == bytes as u64 => ("2", "rgb565-be, rgb565-le or yuyv"),
            area if 3 * area == 2 * bytes as u64 => ("1.5", "nv12 or nv21"),
            _ => return None,
        };
        let sized = format!(" and {FRAME_SIZE} {width}x{height}");
        Some(format!(
            "that is {each} bytes a pixel at {width}x{height}. If it is such a camera frame, give \
             {RAW_TYPE} {types}{}",
            if Some(size) == stated { "" } else { &sized }
        ))
    })
}

fn stated_size(request: &Request) -> Option<(usize, usize)> {
    let of_input = || image_shape(&request.model.inputs.first()?.shape, None);
    request.frame_size.or_else(|| of_input().map(|image| (image.width, image.height)))
}
