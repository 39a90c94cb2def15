//! The remedies that keep a model in 8 bits. Each is kept only where it is measured to help.

use anyhow::Result;
use itertools::{Itertools, izip};

use super::search::{Path, Search};
use crate::jobs::experiments::{Part, Probe, Spreads, union};
use crate::model::edit::{Coding, Network};
use crate::record::recovery::Remedy;

/// The shares of a tensor's values that a range may leave out at each end.
const TRIMS: [f64; 4] = [1e-5, 1e-4, 1e-3, 1e-2];
/// Room for what the cases did not show.
const HEADROOM: f32 = 1.15;
/// The parts that are treated first: at most so many, each with this share of all the noise.
const LEADING: usize = 10;
const LEADING_SHARE: f64 = 0.005;
/// Then those with this much noise are, as many as so many multiply-accumulates allow.
const NOTABLE: f64 = 1e-4;
const NOTABLE_WORK: u64 = 70_000_000_000;
/// A change must leave at most this share of the noise that it is meant for.
const WORTHWHILE: f64 = 0.85;
/// A part with more noise than this hides what a change does to the others.
const DROWNING: f64 = 0.03;

/// The places of the parts that matter most.
fn leading(parts: &[Part]) -> Vec<usize> {
    let least = LEADING_SHARE * parts.iter().map(|part| part.effect).sum::<f64>();
    let notable = parts.iter().positions(|part| part.effect > least);
    notable.sorted_by(|&a, &b| parts[b].effect.total_cmp(&parts[a].effect)).take(LEADING).collect()
}

impl Search<'_> {
    /// What `group` needs of a range, if it may leave out that share of its values.
    pub fn range(
        &self,
        network: &Network,
        group: &[usize],
        spreads: &Spreads,
        trim: f64,
    ) -> Option<[f32; 2]> {
        let layout = &self.lab.layout;
        // Clipping the best scores would make them tie.
        let holds_scores = group.contains(&layout.logits) || group.contains(&layout.output);
        let trim = if holds_scores { 0.0 } else { trim };
        let ranges = layout.entries(network, group, spreads).into_iter().map(|(_, spread)| {
            spread.trimmed(trim).unwrap_or_else(|| spread.span().map(|end| end * HEADROOM))
        });
        let [low, high] = ranges.reduce(union)?;
        let [least, most] = network.heeded(group);
        (low < high && (high - low).is_finite()).then_some([low.max(least), high.min(most)])
    }

    /// The range with the least effect, and that effect. It trims more for as long as that helps.
    fn best_range(
        &self,
        probe: &Probe,
        network: &Network,
        group: &[usize],
        spreads: &Spreads,
    ) -> Result<Option<([f32; 2], f64)>> {
        let mut best: Option<([f32; 2], f64)> = None;
        let ranges = TRIMS.iter().filter_map(|&trim| self.range(network, group, spreads, trim));
        for range in ranges.dedup() {
            let mut tried = network.clone();
            tried.set_range(group, range);
            let effect = probe.effect(&tried, group)?;
            if best.is_some_and(|(_, least)| effect > WORTHWHILE * least) {
                break;
            }
            best = Some((range, effect));
        }
        Ok(best)
    }

    pub fn rescale_biases(&self, path: &mut Path) -> Result<bool> {
        let mut network = path.network().clone();
        let clipped = path.parts.iter().filter(|part| {
            part.layer.is_some_and(|layer| {
                network.clipped_biases(layer).is_some() && network.fit_bias(layer, true).is_some()
            })
        });
        let clipped = clipped.cloned().collect_vec();
        Ok(path.add(Remedy::RescaledBiases, network, &clipped))
    }

    pub fn refit_weights(&self, path: &mut Path) -> Result<bool> {
        let (mut network, mut changed) = (path.network().clone(), Vec::new());
        let probe = Probe::new(self.lab, &network)?;
        for place in leading(&path.parts) {
            let (part, mut tried) = (&mut path.parts[place], network.clone());
            if let Some(layer) = part.layer
                && tried.fit_weights(layer, network.can_be_per_channel(layer)).is_some()
            {
                let effect = probe.effect(&tried, &part.tensors)?;
                if effect < probe.effect(&network, &part.tensors)? / 2.0 {
                    (network, part.effect) = (tried, effect);
                    changed.push(part.clone());
                }
            }
        }
        Ok(path.add(Remedy::Weights, network, &changed))
    }

    pub fn fit_leading_ranges(&self, path: &mut Path) -> Result<bool> {
        self.fit_ranges(path, &Probe::new(self.lab, path.network())?, leading(&path.parts))
    }

    pub fn fit_notable_ranges(&self, path: &mut Path) -> Result<bool> {
        let probe = Probe::new(self.lab, path.network())?;
        let count = ((NOTABLE_WORK / probe.work()) as usize).max(2 * LEADING);
        let is_open =
            |part: &Part| part.layer.is_none() && part.effect > NOTABLE && !part.is_fitted;
        // A small gain is not worth a change in the application.
        let is_inner = |part: &Part| !path.network().is_exchanged(&part.tensors);
        let places = path.parts.iter().positions(|it| is_open(it) && is_inner(it));
        let places = places.take(count).collect();
        self.fit_ranges(path, &probe, places)
    }

    fn fit_ranges(&self, path: &mut Path, probe: &Probe, places: Vec<usize>) -> Result<bool> {
        let (mut network, mut changed) = (path.network().clone(), Vec::new());
        for place in places {
            let part = &mut path.parts[place];
            if part.layer.is_none()
                && let Some((range, effect)) =
                    self.best_range(probe, &network, &part.tensors, &path.spreads)?
                && effect < WORTHWHILE * probe.effect(&network, &part.tensors)?
            {
                network.set_range(&part.tensors, range);
                part.effect = effect;
                changed.push(part.clone());
            }
            part.is_fitted = true;
        }
        network.settle();
        Ok(path.add(Remedy::Ranges, network, &changed))
    }

    /// Calibrates the rest of the ranges again, all at once, since the wrong data spoils them all.
    pub fn fit_other_ranges(&self, path: &mut Path) -> Result<bool> {
        let (mut network, mut changed) = (path.network().clone(), Vec::new());
        let is_open = |part: &&Part| !part.is_fitted && !path.network().is_exchanged(&part.tensors);
        for part in path.parts.iter().filter(is_open) {
            let old = network.coding(part.tensors[0]);
            let differs = |(old, new): &(Coding, [f32; 2])| {
                let slack = (HEADROOM - 1.0) * (new[1] - new[0]);
                izip!(old.range(), new).any(|(old, new)| (old - new).abs() > slack)
            };
            let new = self.range(&network, &part.tensors, &path.spreads, TRIMS[0]);
            if let Some((_, range)) = old.zip(new).filter(differs) {
                network.set_range(&part.tensors, range);
                changed.extend((network.coding(part.tensors[0]) != old).then(|| part.clone()));
            }
        }
        network.settle();
        let noise = |network: &Network| {
            let mut relieved = network.clone();
            let drowning = path.parts.iter().filter(|it| it.is_fitted && it.effect > DROWNING);
            drowning.for_each(|part| relieved.lift(&part.tensors));
            self.noise(&relieved)
        };
        Ok(!changed.is_empty()
            && noise(&network)? < WORTHWHILE * noise(path.network())?
            && path.add(Remedy::Ranges, network, &changed))
    }

    pub fn balance(&self, path: &mut Path) -> Result<bool> {
        let (mut network, mut changed) = (path.network().clone(), Vec::new());
        let mut probe = Probe::new(self.lab, &network)?;
        let leading = leading(&path.parts);
        let regions = (0..network.layers().len()).filter_map(|it| network.region(it)).collect_vec();
        for region in regions {
            let is_inside = |part: &Part| match part.layer {
                Some(layer) => layer == region.source || region.sinks.contains(&layer),
                None => region.tensors.contains(&part.tensors[0]),
            };
            let spreads = region.tensors.iter().filter_map(|it| path.spreads.get(it)).collect_vec();
            let mut tried = network.clone();
            if !leading.iter().any(|&place| is_inside(&path.parts[place]))
                || tried.balance(&region, &spreads).is_none()
            {
                continue;
            }
            let inside = path.parts.iter().filter(|part| is_inside(part)).cloned().collect_vec();
            let spreads = self.lab.observe(&tried, |tensor| region.tensors.contains(&tensor))?;
            let balanced = Probe::new(self.lab, &tried)?;
            for Part { tensors, .. } in inside.iter().filter(|part| part.layer.is_none()) {
                let best = self.best_range(&balanced, &tried, tensors, &spreads)?;
                best.into_iter().for_each(|(range, _)| tried.set_range(tensors, range));
            }
            tried.settle();
            let tensors = inside.iter().flat_map(|part| part.tensors.clone()).collect_vec();
            let [before, after] =
                [probe.effect(&network, &tensors)?, balanced.effect(&tried, &tensors)?];
            log::debug!("balancing behind layer {}: {before:.4} to {after:.4}", region.source);
            if after < WORTHWHILE * before {
                (network, probe) = (tried, balanced);
                path.spreads.extend(spreads);
                changed.push(Part::weights(&network, region.source));
            }
        }
        Ok(path.add(Remedy::Balance, network, &changed))
    }
}
