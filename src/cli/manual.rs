//! The `completions` and `man` commands, which describe the command line itself.

use anyhow::Result;
use clap_complete::Shell;
use clap_mangen::Man;

use super::{Verdict, console};

#[derive(clap::Args)]
#[command(after_help = "Example:\n  source <(boardcheck completions bash)")]
pub struct CompletionsArgs {
    /// The shell to complete for
    shell: Shell,
}

#[derive(clap::Args)]
#[command(after_help = "Example:\n  boardcheck man run | man -l -")]
pub struct ManArgs {
    /// The command to describe [default: the program as a whole]
    command: Option<String>,
}

pub(super) fn completions(args: CompletionsArgs, mut program: clap::Command) -> Result<Verdict> {
    // The generator panics on a closed pipe.
    let mut script = Vec::new();
    clap_complete::generate(args.shell, &mut program, env!("CARGO_PKG_NAME"), &mut script);
    console::print(|out| out.write_all(&script))?;
    Ok(Verdict::Passed)
}

pub(super) fn man(args: ManArgs, program: clap::Command) -> Result<Verdict> {
    let mut program = program.disable_help_subcommand(true);
    program.build();
    let subject = match &args.command {
        None => &program,
        Some(name) => program.find_subcommand(name).ok_or_else(|| {
            anyhow::anyhow!("'{name}' is no command: `boardcheck --help` lists them")
        })?,
    };
    console::print(|out| Man::new(subject.clone()).render(out))?;
    Ok(Verdict::Passed)
}
