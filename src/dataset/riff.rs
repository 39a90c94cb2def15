//! The samples in a WAV file. The crates for it misread padded samples, or refuse ordinary files.

use anyhow::{Context, Result, ensure};

use crate::kernels::pcm;

const DAMAGED: &str = "it is damaged, cut off, or no WAV file";
const PCM: u32 = 1;
const FLOAT: u32 = 3;
const EXTENSIBLE: u32 = 0xfffe;
/// A program that writes to a pipe cannot go back to the header, and puts 2 or 4 GiB there.
const PLACEHOLDER_LENGTH: u32 = 0x7fff_0000;

pub struct Clip {
    pub rate: u32,
    pub channels: usize,
    /// From -1 to 1, with the channels interleaved.
    pub samples: Vec<f32>,
}

impl Clip {
    pub fn parse(bytes: &[u8]) -> Result<Self> {
        ensure!(bytes.starts_with(b"RIFF") && bytes.get(8..12) == Some(b"WAVE"), DAMAGED);
        let (format, data) = (chunk(bytes, b"fmt ")?, chunk(bytes, b"data")?);
        let field = |at, size| number(format, at, size);
        let (tag, channels, rate) = (field(0, 2)?, field(2, 2)? as usize, field(4, 4)?);
        let (frame, bits) = (field(12, 2)? as usize, field(14, 2)? as usize);
        ensure!(frame > 0 && frame.is_multiple_of(channels), DAMAGED);
        let size = frame / channels;
        let encoding = if tag == EXTENSIBLE { field(24, 4)? } else { tag };
        let samples = match encoding {
            PCM => pcm::from_integers(data, size),
            FLOAT => pcm::from_floats(data, size),
            _ => None,
        };
        let samples = samples.context(
            "its samples are neither PCM of up to 32 bits nor floats: save it as 16-bit PCM",
        )?;
        ensure!(bits <= size * 8 && data.len().is_multiple_of(frame), DAMAGED);
        // ALSA's S24_LE fills the low end, under the same header.
        ensure!(
            bits > (size - 1) * 8 || data.iter().step_by(size).all(|&low| low == 0),
            "its samples of {bits} bits do not fill the high end of their {size} bytes: save it as \
             16-bit PCM"
        );
        ensure!(!samples.is_empty(), "it holds no samples");
        Ok(Self { rate, channels, samples })
    }

    /// The samples of one channel.
    pub fn duration(&self) -> usize {
        self.samples.len() / self.channels
    }
}

fn number(bytes: &[u8], at: usize, size: usize) -> Result<u32> {
    let field = bytes.get(at..at + size).context(DAMAGED)?;
    Ok(field.iter().rfold(0, |high, &byte| high << 8 | u32::from(byte)))
}

/// The content of the first chunk with this `name`.
fn chunk<'a>(file: &'a [u8], name: &[u8]) -> Result<&'a [u8]> {
    let mut unread = &file[12..];
    loop {
        let (length, rest) = (number(unread, 4, 4)?, &unread[8..]);
        let length = if length >= PLACEHOLDER_LENGTH { rest.len() } else { length as usize };
        if unread.starts_with(name) {
            return rest.get(..length).context(DAMAGED);
        }
        unread = rest.get(length.next_multiple_of(2)..).context(DAMAGED)?;
    }
}
