//! Gets a reply to each request over a line that loses bytes.

use std::collections::VecDeque;
use std::hash::{BuildHasher, RandomState};
use std::io;
use std::time::{Duration, Instant};

use anyhow::{Error, anyhow};

use super::frame::{self, Decoder, FromDevice, HEADER};
use super::port::{Port, PortSettings};
use super::window::Window;
use crate::interrupt;
use crate::target::child::with_log;

/// For USB adapters, which hold bytes back for up to 16 ms.
const LEAST_WAIT: Duration = Duration::from_millis(20);
const INTERRUPT_CHECK: Duration = Duration::from_millis(100);
/// In a row. A line that loses one byte in a hundred gets a long frame through once in 13 tries.
const MAX_LOSSES: usize = 200;

/// Why there is no answer.
pub enum Trouble {
    Restarted,
    Gone(io::Error),
    Silent,
    /// The device answers, and this many requests in a row or their replies were damaged.
    Lossy(usize),
    /// Why an inference that went through cannot be used.
    Spoilt(&'static str),
    /// A function of the firmware returned this status.
    Failed(&'static str, i32),
    Other(Error),
}

impl From<io::Error> for Trouble {
    fn from(error: io::Error) -> Self {
        Self::Gone(error)
    }
}

impl From<Error> for Trouble {
    fn from(error: Error) -> Self {
        Self::Other(error)
    }
}

pub struct Link {
    pub line: PortSettings,
    /// Closed once the device is gone, so that it can come back under the same name.
    pub port: Option<Port>,
    /// Starts at random, so that a late reply to an earlier process matches no request.
    pub job: u32,
    decoder: Decoder,
    heard: VecDeque<FromDevice>,
    receive_buffer: usize,
    /// How long the device has lately kept silent: for other requests, and for an inference.
    lag: [Duration; 2],
}

impl Link {
    pub fn new(line: PortSettings) -> Self {
        let (decoder, heard, lag) = Default::default();
        let job = RandomState::new().hash_one(()) as u32;
        Self { line, port: None, job, decoder, heard, receive_buffer: 0, lag }
    }

    /// `message`, and after it the lines that the device printed since the last call.
    pub fn with_log(&mut self, message: String) -> String {
        with_log(message, &self.decoder.take_log())
    }

    /// What follows the header in each request's reply. `limit` is the longest wait for one.
    pub fn ask(&mut self, requests: &[Vec<u8>], limit: Duration) -> Result<Vec<Vec<u8>>, Trouble> {
        let replies = self.exchange(requests, limit);
        if let Err(Trouble::Gone(_)) = replies {
            self.port = None;
        }
        replies
    }

    fn exchange(&mut self, requests: &[Vec<u8>], limit: Duration) -> Result<Vec<Vec<u8>>, Trouble> {
        let Some(first) = requests.first() else { return Ok(Vec::new()) };
        let is_greeting = matches!(first[..], [b'D', .., 0, 0, 0, 0]);
        let there_and_back = Duration::from_secs(2 * 11 * frame::LONGEST as u64) / self.line.baud;

        let mut window = Window::new(requests, self.receive_buffer);
        let (mut replies, mut missing) = (vec![None; requests.len()], requests.len());
        // The last reply, the last sign that a request got further, and the last zero.
        let [mut answered, mut moved, mut asked] = [Instant::now(); 3];
        // Zeros that were sent for a status. Until one comes, nothing else is sent.
        let (mut zeros, mut losses) = (0_u32, 0);
        // A greeting cannot go before the status has told the size of the buffer.
        let mut needs_status = is_greeting;
        while missing > 0 {
            if std::mem::take(&mut needs_status) {
                self.port()?.write(&[0])?;
                (zeros, asked) = (zeros + 1, Instant::now());
            } else if zeros == 0 {
                self.port()?.write(&window.take())?;
            }
            let Some(left) = limit.checked_sub(answered.elapsed()).filter(|_| losses < MAX_LOSSES)
            else {
                let answers = losses > 2 && zeros <= 2;
                return Err(if answers { Trouble::Lossy(losses) } else { Trouble::Silent });
            };
            let kind = usize::from(first[0] == b'R' && window.is_all_sent());
            let patience = (LEAST_WAIT + there_and_back + 2 * self.lag[kind]) * (1 << zeros.min(4));
            let wait = patience.saturating_sub(moved.max(asked).elapsed()).min(left);
            match self.hear(wait)? {
                None => {
                    needs_status = true;
                    continue;
                }
                Some(FromDevice::Noise) => {
                    needs_status = wait.is_zero() || zeros == 0 && window.has_room_for_zero();
                    continue;
                }
                Some(FromDevice::OtherFormat(version)) => return Err(other_format(version).into()),
                Some(FromDevice::Status(status)) => {
                    (self.receive_buffer, window.receive_buffer) =
                        (status.receive_buffer, status.receive_buffer);
                    if !status.is_greeted && !is_greeting {
                        return Err(Trouble::Restarted);
                    } else if std::mem::take(&mut zeros) > 0 {
                        window.lose_all();
                    } else if status.had_bytes {
                        window.lose_oldest();
                    } else {
                        continue;
                    }
                    losses += 1;
                    moved = Instant::now();
                    continue;
                }
                Some(FromDevice::Credit) => {
                    window.credit();
                    self.note_lag(0, moved);
                }
                Some(FromDevice::Reply(mut reply)) => {
                    let place = requests.iter().position(|request| is_reply(&reply, request));
                    let Some(place) = place.filter(|&place| replies[place].is_none()) else {
                        continue;
                    };
                    window.answer(place);
                    self.note_lag(usize::from(first[0] == b'R'), moved);
                    replies[place] = Some(reply.split_off(HEADER));
                    (missing, losses, answered) = (missing - 1, 0, Instant::now());
                }
            }
            moved = Instant::now();
        }
        Ok(replies.into_iter().flatten().collect())
    }

    /// It must fade, since a frame that has lost its last zero also seems late.
    fn note_lag(&mut self, kind: usize, since: Instant) {
        self.lag[kind] = since.elapsed().max(self.lag[kind] * 3 / 4);
    }

    fn port(&mut self) -> io::Result<&mut Port> {
        self.port.as_mut().ok_or_else(|| io::Error::other("the port is closed"))
    }

    /// The next thing that the device says within `wait`, other than its log.
    fn hear(&mut self, wait: Duration) -> Result<Option<FromDevice>, Trouble> {
        let (start, mut buffer) = (Instant::now(), [0; 4096]);
        while self.heard.is_empty() {
            interrupt::check_requested()?;
            let left = wait.saturating_sub(start.elapsed());
            let bytes = self.port()?.read(&mut buffer, left.min(INTERRUPT_CHECK))?;
            self.heard.extend(bytes.iter().filter_map(|&byte| self.decoder.push(byte)));
            if left.is_zero() {
                break;
            }
        }
        Ok(self.heard.pop_front())
    }
}

fn is_reply(reply: &[u8], request: &[u8]) -> bool {
    reply.get(1..HEADER) == Some(&request[1..HEADER]) && reply[0] == request[0].to_ascii_lowercase()
}

fn other_format(version: u8) -> Error {
    anyhow!(
        "its firmware has version {version} of the wire format, and this program {}: build it with \
         this release's firmware/boardcheck.c",
        frame::FORMAT_VERSION
    )
}
