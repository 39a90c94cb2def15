//! A folder to run the program in, so that tests can spell commands as users do.

use std::fs;
use std::path::PathBuf;
use std::process::Command;

use itertools::Itertools;
use serde_json::Value;
use tempfile::TempDir;

use crate::support::{Outcome, fixture, program, read_json, testdata};

/// Runs the sample int8 model on the sample images.
pub const RUN_DIGITS: &str = "run testdata/digits-int8.tflite -d testdata/digits";

/// Holds the links `testdata` and `models`, the latter to `tests/fixtures/run`.
pub struct Scratch(TempDir);

impl Scratch {
    pub fn new() -> Self {
        let scratch = Self(TempDir::new().unwrap());
        std::os::unix::fs::symlink(fixture("run"), scratch.path("models")).unwrap();
        std::os::unix::fs::symlink(testdata(""), scratch.path("testdata")).unwrap();
        scratch
    }

    /// Also holds the link `fixtures`, to `tests/fixtures/TOPIC`.
    pub fn with_fixtures(topic: &str) -> Self {
        let scratch = Self::new();
        std::os::unix::fs::symlink(fixture(topic), scratch.path("fixtures")).unwrap();
        scratch
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.0.path().join(name)
    }

    pub fn command(&self, arguments: &str) -> Command {
        let mut command = program();
        command.args(shlex::split(arguments).unwrap()).current_dir(self.0.path());
        command.env("XDG_CACHE_HOME", self.path("cache"));
        command
    }

    pub fn run(&self, arguments: &str) -> Outcome {
        Outcome::of(&mut self.command(arguments))
    }

    /// Runs the program under `ulimit LIMIT`.
    pub fn run_limited(&self, limit: &str, arguments: &str) -> Outcome {
        let (run, script) = (self.command(arguments), format!("ulimit {limit} && exec \"$@\""));
        let mut shell = Command::new("sh");
        shell.args(["-c", &script, "sh"]).arg(run.get_program()).args(run.get_args());
        Outcome::of(shell.current_dir(self.path("")).env("XDG_CACHE_HOME", self.path("cache")))
    }

    pub fn write(&self, name: &str, content: impl AsRef<[u8]>) {
        fs::create_dir_all(self.path(name).parent().unwrap()).unwrap();
        fs::write(self.path(name), content).unwrap();
    }

    /// Writes a table for the models that take three values. Each row ends in its label.
    pub fn write_table(&self, name: &str, rows: &[&str]) {
        self.write(name, format!("a,b,c,label\n{}\n", rows.join("\n")));
    }

    /// Writes such a table of `count` rows that differ.
    pub fn write_long_table(&self, name: &str, count: usize) {
        let mut random = fastrand::Rng::with_seed(1);
        let mut row =
            |id| format!("{},{}", [0; 3].map(|_| random.u16(1..)).iter().join(","), id % 3);
        self.write_table(name, &[&(0..count).map(&mut row).join("\n")]);
    }

    /// Writes a 4x4 image of one colour, which has one or three channels.
    pub fn write_image(&self, name: &str, colour: &[u8]) {
        let header = if colour.len() == 1 { b"P5 4 4 255\n" } else { b"P6 4 4 255\n" };
        self.write(name, [header, &colour.repeat(16)[..]].concat());
    }

    pub fn bytes(&self, name: &str) -> Vec<u8> {
        fs::read(self.path(name)).unwrap()
    }

    pub fn text(&self, name: &str) -> String {
        String::from_utf8(self.bytes(name)).unwrap()
    }

    pub fn json(&self, name: &str) -> Value {
        read_json(&self.path(name))
    }

    /// A record's cases without their times.
    pub fn cases(&self, name: &str) -> Vec<Value> {
        let mut cases = self.json(name)["cases"].as_array().unwrap().clone();
        cases.iter_mut().for_each(|case| case["time_ms"] = Value::Null);
        cases
    }

    /// The shape and the elements of a .npy file.
    pub fn array<T: npyz::Deserialize>(&self, name: &str) -> (Vec<u64>, Vec<T>) {
        let bytes = self.bytes(name);
        let array = npyz::NpyFile::new(&bytes[..]).unwrap();
        (array.shape().to_vec(), array.into_vec().unwrap())
    }

    /// The names of the regular files in the folder itself.
    pub fn files(&self) -> Vec<String> {
        let entries = fs::read_dir(self.0.path()).unwrap().map(Result::unwrap);
        let files = entries.filter(|entry| entry.file_type().unwrap().is_file());
        files.map(|entry| entry.file_name().into_string().unwrap()).sorted().collect()
    }
}
