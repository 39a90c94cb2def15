//! Keeps `-h` to a command's everyday flags. `--help` has them all.

use std::ffi::OsString;

use clap::Command;
use itertools::Itertools;

/// For the commands whose flags would not fit one screen.
const EVERYDAY: [(&str, &str); 11] = [
    (
        "run",
        "data-dir labels class-names normalize compute sample min-accuracy baseline soak json html board",
    ),
    (
        "compare",
        "data-dir labels normalize layers compute-b max-drop min-agreement exact json html board-b",
    ),
    ("recover", "data-dir labels normalize crop max-drop allow output recipe json html"),
    (
        "verify",
        "compute compute-option data-dir operators max-steps require-rounding max-unjudged json html repro board",
    ),
    ("diagnose", "data-dir labels class-names iterations app-inputs json"),
    ("bench", "compute threads taskset batch data-dir max-latency-ms json html board"),
    ("inspect", "compute max-model-kb max-activation-kb json html board"),
    ("check", "only target list accept json junit markdown html tag verbose"),
    ("info", "python runtime-library json board"),
    ("merge", "min-accuracy baseline validation-file-in json html"),
    (
        "armnn-test",
        "model-dir model-file data-dir compute iterations validation-file-in validation-file-out",
    ),
];

/// Leaves `command` as it is, unless `-h` is asked for.
pub fn shorten(command: Command) -> Command {
    let everyday = EVERYDAY.iter().find(|(name, _)| *name == command.get_name());
    let Some((name, everyday)) =
        everyday.filter(|_| std::env::args_os().contains(&OsString::from("-h")))
    else {
        return command;
    };
    let hint = format!("`boardcheck {name} --help` has every flag, and examples.");
    command.after_help(hint).mut_args(|flag| {
        let is_rare = flag.get_long().is_some_and(|name| !everyday.split(' ').contains(&name));
        flag.hide_short_help(is_rare).help_heading(None)
    })
}
