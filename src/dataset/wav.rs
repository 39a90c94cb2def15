//! WAV clips, for models that take a waveform.

use anyhow::{Result, bail, ensure};
use boardcheck_settings::{CLIP, SAMPLE_RATE};
use itertools::Itertools;

use super::riff::Clip;
use super::{ClipPart, ModelNeeds, Request};
use crate::kernels::pcm;
use crate::model::Quantizer;
use crate::sample::Sample;
use crate::tensor::{ElementType, Tensor, Values};

/// The only rate that is ever assumed. An input's length tells none: 48000 samples may as well be
/// three seconds as one.
const USUAL_RATE: u32 = 16_000;

/// The model's rate as it is stated, or else the usual one if a clip at that rate just fills the input.
pub fn rate(files: impl Iterator<Item = Result<Vec<u8>>>, request: &Request) -> Option<u32> {
    request.sample_rate.or(request.model.sample_rate).or_else(|| {
        let (length, _) = waveform(&request.model).ok()?;
        let mut clips = files.take(256).filter_map(|bytes| Clip::parse(&bytes.ok()?).ok());
        clips.any(|clip| (clip.rate, clip.duration()) == (USUAL_RATE, length)).then_some(USUAL_RATE)
    })
}

pub fn rate_note(request: &Request) -> Option<String> {
    request.sample_rate.or(request.model.sample_rate).is_none().then(|| {
        format!("the model states no sample rate, so {USUAL_RATE} Hz is assumed: {SAMPLE_RATE} gives another")
    })
}

/// A clip, fitted to the input of a model that takes this `rate`.
pub fn decode(bytes: &[u8], rate: Option<u32>, request: &Request) -> Result<Sample> {
    let (length, channels) = waveform(&request.model)?;
    let (input, clip) = (&request.model.inputs[0], Clip::parse(bytes)?);
    let (duration, Clip { rate: own_rate, channels: stored, mut samples }) =
        (clip.duration(), clip);
    let Some(rate) = rate else {
        bail!(
            "it has {duration} samples at {own_rate} Hz, input '{}' takes {length}, and the model does \
             not state its sample rate: give that with {SAMPLE_RATE}",
            input.name
        )
    };
    ensure!(
        own_rate == rate,
        "it is sampled at {own_rate} Hz, and the model takes {rate} Hz: resample the clip, or correct \
         the model's rate with {SAMPLE_RATE}"
    );
    if stored != channels {
        ensure!(channels == 1, "it has {stored} channels, and the model takes {channels}");
        samples = pcm::mono(&samples, stored);
    }

    let shape = if request.model.streams && duration > length && request.clip.is_none() {
        vec![duration.next_multiple_of(length) * channels]
    } else {
        ensure!(
            duration <= length || request.clip.is_some(),
            "it has {duration} samples, and input '{}' takes {length}: choose the part to use \
                 with {CLIP} start or {CLIP} centre",
            input.name
        );
        if request.clip == Some(ClipPart::Centre) {
            samples.drain(..duration.saturating_sub(length) / 2 * channels);
        }
        input.shape.clone()
    };
    samples.resize(shape.iter().product(), 0.0);
    let takes_pcm = !matches!(input.element_type, ElementType::Float32 | ElementType::Float64)
        && Quantizer::of(input).is_none();
    let values = match takes_pcm {
        true => Values::Int16(pcm::to_integers(&samples)),
        false => Values::Float32(samples),
    };
    Ok(Sample::Row(Tensor { shape, values }))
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
