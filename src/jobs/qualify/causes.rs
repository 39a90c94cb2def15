//! Finds by experiment which traits a fault needs: each is made plain in turn, and stays plain if
//! the fault stays.

use anyhow::Result;
use itertools::Itertools;

use super::judging::Tried;
use super::variants::Variant;
use crate::record::qualification::{Grade, Need, VariantFault};
use crate::record::verification::Reproducer;

/// The faults among the variants of one operator and type, which have their places from `start` on.
pub fn find(
    tried: &[Tried],
    start: usize,
    run: &mut dyn FnMut(Variant) -> Result<Tried>,
) -> Result<Vec<(VariantFault, Option<Reproducer>)>> {
    let mut known = tried.to_vec();
    let mut run_unless_known = |variant: Variant| {
        if let Some(old) = known.iter().find(|old| old.variant.choices == variant.choices) {
            return Ok(old.clone());
        }
        run(variant).inspect(|new| known.push(new.clone()))
    };
    let mut faulty =
        tried.iter().positions(|one| one.result.outcome == Grade::Faulty).collect_vec();
    let mut faults = Vec::new();
    while let Some(&first) = faulty.first() {
        let (plainest, needs) = shrink(tried[first].clone(), &mut run_unless_known)?;
        let is_alike = |place: &mut usize| {
            let Tried { variant, result, .. } = &tried[*place];
            variant.includes(&plainest.variant) && result.ran_on == plainest.result.ran_on
        };
        let models = faulty.extract_if(.., is_alike).map(|place| start + place).collect();
        let fault = VariantFault { plainest: plainest.result, needs, models };
        faults.push((fault, plainest.reproducer));
    }
    Ok(faults)
}

fn shrink(
    faulty: Tried,
    run: &mut dyn FnMut(Variant) -> Result<Tried>,
) -> Result<(Tried, Vec<Need>)> {
    let mut needs = Vec::new();
    for place in faulty.variant.departures() {
        let plainer = run(faulty.variant.with_plain(place))?;
        let otherwise = plainer.result.outcome;
        // A fault of the CPU's is not the accelerator's.
        if otherwise == Grade::Faulty && plainer.result.ran_on == faulty.result.ran_on {
            return shrink(plainer, run);
        }
        let ((name, value), (_, plain)) =
            (faulty.variant.setting(place), plainer.variant.setting(place));
        let (name, value, plain_value) = (name.into(), value.into(), plain.into());
        needs.push(Need { name, value, plain_value, otherwise });
    }
    Ok((faulty, needs))
}
