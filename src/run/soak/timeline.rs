//! A soak's figures over time, in a bounded number of points: when they are full, neighbours merge.

use super::shuffled;
use crate::host::{Conditions, Memory, MemorySource};
use crate::record::soak::{Moment, Point};

const MAX_POINTS: usize = 256;
/// The times that a point's median is taken from.
const MAX_TIMES: u64 = 512;

pub struct Timeline {
    closed: Vec<Point>,
    /// The answers that a point stands for.
    stride: u64,
    open: Point,
    filled: u64,
    times: Vec<f32>,
    memory_source: MemorySource,
    /// The latest temperature and clock, which hold until the next reading.
    sensors: Point,
}

impl Timeline {
    pub fn new() -> Self {
        Self {
            closed: Vec::with_capacity(MAX_POINTS),
            stride: 1,
            open: Point::default(),
            filled: 0,
            times: Vec::with_capacity(MAX_TIMES as usize),
            memory_source: MemorySource::Unknown,
            sensors: Point::default(),
        }
    }

    /// Once for each point, at no fixed place, where it could keep step with a garbage collector.
    pub fn wants_memory(&self) -> bool {
        self.filled == shuffled(self.closed.len() as u64, self.stride) % self.stride
    }

    /// Readings from different sources cannot be compared, so a new source starts afresh.
    pub fn add_memory(&mut self, Memory { source, kb }: Memory) {
        if source != std::mem::replace(&mut self.memory_source, source) {
            self.closed.iter_mut().for_each(|point| point.memory_kb = None);
        }
        self.open.memory_kb = kb;
    }

    pub fn memory_source(&self) -> MemorySource {
        self.memory_source
    }

    pub fn add_conditions(&mut self, conditions: &Conditions) {
        self.sensors.celsius = conditions.temperature_celsius.map(|degrees| degrees as f32);
        self.sensors.clock_mhz = conditions.frequency_mhz;
    }

    /// Takes one answer.
    pub fn add(&mut self, end: Moment, time_ms: f32, is_odd: bool) {
        if self.filled.is_multiple_of(self.stride.div_ceil(MAX_TIMES)) {
            self.times.push(time_ms);
        }
        let answer = Point { end, slowest_ms: time_ms, odd_answers: is_odd.into(), ..self.sensors };
        self.open = merged(self.open, answer);
        self.filled += 1;
        if self.filled < self.stride {
            return;
        }
        let point = self.open_point();
        self.closed.push(point);
        (self.open, self.filled) = (Point::default(), 0);
        self.times.clear();
        if self.closed.len() == MAX_POINTS {
            for place in 0..MAX_POINTS / 2 {
                self.closed[place] = merged(self.closed[2 * place], self.closed[2 * place + 1]);
            }
            self.closed.truncate(MAX_POINTS / 2);
            self.stride *= 2;
        }
    }

    pub fn points(&mut self) -> Vec<Point> {
        let open = (self.filled > 0).then(|| self.open_point());
        self.closed.iter().copied().chain(open).collect()
    }

    fn open_point(&mut self) -> Point {
        self.times.sort_unstable_by(f32::total_cmp);
        Point { median_ms: self.times[self.times.len() / 2], ..self.open }
    }
}

fn merged(earlier: Point, later: Point) -> Point {
    Point {
        end: later.end,
        median_ms: earlier.median_ms.midpoint(later.median_ms),
        slowest_ms: earlier.slowest_ms.max(later.slowest_ms),
        odd_answers: earlier.odd_answers + later.odd_answers,
        memory_kb: earlier.memory_kb.into_iter().chain(later.memory_kb).min(),
        celsius: earlier.celsius.into_iter().chain(later.celsius).reduce(f32::max),
        clock_mhz: earlier.clock_mhz.into_iter().chain(later.clock_mhz).min(),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_long_soak_takes_no_more_room_and_loses_no_extreme() {
        let mut timeline = Timeline::new();
        let mut readings = 0;
        for inferences in 1..=300_000 {
            if timeline.wants_memory() {
                timeline.add_memory(Memory::new(MemorySource::Resident, Some(inferences)));
                readings += 1;
            }
            let is_special = inferences == 1234;
            let (degrees, clock) = if is_special { (85.0, 600) } else { (50.0, 1500) };
            let (temperature_celsius, frequency_mhz) = (Some(degrees), Some(clock));
            let conditions =
                Conditions { temperature_celsius, frequency_mhz, ..Default::default() };
            timeline.add_conditions(&conditions);
            let time = if is_special { 90.0 } else { 2.0 };
            timeline.add(Moment { inferences, seconds: 0.0 }, time, inferences % 500 == 0);
        }
        assert_eq!((timeline.closed.capacity(), timeline.times.capacity()), (256, 512));
        assert!(readings < 2000, "{readings}");
        let points = timeline.points();
        assert_eq!(points.iter().map(|point| point.odd_answers).sum::<u64>(), 600);
        assert_eq!(points.last().unwrap().end.inferences, 300_000);
        assert!(points.iter().all(|point| point.median_ms == 2.0));
        let extremes = |it: Point| (it.slowest_ms, it.celsius.unwrap(), it.clock_mhz.unwrap());
        assert_eq!([points[0], points[1]].map(extremes), [(90.0, 85.0, 600), (2.0, 50.0, 1500)]);
        assert!((2049..=4096).contains(&points[1].memory_kb.unwrap()));

        timeline.add_memory(Memory::new(MemorySource::Peak, Some(1)));
        assert_eq!(timeline.points().iter().filter_map(|point| point.memory_kb).count(), 1);
    }
}
