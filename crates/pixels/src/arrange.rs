//! Puts pixels in the order of a model's input, and takes them out of planes.

use std::borrow::Cow;

/// The order of an input's values.
#[derive(Clone, Copy, Debug)]
pub struct Arrangement {
    /// The pixels of the image.
    pub area: usize,
    /// Of the input. A grey picture fills all three.
    pub channels: usize,
    pub is_planar: bool,
    pub bgr: bool,
}

impl Arrangement {
    /// The input's bytes, from a table of 256 elements for each of its channels.
    pub fn look_up(self, pixels: &[u8], tables: &[&[u8]]) -> Vec<u8> {
        match tables[0].len() / 256 {
            1 => self.look_up_sized::<1>(pixels, tables),
            2 => self.look_up_sized::<2>(pixels, tables),
            4 => self.look_up_sized::<4>(pixels, tables),
            _ => self.look_up_sized::<8>(pixels, tables),
        }
    }

    /// Each of the input's values, beside its channel there.
    pub fn with_channels(self, pixels: &[f32]) -> Vec<(u8, f32)> {
        self.arrange(pixels, |channel| move |pixel| (channel as u8, pixel))
    }

    fn look_up_sized<const SIZE: usize>(self, pixels: &[u8], tables: &[&[u8]]) -> Vec<u8> {
        let elements = self.arrange(pixels, |channel| {
            let table: &[[u8; SIZE]; 256] =
                tables[channel].as_chunks().0.first_chunk().expect("a table has 256 elements");
            move |pixel: u8| table[usize::from(pixel)]
        });
        elements.into_flattened()
    }

    /// Maps `pixels` with a function for each channel, and puts the results in the input's order.
    fn arrange<Pixel: Copy, Element, Map: Fn(Pixel) -> Element>(
        self,
        pixels: &[Pixel],
        map_for: impl Fn(usize) -> Map,
    ) -> Vec<Element> {
        let Self { area, channels, is_planar, bgr } = self;
        let maps: Vec<Map> = (0..channels).map(map_for).collect();
        let [first, second, third] = maps.as_slice() else {
            return pixels.iter().copied().map(&maps[0]).collect();
        };
        let colours: Cow<[[Pixel; 3]]> = if pixels.len() == area {
            pixels.iter().map(|&grey| [grey; 3]).collect()
        } else if bgr {
            pixels.as_chunks().0.iter().map(|&[red, green, blue]| [blue, green, red]).collect()
        } else {
            Cow::Borrowed(pixels.as_chunks().0)
        };
        match is_planar {
            false => {
                let mapped = colours.iter().map(|&[a, b, c]| [first(a), second(b), third(c)]);
                mapped.collect::<Vec<_>>().into_flattened()
            }
            true => {
                let mut planes = Vec::with_capacity(3 * colours.len());
                for (channel, map) in (0..3).zip(&maps) {
                    planes.extend(colours.iter().map(|colour| map(colour[channel])));
                }
                planes
            }
        }
    }
}

/// The pixels of one grey plane, or of three colour planes.
pub fn interleaved(planes: Vec<u8>, channels: usize) -> Vec<u8> {
    if channels == 1 {
        return planes;
    }
    let (red, rest) = planes.split_at(planes.len() / 3);
    let (green, blue) = rest.split_at(red.len());
    itertools::izip!(red, green, blue)
        .map(|(&red, &green, &blue)| [red, green, blue])
        .collect::<Vec<_>>()
        .into_flattened()
}
