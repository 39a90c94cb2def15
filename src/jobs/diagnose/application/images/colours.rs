//! What an application may do to an image's colours.

use boardcheck_pixels::Mix;

/// The weights of red and of blue in luma.
const BT_601: [f32; 2] = [0.299, 0.114];
const BT_709: [f32; 2] = [0.2126, 0.0722];
/// The share of 0 to 255 that limited range gives to luma, and to chroma.
const LIMITED: [f32; 2] = [219.0 / 255.0, 224.0 / 255.0];

/// What a wrong reading of video does to the colours.
#[derive(Clone, Copy, Debug, PartialEq, Eq, strum::Display, strum::VariantArray)]
pub enum Conversion {
    #[strum(to_string = "squeezed to limited range, 16 to 235")]
    Limited,
    #[strum(to_string = "16 to 235 is stretched to full range, and the rest is clipped")]
    Stretched,
    #[strum(to_string = "limited-range YUV, 16 to 235, is read as full range")]
    LimitedYuv,
    #[strum(to_string = "full-range YUV is read as limited range, and clipped")]
    StretchedYuv,
    #[strum(to_string = "U and V are swapped, as between NV12 and NV21")]
    SwappedChroma,
    #[strum(to_string = "BT.601 is read as BT.709")]
    ReadAs709,
    #[strum(to_string = "BT.709 is read as BT.601")]
    ReadAs601,
    /// No fault: it is as right as OpenCV's shift.
    #[strum(to_string = "the bits of RGB565 are scaled to reach 255")]
    Widened565,
}

/// What the channels of the input get.
#[derive(Clone, Copy, Debug, PartialEq, Eq, strum::Display)]
pub enum Channels {
    #[strum(to_string = "RGB")]
    Rgb,
    #[strum(to_string = "BGR")]
    Bgr,
    #[strum(to_string = "grey")]
    Luma,
    #[strum(to_string = "grey, with red and blue swapped")]
    LumaOfBgr,
    #[strum(to_string = "grey, with the weights of BT.709")]
    Luma709,
    #[strum(to_string = "grey, as the mean of the channels")]
    Mean,
    #[strum(to_string = "red alone")]
    Red,
    #[strum(to_string = "green alone")]
    Green,
    #[strum(to_string = "blue alone")]
    Blue,
}

impl Conversion {
    pub fn mix(self) -> Mix {
        let [luma, chroma] = LIMITED;
        Mix::of(|colour| {
            let [y, u, v] = to_yuv(colour, BT_601);
            match self {
                Self::Limited => colour.map(|level| 16.0 + level * luma),
                Self::Stretched => colour.map(|level| (level - 16.0) / luma),
                Self::LimitedYuv => to_rgb([16.0 + y * luma, u * chroma, v * chroma], BT_601),
                Self::StretchedYuv => to_rgb([(y - 16.0) / luma, u / chroma, v / chroma], BT_601),
                Self::SwappedChroma => to_rgb([y, v, u], BT_601),
                Self::ReadAs709 => to_rgb([y, u, v], BT_709),
                Self::ReadAs601 => to_rgb(to_yuv(colour, BT_709), BT_601),
                Self::Widened565 => {
                    [0, 1, 2].map(|at| colour[at] * 255.0 / [248.0, 252.0, 248.0][at])
                }
            }
        })
    }
}

impl Channels {
    /// Those for an input of so many channels.
    pub fn all(channels: usize) -> &'static [Self] {
        use Channels::{Bgr, Blue, Green, Luma, Luma709, LumaOfBgr, Mean, Red, Rgb};
        if channels == 3 {
            &[Rgb, Bgr, Luma]
        } else {
            &[Luma, LumaOfBgr, Luma709, Mean, Red, Green, Blue]
        }
    }

    /// Every channel of a grey one is the same.
    pub fn mix(self) -> Mix {
        Mix::of(|colour @ [red, green, blue]| match self {
            Self::Rgb => colour,
            Self::Bgr => [blue, green, red],
            Self::Luma => [luma(colour); 3],
            Self::LumaOfBgr => [luma([blue, green, red]); 3],
            Self::Luma709 => [to_yuv(colour, BT_709)[0]; 3],
            Self::Mean => [(red + green + blue) / 3.0; 3],
            Self::Red => [red; 3],
            Self::Green => [green; 3],
            Self::Blue => [blue; 3],
        })
    }
}

pub fn luma(colour: [f32; 3]) -> f32 {
    to_yuv(colour, BT_601)[0]
}

fn to_yuv([red, green, blue]: [f32; 3], [of_red, of_blue]: [f32; 2]) -> [f32; 3] {
    let y = of_red * red + (1.0 - of_red - of_blue) * green + of_blue * blue;
    [y, (blue - y) / (2.0 - 2.0 * of_blue), (red - y) / (2.0 - 2.0 * of_red)]
}

fn to_rgb([y, u, v]: [f32; 3], [of_red, of_blue]: [f32; 2]) -> [f32; 3] {
    let (red, blue) = (y + v * (2.0 - 2.0 * of_red), y + u * (2.0 - 2.0 * of_blue));
    [red, (y - of_red * red - of_blue * blue) / (1.0 - of_red - of_blue), blue]
}
