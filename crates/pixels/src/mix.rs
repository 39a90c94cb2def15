//! Changes of colour that are linear until they clip.

use crate::Picture;

/// For red, green and blue: the weight of each, and what is added.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Mix(pub [[f32; 4]; 3]);

impl Mix {
    /// The mix that `change`, which is linear but for a constant, makes of a colour.
    pub fn of(change: impl Fn([f32; 3]) -> [f32; 3]) -> Self {
        let black = change([0.0; 3]);
        let pure = [[256.0, 0.0, 0.0], [0.0, 256.0, 0.0], [0.0, 0.0, 256.0]].map(change);
        Self([0, 1, 2].map(|to| {
            let [red, green, blue] = pure.map(|colour| (colour[to] - black[to]) / 256.0);
            [red, green, blue, black[to]]
        }))
    }

    /// Mixes interleaved colours in place.
    pub fn apply(&self, values: &mut [f32]) {
        values.as_chunks_mut().0.iter_mut().for_each(|colour| *colour = self.mixed(*colour));
    }

    /// The picture in colour, mixed and rounded.
    pub fn applied_to(&self, picture: &Picture) -> Picture {
        let mixed = |colour: [u8; 3]| self.mixed(colour.map(f32::from)).map(|it| (it + 0.5) as u8);
        let colours: Vec<[u8; 3]> = match picture.channels {
            1 => picture.pixels.iter().map(|&grey| mixed([grey; 3])).collect(),
            _ => picture.pixels.as_chunks().0.iter().copied().map(mixed).collect(),
        };
        Picture { channels: 3, pixels: colours.into_flattened(), ..*picture }
    }

    #[inline]
    fn mixed(&self, [red, green, blue]: [f32; 3]) -> [f32; 3] {
        self.0.map(|[a, b, c, added]| (a * red + b * green + c * blue + added).clamp(0.0, 255.0))
    }
}
