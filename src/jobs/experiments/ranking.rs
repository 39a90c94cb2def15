//! Rounds one part of the model at a time, and measures what that alone does to the logits.

use anyhow::Result;
use itertools::{Itertools, izip};

use super::chain::{Chain, Values};
use super::{Harm, Lab, Layout, Rounding};
use crate::model::edit::{ClippedBiases, Network, source_name};
use crate::record::comparison::{LayerPart, Sensitivity};

/// The ranking takes as many cases as so many multiply-accumulates allow, within bounds.
const RANKING_WORK: u64 = 60_000_000_000;
const RANKING_CASES: (usize, usize) = (2, 64);
/// Telling two forms of one part apart takes more than ranking parts does.
const CLOSE_WORK: u64 = 1_200_000_000;
const CLOSE_CASES: (usize, usize) = (6, 64);

/// What is rounded as one: computed tensors that share a coding, or a layer's constants.
#[derive(Clone, Debug, Default)]
pub struct Part {
    pub tensors: Vec<usize>,
    /// The layer, if they are its constants.
    pub layer: Option<usize>,
    /// The [`Harm::noise`] that rounding them alone leaves.
    pub effect: f64,
    /// Whether other ranges were tried for them.
    pub is_fitted: bool,
}

impl Part {
    pub fn weights(network: &Network, layer: usize) -> Self {
        Self { tensors: network.coded_constants(layer), layer: Some(layer), ..Self::default() }
    }

    pub fn all(network: &Network) -> Vec<Self> {
        let groups =
            network.groups().into_iter().map(|tensors| Self { tensors, ..Self::default() });
        let weights = (0..network.layers().len()).map(|layer| Self::weights(network, layer));
        groups.chain(weights).filter(|part| !part.tensors.is_empty()).collect()
    }

    /// The layer that it belongs to. An input has none.
    pub fn owner(&self, network: &Network) -> Option<usize> {
        self.layer.or_else(|| network.tensors()[self.tensors[0]].producer)
    }

    pub fn named(&self, network: &Network) -> LayerPart {
        let owner = self.owner(network).map(|layer| &network.layers()[layer]);
        let result = owner.filter(|_| self.layer.is_some()).and_then(|layer| layer.outputs.first());
        let named = *result.unwrap_or_else(|| &self.tensors[0]);
        LayerPart {
            index: owner.map(|layer| layer.index),
            operator: owner.map_or("input", |layer| &layer.operator).into(),
            name: source_name(&network.tensors()[named].name).into(),
            weights: self.layer.is_some(),
        }
    }

    pub fn ranked(&self, network: &Network) -> Sensitivity {
        Sensitivity { part: self.named(network), sqnr_db: Sensitivity::decibels(self.effect) }
    }

    pub fn clipped_biases(&self, network: &Network) -> Option<ClippedBiases> {
        network.clipped_biases(self.layer?)
    }

    /// Whether it comes after the logits, where only the predictions show its effect.
    pub fn is_past_logits(&self, network: &Network, layout: &Layout) -> bool {
        self.owner(network) > network.tensors()[layout.logits].producer
    }
}

/// The model in float, with its values at each cut.
pub struct Probe<'a> {
    lab: &'a Lab<'a>,
    base: Base<'a>,
    ranking_cases: usize,
}

/// What threads share.
struct Base<'a> {
    layout: &'a Layout,
    float: Network,
    chain: Chain,
    cases: Vec<Values>,
    logits: Vec<Vec<f32>>,
}

impl Base<'_> {
    fn effects(&self, network: &Network, roundings: &[Rounding], count: usize) -> Result<f64> {
        let (layout, base) = (self.layout, Some(&self.chain));
        let chain = Chain::new(layout, network, &layout.cuts, roundings, base)?;
        let run = |case: &Values| chain.run(case.clone(), roundings, base);
        let results = self.cases.iter().take(count).map(run);
        let logits: Vec<_> =
            results.map_ok(|all| layout.row(&all[&layout.logits])).try_collect()?;
        Ok(Harm::of(&self.logits, &logits).noise)
    }
}

impl<'a> Probe<'a> {
    pub fn new(lab: &'a Lab<'a>, network: &Network) -> Result<Self> {
        let (layout, float) = (&lab.layout, network.in_float());
        let affordable =
            RANKING_WORK / layout.total_work() / Part::all(network).len().max(1) as u64;
        let ranking_cases = (affordable as usize).clamp(RANKING_CASES.0, RANKING_CASES.1);
        let chain = Chain::new(layout, &float, &layout.cuts, &[], None)?;
        let close = (CLOSE_WORK / layout.total_work()) as usize;
        let cases = lab.first(close.clamp(CLOSE_CASES.0, CLOSE_CASES.1).max(ranking_cases));
        let cases = lab.map(cases, |case| chain.run(case.clone(), &[], None))?;
        let logits = cases.iter().map(|case| layout.row(&case[&layout.logits])).collect();
        Ok(Self { lab, base: Base { layout, float, chain, cases, logits }, ranking_cases })
    }

    /// The multiply-accumulates of one [`Self::effect`], at most.
    pub fn work(&self) -> u64 {
        self.base.layout.total_work() * self.base.cases.len() as u64
    }

    /// Every part of `network`, the most harmful first.
    pub fn rank(&self, network: &Network) -> Result<Vec<Part>> {
        let mut parts = Part::all(network);
        self.measure(network, &mut parts)?;
        Ok(parts.into_iter().sorted_by(|a, b| b.effect.total_cmp(&a.effect)).collect())
    }

    /// Sets the effect that each of `parts` has as `network` rounds it.
    pub fn measure(&self, network: &Network, parts: &mut [Part]) -> Result<()> {
        let (base, count) = (&self.base, self.ranking_cases);
        let effects = self.lab.map(parts, |part| {
            base.effects(&base.float.with_forms_of(network, &part.tensors), &[], count)
        })?;
        izip!(parts, effects).for_each(|(part, effect)| part.effect = effect);
        crate::host::release_free_pages();
        Ok(())
    }

    /// The effect of `tensors` as `network` rounds them, on more cases than a ranking has.
    pub fn effect(&self, network: &Network, tensors: &[usize]) -> Result<f64> {
        (self.lab.check_interrupt)()?;
        self.base.effects(&self.base.float.with_forms_of(network, tensors), &[], usize::MAX)
    }

    pub fn effect_of_rounding(&self, roundings: &[Rounding]) -> Result<f64> {
        self.base.effects(&self.base.float, roundings, usize::MAX)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::model::ModelFile;

    /// Its biases can still be corrected.
    #[test]
    fn a_layer_in_float_has_a_name() {
        let file = ModelFile::read("testdata/digits-int8.tflite".as_ref()).unwrap();
        let float = Network::read(&file).unwrap().in_float();
        let part = Part::weights(&float, 1).named(&float);
        assert!(part.index == Some(1) && part.name.starts_with("conv2/Relu"), "{part:?}");
    }
}
