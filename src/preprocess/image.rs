//! Turns a picture into one case of an input tensor: colour, resize, crop, normalization, layout.

use std::borrow::Cow;

use anyhow::{Result, ensure};

use super::levels::Levels;
use super::normalization::{Normalization, NormalizationOrigin};
use super::shape::{self, ImageShape};
use super::{ImageSteps, Layout, PreprocessOptions, StatedInput, describe};
use crate::sample::Picture;
use crate::tensor::TensorInfo;
use boardcheck_pixels::resize::{self, Pixels};
use boardcheck_pixels::{oriented, to_grey};

/// Everything that is the same for all pictures of a run.
#[derive(Debug)]
pub struct ImagePlan {
    pub steps: ImageSteps,
    /// What decided the normalization.
    pub origin: NormalizationOrigin,
    /// One for each channel of the input.
    levels: Vec<Levels>,
    element_size: usize,
}

impl ImagePlan {
    pub fn new(
        options: &PreprocessOptions,
        input: &TensorInfo,
        case_shape: &[usize],
        stated: &StatedInput,
        example: &Picture,
        notes: &mut Vec<String>,
    ) -> Result<Self> {
        let name = describe(input);
        let ImageShape { width, height, channels, layout } =
            shape::choose(&name, case_shape, options.layout, example)?;
        ensure!(
            channels == 3 || !options.bgr,
            "--bgr swaps red and blue, but {name} is a grey image: leave the flag out"
        );
        ensure!(
            options.values.is_none(),
            "--values is for tables and arrays, but the data holds images: see --normalize"
        );
        let Normalization { name: normalize, mean, std, origin } =
            Normalization::choose(options, input, stated, channels, notes)?;
        let PreprocessOptions { crop, bgr, orient, .. } = *options;
        let resampler = options.resampler.unwrap_or_default();
        let steps = ImageSteps {
            width,
            height,
            channels,
            layout,
            crop,
            resampler,
            normalize,
            mean,
            std,
            bgr,
            orient,
        };
        let levels: Vec<Levels> = (0..channels)
            .map(|channel| Levels::new(&steps, channel, input))
            .collect::<Result<_>>()?;

        if shape::is_flat(case_shape) && (width, height) != (example.width, example.height) {
            notes.push(format!("{name} is flat, and is read as a {width}x{height} image"));
        }
        if crop.is_some_and(|crop| resize::shorter_side(width, height, crop) < width.max(height)) {
            notes.push(format!(
                "--crop sizes images by the shorter side of the {width}x{height} input, so those \
                 that then do not cover it get black borders"
            ));
        }
        if options.std.as_ref().is_some_and(|std| std.iter().all(|value| value.abs() < 1.0)) {
            notes.push(
                "--mean and --std are in pixel units, 0 to 255: multiply torchvision's values by \
                 255, or use --normalize imagenet"
                    .into(),
            );
        }
        let clipped = |levels: &Levels| (0..=255).filter(|&p| levels.saturates(p as f32)).count();
        if let Some(count @ 1..) = levels.iter().map(clipped).max() {
            notes.push(format!(
                "with {}, {count} of the 256 pixel values fall outside the quantization range of \
                 input '{}' and are clipped",
                steps.normalization(),
                input.name
            ));
        }
        Ok(Self { steps, origin, levels, element_size: input.element_type.size() })
    }

    pub fn prepare(&self, picture: &Picture) -> Result<Vec<u8>> {
        let pixels = self.fit(picture)?;
        Ok(match self.element_size {
            1 => self.encode::<1>(&pixels),
            2 => self.encode::<2>(&pixels),
            4 => self.encode::<4>(&pixels),
            _ => self.encode::<8>(&pixels),
        })
    }

    /// The share of the picture's input values that quantization clips.
    pub fn saturation(&self, picture: &Picture) -> Result<f64> {
        if !self.levels.iter().any(|levels| levels.saturates(0.0) || levels.saturates(255.0)) {
            return Ok(0.0);
        }
        let pixels = self.fit(picture)?.into_f32();
        let clipped = self.arrange(&pixels, |levels| move |pixel| levels.saturates(pixel));
        Ok(clipped.iter().filter(|&&clipped| clipped).count() as f64 / clipped.len() as f64)
    }

    /// The picture at the input's size. A grey one stays grey until `arrange`, which saves work.
    fn fit(&self, picture: &Picture) -> Result<Pixels> {
        let ImageSteps { width, height, channels, crop, resampler, .. } = self.steps;
        let mut picture = if picture.channels > channels {
            Cow::Owned(to_grey(picture))
        } else {
            Cow::Borrowed(picture)
        };
        if let Some(orientation) = self.steps.orient {
            picture = Cow::Owned(oriented(&picture, orientation));
        }
        resize::fit(&picture, width, height, crop, resampler)
    }

    fn encode<const SIZE: usize>(&self, pixels: &Pixels) -> Vec<u8> {
        match pixels {
            Pixels::Whole(pixels) => self.arrange(pixels, |levels| {
                let table = levels.table::<SIZE>();
                move |pixel: u8| table[usize::from(pixel)]
            }),
            Pixels::Fractional(pixels) => self.arrange(pixels, |levels| {
                move |pixel| {
                    let mut element = [0; SIZE];
                    levels.encode(pixel, &mut element);
                    element
                }
            }),
        }
        .into_flattened()
    }

    /// Maps `pixels` with a function for each channel, and puts the results in the input's order.
    fn arrange<'a, Pixel: Copy, Element, Map: Fn(Pixel) -> Element>(
        &'a self,
        pixels: &[Pixel],
        map_for: impl Fn(&'a Levels) -> Map,
    ) -> Vec<Element> {
        let ImageSteps { width, height, layout, bgr, .. } = self.steps;
        let maps: Vec<Map> = self.levels.iter().map(map_for).collect();
        let [first, second, third] = maps.as_slice() else {
            return pixels.iter().copied().map(&maps[0]).collect();
        };
        let colours: Cow<[[Pixel; 3]]> = if pixels.len() == width * height {
            pixels.iter().map(|&grey| [grey; 3]).collect()
        } else if bgr {
            pixels.as_chunks().0.iter().map(|&[red, green, blue]| [blue, green, red]).collect()
        } else {
            Cow::Borrowed(pixels.as_chunks().0)
        };
        match layout {
            Layout::Nhwc => {
                let mapped = colours.iter().map(|&[a, b, c]| [first(a), second(b), third(c)]);
                mapped.collect::<Vec<_>>().into_flattened()
            }
            Layout::Nchw => {
                let mut planes = Vec::with_capacity(3 * colours.len());
                for (channel, map) in (0..3).zip(&maps) {
                    planes.extend(colours.iter().map(|colour| map(colour[channel])));
                }
                planes
            }
        }
    }
}
