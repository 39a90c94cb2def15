//! The model flags of a command with two sides: `--crop` for both, `--crop-a` and `--crop-b` for one.
//!
//! The one-sided flags derive from [`ModelSpec`], so that the two lists cannot drift apart.

use std::ffi::OsString;
use std::path::PathBuf;

use clap::parser::ValueSource;
use clap::{Arg, ArgMatches, Args, Command, FromArgMatches};

use crate::spec::ModelSpec;

const SIDES: [char; 2] = ['a', 'b'];

/// Ways to say the same thing: a side's use of one overrides the shared use of the other.
const RIVALS: [(&str, &str); 8] = [
    ("normalize", "mean"),
    ("normalize", "std"),
    ("crop", "letterbox"),
    ("crop", "stretch"),
    ("letterbox", "stretch"),
    ("crop-mode", "letterbox"),
    ("crop-mode", "stretch"),
    ("bgr", "rgb"),
];

/// The model flags of sides A and B.
#[derive(Clone, Debug)]
pub struct SideFlags {
    sides: [ModelSpec; 2],
    /// The flags that were given for both sides.
    pub shared: Vec<String>,
    /// The flags that were given for one side alone.
    pub own: [Vec<String>; 2],
}

impl SideFlags {
    /// Each side's flags, for the model at its path.
    pub fn models(&self, paths: [&PathBuf; 2]) -> [ModelSpec; 2] {
        [0, 1].map(|side| ModelSpec { path: paths[side].clone(), ..self.sides[side].clone() })
    }
}

/// All but the model's path.
fn flags(command: &Command) -> impl Iterator<Item = &Arg> {
    command.get_arguments().filter(|flag| !flag.is_positional())
}

fn long(flag: &Arg) -> &str {
    flag.get_long().unwrap_or_default()
}

fn one_sided(name: &str, side: char) -> String {
    format!("{name}-{side}")
}

fn is_given(matches: &ArgMatches, id: &str) -> bool {
    matches.value_source(id) == Some(ValueSource::CommandLine)
}

impl Args for SideFlags {
    fn augment_args(command: Command) -> Command {
        let shared = &ModelSpec::command_without_path();
        let copies = SIDES.into_iter().flat_map(|side| {
            flags(shared).map(move |flag| {
                let name = one_sided(long(flag), side);
                (flag.clone().id(&name).long(&name).short(None).alias(None).default_value(None))
                    .help(format!("--{} for {} alone", long(flag), side.to_ascii_uppercase()))
                    .help_heading("One side")
                    .display_order(None)
                    .hide_possible_values(flag.get_action().takes_values())
            })
        });
        command.args(flags(shared).map(|flag| flag.clone().display_order(None))).args(copies)
    }

    fn augment_args_for_update(command: Command) -> Command {
        Self::augment_args(command)
    }
}

impl FromArgMatches for SideFlags {
    fn from_arg_matches(matches: &ArgMatches) -> Result<Self, clap::Error> {
        let command = ModelSpec::command_without_path();
        let parse = |side| {
            let words = flags(&command).flat_map(|flag| words(matches, flag, side));
            ModelSpec::from_arg_matches(&command.clone().try_get_matches_from(words)?)
        };
        let shared = flags(&command)
            .filter(|flag| is_given(matches, flag.get_id().as_str()))
            .map(|flag| long(flag).to_owned());
        let own = SIDES.map(|side| {
            let names = flags(&command).map(|flag| one_sided(long(flag), side));
            names.filter(|name| is_given(matches, name)).collect()
        });
        Ok(Self { sides: [parse(SIDES[0])?, parse(SIDES[1])?], shared: shared.collect(), own })
    }

    fn update_from_arg_matches(&mut self, matches: &ArgMatches) -> Result<(), clap::Error> {
        Self::from_arg_matches(matches).map(|flags| *self = flags)
    }
}

/// What a command with only this `side` would have been given for `flag`.
fn words(matches: &ArgMatches, flag: &Arg, side: char) -> Vec<OsString> {
    let (name, shared) = (long(flag), flag.get_id().as_str());
    let has_own = |name: &str| is_given(matches, &one_sided(name, side));
    let is_overridden = RIVALS
        .iter()
        .any(|&(one, other)| (name == one && has_own(other)) || (name == other && has_own(one)));
    let id = if has_own(name) {
        one_sided(name, side)
    } else if is_given(matches, shared) && !is_overridden {
        shared.to_owned()
    } else {
        return Vec::new();
    };
    if !flag.get_action().takes_values() {
        return vec![format!("--{name}").into()];
    }
    let with_value = |value| OsString::from_iter([format!("--{name}=").as_ref(), value]);
    matches.get_raw(&id).into_iter().flatten().map(with_value).collect()
}
