//! Decodes, turns and resizes images, with the very results of the libraries that train models.

mod arrange;
mod decode;
mod frames;
mod mix;
pub mod resize;
mod tiff_colours;
mod transform;

pub use self::arrange::{Arrangement, interleaved};
pub use self::decode::{Alpha, Decoding, decode, ensure_size, uses_high_bits};
pub use self::frames::{FrameFormat, YuvRange};
pub use self::mix::Mix;
pub use self::resize::Resampler;
pub use self::transform::{Orientation, oriented, to_grey};

/// Bounds on what an image may ask for. `docs/limits.md` states them for users.
pub mod limits {
    /// Pixels of one image.
    pub const IMAGE_PIXELS: u64 = 128 << 20;
    /// Bytes of one image, as a file and unpacked.
    pub const IMAGE_FILE_BYTES: u64 = 512 << 20;
}

/// An upright image of 8-bit pixels, row by row.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Picture {
    pub width: usize,
    pub height: usize,
    /// 1 for grey, 3 for interleaved RGB.
    pub channels: usize,
    pub pixels: Vec<u8>,
}
