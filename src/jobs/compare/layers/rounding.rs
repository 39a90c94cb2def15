//! Finds which rounding spoils a quantized model's result, by undoing it.

use std::collections::HashMap;

use anyhow::{Result, ensure};
use itertools::Itertools;

use super::proof::{fewest, proof, restores};
use crate::jobs::experiments::{
    Harm, Lab, Part, Probe, Responses, Rounding, Spreads, read_network, shuffled, union,
};
use crate::model::edit::Network;
use crate::record::comparison::{Culprit, DamageCause, Layers, Proof};
use crate::resolve::Setup;

/// The cases that are tried: as many as fit into so many input bytes, within bounds.
const INPUT_BYTES: usize = 8 << 20;
const CASES: (usize, usize) = (24, 256);
/// If more parts than this are to blame, none is.
const MOST_SUSPECTS: usize = 40;
/// A part with more noise than this spoils a model alone, even if a worse one hides that.
const SPOILING: f64 = 0.05;
/// A remedy explains a part's effect if it leaves at most this share of it.
const EXPLAINED: f64 = 0.25;
/// A channel with fewer steps than this is starved.
const FEW_STEPS: f32 = 8.0;

struct CauseFinder<'a> {
    lab: &'a Lab<'a>,
    network: &'a Network,
    probe: Probe<'a>,
    spreads: Spreads,
    exact: Responses,
    /// How the data names the input's columns.
    features: &'a [String],
}

/// Ranks the parts of the quantized model in `layers`. If it `explains`, it also seeks a proof.
pub fn examine(
    [reference, quantized]: [&Setup; 2],
    explains: bool,
    layers: &mut Layers,
    check_interrupt: &dyn Fn() -> Result<()>,
) -> Result<Option<Proof>> {
    let mut network = read_network(quantized)?;
    ensure!(!Part::all(&network).is_empty(), "nothing is quantized");
    if let Ok(float) = read_network(reference) {
        network.borrow_from(&float, false);
    }
    let bytes = 4 * quantized.classifier().info().input().shape.iter().product::<usize>();
    let mut ids = shuffled(&quantized.ids);
    ids.truncate((INPUT_BYTES / bytes.max(1)).clamp(CASES.0, CASES.1));
    let (lab, network) = (&Lab::open(quantized, &network, &ids, check_interrupt)?, &network);
    let probe = Probe::new(lab, network)?;
    let parts = probe.rank(network)?;
    let mut proof = None;
    if explains {
        let exact = lab.run(&network.in_float(), &[], usize::MAX)?;
        let [wanted, given] = [reference, quantized].map(|setup| lab.scores_of(setup, usize::MAX));
        let (wanted, actual) = (wanted?, lab.run(network, &[], usize::MAX)?);
        let [before, in_float] = [&given?, &exact.scores].map(|scores| Harm::of(&wanted, scores));
        // Rounding is the cause only if the engine shows the harm too, and none is left without it.
        let is_cured = restores(before, in_float) || before.flips > 0 && in_float.flips == 0;
        if is_cured && !restores(before, Harm::of(&wanted, &actual.scores)) {
            let (spreads, harm) = (lab.observe(network, |_| true)?, actual.harm(&exact));
            let features = quantized.feed.dataset.features();
            let finder = CauseFinder { lab, network, probe, spreads, exact, features };
            proof = Some(finder.explain(&parts, harm)?);
        }
    }
    layers.ranking = parts.iter().map(|part| part.ranked(network)).collect();
    layers.clipped_biases = network.all_clipped_biases();
    Ok(proof)
}

impl CauseFinder<'_> {
    fn explain(&self, parts: &[Part], before: Harm) -> Result<Proof> {
        let (network, cases) = (self.network, self.lab.ids.len());
        let conclude = |found: &[(&Part, DamageCause)], after| {
            // The verdict is about the earliest of those that matter.
            let most = found.iter().map(|it| it.0.effect).fold(0.0, f64::max);
            let first = found.iter().position_min_by_key(|(part, _)| {
                (part.effect < SPOILING.min(most / 10.0), part.owner(network), part.layer.is_none())
            });
            let order = (0..found.len()).sorted_by_key(|&it| Some(it) != first);
            let culprits = order.map(|it| self.culprit(found[it].0, found[it].1));
            Ok(proof(culprits.collect(), cases, [before, after]))
        };
        let with_cause = |cause, is_chosen: &dyn Fn(&Part) -> bool| {
            parts.iter().filter(|part| is_chosen(part)).map(|part| (part, cause)).collect_vec()
        };
        let clipped =
            with_cause(DamageCause::ClippedBiases, &|part| part.clipped_biases(network).is_some());
        if let Some(after) = self.undo(&clipped)?.filter(|&after| restores(before, after)) {
            return conclude(&clipped, after);
        }
        // Scores that tie show in no logit.
        let head = with_cause(DamageCause::FixedRange, &|part| {
            part.is_past_logits(network, &self.lab.layout)
        });
        if let Some(after) = self.undo(&head)?.filter(|after| 5 * after.flips < before.flips) {
            let head = head.iter().map(|&(part, _)| (part, self.plain_cause(part)));
            return conclude(&head.collect_vec(), after);
        }

        let (suspects, mut causes) =
            ((0..parts.len().min(MOST_SUSPECTS)).collect_vec(), HashMap::new());
        let mut with_causes = |chosen: &[usize]| -> Result<Vec<_>> {
            for &place in chosen.iter().filter(|&place| !causes.contains_key(place)).collect_vec() {
                causes.insert(place, self.cause(&parts[place])?);
            }
            Ok(chosen.iter().map(|place| (&parts[*place], causes[place])).collect())
        };
        let undo = |chosen: &[usize]| Ok(self.undo(&with_causes(chosen)?)?.unwrap_or(before));
        let least = parts.iter().filter(|part| part.effect > SPOILING).count();
        if let Some((needed, after)) =
            fewest(&suspects, least, |after| restores(before, after), undo)?
        {
            return conclude(&with_causes(&needed)?, after);
        }
        // Calibrating on the wrong data spoils every range.
        let mut misfits = with_causes(&suspects)?;
        misfits.retain(|it| matches!(it.1, DamageCause::Clipping | DamageCause::CoarseSteps));
        let all =
            with_cause(DamageCause::Clipping, &|part| part.layer.is_none() && !misfits.is_empty());
        match self.undo(&all)?.filter(|&after| restores(before, after)) {
            Some(after) => conclude(&misfits, after),
            None => {
                conclude(&[(&parts[0], DamageCause::Accumulation)], Harm { noise: 0.0, flips: 0 })
            }
        }
    }

    /// The tensors at which values enter `part`, with their spreads.
    fn entries(&self, part: &Part) -> Vec<Rounding<'_>> {
        self.lab.layout.entries(self.network, &part.tensors, &self.spreads)
    }

    /// What calibrating on these cases would give `part`.
    fn span(&self, part: &Part) -> Option<[f32; 2]> {
        self.entries(part).into_iter().map(|(_, spread)| spread.span()).reduce(union)
    }

    /// The cause if nothing but more bits would help.
    fn plain_cause(&self, part: &Part) -> DamageCause {
        let is_fixed = part.tensors.iter().any(|&tensor| self.network.has_fixed_range(tensor));
        if is_fixed { DamageCause::FixedRange } else { DamageCause::Rounding }
    }

    /// The first cause whose undoing takes away the effect that `part` has alone.
    fn cause(&self, part: &Part) -> Result<DamageCause> {
        use DamageCause::{ClippedBiases, Clipping, CoarseSteps, UnlikeChannels, WeightScale};
        let (network, plain) = (self.network, self.plain_cause(part));
        let calibrated = network.coding(part.tensors[0]).map(|coding| coding.range());
        let causes = match (part.layer, calibrated.zip(self.span(part))) {
            _ if part.clipped_biases(network).is_some() => vec![ClippedBiases],
            (Some(layer), _) => {
                let filter =
                    network.layers()[layer].weights.and_then(|it| network.constant(it.filter));
                let is_open = network.can_be_per_channel(layer)
                    && filter.is_some_and(|it| !it.is_per_channel());
                Vec::from_iter(is_open.then_some(WeightScale))
            }
            (None, Some(([low, high], [least, most]))) if plain == DamageCause::Rounding => {
                let is_wider = most - least < (high - low) / 2.0;
                vec![if is_wider { CoarseSteps } else { Clipping }, UnlikeChannels]
            }
            _ => Vec::new(),
        };
        let effect =
            if causes.is_empty() { 0.0 } else { self.probe.effect(network, &part.tensors)? };
        for cause in causes {
            let left = match cause {
                UnlikeChannels => self.probe.effect_of_rounding(&self.entries(part))?,
                _ => self.probe.effect(&self.undone(&[(part, cause)]), &part.tensors)?,
            };
            if left <= EXPLAINED * effect {
                return Ok(cause);
            }
        }
        Ok(plain)
    }

    fn undone(&self, causes: &[(&Part, DamageCause)]) -> Network {
        let (mut network, mut lifted) = (self.network.clone(), Vec::new());
        for &(part, cause) in causes {
            match (cause, part.layer, self.span(part)) {
                (DamageCause::ClippedBiases, Some(layer), _) => _ = network.fit_bias(layer, true),
                (DamageCause::WeightScale, Some(layer), _) => _ = network.fit_weights(layer, true),
                (DamageCause::Clipping | DamageCause::CoarseSteps, _, Some(span)) => {
                    network.set_range(&part.tensors, span);
                }
                _ => lifted.extend(&part.tensors),
            }
        }
        // The layers around a lifted part keep their rounding, so that only this cause is undone.
        network.settle();
        network.lift(&lifted);
        network
    }

    /// What is left of the harm without `causes`, if there are any.
    fn undo(&self, causes: &[(&Part, DamageCause)]) -> Result<Option<Harm>> {
        let unlike = causes.iter().filter(|it| it.1 == DamageCause::UnlikeChannels);
        let roundings = unlike.flat_map(|it| self.entries(it.0)).collect_vec();
        let run = || self.lab.run(&self.undone(causes), &roundings, usize::MAX);
        Ok((!causes.is_empty()).then(run).transpose()?.map(|it| it.harm(&self.exact)))
    }

    fn culprit(&self, part: &Part, cause: DamageCause) -> Culprit {
        let (network, coding) = (self.network, self.network.coding(part.tensors[0]));
        let mut culprit = Culprit {
            part: part.named(network),
            cause,
            calibrated: coding.map(|coding| coding.range()),
            reached: self.span(part),
            count: part.clipped_biases(network).map_or(0, |it| it.count),
            ..Culprit::default()
        };
        if cause == DamageCause::UnlikeChannels
            && let Some(coding) = coding
            && let [(tensor, spread), ..] = self.entries(part)[..]
        {
            let steps =
                spread.channels.iter().map(|it| (it.high - it.low) / coding.quantization.scale);
            let starved = steps.positions(|steps| steps > 0.0 && steps < FEW_STEPS).collect_vec();
            if self.lab.layout.inputs == [tensor] && self.features.len() == spread.channels.len() {
                culprit.names =
                    starved.iter().map(|&column| self.features[column].clone()).collect();
            }
            culprit.count = starved.len();
        }
        culprit
    }
}
