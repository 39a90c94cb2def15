//! Finds a step's programs, runs them, and tells a rejection from a breakdown.

use std::env;
use std::fs;
use std::os::unix::fs::MetadataExt;
use std::path::{self, Path, PathBuf};
use std::process::Command;
use std::sync::Mutex;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail};
use itertools::Itertools;
use tempfile::TempDir;
use walkdir::WalkDir;
use xxhash_rust::xxh3::xxh3_64;

use super::compiler::Failure::{self, Broken, Rejected};
use super::facts::Compilation;
use super::named::Named;
use super::options::COMPILE_TIMEOUT;
use super::output::StepOutput;
use super::product::{Made, Product, Sources, hash_file};
use super::step::{self, CompileStep, MODEL, OUTPUT};
use crate::host::Host;
use crate::target::child::{self, ProgramEnd, with_log};
use crate::target::runtime::{RuntimeOptions, Secrets};

/// An error from it ends a compiler, and is passed on.
pub type Check<'a> = &'a dyn Fn() -> Result<()>;

/// A step whose programs are there.
#[derive(Default)]
pub struct Compiler {
    /// Differs whenever the same source may give another product.
    pub key: String,
    /// The last model that the step put on a device.
    pub flashed: Mutex<Option<Sources>>,
    named: Option<Named>,
    stages: Vec<Stage>,
    facts: Compilation,
    secrets: Secrets,
    folder: PathBuf,
    limit: Duration,
}

#[derive(Debug)]
struct Stage {
    /// What messages call the program.
    name: String,
    program: PathBuf,
    arguments: Vec<String>,
}

impl Compiler {
    /// `commands` are those that `step`, which is written `command`, comes to.
    pub fn find(
        command: &str,
        step: &CompileStep,
        commands: Vec<Vec<String>>,
        options: &RuntimeOptions,
        check: Check,
    ) -> Result<Self> {
        let folder = options.compile.folder.clone().map_or_else(env::current_dir, Ok)?;
        let (secrets, places) = (step::secrets(command), places(step, options, &folder));
        let mut stages = Vec::new();
        for words in commands {
            let (mut name, arguments) = (words[0].clone(), words[1..].to_vec());
            let program = match name.contains('/') {
                true => Some(folder.join(&name)).filter(|path| path.is_file()),
                false => places.iter().map(|place| place.join(&name)).find(|path| is_program(path)),
            };
            secrets.conceal(&mut name);
            let Some(program) = program else {
                let remedy = step.named.map_or(
                    "give a program on this machine, with ./ before one in the working directory",
                    |named| named.how_to_install(),
                );
                bail!(Broken(format!("cannot find the compiler {name}: {remedy}")));
            };
            stages.push(Stage { name, program, arguments });
        }
        let facts = Compilation { command: step::shown(command), ..Compilation::default() };
        let (named, limit) = (step.named, options.compile.time_limit());
        let found = Self { named, stages, facts, secrets, folder, limit, ..Self::default() };
        found.identified(step, check)
    }

    fn identified(mut self, step: &CompileStep, check: Check) -> Result<Self> {
        let (mut parts, last) = (Vec::new(), &self.stages[self.stages.len() - 1]);
        if step.named.is_some() {
            // The program is a few lines of Python, which are the same in every release.
            let asked = self.call(last, &["--version".into()], self.limit, None, check);
            let lines = Failure::caught(asked)?
                .map_err(|cause| Broken(format!("the compiler does not start: {cause}")))?;
            let mut words = lines.iter().flat_map(|line| line.split_whitespace());
            let is_version = |word: &&str| word.starts_with(|it: char| it.is_ascii_digit());
            self.facts.version = words.find(is_version).map(Into::into);
            parts.extend(self.facts.version.clone());
        } else {
            parts.push(hash_file(&last.program)?.to_string());
        }
        // A script, or a compiler's configuration.
        let files = step.values().map(|value| self.folder.join(value));
        for file in files.filter(|path| path.is_file()) {
            parts.push(hash_file(&file)?.to_string());
        }
        self.facts.compiler_hash = format!("{:016x}", xxh3_64(parts.join(" ").as_bytes()));

        // Installing a package again renews its programs, even if they stay the same.
        let installed = self.stages.iter().map(|stage| stage.program.metadata()?.modified());
        let installed: Vec<_> = installed.try_collect()?;
        // A compiler may aim at the CPU that it runs on.
        let Host { cpu, features, .. } = Host::detect();
        // A command such as `make` is another one in each folder.
        let folder = step.named.is_none().then_some(&self.folder);
        // Such as calibration data, which may be too large to read.
        let named = step.values().filter(|value| Path::new(value).file_name().is_some());
        let folders = named.map(|value| self.folder.join(value)).filter(|path| path.is_dir());
        let entries =
            folders.flat_map(|folder| WalkDir::new(folder).follow_links(true).sort_by_file_name());
        parts.extend(entries.flatten().filter_map(|entry| {
            let state = entry.metadata().ok()?;
            Some(format!("{:?}", (entry.path(), state.len(), state.modified().ok())))
        }));
        self.key = format!(
            "{:?}",
            (&self.stages, xxh3_64(parts.join(" ").as_bytes()), installed, cpu, features, folder)
        );
        Ok(self)
    }

    /// The facts of this step, for a product that has those in `made`.
    pub fn facts(&self, made: Compilation, cached: bool) -> Compilation {
        let Compilation { product_sha256, compile_ms, .. } = made;
        Compilation { product_sha256, compile_ms, cached, ..self.facts.clone() }
    }

    pub fn run(&self, sources: &Sources, check: Check) -> Result<Product> {
        let cannot_write = || "cannot write a copy of the model for the compiler: check TMPDIR";
        let folder = TempDir::new().with_context(cannot_write)?;
        let model = sources.write(&folder.path().join("in")).with_context(cannot_write)?;
        if let Some(bytes) = self.named.map_or(Ok(None), |named| named.adapted(&sources.model))? {
            fs::write(&model, bytes).with_context(cannot_write)?;
        }
        let last = &self.stages[self.stages.len() - 1];
        let output = StepOutput::new(&last.arguments, folder.path(), sources)?;
        let filled = |word: &String| {
            let word = word.replace(MODEL, &model.to_string_lossy());
            word.replace(OUTPUT, &output.placeholder.to_string_lossy())
        };

        let (start, mut said) = (Instant::now(), Vec::new());
        for stage in &self.stages {
            let arguments = stage.arguments.iter().map(filled).collect_vec();
            let left = self.limit.saturating_sub(start.elapsed());
            said = self.call(stage, &arguments, left, Some(folder.path()), check)?;
        }
        let compile_ms = start.elapsed().as_millis() as u64;
        let found = output.collect(sources)?.map_err(|lack| {
            Rejected(with_log(format!("the compiler {} ended well, but {lack}", last.name), &said))
        })?;
        let (path, product_sha256) = found.unzip();
        let facts = Compilation { product_sha256, compile_ms, ..self.facts.clone() };
        Ok(Product { made: Made { path, facts }, folder })
    }

    /// Gives the last lines of a program that has done its work. They do not name the `scratch`
    /// folder, whose name is random, and which is gone when they are read.
    fn call(
        &self,
        Stage { name, program, .. }: &Stage,
        arguments: &[String],
        limit: Duration,
        scratch: Option<&Path>,
        check: Check,
    ) -> Result<Vec<String>> {
        let mut command = Command::new(program);
        command.args(arguments).current_dir(&self.folder);
        let conceal = |line| {
            let own = scratch.iter().flat_map(|it| ["in/", "out/"].map(|part| it.join(part)));
            own.fold(self.secrets.concealed(line), |line, it| {
                line.replace(&*it.to_string_lossy(), "")
            })
        };
        let ProgramEnd { status, lines } = child::run_to_end(&mut command, limit, check, conceal)
            .with_context(|| format!("cannot run {name}"))?;
        let message = |did: String| with_log(format!("the compiler {name} {did}"), &lines);
        let Some(status) = status else {
            bail!(Broken(message(format!(
                "did not finish within the time limit of {} s. If it is only slow, raise {COMPILE_TIMEOUT}",
                self.limit.as_secs_f64()
            ))));
        };
        match status.code() {
            Some(0) => Ok(lines),
            Some(1..=125 | 255) => bail!(Rejected(message(format!("rejects it with {status}")))),
            // A shell or Python passes on in these that its child was missing or was killed.
            Some(_) => bail!(Broken(message(format!("broke down with {status}")))),
            None => bail!(Broken(message(format!("crashed with {status}")))),
        }
    }
}

/// The folders in which to look for a program. The compilers that pip installs lie beside a Python.
fn places(step: &CompileStep, options: &RuntimeOptions, folder: &Path) -> Vec<PathBuf> {
    let beside = |program: &Path| {
        program.parent().filter(|parent| !parent.as_os_str().is_empty()).map(Path::to_owned)
    };
    let python = beside(options.python().as_ref()).and_then(|it| path::absolute(it).ok());
    let path = Vec::from_iter(env::split_paths(&env::var_os("PATH").unwrap_or_default()));
    let places = match (step.named, beside(step.words[0].as_ref())) {
        (Some(_), Some(own)) => vec![own],
        (Some(_), None) => python.into_iter().chain(path).collect(),
        (None, _) => path,
    };
    places.iter().map(|place| folder.join(place)).collect()
}

fn is_program(path: &Path) -> bool {
    fs::metadata(path).is_ok_and(|file| file.is_file() && file.mode() & 0o111 != 0)
}
