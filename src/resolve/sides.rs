//! The two sides of a comparison. Each takes from the other what no flag has chosen, so that both
//! meet the data in the same way.

use std::fs::File;
use std::io::Read;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use boardcheck_settings::{COMPUTE, DATA_DIR, THRESHOLD};
use itertools::Itertools;

use super::inherit::inherit;
use super::{Plan, counterpart};
use crate::dataset::DataOptions;
use crate::model::ModelFile;
use crate::record::{Record, Selection};
use crate::spec::{CaseOptions, LoadSpec, ModelSpec, RunSpec};
use crate::target::runtime::RuntimeName;

/// The sides, as errors name them.
pub const SIDES: [&str; 2] = ["side A", "side B"];

/// Where one side's results come from.
#[derive(Clone, Debug)]
pub enum Side {
    Model(Box<Plan>),
    Record(Box<Record>),
}

/// Opens the `models`, each of which may be a record. The data and the cases are by default a record's.
pub fn sides(
    models: [ModelSpec; 2],
    data: Option<&DataOptions>,
    cases: &CaseOptions,
) -> Result<[Side; 2]> {
    let [a, b] = models.map(|model| Side::open(model, cases));
    let mut sides = [a?, b?];
    lend_model_to_scores(&mut sides)?;
    let starts_with_record = sides[0].plan().is_none();
    match &mut sides {
        [Side::Model(a), Side::Model(b)] => {
            let data = data
                .with_context(|| format!("two models need data to run on: give {DATA_DIR} PATH"))?;
            (a.spec.data, b.spec.data) = (data.clone(), data.clone());
            leave_compiling_to_runtimes([&mut a.spec.model.load, &mut b.spec.model.load]);
            counterpart::introduce(a, b);
        }
        [Side::Model(plan), Side::Record(record)] | [Side::Record(record), Side::Model(plan)] => {
            let header = &record.header;
            plan.spec.data = data.unwrap_or(&header.data.options).clone();
            ensure!(
                data.is_some() || plan.spec.data.path.exists(),
                "the record's data is not at {} here: say where it is with {DATA_DIR}",
                plan.spec.data.path.display()
            );
            if cases.selection() == Selection::default() {
                (plan.spec.cases, plan.extras.wrap) =
                    (cases.choosing(header.selection.clone()), header.selection.wrap);
            }
            plan.earlier = record.predictions().collect();
            inherit(plan, header, starts_with_record, data.is_none())?;
        }
        [Side::Record(_), Side::Record(_)] => {}
    }
    Ok(sides)
}

impl Side {
    fn open(model: ModelSpec, cases: &CaseOptions) -> Result<Self> {
        if !is_record(&model.path) {
            let spec = RunSpec { model, cases: cases.clone(), ..RunSpec::default() };
            return Ok(Self::Model(Box::new(Plan { spec, ..Plan::default() })));
        }
        let mut record = Record::read(&model.path)?;
        if let Some(threshold) = model.scoring.threshold {
            record
                .set_threshold(threshold)
                .with_context(|| format!("cannot apply {THRESHOLD} to {}", model.path.display()))?;
        }
        Ok(Self::Record(Box::new(record)))
    }

    pub fn plan(&self) -> Option<&Plan> {
        match self {
            Self::Model(plan) => Some(plan),
            Self::Record(_) => None,
        }
    }
}

/// A compile step for both sides is meant for the one that is not on the engine.
fn leave_compiling_to_runtimes(sides: [&mut LoadSpec; 2]) {
    let is_shared = sides[0].runtime.compile.compile == sides[1].runtime.compile.compile;
    let on_engine =
        sides.into_iter().filter(|side| side.compute.iter().all(RuntimeName::is_engine));
    if is_shared && let Ok(side) = on_engine.exactly_one() {
        side.runtime.compile.compile = None;
    }
}

/// No model file starts with a brace. A pipe is not looked into, since that would empty it.
pub fn is_record(path: &Path) -> bool {
    let mut first = [0];
    path.extension().is_some_and(|extension| extension.eq_ignore_ascii_case("json"))
        || path.is_file()
            && File::open(path).and_then(|mut file| file.read_exact(&mut first)).is_ok()
            && first == *b"{"
}

/// A side that names a device's scores takes the other's model, which tells what the values mean
/// and which inputs they are for.
fn lend_model_to_scores(sides: &mut [Side; 2]) -> Result<()> {
    let scores = sides.each_ref().map(|side| RuntimeName::of_scores(&side.plan()?.spec.model.path));
    let (own, other, scores) = match (sides, scores) {
        ([Side::Model(own), other], [Some(scores), None])
        | ([other, Side::Model(own)], [None, Some(scores)]) => (own, other, scores),
        _ => return Ok(()),
    };
    match other {
        Side::Model(other) => own.spec.model = other.spec.model.clone(),
        Side::Record(record) => {
            let path = PathBuf::from(&record.header.model.path);
            let hash = ModelFile::read(&path).and_then(|file| file.sha256());
            ensure!(
                hash.is_ok_and(|hash| hash == record.header.model.sha256),
                "the record's model is not at {} here: give the model in place of the scores, with {COMPUTE} {scores}",
                path.display()
            );
            own.spec.model.path = path;
        }
    }
    own.spec.model.load.compute = scores.into();
    own.borrows_model = true;
    Ok(())
}
