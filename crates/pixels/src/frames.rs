//! Decodes frames as cameras give them, to the pixels that OpenCV's `cvtColor` gives.

use boardcheck_settings::named_choice;

use crate::Picture;

named_choice! {
    /// The levels that a YUV frame uses.
    #[derive(Default)]
    pub enum YuvRange {
        /// Luma from 16 to 235, as in video.
        #[default]
        Limited,
        /// From 0 to 255, as in JPEG.
        Full,
    }
}

/// How a frame stores its pixels, in rows without padding.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum FrameFormat {
    Rgb565 {
        high_byte_first: bool,
    },
    /// A plane of luma, then a pair of chroma bytes for each 2x2 pixels.
    SemiPlanar {
        v_first: bool,
    },
    /// Two pixels in four bytes.
    Yuyv,
}

impl FrameFormat {
    /// The bytes of a frame, unless the format has none of this size.
    pub fn bytes(self, width: usize, height: usize) -> Option<usize> {
        let area = width * height;
        match self {
            Self::Rgb565 { .. } => Some(2 * area),
            Self::Yuyv => width.is_multiple_of(2).then_some(2 * area),
            Self::SemiPlanar { .. } => (width | height).is_multiple_of(2).then_some(area / 2 * 3),
        }
    }

    /// `frame` has as many bytes as [`Self::bytes`] says.
    pub fn decode(self, frame: &[u8], width: usize, height: usize, range: YuvRange) -> Picture {
        let mut colours = Vec::with_capacity(width * height);
        match self {
            Self::Rgb565 { high_byte_first } => {
                colours.extend(frame.as_chunks().0.iter().map(|&[first, second]| {
                    let [high, low] =
                        if high_byte_first { [first, second] } else { [second, first] };
                    [high & 0xf8, high << 5 | low >> 5 << 2, low << 3]
                }));
            }
            Self::Yuyv => {
                for &[left, u, right, v] in frame.as_chunks().0 {
                    colours.extend([left, right].map(|luma| range.to_rgb(luma, u, v)));
                }
            }
            Self::SemiPlanar { v_first } => {
                let (lumas, chromas) = frame.split_at(width * height);
                for (row, lumas) in lumas.chunks_exact(width).enumerate() {
                    let chromas = chromas[row / 2 * width..].as_chunks().0;
                    for (pair, &[first, second]) in lumas.as_chunks::<2>().0.iter().zip(chromas) {
                        let (u, v) = if v_first { (second, first) } else { (first, second) };
                        colours.extend(pair.map(|luma| range.to_rgb(luma, u, v)));
                    }
                }
            }
        }
        Picture { width, height, channels: 3, pixels: colours.into_flattened() }
    }
}

impl YuvRange {
    /// BT.601 in the fixed point of OpenCV's `YUV2RGB_NV12`, or of its `YCrCb2RGB`.
    #[inline]
    fn to_rgb(self, luma: u8, u: u8, v: u8) -> [u8; 3] {
        let (luma, u, v) = (i32::from(luma), i32::from(u) - 128, i32::from(v) - 128);
        let (bits, luma, [v_red, u_green, v_green, u_blue]) = match self {
            Self::Limited => {
                (20, (luma - 16).max(0) * 1_220_542, [1_673_527, 409_993, 852_492, 2_116_026])
            }
            Self::Full => (14, luma << 14, [22_987, 5_636, 11_698, 29_049]),
        };
        let chroma = [v_red * v, -u_green * u - v_green * v, u_blue * u];
        chroma.map(|part| ((luma + part + (1 << (bits - 1))) >> bits).clamp(0, 255) as u8)
    }
}
