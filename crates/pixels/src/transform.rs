//! Makes a picture grey, and turns it.

use crate::Picture;
use boardcheck_settings::named_choice;

named_choice! {
    /// A turn or a mirroring, as Pillow names them. Turns are anticlockwise.
    pub enum Orientation {
        Transpose,
        FlipLeftRight,
        FlipTopBottom,
        #[serde(rename = "rotate-90")]
        #[strum(serialize = "rotate-90")]
        Rotate90,
        #[serde(rename = "rotate-180")]
        #[strum(serialize = "rotate-180")]
        Rotate180,
        #[serde(rename = "rotate-270")]
        #[strum(serialize = "rotate-270")]
        Rotate270,
        Transverse,
    }
}

impl Orientation {
    /// Whether rows and columns change places.
    pub fn swaps_sides(self) -> bool {
        !matches!(self, Self::FlipLeftRight | Self::FlipTopBottom | Self::Rotate180)
    }

    /// What is wrong with images that need this.
    pub fn fault(self) -> &'static str {
        match self {
            Self::Transpose | Self::Transverse => "transposed, with rows and columns swapped,",
            Self::FlipLeftRight => "flipped left to right",
            Self::FlipTopBottom => "flipped top to bottom",
            Self::Rotate90 | Self::Rotate180 | Self::Rotate270 => "rotated",
        }
    }
}

/// ITU-R 601 luma in 16-bit fixed point, as Pillow's mode "L" has it.
pub fn to_grey(picture: &Picture) -> Picture {
    let luma = |colour: &[u8; 3]| {
        let [red, green, blue] = colour.map(u32::from);
        ((red * 19595 + green * 38470 + blue * 7471 + 0x8000) >> 16) as u8
    };
    let pixels = picture.pixels.as_chunks().0.iter().map(luma).collect();
    Picture { channels: 1, pixels, ..*picture }
}

pub fn oriented(picture: &Picture, orientation: Orientation) -> Picture {
    use Orientation::{FlipLeftRight, FlipTopBottom, Rotate90, Rotate180, Rotate270, Transverse};
    let swaps = orientation.swaps_sides();
    // Where the source is read from.
    let from_right = matches!(orientation, FlipLeftRight | Rotate180 | Rotate90 | Transverse);
    let from_bottom = matches!(orientation, FlipTopBottom | Rotate180 | Rotate270 | Transverse);
    let Picture { width, height, channels, .. } = *picture;
    let (new_width, new_height) = if swaps { (height, width) } else { (width, height) };
    let mut pixels = Vec::with_capacity(picture.pixels.len());
    for (row, column) in itertools::iproduct!(0..new_height, 0..new_width) {
        let (y, x) = if swaps { (column, row) } else { (row, column) };
        let x = if from_right { width - 1 - x } else { x };
        let y = if from_bottom { height - 1 - y } else { y };
        pixels.extend_from_slice(&picture.pixels[(y * width + x) * channels..][..channels]);
    }
    Picture { width: new_width, height: new_height, channels, pixels }
}
