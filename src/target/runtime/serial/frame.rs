//! Frames, and the log between them. `firmware/boardcheck.h` has the format.

use std::collections::VecDeque;

pub const FORMAT_VERSION: u8 = 1;
/// A request's letter, job number and argument, which its reply repeats.
pub const HEADER: usize = 9;
/// The most that follows the header.
pub const DATA: usize = 241;
/// Of a frame on the line.
pub const LONGEST: usize = 256;
const CREDIT: u8 = 6;
const KEPT_LINES: usize = 10;
const KEPT_CHARACTERS: usize = 200;
/// A log need have no zero in it, and is cut at this length.
const MAX_PENDING: usize = 4096;

pub fn crc32(bytes: &[u8]) -> u32 {
    let mut crc = flate2::Crc::new();
    crc.update(bytes);
    crc.sum()
}

pub fn request(letter: u8, job: u32, argument: u32, data: &[u8]) -> Vec<u8> {
    [&[letter], &job.to_le_bytes()[..], &argument.to_le_bytes(), data].concat()
}

/// `content` as it goes on the line. It is too short for COBS to need a block without a zero.
pub fn encode(content: &[u8]) -> Vec<u8> {
    let checked = [content, &crc32(content).to_le_bytes()].concat();
    let mut wire = Vec::with_capacity(checked.len() + 2);
    for block in checked.split(|&byte| byte == 0) {
        wire.push(block.len() as u8 + 1);
        wire.extend(block);
    }
    wire.push(0);
    wire
}

/// The content of what lay between two zeros, if that is a whole frame.
fn decode(mut wire: &[u8]) -> Option<Vec<u8>> {
    let mut checked = Vec::new();
    while let Some((&distance, rest)) = wire.split_first() {
        let (block, rest) = rest.split_at_checked(usize::from(distance).checked_sub(1)?)?;
        checked.extend(block.iter().chain(rest.first().map(|_| &0)));
        wire = rest;
    }
    let (content, crc) = checked.split_last_chunk()?;
    (!content.is_empty() && crc32(content) == u32::from_le_bytes(*crc)).then(|| content.into())
}

/// What a device has said.
#[derive(Debug, PartialEq)]
pub enum FromDevice {
    Reply(Vec<u8>),
    Status(Status),
    /// The status of firmware that has this version of the format.
    OtherFormat(u8),
    /// It has read more of a request.
    Credit,
    /// Neither a frame nor text.
    Noise,
}

#[derive(Debug, PartialEq)]
pub struct Status {
    pub is_greeted: bool,
    /// Whether it stands in for the reply to a request.
    pub had_bytes: bool,
    pub receive_buffer: usize,
}

/// Parts a device's bytes into frames and its log.
#[derive(Default)]
pub struct Decoder {
    /// Since the last zero.
    pending: Vec<u8>,
    log: VecDeque<String>,
}

impl Decoder {
    pub fn push(&mut self, byte: u8) -> Option<FromDevice> {
        if byte != 0 {
            self.pending.push(byte);
            if self.pending.len() == MAX_PENDING {
                let older = Vec::from_iter(self.pending.drain(..MAX_PENDING / 2));
                self.keep_text(&older);
            }
            return None;
        }
        let between = std::mem::take(&mut self.pending);
        let Some(content) = (between.len() < LONGEST).then(|| decode(&between)).flatten() else {
            let before_credit = between.strip_suffix(&[CREDIT]);
            let is_text = self.keep_text(before_credit.unwrap_or(&between));
            return before_credit
                .map(|_| FromDevice::Credit)
                .or((!is_text).then_some(FromDevice::Noise));
        };
        Some(match content[..] {
            [b's', FORMAT_VERSION, flags, low, high] => FromDevice::Status(Status {
                is_greeted: flags & 1 != 0,
                had_bytes: flags & 2 != 0,
                receive_buffer: u16::from_le_bytes([low, high]).into(),
            }),
            [b's', version, ..] => FromDevice::OtherFormat(version),
            _ => FromDevice::Reply(content),
        })
    }

    /// The last lines of the log that have not been taken yet.
    pub fn take_log(&mut self) -> Vec<String> {
        let unfinished = std::mem::take(&mut self.pending);
        self.keep_text(&unfinished);
        self.log.drain(..).collect()
    }

    /// Keeps the lines that are text, and tells whether all are.
    fn keep_text(&mut self, bytes: &[u8]) -> bool {
        let mut is_text = true;
        for line in bytes.split(|byte| b"\r\n".contains(byte)).filter(|line| !line.is_empty()) {
            match str::from_utf8(line).map(without_colours) {
                Ok(line) if !line.contains(|it: char| it.is_control() && it != '\t') => {
                    log::debug!("the device prints: {line}");
                    self.log.push_back(line.chars().take(KEPT_CHARACTERS).collect());
                    self.log.drain(..self.log.len().saturating_sub(KEPT_LINES));
                }
                _ => is_text = false,
            }
        }
        is_text
    }
}

/// A terminal's escape sequence ends with its first letter.
fn without_colours(line: &str) -> String {
    let mut parts = line.split("\x1b[");
    let first = parts.next().into_iter();
    let after = parts.filter_map(|part| part.split_once(|it: char| it.is_ascii_alphabetic()));
    first.chain(after.map(|(_, text)| text)).collect()
}

#[cfg(test)]
mod tests {
    use fastrand::Rng;

    use super::*;

    fn hear(decoder: &mut Decoder, line: &[u8]) -> Vec<FromDevice> {
        line.iter().filter_map(|&byte| decoder.push(byte)).collect()
    }

    /// Of any length, and with no zeros, a few or many.
    fn reply(random: &mut Rng) -> Vec<u8> {
        let (least, most) = random.choice([(1, 255), (0, 255), (0, 1)]).unwrap();
        let any = random.usize(..=DATA);
        let length = random.choice([0, DATA, any]).unwrap();
        let data = Vec::from_iter((0..length).map(|_| random.u8(least..=most)));
        request(b'o', random.u32(..), random.u32(..), &data)
    }

    #[test]
    fn a_frame_has_the_catalogued_crc_and_no_zero_before_its_end() {
        assert_eq!(encode(b"123456789"), b"\x0e123456789\x26\x39\xf4\xcb\0");
        assert_eq!(encode(b"\0\0\0\0"), b"\x01\x01\x01\x01\x05\x1c\xdf\x44\x21\0");
    }

    #[test]
    fn replies_credits_and_log_lines_come_apart() {
        let (mut random, mut decoder) = (Rng::with_seed(1), Decoder::default());
        for round in 0..2000 {
            let (content, text) = (reply(&mut random), format!("line {round}"));
            let wire = encode(&content);
            assert!(wire.len() <= LONGEST);
            let line = [format!("\x1b[1;32m{text}\x1b[0m\r\n\x06\0é\0").as_bytes(), &wire].concat();
            assert_eq!(hear(&mut decoder, &line), [FromDevice::Credit, FromDevice::Reply(content)]);
            assert_eq!(decoder.take_log(), [&*text, "é"]);
        }
    }

    #[test]
    fn a_damaged_frame_is_never_a_reply_and_spares_the_next() {
        let (mut random, mut decoder) = (Rng::with_seed(2), Decoder::default());
        for _ in 0..20_000 {
            let [first, second] = [0; 2].map(|_| reply(&mut random));
            let mut wire = encode(&first);
            let at = random.usize(1..wire.len() - 1);
            match random.u8(..4) {
                0 => drop(wire.remove(at)),
                1 => wire[at] ^= random.u8(1..),
                2 => drop(wire.splice(at..at, *b"log\n")),
                _ => wire.truncate(at),
            }
            let mut heard = hear(&mut decoder, &[wire, vec![0], encode(&second)].concat());
            heard.retain(|heard| !matches!(heard, FromDevice::Noise | FromDevice::Credit));
            assert_eq!(heard, [FromDevice::Reply(second)]);
        }
    }

    #[test]
    fn an_endless_log_takes_bounded_memory_and_keeps_its_end() {
        let mut decoder = Decoder::default();
        assert_eq!(hear(&mut decoder, &b"again\n".repeat(100_000)), []);
        hear(&mut decoder, b"assert failed");
        assert!(decoder.pending.len() < MAX_PENDING);
        let log = decoder.take_log();
        assert_eq!((log.len(), &*log[KEPT_LINES - 1]), (KEPT_LINES, "assert failed"));
    }
}
