//! A device on the pseudo-terminal `port`, behind the bad cable of `tests/firmware/cable.c`.

use std::io::{BufRead, BufReader, Lines};
use std::path::{Path, PathBuf};
use std::process::{Child, ChildStdout, Command, Stdio};
use std::sync::LazyLock;

use itertools::Itertools;

use crate::scratch::Scratch;
use crate::support::Outcome;

pub const DIGITS: &str = "testdata/digits-int8.tflite";
pub const SERIAL: &str = "--compute serial:port";

pub fn source(path: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join(path)
}

/// Builds a program of `tests/firmware` for this machine. It lasts until the next test run.
fn build(name: &str, files: &[&str]) -> PathBuf {
    let folder = Path::new(env!("CARGO_TARGET_TMPDIR"));
    let built = tempfile::NamedTempFile::new_in(folder).unwrap().into_temp_path();
    let mut cc = Command::new("cc");
    cc.args("-std=c99 -O1 -Wall -Wextra -I../../firmware".split(' ')).args(files).arg("-lm");
    Outcome::of(cc.arg("-o").arg(&built).current_dir(source("tests/firmware"))).exits(0);
    built.persist(folder.join(name)).unwrap();
    folder.join(name)
}

static CABLE: LazyLock<PathBuf> = LazyLock::new(|| build("cable", &["cable.c"]));
static FIRMWARE: LazyLock<PathBuf> = LazyLock::new(|| {
    build("firmware", &["../../firmware/boardcheck.c", "main.c", "interpreter.c", "host.c"])
});

pub struct Cable {
    process: Child,
    says: Lines<BufReader<ChildStdout>>,
}

/// What went through a cable.
#[derive(Debug)]
pub struct Carried {
    pub to_device: usize,
    pub from_device: usize,
    pub faults: usize,
}

impl Cable {
    /// To the device that the words of `command` start.
    pub fn to(scratch: &Scratch, faults: &str, command: &[&str]) -> Self {
        let mut cable = Command::new(&*CABLE);
        cable.arg(faults).args(command).current_dir(scratch.path(""));
        let mut process = cable.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap();
        let mut says = BufReader::new(process.stdout.take().unwrap()).lines();
        assert_eq!(says.next().unwrap().unwrap(), "ready");
        Self { process, says }
    }

    /// To the firmware as a process of this machine, with `variables` in its environment.
    pub fn to_host_firmware(
        scratch: &Scratch,
        faults: &str,
        [model, settings]: [&str; 2],
        variables: &[&str],
    ) -> Self {
        let firmware = [FIRMWARE.to_str().unwrap(), model, settings];
        Self::to(scratch, faults, &[&["env"], variables, &firmware].concat())
    }

    pub fn unplug(mut self) -> Carried {
        drop(self.process.stdin.take());
        let line = self.says.next().unwrap().unwrap();
        let numbers = line.split(' ').map(|number| number.parse().unwrap());
        let (to_device, from_device, faults) = numbers.collect_tuple().unwrap();
        Carried { to_device, from_device, faults }
    }
}

impl Drop for Cable {
    fn drop(&mut self) {
        // Waiting closes its input, which ends it and the device.
        self.process.wait().unwrap();
    }
}

/// Holds the device to the engine's bytes, and to the predictions of TFLite's reference kernels.
#[track_caller]
pub fn agrees_on_the_digits(scratch: &Scratch) -> Outcome {
    let run = format!(
        "run {DIGITS} -d testdata/digits --validation-file-in testdata/digits-validation.txt"
    );
    scratch.run(&format!("{run} --save-outputs engine.npy")).exits(0);
    let outcome = scratch.run(&format!("{run} {SERIAL} --save-outputs device.npy --json r.json"));
    let outcome = outcome.exits(0).prints("96.00%");
    assert_eq!(scratch.cases("r.json").len(), 200);
    assert!(scratch.bytes("device.npy") == scratch.bytes("engine.npy"));
    outcome
}
