//! Tells a leak from warm-up, from a step, and from the saw-teeth of a garbage collector.
//!
//! A stretch at the soak's end is cut into four parts, and each has a floor: its lowest reading.
//! Memory leaks if the floor rises from each part to the next, and ends above all that came before.

use itertools::Itertools;

/// Allocators take and return about this much at once.
const MARGIN_KB: f64 = 1024.0;
const PARTS: usize = 4;
/// The stretches, in fifths of the soak. The first fifth is warm-up, and a leak may begin late.
/// A further one is as short as the fewest readings allow.
const STRETCHES: [usize; 3] = [4, 2, 1];
const FEWEST_READINGS_A_PART: usize = 5;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Growth {
    None,
    /// The floor rose after the warm-up, but not in every part.
    Unsteady,
    Steady {
        kb_an_inference: f64,
    },
}

impl Growth {
    /// Each of `readings` has the inferences so far, and the memory in KB.
    pub fn of(readings: &[(u64, u64)]) -> Self {
        let warm = &readings[readings.len() / 5..];
        let counts = STRETCHES.into_iter().map(|fifths| readings.len() * fifths / 5);
        let shortest = warm.len().min(PARTS * FEWEST_READINGS_A_PART);
        let growths =
            counts.chain([shortest]).map(|count| Self::in_last(count, warm)).collect_vec();
        let steady = growths.iter().find(|growth| matches!(growth, Self::Steady { .. }));
        *steady.unwrap_or(&growths[1])
    }

    fn in_last(count: usize, readings: &[(u64, u64)]) -> Self {
        let size = count / PARTS;
        if size < FEWEST_READINGS_A_PART {
            return Self::None;
        }
        let (before, stretch) = readings.split_at(readings.len() - size * PARTS);
        let kb = |&(_, kb): &(u64, u64)| kb as f64;
        let floors = stretch.chunks(size).map(|part| part.iter().map(kb).fold(f64::MAX, f64::min));
        let floors = floors.collect_vec();
        let (last, rise) = (floors[PARTS - 1], floors[PARTS - 1] - floors[0]);
        // Readings miss the bottom of a saw-tooth by a share of its height.
        let falls = stretch.iter().map(kb).tuple_windows().map(|(one, next)| one - next);
        let margin = MARGIN_KB + falls.fold(0.0, f64::max) / 2.0;
        if rise < margin || before.iter().map(kb).any(|earlier| earlier > last) {
            return Self::None;
        }
        // Warm-up dies away, and a leak does not.
        let least = (rise / (PARTS - 1) as f64 / 3.0).min(margin);
        if floors.iter().tuple_windows().any(|(one, next)| next - one < least) {
            return Self::Unsteady;
        }
        // The later parts, since the leak may have begun within the first.
        let [start, end] = [stretch[size].0, stretch[size * (PARTS - 1)].0];
        let kb_an_inference = (last - floors[1]) / end.saturating_sub(start).max(1) as f64;
        Self::Steady { kb_an_inference }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Of 5000 inferences, read at a random one in each 32, with noise of 200 KB.
    fn growth(seed: u64, kb: impl Fn(u64) -> u64) -> Growth {
        let mut random = fastrand::Rng::with_seed(seed);
        let mut reading = |end: u64| (end, 30_000 + kb(end - random.u64(..32)) + random.u64(..200));
        Growth::of(&(32..5000).step_by(32).map(&mut reading).collect_vec())
    }

    fn leak(growth: Growth) -> Option<f64> {
        let Growth::Steady { kb_an_inference } = growth else { return None };
        Some(kb_an_inference)
    }

    #[test]
    fn what_sound_runtimes_do_is_no_leak() {
        for seed in 0..300 {
            let mut random = fastrand::Rng::with_seed(seed);
            let (height, period) = (random.u64(..200_000), random.u64(2..2500));
            let steps = [random.u64(..5000), random.u64(..5000)];
            let sound: [(&str, &dyn Fn(u64) -> u64); 5] = [
                ("flat", &|_| 0),
                ("warm-up", &|at| height * at.min(period) / period),
                ("cache", &|at| (height as f64 * (1.0 - (at as f64 / -500.0).exp())) as u64),
                ("steps", &|at| steps.iter().filter(|&&step| at > step).count() as u64 * height),
                ("teeth", &|at| height * ((at + steps[0]) % period) / period),
            ];
            for (name, kb) in sound {
                assert_eq!(leak(growth(seed, kb)), None, "{name}: {height} {period} {steps:?}");
            }
        }
    }

    #[test]
    fn a_leak_is_found_with_its_rate_whatever_it_hides_behind() {
        for (seed, rate) in (0..50).cartesian_product([4, 128]) {
            let leaks: [(&str, &dyn Fn(u64) -> u64); 6] = [
                ("plain", &|at| rate * at),
                ("huge pages", &|at| rate * at / 2048 * 2048),
                ("late", &|at| rate * at.saturating_sub(3500)),
                ("teeth", &|at| rate * at + at % 70 * 100),
                ("spike at the start", &|at| rate * at + if at < 500 { 900_000 } else { 0 }),
                ("in lumps", &|at| at / 700 * 700 * rate),
            ];
            for (name, kb) in leaks {
                let share = leak(growth(seed, kb)).unwrap_or(0.0) / rate as f64;
                assert!((0.6..1.5).contains(&share), "{name}: {share} of {rate}, seed {seed}");
            }
        }
    }

    #[test]
    fn a_late_step_leaves_the_question_open() {
        assert_eq!(growth(0, |at| if at > 4000 { 8000 } else { 0 }), Growth::Unsteady);
        assert_eq!(growth(0, |at| if at > 1500 { 8000 } else { 0 }), Growth::None);
        assert_eq!(Growth::of(&[]), Growth::None);
    }

    #[test]
    fn a_leak_in_the_last_eighth_is_no_step() {
        assert!(leak(growth(0, |at| 128 * at.saturating_sub(4400))).is_some());
    }
}
