//! Finds the least change that brings a quantized model within a limit of its float model.
//!
//! The search sees one part of the cases. Every figure that is reported comes from the other part,
//! and from the bytes that would be written.

mod estimate;
mod evaluator;
mod ranges;
mod recipe;
mod search;
mod widening;

use std::cell::OnceCell;

use anyhow::{Context, Result, bail, ensure};
use boardcheck_settings::MAX_DROP;
use itertools::Itertools;
use serde_json::Value;

use self::evaluator::Evaluator;
use self::search::{Path, Search, Stop};
use super::compare::CompareJob;
use super::executor::{Executor, Observer};
use super::experiments::{Harm, Lab, Part, Probe, read_network, readable_cases, shuffled};
use crate::judge::{ChangeGates, ComparisonGates};
use crate::model::ModelFile;
use crate::model::edit::{Network, Width};
use crate::record::Selection;
use crate::record::recovery::{Allowed, Promise, Recovery, Remedy, RemedyStep};
use crate::resolve::{Setup, Side};
use crate::tensor::TensorInfo;

/// With fewer, neither half would say anything.
const LEAST_CASES: usize = 20;
/// The search takes half of the cases, or as many as fit into so many bytes, within bounds.
const SEARCH_BYTES: usize = 128 << 20;
const SEARCH_CASES: (usize, usize) = (50, 2000);
const SIDES: [Option<&str>; 2] = [Some("the float model"), Some("the quantized model")];

pub struct Request {
    pub max_drop: f64,
    pub allowed: Vec<Allowed>,
    pub wants_recipe: bool,
}

pub struct Recovered {
    pub recovery: Recovery,
    pub model: ModelFile,
    /// The quantizer's settings, if they were asked for.
    pub recipe: Value,
}

pub fn recover(sides: [Side; 2], request: &Request, observer: &dyn Observer) -> Result<Recovered> {
    let &Request { max_drop, ref allowed, wants_recipe } = request;
    ensure!(max_drop < 1.0, "{MAX_DROP} 1 allows a drop of 100 points: write 1% for one point");
    let of_agreement = ChangeGates { min_agreement: Some(1.0 - max_drop), ..Default::default() };
    let mut gates = ComparisonGates { change: of_agreement, ..Default::default() };
    let (here, all) = ([&Executor::Local; 2], Selection::default());
    let job = CompareJob::resolve(sides, here, SIDES, &all, &gates, observer)?;
    observer.check_inputs(&job.input_files()?)?;
    let [Some(float_run), Some(run)] = job.sides.each_ref().map(|side| side.job()?.here()) else {
        bail!(
            "`recover` needs two models, the float one and the quantized one: a record has no weights"
        );
    };
    let (setup, check_interrupt) = (&run.setup, &|| observer.check_interrupt());
    if run.header.data.labels.is_some() {
        gates.change = ChangeGates { max_drop: Some(max_drop), ..Default::default() };
    }
    gates.check_fits([&float_run.header, &run.header])?;
    let name = &run.header.model.path;
    let (mut network, float) = (read_network(setup)?, read_network(&float_run.setup)?);
    ensure!(
        !Part::all(&network).is_empty(),
        "{name} has no tensor or weight with a fixed scale: give the float model first, and then one \
         that was quantized with calibration data"
    );
    ensure!(
        Part::all(&float).is_empty(),
        "{} is quantized: give the float model first",
        float_run.header.model.path
    );
    let ([searched, held_out], skipped) = split(setup)?;
    let missing = network.borrow_from(&float, false);
    let lab = Lab::open(setup, &network, &searched, check_interrupt);
    let lab = &lab.with_context(|| format!("{name} cannot be changed"))?;
    // Where many differ, the model was trained on, and a mix of both would be neither.
    let weighted = network.layers().iter().filter(|layer| layer.weights.is_some()).count();
    if (1..=weighted.div_ceil(2)).contains(&missing) {
        network = nearer_to_float(lab, network, &float, &float_run.setup)?;
    }

    let on_search = Evaluator::new([&float_run.setup, setup], &searched, &gates, check_interrupt)?;
    let float_passes = OnceCell::new();
    let passes = |network: &Network| {
        if on_search.judge(&network.write()?)?.passed() {
            return Ok(true);
        }
        // No remedy closes a gap that rounding did not open.
        if float_passes.get().is_none() {
            float_passes.set(on_search.judge(&network.in_float().write()?)?.passed()).ok();
        }
        Ok(float_passes.get() == Some(&false))
    };
    let search =
        Search::new(lab, &network, setup.subject.labels.as_deref(), (max_drop, allowed), &passes)?;
    observer.progress(0, 3);
    let parts = Probe::new(lab, &network)?.rank(&network)?;
    let ranking = parts.iter().map(|part| part.ranked(&network)).collect();
    observer.progress(1, 3);
    let (path, plain) = search.run(Path {
        spreads: lab.observe(&network, |_| true)?,
        stops: vec![Stop { remedy: Remedy::None, changed: Vec::new(), network }],
        parts,
        may_correct_biases: allowed.contains(&Allowed::Ranges),
    })?;
    observer.progress(2, 3);

    let on_held_out =
        Evaluator::new([&float_run.setup, setup], &held_out, &gates, check_interrupt)?;
    let (mut model, mut steps, mut last) =
        (ModelFile::read(&setup.plan.spec.model.path)?, Vec::new(), None);
    for Stop { remedy, changed, network } in &path.stops {
        // Weights in other files would not go along with a copy.
        if *remedy != Remedy::None || !model.external_files()?.is_empty() {
            model = network.write()?;
        }
        let comparison = last.insert(on_held_out.judge(&model)?);
        let figures = evaluator::figures(network, &model, comparison, &lab.layout);
        steps.push(RemedyStep { remedy: *remedy, changed: changed.clone(), figures });
    }
    let last = last.context("the search has no model")?;
    let (mut promise, mut settings) = (None, Value::Null);
    if wants_recipe {
        let followed = for_quantizer(&search, &path, plain)?;
        let (network, recipe) = (followed.network(), recipe::of(followed.network(), &float));
        let file = network.write()?;
        let comparison = on_held_out.judge(&file)?;
        let remedies = path.stops.iter().map(|stop| stop.remedy);
        promise = Some(Promise {
            quantizer: recipe.quantizer.into(),
            figures: evaluator::figures(network, &file, &comparison, &lab.layout),
            passed: comparison.passed(),
            left_out: remedies.filter(|remedy| !remedy.is_expressible()).collect(),
            unnamed: recipe.unnamed,
        });
        settings = recipe.settings;
    }
    observer.progress(3, 3);
    let (old, new) = (&run.header.model, last.b.model);
    let ports = [changed_port(&old.input, new.input), changed_port(&old.output, new.output)];
    let recovery = Recovery {
        boardcheck_version: env!("CARGO_PKG_VERSION").into(),
        float: float_run.header.clone(),
        quantized: run.header.clone(),
        max_drop,
        allowed: allowed.clone(),
        searched: lab.ids.len(),
        held_out,
        skipped,
        float_correct: last.accuracy.map(|accuracy| accuracy.a_correct),
        differs_in_float: float_passes.get() == Some(&false),
        ports: ports.into_iter().flatten().collect(),
        checks: last.checks,
        ranking,
        steps,
        recipe: promise,
    };
    Ok(Recovered { recovery, model, recipe: settings })
}

/// `new`, if the application must now give or read other integers there.
fn changed_port(old: &TensorInfo, new: TensorInfo) -> Option<TensorInfo> {
    let differs = (old.element_type, old.quantization) != (new.element_type, new.quantization);
    (differs && old.element_type.size().min(new.element_type.size()) <= 2).then_some(new)
}

/// The cases to search on, in no order, and the others. Each class is shared between the two, and
/// copies of a case count once. Also gives how many were skipped as unreadable.
fn split(setup: &Setup) -> Result<([Vec<usize>; 2], usize)> {
    let ids = readable_cases(setup).collect_vec();
    let skipped = setup.ids.len() - ids.len();
    let content = |&id: &usize| setup.feed.dataset.sample(id).map(|(_, hash)| hash).map_err(|_| id);
    let mut ids = ids.into_iter().unique_by(content).collect_vec();
    ensure!(
        ids.len() >= LEAST_CASES,
        "`recover` searches on half of the cases and reports on the others, so {} distinct ones are too few: give at \
         least {LEAST_CASES}, and better 200",
        ids.len()
    );
    ids.sort_by_key(|&id| setup.subject.labels.as_ref().map(|labels| labels[id]));
    let inputs = setup.classifier().info().inputs.iter();
    let bytes: usize = inputs.map(|input| 4 * input.shape.iter().product::<usize>()).sum();
    let count =
        (SEARCH_BYTES / bytes.max(1)).clamp(SEARCH_CASES.0, SEARCH_CASES.1).min(ids.len() / 2);
    let is_searched = |place: usize| place * count / ids.len() < (place + 1) * count / ids.len();
    let part = |wanted| {
        (0..ids.len()).filter(|&it| is_searched(it) == wanted).map(|it| ids[it]).collect_vec()
    };
    Ok(([shuffled(&part(true)), part(false).into_iter().sorted().collect()], skipped))
}

/// Weights that are not the float model's, rounded, may be spoiled. They may as well have a
/// normalization folded in. Whichever is nearer to the float model counts.
fn nearer_to_float(lab: &Lab, own: Network, float: &Network, setup: &Setup) -> Result<Network> {
    let (count, mut adopting) = (lab.sample_size(), own.clone());
    adopting.borrow_from(float, true);
    let reference = lab.scores_of(setup, count)?;
    let noise = |network: &Network| {
        lab.run(&network.in_float(), &[], count).map(|it| Harm::of(&reference, &it.scores).noise)
    };
    Ok(if noise(&adopting)? < noise(&own)? / 2.0 { adopting } else { own })
}

/// `path` if a quantizer can follow it. Otherwise `plain`, its start, widened as far as it must be.
fn for_quantizer(search: &Search, path: &Path, mut plain: Path) -> Result<Path> {
    if path.stops.iter().all(|stop| stop.remedy.is_expressible()) {
        return Ok(path.clone());
    }
    // The quantizer would clip the same biases again.
    let original = &path.stops[0].network;
    let clipped = plain.parts.iter().filter(|part| part.clipped_biases(original).is_some());
    let moves = clipped.map(|part| (part.clone(), Width::Float)).collect_vec();
    search.make(&mut plain, &moves);
    if !search.finish(&mut plain)? {
        search.widen(&mut plain)?;
    }
    Ok(plain)
}
