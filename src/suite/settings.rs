//! What the keys of one test come to. Every option of `run` is among them, since they are its flags.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail, ensure};
use clap::builder::Resettable;
use clap::{Arg, Args, Command, FromArgMatches};
use itertools::Itertools;

use super::keys::{Key, explain};
use super::targets;
use crate::files::STDOUT;
use crate::jobs::verify::VerifyOptions;
use crate::judge::baseline::FigureGates;
use crate::judge::{ChangeGates, CostGates};
use crate::paths::{PathRole, Paths};
use crate::spec::{ModelSpec, OutputOptions, RunSpec};
use crate::target::board::{Board, BoardOptions, LabOptions};
use crate::target::runtime::{RuntimeList, RuntimeOptions};
use crate::values::parser_of;

/// Before a model's key, it makes that key the reference model's.
const REFERENCE: &str = "reference-";
/// These say one thing in two ways, so they are overridden together.
const RIVALS: [&[&str]; 6] = [
    &["normalize", "mean", "std"],
    &["crop", "crop-mode", "letterbox", "stretch"],
    &["bgr", "rgb"],
    &["iterations", "sample"],
    &["max-steps", "require-rounding"],
    &["max-unjudged", "judge-all"],
];

/// The options of one test.
#[derive(Clone, Debug, Args)]
pub struct Settings {
    #[arg(long, value_parser = some_text)]
    pub name: Option<String>,

    #[arg(long)]
    pub reference: Option<PathBuf>,
    #[arg(long, alias = "board", value_parser = Board::new)]
    pub boards: Vec<Board>,
    #[arg(long)]
    pub pool: bool,
    #[command(flatten)]
    pub lab: LabOptions,
    #[arg(long)]
    pub verify: bool,
    #[command(flatten)]
    pub verify_options: VerifyOptions,
    #[command(flatten)]
    pub job: RunSpec,
    #[command(flatten)]
    pub outputs: OutputOptions,
    #[command(flatten)]
    pub against_reference: ChangeGates,
    #[command(flatten)]
    pub cost: CostGates,
    #[command(flatten)]
    pub figures: FigureGates,
    #[command(flatten)]
    pub board_options: BoardOptions,
}

impl Paths for Settings {
    fn paths(&mut self) -> Vec<(&mut PathBuf, PathRole)> {
        let models = PathRole::Model.of(&mut self.reference);
        let groups = [models, self.job.paths(), self.outputs.paths(), self.board_options.paths()];
        groups.into_iter().flatten().collect()
    }
}

fn some_text(text: &str) -> Result<String, &'static str> {
    if text.trim().is_empty() { Err("give some text") } else { Ok(text.into()) }
}

fn test_command() -> Command {
    let renamed = |key: &'static str, flag: &'static str| move |arg: Arg| arg.long(key).alias(flag);
    parser_of::<Settings>()
        .mut_arg("data_dir", renamed("data", "data-dir"))
        .mut_arg("validation_file", renamed("validation-file", "validation-file-in"))
        .mut_arg("model", |path| path.long("model").required(false).default_value(""))
        .mut_arg("compute", |flag| {
            flag.long("backends").aliases(["backend", "runtime", "runtimes"])
        })
}

fn flag_names<T: Args>() -> Vec<String> {
    parser_of::<T>().get_arguments().filter_map(Arg::get_long).map(Into::into).collect()
}

/// A flag for each key that a test may have.
pub fn known_keys() -> Command {
    let of_reference =
        flag_names::<ModelSpec>().into_iter().map(|name| REFERENCE.to_owned() + &name);
    let others = of_reference.chain([targets::LIST, targets::ONE].map(String::from));
    let runtime = ["reference-backend", "reference-backends", "reference-runtime"];
    test_command()
        .args(others.map(|name| Arg::new(&name).long(name)))
        .mut_arg("reference-compute", |flag| flag.aliases(runtime))
}

/// The `own` keys, and those of `behind` that they do not override.
pub fn overriding(own: Vec<Key>, behind: &[Key]) -> Vec<Key> {
    let subject = |key: &Key| {
        let name = key.name.strip_prefix(REFERENCE).unwrap_or(&key.name);
        let rivals = RIVALS.iter().find(|rivals| rivals.contains(&name));
        rivals.map_or(key.name.clone(), |rivals| key.name.replace(name, rivals[0]))
    };
    let overridden = own.iter().map(subject).collect_vec();
    let kept = behind.iter().filter(|key| !overridden.contains(&subject(key)));
    kept.cloned().chain(own).collect()
}

/// Reads keys whose paths start at `folder`.
pub struct Reader<'a> {
    pub folder: &'a Path,
    pub purpose: Purpose,
}

/// Why a suite is read. Only for checking must its baselines exist.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Purpose {
    Checking,
    Accepting,
    Listing,
}

impl Reader<'_> {
    /// The test's own options. A missing model or data is the caller's to report.
    pub fn settings(&self, keys: &[Key]) -> Result<Settings> {
        let own = keys.iter().filter(|key| !key.name.starts_with(REFERENCE)).cloned().collect_vec();
        self.read(&test_command(), &["--data=."], &own)
    }

    /// The reference model takes the test's keys for a model, but not those for its runtime.
    pub fn reference(&self, keys: &[Key]) -> Result<ModelSpec> {
        let of_backend =
            [flag_names::<RuntimeList>(), flag_names::<RuntimeOptions>(), vec!["threads".into()]]
                .concat();
        let mut inherited = flag_names::<ModelSpec>();
        inherited.retain(|name| !of_backend.contains(name));
        let shared = keys.iter().filter(|key| inherited.contains(&key.name)).cloned().collect_vec();
        let own = keys.iter().filter_map(|key| {
            Some(Key { name: key.name.strip_prefix(REFERENCE)?.into(), ..key.clone() })
        });
        self.read(&ModelSpec::command_without_path(), &[], &overriding(own.collect(), &shared))
    }

    /// `required` stands in for the flags that the command cannot do without.
    fn read<T: FromArgMatches + Paths>(
        &self,
        command: &Command,
        required: &[&str],
        keys: &[Key],
    ) -> Result<T> {
        let parse = |command: &Command, keys: &[Key]| -> Result<T> {
            let words: Vec<_> =
                keys.iter().map(|key| key.words(command)).flatten_ok().try_collect()?;
            let words = required.iter().copied().chain(words.iter().map(String::as_str));
            let matches = command.clone().try_get_matches_from(words).map_err(explain)?;
            T::from_arg_matches(&matches).map_err(explain)
        };
        // One at a time first, so that a mistake is put on its line.
        let lenient = command.clone().mut_args(|flag| flag.requires(Resettable::Reset));
        for key in keys {
            let remedy = match key.name.as_str() {
                "validation-file" | "baseline" => {
                    (self.purpose == Purpose::Checking).then_some("create it with --accept")
                }
                _ => Some("paths start at the suite's folder"),
            };
            let checked = parse(&lenient, std::slice::from_ref(key))
                .and_then(|one| self.resolve(one, remedy));
            checked.with_context(|| key.place.clone())?;
        }
        let all = parse(command, keys).with_context(|| {
            let is_culprit =
                |&at: &usize| parse(command, &[&keys[..at], &keys[at + 1..]].concat()).is_ok();
            let culprit = (0..keys.len()).rfind(is_culprit).map_or(keys.last(), |at| keys.get(at));
            culprit.map(|key| key.place.clone()).unwrap_or_default()
        });
        self.resolve(all?, None)
    }

    /// Makes each path start at the suite's folder. With a `remedy`, an input must be there.
    fn resolve<T: Paths>(&self, mut options: T, remedy: Option<&str>) -> Result<T> {
        for (path, role) in options.paths() {
            let written = path.to_string_lossy();
            ensure!(
                !written.contains(char::is_control),
                "a backslash between double quotes starts an escape: use / or single quotes"
            );
            let found = self.folder.join(written.replace('\\', "/"));
            match (role, remedy) {
                _ if written.is_empty() || written == STDOUT => {}
                _ if found.exists() => *path = found,
                // It may be on a board, or a program's name.
                (PathRole::Installed, _) => {}
                (_, Some(remedy)) if role.is_read() => {
                    bail!("there is no {}: {remedy}", found.display())
                }
                _ => *path = found,
            }
        }
        Ok(options)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_option_of_a_run_is_a_key() {
        let known = known_keys();
        known.clone().debug_assert();
        let keys = known.get_arguments().flat_map(|key| {
            key.get_long().into_iter().chain(key.get_all_aliases().unwrap_or_default())
        });
        let keys = keys.collect_vec();
        let flags = [flag_names::<RunSpec>(), flag_names::<OutputOptions>()].concat();
        let missing = flags.iter().filter(|flag| !keys.contains(&flag.as_str())).collect_vec();
        assert_eq!(missing, ["compute"], "which a suite calls `backends`");
        let named = boardcheck_settings::ALL.iter().map(|setting| setting.flag()[2..].to_owned());
        let unknown = named.filter(|name| !keys.contains(&name.as_str())).collect_vec();
        assert_eq!(unknown, ["compute"], "advice names only what a suite has a key for");
    }
}
