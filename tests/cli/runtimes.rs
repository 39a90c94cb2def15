//! Tests of the runtimes that run in a worker.

mod accelerators;
mod answers;
mod devices;
mod faults;
mod inputs;
mod protocol;
mod python;
mod settings;

use std::path::Path;
use std::process::Command;

use crate::scratch::Scratch;

/// Gives its three inputs back as scores. Before case `$1` it runs the file `fault`, if there is one.
/// The file `protocol` may raise its version from 1.
pub const ECHO_WORKER: &str = r#"
echo "hello $(cat protocol 2>/dev/null || echo 1) echo $(cat version 2>/dev/null || echo 1.0)" >&4
echo $$ >>pids
case=0
while read -r word rest <&3; do
    echo "$word $rest" >>requests
    case $word in
    load)
        echo 'result 1 2 to standard output'
        [ ! -e description ] || cat description >&4
        printf 'input float32 1,3 0 0 x\noutput float32 1,3 0 0 y\nready\n' >&4 ;;
    infer)
        [ $case != "$1" ] || [ ! -e fault ] || . ./fault
        case=$((case + 1))
        echo 'result 250000 12' >&4
        dd bs=1 count=12 <&3 >&4 2>/dev/null ;;
    reset) echo ready >&4 ;;
    sync) echo "sync $rest" >&4 ;;
    memory) echo "memory $(cat memory 2>/dev/null || echo 0)" >&4 ;;
    esac
done
"#;

const RUN_ECHO: &str = "run m.npu -d t.csv -c 'worker:sh echo.sh 7'";

/// A folder with the echo worker, a model that only it takes, and twenty rows.
fn with_echo_worker() -> Scratch {
    let scratch = Scratch::new();
    scratch.write("echo.sh", ECHO_WORKER);
    scratch.write("m.npu", "compiled for an NPU");
    scratch.write_long_table("t.csv", 20);
    scratch
}

/// Compiles the project's C file `source` to `name`, with `flags`.
fn compile(scratch: &Scratch, source: &str, name: &str, flags: &[&str]) {
    let source = Path::new(env!("CARGO_MANIFEST_DIR")).join(source);
    let mut compiler = Command::new("cc");
    compiler
        .args(["-O2", "-Wall", "-Werror", "-o"])
        .arg(scratch.path(name))
        .arg(source)
        .args(flags);
    assert!(compiler.status().unwrap().success());
}
