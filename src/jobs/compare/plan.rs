//! What a comparison is asked to do, and which of its sides must run for that.

use std::fs::File;
use std::io::Read;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use itertools::{Itertools, izip};
use serde::{Deserialize, Serialize};

use super::SIDES;
use super::cases::records;
use super::class_map::ClassMap;
use super::in_step::InStep;
use super::pairing::has_same_listing;
use crate::dataset::DataOptions;
use crate::judge::{ComparisonGates, Gates};
use crate::model::ModelFile;
use crate::paths::{PathRole, Paths};
use crate::record::comparison::Comparison;
use crate::record::{Header, Record, Selection};
use crate::run::{Event, Run};
use crate::spec::{self, CaseOptions, ModelSpec};
use crate::target::runtime::RuntimeName;

/// Where one side's results come from.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum SideInput {
    Model(Box<ModelSpec>),
    Record(Box<Record>),
}

impl SideInput {
    /// The record that `model`'s path names, or else that model.
    pub fn open(model: ModelSpec) -> Result<Self> {
        Ok(match is_json(&model.path) {
            true => {
                let mut record = Record::read(&model.path)?;
                if let Some(threshold) = model.scoring.threshold {
                    let place = || format!("cannot apply --threshold to {}", model.path.display());
                    record.set_threshold(threshold).with_context(place)?;
                }
                Self::Record(Box::new(record))
            }
            false => Self::Model(Box::new(model)),
        })
    }

    /// Opens both sides. One that names a device's scores takes the other's model, which tells
    /// what the values mean and which inputs they are for.
    pub fn open_both([a, b]: [ModelSpec; 2]) -> Result<[Self; 2]> {
        let mut sides = [Self::open(a)?, Self::open(b)?];
        let scores = sides.each_ref().map(|side| RuntimeName::of_scores(&side.model()?.path));
        let (side, scores) = match scores {
            [Some(scores), None] => (0, scores),
            [None, Some(scores)] => (1, scores),
            _ => return Ok(sides),
        };
        let mut model = match (&sides[1 - side], &sides[side]) {
            (Self::Model(other), _) => other.clone(),
            (Self::Record(record), Self::Model(own)) => {
                let path = PathBuf::from(&record.header.model.path);
                ensure!(
                    ModelFile::read(&path)
                        .and_then(|file| file.sha256())
                        .is_ok_and(|hash| hash == record.header.model.sha256),
                    "the record's model is not at {} here: give the model in place of the scores, with --compute {scores}",
                    path.display()
                );
                Box::new(ModelSpec { path, ..*own.clone() })
            }
            _ => return Ok(sides),
        };
        model.load.compute = scores.into();
        sides[side] = Self::Model(model);
        Ok(sides)
    }

    pub fn model(&self) -> Option<&ModelSpec> {
        match self {
            Self::Model(model) => Some(model),
            Self::Record(_) => None,
        }
    }

    fn header(&self) -> Option<&Header> {
        match self {
            Self::Model(_) => None,
            Self::Record(record) => Some(&record.header),
        }
    }
}

/// No model file starts with a brace. A pipe is not looked into, since that would empty it.
fn is_json(path: &Path) -> bool {
    let mut first = [0];
    path.extension().is_some_and(|extension| extension.eq_ignore_ascii_case("json"))
        || path.is_file()
            && File::open(path).and_then(|mut file| file.read_exact(&mut first)).is_ok()
            && first == *b"{"
}

/// One comparison.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct CompareSpec {
    /// A, the reference, and B.
    pub sides: [SideInput; 2],
    /// By default, that of a side that is a record.
    pub data: Option<DataOptions>,
    /// The selection is by default that of a side that is a record.
    pub cases: CaseOptions,
    pub layers: bool,
    pub gates: ComparisonGates,
}

impl Paths for CompareSpec {
    fn paths(&mut self) -> Vec<(&mut PathBuf, PathRole)> {
        let of_models = self.sides.iter_mut().flat_map(|side| match side {
            SideInput::Model(model) => model.paths(),
            SideInput::Record(_) => Vec::new(),
        });
        of_models.chain(self.data.paths()).collect()
    }
}

impl CompareSpec {
    /// The sides that are still to run.
    pub fn models(&self) -> impl Iterator<Item = &ModelSpec> {
        self.sides.iter().filter_map(SideInput::model)
    }

    /// The run that gives `model`'s side of the comparison.
    pub fn run_of(&self, model: &ModelSpec) -> Result<spec::RunSpec> {
        let recorded = self.sides.iter().find_map(SideInput::header);
        let data = self.data.as_ref().or(recorded.map(|header| &header.data.options));
        let selection = match recorded {
            Some(header) if self.cases.selection == Selection::default() => &header.selection,
            _ => &self.cases.selection,
        };
        Ok(spec::RunSpec {
            model: model.clone(),
            data: data.context("two models need data to run on: give --data-dir PATH")?.clone(),
            cases: CaseOptions { selection: selection.clone(), ..self.cases.clone() },
            ..spec::RunSpec::default()
        })
    }
}

/// A job that has passed every check that needs no inference.
pub struct Plan {
    work: Work,
    gates: ComparisonGates,
}

enum Work {
    InStep(Box<InStep>),
    Apart([Side; 2]),
}

enum Side {
    Run(Box<Run>),
    Record(Box<Record>),
}

impl Plan {
    pub fn prepare(job: CompareSpec) -> Result<Self> {
        let gates = job.gates.clone();
        let work = match &job.sides {
            [SideInput::Model(a), SideInput::Model(b)] => {
                let runs = [job.run_of(a)?, job.run_of(b)?];
                Work::InStep(Box::new(InStep::prepare(&runs, job.layers)?))
            }
            _ => Work::Apart(Side::prepare_both(job)?),
        };
        let plan = Self { work, gates };
        plan.gates.check_fits(plan.headers())?;
        Ok(plan)
    }

    fn headers(&self) -> [&Header; 2] {
        match &self.work {
            Work::InStep(both) => both.runs().each_ref().map(Run::header),
            Work::Apart(sides) => sides.each_ref().map(Side::header),
        }
    }

    fn runs(&self) -> Vec<&Run> {
        match &self.work {
            Work::InStep(both) => both.runs().iter().collect(),
            Work::Apart(sides) => sides.iter().filter_map(Side::run).collect(),
        }
    }

    /// Every file that the models' runs read.
    pub fn input_files(&self) -> Vec<PathBuf> {
        self.runs().into_iter().flat_map(Run::input_files).collect()
    }

    /// How many cases will run.
    pub fn planned(&self) -> usize {
        self.runs().first().map_or(0, |run| run.header().planned)
    }

    /// What the user should hear about the two sides.
    pub fn notes(&self) -> Vec<String> {
        let [a, b] = self.headers().map(|header| &header.notes);
        let of_a =
            a.iter().map(|note| if b.contains(note) { note.clone() } else { format!("A: {note}") });
        let of_b = b.iter().filter(|note| !a.contains(note)).map(|note| format!("B: {note}"));
        of_a.chain(of_b).collect()
    }

    /// Calls `progress` after each case that ran. An error from it ends the work.
    pub fn execute(self, progress: &mut dyn FnMut() -> Result<()>) -> Result<Comparison> {
        match self.work {
            Work::InStep(both) => both.execute(&self.gates, progress),
            Work::Apart([a, b]) => records(a.record(progress)?, b.record(progress)?, &self.gates),
        }
    }
}

impl Side {
    /// For a job with a record among its sides.
    fn prepare_both(job: CompareSpec) -> Result<[Self; 2]> {
        ensure!(!job.layers, "--layers needs two models: a record keeps no layers");
        let mut sides = Vec::new();
        for (input, name) in job.sides.iter().zip(SIDES) {
            let run = input.model().map(|model| prepare_run(model, &job)).transpose();
            sides.push(run.context(name)?.map(|run| Self::Run(Box::new(run))));
        }
        for (side, input, name) in izip!(&mut sides, job.sides, SIDES) {
            if let SideInput::Record(mut record) = input {
                keep_chosen(&mut record, &job.cases.selection, &job.gates).context(name)?;
                *side = Some(Self::Record(record));
            }
        }
        let [a, b] = sides.into_iter().flatten().collect_array().expect("each side is one of two");
        // What can be refused is refused before a model spends time.
        if has_same_listing(a.header(), b.header()) && a.run().or(b.run()).is_some() {
            ClassMap::new(a.header(), b.header(), &shared_labels(&a, &b))?;
        }
        Ok([a, b])
    }

    fn run(&self) -> Option<&Run> {
        match self {
            Self::Run(run) => Some(run),
            Self::Record(_) => None,
        }
    }

    fn header(&self) -> &Header {
        match self {
            Self::Run(run) => run.header(),
            Self::Record(record) => &record.header,
        }
    }

    /// Case ids with their labels, ascending.
    fn labels(&self) -> Vec<(usize, usize)> {
        match self {
            Self::Run(run) => run.setup().labels.iter().flatten().copied().enumerate().collect(),
            Self::Record(record) => {
                record.cases.iter().filter_map(|case| Some((case.id, case.label?))).collect()
            }
        }
    }

    fn record(self, progress: &mut dyn FnMut() -> Result<()>) -> Result<Record> {
        let run = match self {
            Self::Run(run) => run,
            Self::Record(record) => return Ok(*record),
        };
        run.record_watching(&mut |event| match event {
            Event::Case { .. } | Event::Skipped(_) => progress(),
            _ => Ok(()),
        })
    }
}

fn prepare_run(model: &ModelSpec, job: &CompareSpec) -> Result<Run> {
    let mut run = job.run_of(model)?;
    ensure!(
        job.data.is_some() || run.data.path.exists(),
        "the record's data is not at {} here: say where it is with --data-dir",
        run.data.path.display()
    );
    // A record keeps only the names that are shown, and the labels may go by others.
    Run::prepare(&run).or_else(|error| match run.model.default_class_names.take() {
        Some(_) => Run::prepare(&run),
        None => Err(error),
    })
}

/// Leaves `record` with the cases that the user chose, if any.
fn keep_chosen(record: &mut Record, selection: &Selection, gates: &ComparisonGates) -> Result<()> {
    if *selection == Selection::default() {
        return Ok(());
    }
    let name_of = |id| match record.cases.binary_search_by_key(&id, |case| case.id) {
        Ok(place) => record.cases[place].name.clone(),
        Err(_) => String::new(),
    };
    let ids = selection.ids_among(record.header.data.cases, name_of)?;
    record.cases.retain(|case| ids.binary_search(&case.id).is_ok());
    record.skipped.retain(|case| ids.binary_search(&case.id).is_ok());
    let held = record.cases.len() + record.skipped.len();
    ensure!(
        held == ids.len() || !gates.any(),
        "the record holds {held} of the {} cases chosen, and a gate must judge them all: choose \
         cases that it holds, or run it again",
        ids.len()
    );
    (record.header.selection, record.header.planned) = (selection.clone(), held);
    Ok(())
}

fn shared_labels(a: &Side, b: &Side) -> Vec<(usize, usize)> {
    let joined = a.labels().into_iter().merge_join_by(b.labels(), |a, b| a.0.cmp(&b.0));
    joined.filter_map(|case| case.both()).map(|((_, a), (_, b))| (a, b)).collect()
}
