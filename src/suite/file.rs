//! The suite file: what its keys mean, and which of them need each other.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail, ensure};
use itertools::Itertools;
use serde::Deserialize;
use toml::Spanned;

use super::keys::{Keys, Source, Table};
use crate::backend::{Compute, LoadOptions};
use crate::board::Board;
use crate::dataset::DataOptions;
use crate::preprocess::PreprocessOptions;
use crate::record::suite::{LOCAL, Trial};
use crate::record::{Gates, Selection, comparison};
use crate::run::{Job, ModelOptions};
use crate::suggest::did_you_mean;
use crate::text;

const FORMAT_VERSION: u32 = 1;
const MUST_EXIST: Option<&str> = Some("paths start at the suite's folder");

/// A suite whose every key and path has been checked.
#[derive(Debug)]
pub struct Suite {
    pub tests: Vec<Test>,
}

/// A run with its gates, to be done on each backend in each place.
#[derive(Debug)]
pub struct Test {
    pub name: String,
    job: Job,
    /// The validation file. While it is being accepted, `job` is not held to it.
    pub baseline: Option<PathBuf>,
    pub backends: Vec<Compute>,
    /// `None` is this machine.
    pub boards: Vec<Option<String>>,
    pub reference: Option<(Job, comparison::Gates)>,
    pub max_latency_ms: Option<f64>,
    pub max_memory_mb: Option<f64>,
}

impl Test {
    pub fn job_on(&self, compute: &Compute) -> Job {
        let mut job = self.job.clone();
        job.model.load.compute = vec![compute.clone()];
        job
    }

    pub fn has_cost_gate(&self) -> bool {
        self.max_latency_ms.or(self.max_memory_mb).is_some()
    }
}

#[derive(Deserialize)]
struct Document {
    #[serde(rename = "format-version", alias = "format_version")]
    format_version: Option<u32>,
    #[serde(default)]
    defaults: Table,
    #[serde(default)]
    test: Vec<Spanned<Table>>,
}

impl Suite {
    /// With `accepting`, a validation file need not exist yet.
    pub fn read(path: &Path, accepting: bool) -> Result<Self> {
        Self::parse(Source { path, text: &text::read(path)? }, accepting)
    }

    pub(super) fn parse(source: Source, accepting: bool) -> Result<Self> {
        let path = source.path.display();
        let not_a_suite =
            || format!("{path} is no suite of [defaults] and [[test]] tables in TOML");
        let document: Document = toml::from_str(source.text).with_context(not_a_suite)?;
        ensure!(
            document.format_version.is_none_or(|version| (1..=FORMAT_VERSION).contains(&version)),
            "{path} has a format-version that this boardcheck does not know. It reads up to \
             {FORMAT_VERSION}: use a newer boardcheck"
        );
        let top: Table = toml::from_str(source.text).with_context(not_a_suite)?;
        source.refuse_unknown(&top, &["format-version", "defaults", "test"])?;
        ensure!(!document.test.is_empty(), "{path} has no test: add a [[test]] table");

        let mut tests: Vec<Test> = Vec::new();
        for table in &document.test {
            let keys = Keys::new(source, table.get_ref(), &document.defaults);
            let test = read_test(&keys, accepting)?;
            keys.refuse_unknown()?;
            check_test(&keys, &test, &tests).with_context(|| source.place(table))?;
            tests.push(test);
        }
        Ok(Self { tests })
    }

    /// Keeps the tests whose names hold one of `parts`, or all if there are none.
    pub fn filter(&mut self, parts: &[String]) -> Result<()> {
        let names = || self.tests.iter().map(|test| test.name.as_str());
        if let Some(part) = parts.iter().find(|part| !names().any(|name| name.contains(*part))) {
            let (all, hint) = (names().join(", "), did_you_mean(part, names()));
            bail!("no test's name holds '{part}'. The tests are {all}.{hint}");
        }
        self.tests
            .retain(|test| parts.is_empty() || parts.iter().any(|part| test.name.contains(part)));
        Ok(())
    }

    pub(super) fn test_of(&self, trial: &Trial) -> &Test {
        let test = self.tests.iter().find(|test| test.name == trial.test);
        test.expect("a trial comes from one of the suite's tests")
    }

    pub fn baselines(&self) -> impl Iterator<Item = &PathBuf> {
        self.tests.iter().flat_map(|test| &test.baseline).unique()
    }

    /// The other files that the suite names.
    pub fn input_files(&self) -> Vec<PathBuf> {
        let mut files = Vec::new();
        for Test { job: Job { model, data, .. }, reference, .. } in &self.tests {
            for model in [model].into_iter().chain(reference.iter().map(|(job, _)| &job.model)) {
                files.extend([&model.path].into_iter().chain(&model.class_names));
            }
            files.extend([&data.path].into_iter().chain(&data.labels).chain(&data.exclude_list));
        }
        files.into_iter().cloned().collect()
    }
}

/// A missing model or data is left empty, so that a misspelled key is reported as that.
fn read_test(keys: &Keys, accepting: bool) -> Result<Test> {
    let fraction = |name| {
        keys.checked(name, "a fraction from 0 to 1, such as 0.85", |value| {
            (0.0..=1.0).contains(value)
        })
    };
    let bound = |name| keys.checked(name, "a number above 0", |&value: &f64| value > 0.0);
    let flag = |name| keys.get(name).map(Option::unwrap_or_default);
    let threads = |name| {
        let most = Job::MOST_THREADS;
        keys.checked(name, &format!("a number from 1 to {most}"), |count| {
            (1..=most).contains(count)
        })
    };

    let mut model = read_model(keys, "model", "")?;
    model.load.threads = threads("threads")?;
    let baseline =
        keys.path("validation-file", (!accepting).then_some("create it with --accept"))?;
    let job = Job {
        model,
        data: DataOptions {
            path: keys.path("data", MUST_EXIST)?.unwrap_or_default(),
            labels: keys.path("labels", MUST_EXIST)?,
            label_column: keys.get("label-column")?,
            exclude_list: keys.path("exclude-list", MUST_EXIST)?,
            ignore_exif: flag("ignore-exif")?,
            ..DataOptions::default()
        },
        selection: Selection {
            ids: keys.get("cases")?,
            first: keys.checked("iterations", "a number of cases above 0", |&count| count > 0)?,
            ..Selection::default()
        },
        gates: Gates {
            require_correct: flag("require-correct")?,
            min_accuracy: fraction("min-accuracy")?,
            validation_file: baseline.clone().filter(|_| !accepting),
        },
        jobs: threads("jobs")?,
        skip_unreadable: flag("skip-unreadable")?,
        ..Job::default()
    };
    let reference = Job {
        model: read_model(keys, "reference", "reference-")?,
        gates: Gates::default(),
        jobs: None,
        ..job.clone()
    };
    let against_reference = comparison::Gates {
        max_drop: fraction("max-drop")?,
        min_relative_accuracy: fraction("min-relative-accuracy")?,
        min_agreement: fraction("min-agreement")?,
        exact: flag("exact")?,
    };
    let stem = job.model.path.file_stem().unwrap_or_default().to_string_lossy().into_owned();
    let name = keys.checked("name", "some text", |name: &String| !name.trim().is_empty())?;
    let backends = keys.list("backends")?.unwrap_or_else(|| vec![Compute::Tract]);
    let board = |host: String| Board::new(&host).map(|_| (host != LOCAL).then_some(host));
    let boards = keys.list_of("boards", board)?.unwrap_or_else(|| vec![None]);
    Ok(Test {
        name: name.unwrap_or(stem),
        job,
        baseline,
        backends: backends.into_iter().unique_by(Compute::name).collect(),
        boards: boards.into_iter().unique().collect(),
        reference: (keys.has("reference") || against_reference.any())
            .then_some((reference, against_reference)),
        max_latency_ms: bound("max-latency-ms")?,
        max_memory_mb: bound("max-memory-mb")?,
    })
}

/// The model at `path_key`. A key with `prefix` overrides the one without.
fn read_model(keys: &Keys, path_key: &str, prefix: &str) -> Result<ModelOptions> {
    let own = |name: &str| format!("{prefix}{name}");
    let key = |name: &str| if keys.has(&own(name)) { own(name) } else { name.into() };
    // These say one thing in two ways, so they are overridden together.
    let normalization = [prefix, ""].into_iter().find_map(|prefix| {
        let names = ["normalize", "mean", "std"].map(|name| format!("{prefix}{name}"));
        Some((keys.first_table_with(&names)?, prefix))
    });
    let (scaling, scaling_prefix) = normalization.unwrap_or((keys.clone(), ""));
    Ok(ModelOptions {
        path: keys.path(path_key, MUST_EXIST)?.unwrap_or_default(),
        load: LoadOptions {
            input_name: keys.get(&key("input-name"))?,
            output_name: keys.get(&key("output-name"))?,
            input_shape: keys.get(&key("input-shape"))?,
            ..LoadOptions::default()
        },
        preprocess: PreprocessOptions {
            crop: keys.get(&key("crop"))?,
            resampler: keys.get(&key("resampler"))?,
            normalize: scaling.get(&format!("{scaling_prefix}normalize"))?,
            mean: scaling.list(&format!("{scaling_prefix}mean"))?,
            std: scaling.list(&format!("{scaling_prefix}std"))?,
            bgr: keys.get(&key("bgr"))?.unwrap_or_default(),
            layout: keys.get(&key("layout"))?,
        },
        class_names: keys.path(&key("class-names"), MUST_EXIST)?,
        label_offset: keys.get(&key("label-offset"))?.unwrap_or_default(),
        default_resampler: None,
    })
}

fn check_test(keys: &Keys, test: &Test, earlier: &[Test]) -> Result<()> {
    for required in ["model", "data"] {
        ensure!(keys.has(required), "this test has no '{required}': give it here or in [defaults]");
    }
    ensure!(
        earlier.iter().all(|other| other.name != test.name),
        "an earlier test is also named '{}': give this one another 'name'",
        test.name
    );
    ensure!(
        test.reference.is_none() || keys.has("reference"),
        "this test has a gate against a reference model, and no 'reference': give the model's path"
    );
    test.reference.iter().try_for_each(|(job, _)| job.model.preprocess.validate())?;
    test.job.model.preprocess.validate()
}
