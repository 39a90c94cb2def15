//! Which bytes of some requests may go out, so that the device's receive buffer never runs over.

use std::collections::VecDeque;

use super::frame;

/// More would only wait in the driver, behind which a request that is sent again must queue.
const MAX_UNREAD: usize = 2048;

/// A request that is on its way.
struct Flight {
    request: usize,
    sent: usize,
    /// As far as the device has said.
    read: usize,
}

pub struct Window {
    wires: Vec<Vec<u8>>,
    waiting: VecDeque<usize>,
    /// Oldest first, which is the order in which the device answers.
    flights: VecDeque<Flight>,
    pub receive_buffer: usize,
}

impl Window {
    pub fn new(requests: &[Vec<u8>], receive_buffer: usize) -> Self {
        let wires = requests.iter().map(|request| frame::encode(request)).collect();
        let waiting = (0..requests.len()).collect();
        Self { wires, waiting, flights: VecDeque::new(), receive_buffer }
    }

    /// The bytes that one credit stands for.
    fn step(&self) -> usize {
        if self.receive_buffer == 0 { frame::LONGEST } else { (self.receive_buffer / 2).max(1) }
    }

    fn is_sent(&self, flight: &Flight) -> bool {
        flight.sent == self.wires[flight.request].len()
    }

    fn unread(&self) -> usize {
        self.flights.iter().map(|flight| flight.sent - flight.read).sum()
    }

    pub fn is_all_sent(&self) -> bool {
        self.flights.back().is_none_or(|flight| self.is_sent(flight))
    }

    /// Whether a zero would spoil no request, and fit in the buffer.
    pub fn has_room_for_zero(&self) -> bool {
        self.is_all_sent() && self.unread() != self.receive_buffer
    }

    /// All that may be sent now.
    pub fn take(&mut self) -> Vec<u8> {
        let mut bytes = Vec::new();
        loop {
            let started = self.flights.back().filter(|flight| !self.is_sent(flight));
            let next = started.map(|flight| (flight.request, flight.sent));
            let Some((request, from)) = next.or(self.waiting.front().map(|&it| (it, 0))) else {
                return bytes;
            };
            let rest = &self.wires[request][from..];
            let piece = &rest[..rest.len().min(self.step())];
            let room = self.receive_buffer.min(MAX_UNREAD);
            if !self.flights.is_empty() && self.unread() + piece.len() > room {
                return bytes;
            }
            bytes.extend(piece);
            match self.flights.back_mut().filter(|_| from > 0) {
                Some(flight) => flight.sent += piece.len(),
                None => {
                    self.waiting.pop_front();
                    self.flights.push_back(Flight { request, sent: piece.len(), read: 0 });
                }
            }
        }
    }

    /// A request's last piece gets a reply, and no credit.
    pub fn credit(&mut self) {
        let step = self.step();
        let is_due = |flight: &&mut Flight| {
            flight.read + step <= flight.sent.min(self.wires[flight.request].len() - 1)
        };
        self.flights.iter_mut().find(is_due).into_iter().for_each(|flight| flight.read += step);
    }

    /// Those that went out before `request` and have no reply are lost.
    pub fn answer(&mut self, request: usize) {
        if let Some(place) = self.flights.iter().position(|flight| flight.request == request) {
            self.lose(place + 1);
        }
        self.waiting.retain(|&waiting| waiting != request);
    }

    /// The device could not read a request.
    pub fn lose_oldest(&mut self) {
        self.lose(self.flights.front().is_some_and(|flight| self.is_sent(flight)).into());
    }

    pub fn lose_all(&mut self) {
        self.lose(self.flights.len());
    }

    fn lose(&mut self, count: usize) {
        let lost = self.flights.drain(..count).rev();
        lost.for_each(|flight| self.waiting.push_front(flight.request));
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The device is written from the format's description, and reads at its own random pace.
    #[test]
    fn the_buffer_never_runs_over_and_each_request_is_served_though_some_are_lost() {
        let mut random = fastrand::Rng::with_seed(1);
        for buffer in (1..80).chain([255, 256, 511, 512, 513, 4096]) {
            let mut request =
                |job| frame::request(b'I', job, 0, &vec![7; random.usize(..=frame::DATA)]);
            let requests = Vec::from_iter((0..20).map(&mut request));
            let mut window = Window::new(&requests, buffer);
            let (mut unread, mut read, mut served) = (VecDeque::new(), Vec::new(), Vec::new());
            while served.len() < requests.len() {
                unread.extend(window.take());
                assert!((1..=buffer).contains(&unread.len()), "{} in {buffer}", unread.len());
                for byte in unread.drain(..random.usize(1..=unread.len())) {
                    read.push(byte);
                    if byte != 0 {
                        (read.len() % (buffer / 2).max(1) == 0).then(|| window.credit());
                        continue;
                    }
                    let request = window.wires.iter().position(|wire| *wire == read).unwrap();
                    if random.u8(..4) == 0 {
                        window.lose_oldest();
                    } else {
                        assert!(!served.contains(&request));
                        served.push(request);
                        window.answer(request);
                    }
                    read.clear();
                }
            }
            assert!(window.take().is_empty() && unread.is_empty());
        }
    }

    #[test]
    fn a_device_without_a_buffer_gets_one_whole_request_at_a_time() {
        let requests = [0, 1].map(|job| frame::request(b'O', job, 0, &[]));
        let mut window = Window::new(&requests, 0);
        assert_eq!((window.take(), window.take()), (frame::encode(&requests[0]), Vec::new()));
        window.answer(0);
        assert_eq!(window.take(), frame::encode(&requests[1]));
    }
}
