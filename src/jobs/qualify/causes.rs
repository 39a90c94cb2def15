//! Finds by experiment which traits a fault needs: each is made plain in turn, and stays plain if
//! the fault stays.

use anyhow::Result;
use itertools::Itertools;

use super::trial::Tried;
use super::variants::Variant;
use crate::record::qualification::{Fault, Need, Outcome};
use crate::record::verification::Reproducer;

/// The faults among the variants of one operator and type, which have their places from `start` on.
pub fn find(
    tried: &[Tried],
    start: usize,
    run: &mut dyn FnMut(Variant) -> Result<Tried>,
) -> Result<Vec<(Fault, Option<Reproducer>)>> {
    let mut known = tried.to_vec();
    let mut result = |variant: Variant| {
        if let Some(old) = known.iter().find(|old| old.variant.choices == variant.choices) {
            return Ok(old.clone());
        }
        run(variant).inspect(|new| known.push(new.clone()))
    };
    let mut faulty =
        tried.iter().positions(|one| one.trial.outcome == Outcome::Faulty).collect_vec();
    let mut faults = Vec::new();
    while let Some(&first) = faulty.first() {
        let (plainest, needs) = shrink(tried[first].clone(), &mut result)?;
        let is_alike = |place: &mut usize| {
            let Tried { variant, trial, .. } = &tried[*place];
            variant.includes(&plainest.variant) && trial.ran_on == plainest.trial.ran_on
        };
        let models = faulty.extract_if(.., is_alike).map(|place| start + place).collect();
        faults.push((Fault { plainest: plainest.trial, needs, models }, plainest.reproducer));
    }
    Ok(faults)
}

fn shrink(
    faulty: Tried,
    result: &mut dyn FnMut(Variant) -> Result<Tried>,
) -> Result<(Tried, Vec<Need>)> {
    let mut needs = Vec::new();
    for place in faulty.variant.departures() {
        let plainer = result(faulty.variant.with_plain(place))?;
        let otherwise = plainer.trial.outcome;
        // A fault of the CPU's is not the accelerator's.
        if otherwise == Outcome::Faulty && plainer.trial.ran_on == faulty.trial.ran_on {
            return shrink(plainer, result);
        }
        let ((name, value), (_, plain)) =
            (faulty.variant.setting(place), plainer.variant.setting(place));
        let (name, value, plain_value) = (name.into(), value.into(), plain.into());
        needs.push(Need { name, value, plain_value, otherwise });
    }
    Ok((faulty, needs))
}
