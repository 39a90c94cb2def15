//! How this program talks to a copy of itself: on a board, or in a benchmark's own process.
//!
//! Lines from the copy count only if they start with [`MARK`], since login scripts and runtimes
//! print too. Bytes to a board come in frames, of which an empty one is a sign of life.

use std::io::{self, BufRead, Read};
use std::time::Duration;

pub const MARK: &str = "@boardcheck@ ";

/// The longest that either end stays silent.
pub const HEARTBEAT: Duration = Duration::from_millis(500);

/// `json` on a line of its own, whatever was printed before it.
pub fn marked(json: &str) -> String {
    format!("\n{MARK}{json}\n")
}

/// What the next line from the copy itself says. A last line that was cut short is dropped.
pub fn next_marked(input: &mut impl BufRead) -> Option<String> {
    loop {
        let mut line = Vec::new();
        input.read_until(b'\n', &mut line).ok().filter(|_| line.ends_with(b"\n"))?;
        match String::from_utf8_lossy(&line).trim_end_matches(['\r', '\n']) {
            "" => {}
            line if line.starts_with(MARK) => return Some(line[MARK.len()..].into()),
            line => log::debug!("{line}"),
        }
    }
}

pub fn frame(bytes: &[u8]) -> Vec<u8> {
    [&(bytes.len() as u64).to_le_bytes(), bytes].concat()
}

/// Reads the bytes inside frames. They have no end: that of the input is an error.
pub struct Unframed<R>(io::Take<R>);

impl<R: Read> Unframed<R> {
    pub fn new(input: R) -> Self {
        Self(input.take(0))
    }
}

impl<R: Read> Read for Unframed<R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        while self.0.limit() == 0 {
            let mut length = [0; 8];
            self.0.get_mut().read_exact(&mut length)?;
            self.0.set_limit(u64::from_le_bytes(length));
        }
        match self.0.read(buffer)? {
            0 if !buffer.is_empty() => Err(io::ErrorKind::UnexpectedEof.into()),
            length => Ok(length),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn frames_of_any_size_give_back_their_bytes_and_then_an_error() {
        let mut random = fastrand::Rng::with_seed(1);
        for _ in 0..100 {
            let parts =
                [0; 6].map(|_| (0..random.u8(..4)).map(|_| random.u8(..)).collect::<Vec<_>>());
            let sent: Vec<u8> = parts.iter().flat_map(|part| frame(part)).collect();
            let mut received = Vec::new();
            assert!(Unframed::new(&sent[..]).read_to_end(&mut received).is_err());
            assert_eq!(received, parts.concat());
        }
    }
}
