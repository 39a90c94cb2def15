//! Mel-frequency cepstral coefficients, as TensorFlow's `Mfcc` operator defines them.

use std::f64::consts::PI;

/// Keeps the logarithm of a silent band finite.
const LEAST_ENERGY: f64 = 1e-12;

/// Triangular bands that are evenly spaced on the mel scale.
pub struct Bands {
    pub count: usize,
    /// The lowest and the highest frequency, in hertz.
    pub limits: [f64; 2],
}

pub struct Mfcc {
    first_bin: usize,
    /// For each bin in use: the band in whose rising half it lies, and its share in the band before.
    shares: Vec<(usize, f64)>,
    /// A row for each coefficient, with a column for each band.
    cosines: Vec<Vec<f64>>,
}

impl Mfcc {
    /// `None` if the bands reach past the spectrum's `bins`, or are fewer than the coefficients.
    pub fn new(bins: usize, sample_rate: f64, bands: &Bands, coefficients: usize) -> Option<Self> {
        let Bands { count, limits: [low, high] } = *bands;
        let bin_width = 0.5 * sample_rate / (bins as f64 - 1.0);
        let (first_bin, last_bin) = ((1.5 + low / bin_width) as usize, (high / bin_width) as usize);
        let is_valid = sample_rate > 0.0 && (0.0..high).contains(&low) && last_bin < bins;
        if !is_valid || !(1..=count).contains(&coefficients) {
            return None;
        }
        let mel = |hertz: f64| 1127.0 * libm::log1p(hertz / 700.0);
        let spacing = (mel(high) - mel(low)) / (count + 1) as f64;
        let shares = (first_bin..=last_bin).map(|bin| {
            let place = (mel(bin as f64 * bin_width) - mel(low)) / spacing;
            let band = (place as usize).min(count);
            (band, (band + 1) as f64 - place)
        });
        let cosine = |row: usize, band: usize| {
            (2.0 / count as f64).sqrt()
                * libm::cos(row as f64 * PI / count as f64 * (band as f64 + 0.5))
        };
        let cosines =
            (0..coefficients).map(|row| (0..count).map(|band| cosine(row, band)).collect());
        Some(Self { first_bin, shares: shares.collect(), cosines: cosines.collect() })
    }

    /// Computes one frame from its squared magnitudes.
    pub fn frame(&self, spectrum: &[f32], output: &mut [f32]) {
        // One more band at each end takes what falls outside.
        let mut bands = vec![0.0; self.cosines[0].len() + 2];
        for (&power, &(band, share)) in spectrum.iter().skip(self.first_bin).zip(&self.shares) {
            let magnitude = f64::from(power).sqrt();
            bands[band] += magnitude * share;
            bands[band + 1] += magnitude - magnitude * share;
        }
        bands
            .iter_mut()
            .for_each(|band| *band = libm::log(band.clamp(LEAST_ENERGY, f64::INFINITY)));
        for (output, row) in output.iter_mut().zip(&self.cosines) {
            *output =
                row.iter().zip(&bands[1..]).map(|(cosine, band)| cosine * band).sum::<f64>() as f32;
        }
    }
}
