//! Runs a changed model as `compare` would, on some of the cases.

use std::sync::Arc;

use anyhow::{Context, Result};

use crate::jobs::experiments::{Layout, with_same_values};
use crate::judge::{self, ComparisonGates};
use crate::model::ModelFile;
use crate::model::edit::{Network, Width};
use crate::record::Record;
use crate::record::comparison::Comparison;
use crate::record::recovery::Figures;
use crate::resolve::{Classifier, Plan, Setup, Subject};
use crate::run::Run;
use crate::target::runtime;

pub struct Evaluator<'a> {
    quantized: &'a Setup,
    /// The float model's results.
    reference: Record,
    ids: Vec<usize>,
    gates: &'a ComparisonGates,
    check_interrupt: &'a dyn Fn() -> Result<()>,
}

fn record(
    plan: Plan,
    subject: Arc<Subject>,
    ids: &[usize],
    check_interrupt: &dyn Fn() -> Result<()>,
) -> Result<Record> {
    let mut setup = Setup::new(plan, subject)?;
    setup.ids = ids.to_vec();
    Run::new(setup)?.record(check_interrupt)
}

impl<'a> Evaluator<'a> {
    pub fn new(
        [float, quantized]: [&'a Setup; 2],
        ids: &[usize],
        gates: &'a ComparisonGates,
        check_interrupt: &'a dyn Fn() -> Result<()>,
    ) -> Result<Self> {
        let mut ids = ids.to_vec();
        ids.sort_unstable();
        let reference =
            record(float.plan.clone(), Arc::clone(&float.subject), &ids, check_interrupt)?;
        Ok(Self { quantized, reference, ids, gates, check_interrupt })
    }

    /// The float model against `file`, which takes the quantized model's place.
    pub fn judge(&self, file: &ModelFile) -> Result<Comparison> {
        let (plan, mut subject) =
            (with_same_values(self.quantized), Subject::clone(&self.quantized.subject));
        let model =
            runtime::load(file, &plan.load_options()).context("cannot load the changed model")?;
        let changed = Classifier::of(model, file, &plan.spec.model)?;
        (subject.classifier.model, subject.classifier.facts) = (changed.model, changed.facts);
        let record = record(plan, Arc::new(subject), &self.ids, self.check_interrupt)?;
        judge::compare(self.reference.clone(), record, self.gates, Default::default())
    }
}

pub fn figures(
    network: &Network,
    file: &ModelFile,
    comparison: &Comparison,
    layout: &Layout,
) -> Figures {
    log::debug!("held out: {:?}", comparison.outputs.map(|it| it.deviation.sqnr_db));
    Figures {
        correct: comparison.accuracy.map(|accuracy| accuracy.b_correct),
        agreeing: comparison.agreeing,
        integer_share: layout.share(|layer| network.multiplies_integers(layer)),
        sixteen_bit_share: layout.share(|layer| network.width(layer) == Width::Sixteen),
        bytes: file.bytes.len(),
        added_conversions: network.added_conversions(),
    }
}
