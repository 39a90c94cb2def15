//! WAV clips, for models that take a waveform.

use std::io::Cursor;
use std::path::Path;

use anyhow::{Context, Result, bail, ensure};
use hound::{SampleFormat, WavReader};
use itertools::Itertools;

use super::{ClipPart, DataOptions, ModelNeeds};
use crate::model::Quantizer;
use crate::sample::Sample;
use crate::tensor::{ElementType, Tensor, Values};

/// An input of so many samples is likelier a second at this rate than any other clip.
const USUAL_RATE: usize = 16_000;
const DAMAGED: &str = "it is damaged, cut off, or no WAV file of PCM or float samples";

/// How clips are fitted to a model's input.
#[derive(Debug)]
pub struct Clips {
    /// Unknown if nothing tells what the model was trained on.
    rate: Option<u32>,
    part: Option<ClipPart>,
    needs: ModelNeeds,
}

impl Clips {
    pub fn new<'a>(files: impl Iterator<Item = &'a Path>, options: &DataOptions) -> Self {
        let needs = options.model.clone();
        // Clips that fill the input, or an input of one second, show the rate.
        let by_clips = || {
            let (length, _) = waveform(&needs).ok()?;
            let headers = files.take(256).filter_map(|path| WavReader::open(path).ok());
            let rates = headers.filter_map(|clip| {
                let rate = clip.spec().sample_rate;
                let fills = clip.duration() as usize == length && length != USUAL_RATE;
                (rate as usize == length || fills).then_some(rate)
            });
            rates
                .counts()
                .into_iter()
                .max_by_key(|&(rate, count)| (count, rate))
                .map(|(rate, _)| rate)
        };
        let rate = options.sample_rate.or(needs.sample_rate).or_else(by_clips);
        Self { rate, part: options.clip, needs }
    }

    pub fn decode(&self, bytes: &[u8]) -> Result<Sample> {
        let (length, channels) = waveform(&self.needs)?;
        let input = &self.needs.inputs[0];
        let reader = WavReader::new(Cursor::new(bytes)).context(DAMAGED)?;
        let (spec, duration) = (reader.spec(), reader.duration() as usize);
        let Some(rate) = self.rate else {
            bail!(
                "it has {duration} samples at {} Hz, input '{}' takes {length}, and the model does \
                 not state its sample rate: give that with --sample-rate",
                spec.sample_rate,
                input.name
            )
        };
        ensure!(
            spec.sample_rate == rate,
            "it is sampled at {} Hz, and the model takes {rate} Hz: resample the clip, or correct \
             the model's rate with --sample-rate",
            spec.sample_rate
        );
        ensure!(duration > 0 && (1..=32).contains(&spec.bits_per_sample), "it holds no samples");
        let full_scale = (1_u64 << (spec.bits_per_sample - 1)) as f32;
        let mut samples = Vec::new();
        let read: hound::Result<()> = match spec.sample_format {
            SampleFormat::Float => reader
                .into_samples::<f32>()
                .try_for_each(|sample| sample.map(|one| samples.push(one))),
            SampleFormat::Int => (reader.into_samples::<i32>())
                .try_for_each(|sample| sample.map(|one| samples.push(one as f32 / full_scale))),
        };
        read.context(DAMAGED)?;
        let stored = usize::from(spec.channels);
        if stored != channels {
            ensure!(channels == 1, "it has {stored} channels, and the model takes {channels}");
            samples =
                samples.chunks(stored).map(|all| all.iter().sum::<f32>() / stored as f32).collect();
        }

        let shape = if self.needs.streams && duration > length && self.part.is_none() {
            vec![duration.next_multiple_of(length) * channels]
        } else {
            ensure!(
                duration <= length || self.part.is_some(),
                "it has {duration} samples, and input '{}' takes {length}: choose the part to use \
                 with --clip start or --clip centre",
                input.name
            );
            if self.part == Some(ClipPart::Centre) {
                samples.drain(..duration.saturating_sub(length) / 2 * channels);
            }
            input.shape.clone()
        };
        samples.resize(shape.iter().product(), 0.0);
        let takes_pcm = !matches!(input.element_type, ElementType::Float32 | ElementType::Float64)
            && Quantizer::of(input).is_none();
        let values = match takes_pcm {
            true => Values::Int16(
                samples.iter().map(|sample| (sample * 32768.0).round() as i16).collect(),
            ),
            false => Values::Float32(samples),
        };
        Ok(Sample::Row(Tensor { shape, values }))
    }
}

/// The samples and the channels of the waveform that the model takes.
fn waveform(needs: &ModelNeeds) -> Result<(usize, usize)> {
    let [input] = &needs.inputs[..] else {
        bail!(
            "a WAV clip feeds one input, and the model has several: give it the arrays of an .npz file"
        )
    };
    match input.shape.iter().copied().filter(|&axis| axis != 1).collect_vec()[..] {
        [length] => Ok((length, 1)),
        [length, 2] => Ok((length, 2)),
        _ => bail!(
            "input '{}' takes cases of shape {:?}, which is no waveform: compute the model's \
             features from the clips, and save them as .npy",
            input.name,
            input.shape
        ),
    }
}
