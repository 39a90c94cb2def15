//! Runs a program that is asked nothing, such as a compiler.

use std::process::{Command, ExitStatus};
use std::thread;
use std::time::{Duration, Instant};

use anyhow::Result;

use super::{Child, GRACE, Role, keep_last_lines, shortened};
use crate::target::shared::Shared;

pub struct ProgramEnd {
    /// It has none if it was killed at the time limit.
    pub status: Option<ExitStatus>,
    /// The last of its standard output, and then the last of its standard error.
    pub lines: Vec<String>,
}

/// An error from `check` ends the program, and is passed on. `conceal` sees each whole line.
pub fn run_to_end(
    command: &mut Command,
    limit: Duration,
    check: &dyn Fn() -> Result<()>,
    conceal: impl Fn(String) -> String,
) -> Result<ProgramEnd> {
    let read = |output: &mut _| {
        let lines = Shared::default();
        keep_last_lines(output, |_| false, &lines);
        Some(Vec::from_iter(lines.lock().drain(..))).filter(|lines| !lines.is_empty())
    };
    let mut child =
        Child::start(command, Role { read, pass_on: |_| false, needs_terminal: false })?;
    child.close_input();
    let start = Instant::now();
    while child.status().is_none() && start.elapsed() < limit && check().is_ok() {
        thread::sleep(Duration::from_millis(2));
    }
    let status = child.status();
    // What it has started would keep its output open.
    child.kill();
    // A program that has ended may have done what the caller must know of.
    if status.is_none() {
        check()?;
    }
    let printed = child.messages.recv_timeout(GRACE).unwrap_or_default();
    let lines = [shortened(printed, &conceal), child.last_lines_through(&conceal)].concat();
    Ok(ProgramEnd { status, lines })
}
