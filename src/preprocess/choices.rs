//! The named choices of preprocessing.

use boardcheck_settings::named_choice;

named_choice! {
    /// A named mapping from pixels or samples to input values.
    pub enum Normalize {
        None,
        Unit,
        Signed,
        Imagenet,
        /// Each case less its own mean, and divided by its own deviation.
        PerCase,
        /// Clips in the units of 16-bit samples.
        Pcm,
    }
}

named_choice! {
    /// The order of an image tensor's axes.
    pub enum Layout {
        Nhwc,
        Nchw,
    }
}

named_choice! {
    /// How an image is resized before its centre is cut out, and where that lies if the margin is odd.
    #[derive(Default)]
    pub enum CropMode {
        /// Keeps the proportions, and rounds a half to the even side, as torchvision does.
        #[default]
        Shorter,
        /// Rounds down, as transformers does.
        ShorterFloor,
        /// Stretches both sides.
        Squash,
        SquashFloor,
    }
}

impl CropMode {
    pub fn squashes(self) -> bool {
        matches!(self, Self::Squash | Self::SquashFloor)
    }

    pub fn floors(self) -> bool {
        matches!(self, Self::ShorterFloor | Self::SquashFloor)
    }
}

impl Normalize {
    /// Those that give each pixel value one meaning in all images.
    pub const OF_PIXELS: [Self; 4] = [Self::None, Self::Unit, Self::Signed, Self::Imagenet];

    /// The mean and the deviation in pixel units: one for all channels, or red, green and blue.
    pub fn mean_and_deviation(self) -> (&'static [f32], &'static [f32]) {
        match self {
            Self::None | Self::PerCase => (&[0.0], &[1.0]),
            Self::Unit => (&[0.0], &[255.0]),
            Self::Signed => (&[127.5], &[127.5]),
            Self::Imagenet => (&[123.675, 116.28, 103.53], &[58.395, 57.12, 57.375]),
            Self::Pcm => (&[0.0], &[1.0 / 32768.0]),
        }
    }
}

named_choice! {
    /// What the numbers of a table or an array stand for.
    pub enum ValueKind {
        Real,
        /// The integers of a quantized input.
        Quantized,
        /// Bytes that were cast between uint8 and int8 without the shift by 128.
        Unshifted,
    }
}
