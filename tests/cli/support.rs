//! Runs the program and looks at what it did.

use std::ffi::OsStr;
use std::path::{Path, PathBuf};
use std::process::Command;

/// The path of a file in `testdata/`.
pub fn testdata(path: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("testdata").join(path)
}

/// The path of a file in `tests/fixtures/`.
pub fn fixture(path: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/fixtures").join(path)
}

/// The program under test. `BOARDCHECK_COMMAND` replaces it, for example with an ARM build under QEMU.
pub fn program() -> Command {
    let words = match std::env::var("BOARDCHECK_COMMAND") {
        Ok(command) => shlex::split(&command).expect("BOARDCHECK_COMMAND is a shell command"),
        Err(_) => vec![env!("CARGO_BIN_EXE_boardcheck").into()],
    };
    let mut command = Command::new(&words[0]);
    command.args(&words[1..]).env_remove("RUST_LOG");
    command
}

/// Runs the program with strings and paths as arguments: `boardcheck(&[&"run", &model])`.
pub fn boardcheck(arguments: &[&dyn AsRef<OsStr>]) -> Outcome {
    Outcome::of(program().args(arguments))
}

/// What a finished process left.
#[derive(Debug)]
pub struct Outcome {
    pub status: Option<i32>,
    pub stdout: String,
    pub stderr: String,
}

impl Outcome {
    pub fn of(command: &mut Command) -> Self {
        let output = command.output().expect("the program starts");
        let text = |bytes: &[u8]| String::from_utf8_lossy(bytes).into_owned();
        Self {
            status: output.status.code(),
            stdout: text(&output.stdout),
            stderr: text(&output.stderr),
        }
    }

    #[track_caller]
    pub fn exits(self, status: i32) -> Self {
        assert_eq!(self.status, Some(status), "{}{}", self.stdout, self.stderr);
        self
    }

    /// Asserts that standard output holds `text`.
    #[track_caller]
    pub fn prints(self, text: &str) -> Self {
        assert!(self.stdout.contains(text), "no {text:?} in:\n{}", self.stdout);
        self
    }

    /// Asserts that standard error holds `text`.
    #[track_caller]
    pub fn logs(self, text: &str) -> Self {
        assert!(self.stderr.contains(text), "no {text:?} in:\n{}", self.stderr);
        self
    }
}

/// The content of a JSON file.
pub fn read_json(path: &Path) -> serde_json::Value {
    serde_json::from_slice(&std::fs::read(path).expect("the file exists"))
        .expect("the file is JSON")
}
