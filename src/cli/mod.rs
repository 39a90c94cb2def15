//! The command line: one file a command.

mod armnn_test;
mod info;
mod inspect;
mod run;

use std::process::ExitCode;

use clap::{Parser, Subcommand};

/// Tests TFLite and ONNX classifiers, on a PC or an ARM Linux board.
#[derive(Parser)]
#[command(version)]
struct Cli {
    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
enum Command {
    /// Run test cases, check them and report accuracy.
    Run(run::Args),
    /// Show a model's inputs, outputs and operators, and which backends can run it.
    Inspect(inspect::Args),
    /// Stand in for one of Arm NN's test programs.
    ArmnnTest(armnn_test::Args),
    /// Show this machine's CPU, the kernels chosen and the backends built in.
    Info(info::Args),
}

/// How a job that could be done ended.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Verdict {
    Passed,
    Failed,
}

/// Runs the program with the process's arguments.
pub fn run_command_line() -> ExitCode {
    let outcome = match Cli::parse().command {
        Command::Run(args) => run::execute(args),
        Command::Inspect(args) => inspect::execute(args),
        Command::ArmnnTest(args) => armnn_test::execute(args),
        Command::Info(args) => info::execute(args),
    };
    match outcome {
        Ok(Verdict::Passed) => ExitCode::SUCCESS,
        Ok(Verdict::Failed) => ExitCode::from(1),
        Err(error) => {
            eprintln!("error: {error:#}");
            ExitCode::from(2)
        }
    }
}
