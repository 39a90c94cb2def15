//! Writes the flags as the Python package's typed keywords, and holds its file to them.

use std::any::TypeId;
use std::path::{Path, PathBuf};

use clap::{Arg, ArgAction, CommandFactory};
use itertools::Itertools;

const FILE: &str = "python/boardcheck/keywords.py";
const REWRITE: &str = "REWRITE_KEYWORDS=1 cargo test --release --lib python_keywords";
const COMMANDS: [&str; 8] =
    ["Run", "Compare", "Verify", "Recover", "Diagnose", "Bench", "Inspect", "Check"];

const HEAD: &str = "\
# fmt: off
# ruff: noqa: E501

from collections.abc import Iterable, Mapping
from os import PathLike
from typing import Any, Literal, TypedDict

Path = str | PathLike[str]
Pairs = Mapping[Any, object]
ClassNames = Path | Iterable[str] | Mapping[int, str]
";

/// `labels` is a parameter of each function.
fn keyword(flag: &Arg) -> Option<String> {
    flag.get_long().filter(|&name| name != "labels").map(|name| name.replace('-', "_"))
}

fn parses_to<T: 'static>(flag: &Arg) -> bool {
    flag.get_value_parser().type_id() == TypeId::of::<T>()
}

fn is_repeated(flag: &Arg) -> bool {
    matches!(flag.get_action(), ArgAction::Append)
}

fn is_switch(flag: &Arg) -> bool {
    !flag.get_action().takes_values()
}

fn annotation(flag: &Arg) -> String {
    let value = flag.get_value_names().and_then(<[_]>::first).map_or("", |name| name.as_str());
    let choices = flag.get_possible_values();
    let is_whole = [parses_to::<usize>, parses_to::<u8>, parses_to::<u32>, parses_to::<u64>];
    let one = match value {
        _ if is_switch(flag) || parses_to::<bool>(flag) => return "bool".into(),
        _ if flag.get_long().is_some_and(|name| name.starts_with("class-names")) => "ClassNames",
        _ if !choices.is_empty() => &format!(
            "Literal[{}]",
            choices.iter().map(|it| format!("{:?}", it.get_name())).join(", ")
        ),
        _ if parses_to::<PathBuf>(flag) => "Path",
        _ if is_whole.iter().any(|parses| parses(flag)) || parses_to::<i64>(flag) => "int",
        // Text is for a share such as "85%".
        "FRACTION" | "[CLASS=]FRACTION" | "LEVEL" | "LIMIT" | "P" => "float | str",
        _ if parses_to::<f64>(flag) || parses_to::<f32>(flag) => "float",
        "N" | "SECONDS" | "DURATION" => "float | str",
        "LIST" | "SHAPE" => "int | str",
        _ => "str",
    };
    let is_list = is_repeated(flag) || ["LIST", "SHAPE"].contains(&value);
    let list = if is_list { format!(" | Iterable[{one}]") } else { String::new() };
    format!("{one}{list}{}", if value.contains('=') { " | Pairs" } else { "" })
}

fn module() -> String {
    let program = super::Cli::command();
    let flags_of = |command: &str| {
        let flags = program.find_subcommand(command.to_lowercase()).unwrap().get_arguments();
        flags.filter_map(|flag| Some((keyword(flag)?, flag)))
    };
    let fields = COMMANDS.into_iter().flat_map(|command| {
        let field = |(name, flag)| format!("    {name}: {} | None\n", annotation(flag));
        flags_of(command).map(move |flag| (field(flag), command))
    });
    // Each keyword stands once, in a class for just the commands that have it.
    let groups = fields.into_group_map().into_iter().map(|(field, commands)| (commands, field));
    let groups = groups.into_group_map().into_iter().sorted().collect_vec();
    let class = |name: &str, bases: &str, fields: &[String]| {
        let body = fields.iter().sorted().join("");
        let body = if body.is_empty() { "    pass\n" } else { &body };
        format!("\n\nclass {name}({bases}, total=False):\n{body}")
    };

    let mut text = format!("\"\"\"Each command's flags. Do not edit: `{REWRITE}`.\"\"\"\n\n{HEAD}");
    let shared = || groups.iter().filter(|(commands, _)| commands.len() > 1);
    for (commands, fields) in shared() {
        text += &class(&format!("_{}", commands.concat()), "TypedDict", fields);
    }
    for command in COMMANDS {
        let bases = shared().filter(|(commands, _)| commands.contains(&command));
        let bases = bases.map(|(commands, _)| format!("_{}", commands.concat())).join(", ");
        let own = groups.iter().find(|(commands, _)| commands == &[command]);
        text += &class(&format!("{command}Keywords"), &bases, own.map_or(&[], |own| &own.1));
    }
    let classes = COMMANDS.map(|name| format!("    {:?}: {name}Keywords,\n", name.to_lowercase()));
    text += &format!("\n\nCOMMANDS = {{\n{}}}\n", classes.concat());
    let takes_yes_or_no = |flag: &Arg| !is_switch(flag) && parses_to::<bool>(flag);
    type Question = fn(&Arg) -> bool;
    let sets: [(_, Question); 3] =
        [("SWITCHES", is_switch), ("YES_OR_NO", takes_yes_or_no), ("REPEATED", is_repeated)];
    for (set, holds) in sets {
        let names = COMMANDS.into_iter().flat_map(flags_of).filter(|(_, flag)| holds(flag));
        let names = names.map(|(name, _)| format!("{name:?}")).sorted().dedup().join(", ");
        text += &format!("{set} = {{{names}}}\n");
    }
    text
}

#[test]
fn every_flag_is_a_keyword() {
    let path = Path::new(env!("CARGO_MANIFEST_DIR")).join(FILE);
    if std::env::var_os("REWRITE_KEYWORDS").is_some() {
        std::fs::write(&path, module()).unwrap();
    }
    let is_current = std::fs::read_to_string(path).unwrap() == module();
    assert!(is_current, "{FILE} does not have the program's flags: run `{REWRITE}`");
}
