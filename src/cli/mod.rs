//! The command line: one file a command, and the flags and plumbing that commands share.

mod armnn_programs;
mod armnn_test;
mod bench;
mod board;
mod check;
mod compare;
mod console;
mod diagnose;
mod earlier_reports;
mod help;
mod info;
mod inspect;
mod manual;
mod merge;
#[cfg(test)]
mod python_keywords;
mod recover;
pub mod report;
mod run;
mod side_flags;
mod verify;

use std::panic;
use std::path::PathBuf;
use std::process::ExitCode;
use std::sync::Mutex;
use std::time::Duration;

use anyhow::{Result, anyhow};
use clap::{CommandFactory, Parser, Subcommand};

use self::earlier_reports::EarlierReports;
use crate::jobs::executor::serve;

const AFTER_HELP: &str = "\
Example:
  boardcheck run testdata/digits-int8.tflite -d testdata/digits

Exit status: 0 if all checks passed, 1 if a check failed, 2 if the job could not be done.";

const CHECK_FAILED: u8 = 1;
const COULD_NOT_BE_DONE: u8 = 2;

/// Tests TFLite and ONNX classifiers, on a PC or an ARM Linux board.
#[derive(Parser)]
#[command(version, after_help = AFTER_HELP, mut_subcommands(help::shorten))]
struct Cli {
    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
enum Command {
    /// Run test cases, check them and report accuracy.
    Run(Box<run::Args>),
    /// Show a model's inputs, outputs and operators, and which runtimes can run it.
    Inspect(Box<inspect::Args>),
    /// Compare two models, runtimes or records, case by case and layer by layer.
    Compare(Box<compare::Args>),
    /// Win back the accuracy that a quantized model has lost, with the least change.
    Recover(Box<recover::Args>),
    /// Tell whether a runtime's differences are rounding or a fault, and in which operator.
    Verify(Box<verify::Args>),
    /// Find the preprocessing and label offset that a model expects.
    Diagnose(Box<diagnose::Args>),
    /// Measure latency and memory across runtimes, threads, cores and batch sizes.
    Bench(Box<bench::Args>),
    #[command(hide = true)]
    BenchWorker,
    /// Make one HTML page from saved records and benchmark CSVs.
    Report(report::Args),
    /// Run a suite of models, boards and thresholds: the CI gate.
    Check(Box<check::Args>),
    /// Join the shards of one run.
    Merge(Box<merge::Args>),
    /// Stand in for one of Arm NN's test programs.
    ArmnnTest(Box<armnn_test::Args>),
    /// Show this machine's CPU, the kernels chosen and the runtimes built in.
    Info(Box<info::Args>),
    /// Empty the cache that --board keeps on a board.
    ClearCache(board::ClearArgs),
    #[command(hide = true)]
    BoardWorker { cache: PathBuf, job: PathBuf, timeout: u64 },
    /// Print a shell's completion script.
    Completions(manual::CompletionsArgs),
    /// Print a man page.
    Man(manual::ManArgs),
}

impl Command {
    fn execute(self) -> Result<Verdict> {
        match self {
            Command::Run(args) => run::execute(*args),
            Command::Inspect(args) => inspect::execute(*args),
            Command::Compare(args) => compare::execute(*args),
            Command::Recover(args) => recover::execute(*args),
            Command::Verify(args) => verify::execute(*args),
            Command::Diagnose(args) => diagnose::execute(*args),
            Command::Bench(args) => bench::execute(*args),
            Command::BenchWorker => bench::work(),
            Command::Report(args) => report::execute(args),
            Command::Check(args) => check::execute(*args),
            Command::Merge(args) => merge::execute(*args),
            Command::ArmnnTest(args) => armnn_test::execute(*args),
            Command::Info(args) => info::execute(*args),
            Command::ClearCache(args) => board::clear_cache(args),
            Command::BoardWorker { cache, job, timeout } => {
                serve(&cache, &job, Duration::from_secs(timeout)).map(|()| Verdict::Passed)
            }
            Command::Completions(args) => manual::completions(args, Cli::command()),
            Command::Man(args) => manual::man(args, Cli::command()),
        }
    }
}

/// How a job that could be done ended.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Verdict {
    Passed,
    Failed,
}

impl Verdict {
    fn of(passed: bool) -> Self {
        if passed { Self::Passed } else { Self::Failed }
    }
}

/// Runs the program with the process's arguments.
pub fn run_command_line() -> ExitCode {
    console::start_logging();
    console::survive_size_limit();
    let arguments = Vec::from_iter(std::env::args_os().skip(1));
    let reports = EarlierReports::named_in(&arguments);
    reports.set_aside_on_signal();
    // Arm NN's test programs have one status for every failure.
    let is_armnn_test = arguments.first().is_some_and(|word| word == "armnn-test");
    let not_done = ExitCode::from(if is_armnn_test { CHECK_FAILED } else { COULD_NOT_BE_DONE });
    let command = match Cli::try_parse() {
        Ok(cli) => cli.command,
        Err(usage) => {
            usage.print().ok();
            if !usage.use_stderr() {
                return ExitCode::SUCCESS;
            }
            reports.set_aside(None);
            return not_done;
        }
    };
    match with_panics_as_errors(|| command.execute()) {
        Ok(Verdict::Passed) => ExitCode::SUCCESS,
        Ok(Verdict::Failed) => ExitCode::from(CHECK_FAILED),
        Err(error) => {
            console::tell(&format!("error: {error:#}"));
            reports.set_aside(Some(&error));
            not_done
        }
    }
}

/// A dependency may panic on a strange file, and scripts must still see a known exit status.
fn with_panics_as_errors(job: impl FnOnce() -> Result<Verdict>) -> Result<Verdict> {
    // Only the hook sees the message and place of a panic on another thread.
    static PANICS: Mutex<Vec<String>> = Mutex::new(Vec::new());
    let default_hook = panic::take_hook();
    panic::set_hook(Box::new(move |panic| {
        if log::log_enabled!(log::Level::Debug) {
            default_hook(panic);
        }
        let place = panic.location().map(|place| format!(" ({place})")).unwrap_or_default();
        if let Ok(mut panics) = PANICS.lock() {
            panics.push(format!("{}{place}", panic.payload_as_str().unwrap_or("no message")));
        }
    }));
    panic::catch_unwind(panic::AssertUnwindSafe(job)).unwrap_or_else(|_| {
        let panics = PANICS.lock().map(|panics| panics.join("; ")).unwrap_or_default();
        Err(anyhow!(
            "internal error: {panics}. The model or the data may be damaged; if not, please \
             report this"
        ))
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_flags_are_consistent() {
        Cli::command().debug_assert();
    }

    #[test]
    fn a_panic_on_any_thread_becomes_an_error_with_its_message() {
        let job = || {
            std::thread::scope(|scope| drop(scope.spawn(|| panic!("out of bounds"))));
            Ok(Verdict::Passed)
        };
        let error = with_panics_as_errors(job).unwrap_err().to_string();
        drop(panic::take_hook());
        assert!(
            error.starts_with("internal error: ") && error.contains("out of bounds"),
            "{error}"
        );
    }
}
