//! `--compile`, with scripts for compilers. The real ones are in the modules.

mod boards;
mod real;

use std::thread;

use boardcheck::Evaluation;
use serde_json::Value;

use crate::scratch::Scratch;

/// Gives its three inputs back. It names its ports its own way, and tells what it has loaded.
const WORKER: &str = r#"
echo 'hello 2 npu 1.0' >&4
while read -r word rest <&3; do
    case $word in
    load)
        echo "note loaded $(head -c 40 "$rest" | tr -cd 'a-z ') and $(cat "${rest%/*}/side")." >&4
        printf 'input float32 3 0 0 in\noutput float32 3 0 0 out\nready\n' >&4 ;;
    infer) echo 'result 250000 12' >&4; dd bs=1 count=12 <&3 >&4 2>/dev/null ;;
    sync) echo "sync $rest" >&4 ;;
    memory) echo 'memory 0' >&4 ;;
    esac
done
"#;
const COMPILER: &str = r#"echo >>calls; echo product >"$2"; echo weights >"${2%/*}/side""#;
const NPU: &str = "-c 'worker:sh npu.sh'";
const STEP: &str = "--compile 'sh cc.sh {model} {output}'";
const RUN: &str = "run models/echo.onnx -d t.csv";

fn with_compiler() -> Scratch {
    let scratch = Scratch::new();
    scratch.write("npu.sh", WORKER);
    scratch.write("cc.sh", COMPILER);
    scratch.write("calls", "");
    scratch.write_long_table("t.csv", 6);
    scratch
}

fn calls(scratch: &Scratch) -> usize {
    scratch.text("calls").lines().count()
}

#[test]
fn a_product_is_made_once_for_a_model_a_command_and_a_compiler() {
    let scratch = with_compiler();
    let run = |arguments: String| -> Value {
        scratch.run(&format!("{arguments} --json r.json")).exits(0).logs("product and weights");
        scratch.json("r.json")
    };
    let first = run(format!("{RUN} {NPU} {STEP}"));
    scratch.run(&format!("{RUN} --json engine.json")).exits(0);
    assert_eq!(first["model"], scratch.json("engine.json")["model"]);
    let step = &first["backend"]["compiled"];
    assert_eq!(step["command"], "sh cc.sh {model} {output}");
    // From `printf 'product\nweights\n' | sha256sum`.
    assert_eq!(
        step["product_sha256"],
        "b30070b70e5ac9426a55b3a8cbf066c27feca2f7a10fbc1e6a99c813287a71df"
    );
    assert_eq!((calls(&scratch), &step["cached"]), (1, &false.into()));

    scratch.write("renamed.onnx", scratch.bytes("models/echo.onnx"));
    let again = run(format!("run renamed.onnx -d t.csv {NPU} {STEP}"));
    assert_eq!((calls(&scratch), &again["backend"]["compiled"]["cached"]), (1, &true.into()));

    run(format!("{RUN} {NPU} {STEP} --recompile"));
    run(format!("run models/log.onnx -d t.csv {NPU} {STEP}"));
    run(format!("{RUN} {NPU} --compile 'sh cc.sh {{model}} {{output}} -O'"));
    scratch.write("cc.sh", format!("{COMPILER} # a later release"));
    run(format!("{RUN} {NPU} {STEP}"));
    assert_eq!(calls(&scratch), 5);

    let calibrated =
        format!("{RUN} {NPU} --compile 'sh cc.sh {{model}} {{output}} --data=calibration'");
    for (content, expected) in [(Some("a"), 6), (None, 6), (Some("bb"), 7)] {
        content.inspect(|content| scratch.write("calibration/inner/0.bin", content));
        run(calibrated.clone());
        assert_eq!(calls(&scratch), expected);
    }
    scratch
        .run(&format!("{RUN} {NPU} --compile 'cat {{model}} > {{output}}'"))
        .exits(2)
        .logs("no shell");
}

#[test]
fn jobs_that_compile_at_once_share_a_cache() {
    let scratch = with_compiler();
    let run = || scratch.run(&format!("{RUN} {NPU} {STEP}")).exits(0).logs("product and weights");
    thread::scope(|scope| (0..4).for_each(|_| drop(scope.spawn(run))));
    let before = calls(&scratch);
    run();
    assert_eq!(calls(&scratch), before);
    assert_eq!(scratch.path("cache/boardcheck/compiled").read_dir().unwrap().count(), 1);
}

#[test]
fn the_command_meets_no_shell_and_its_values_reach_no_file() {
    let scratch = with_compiler();
    scratch.write("cc.sh", format!("{COMPILER}; echo \"$3 $4\" | tee given; exit $5"));
    let step = "--compile 'sh cc.sh {model} {output} --key=opensesame $(>made);";
    scratch.run(&format!("{RUN} {NPU} {step} 0' --json r.json")).exits(0);
    assert_eq!(scratch.text("given"), "--key=opensesame $(>made);\n");
    let failed = scratch.run(&format!("{RUN} {NPU} {step} 1'")).exits(2).logs("--key=hidden-");
    assert!(!(failed.stderr + &scratch.text("r.json")).contains("opensesame"));
}

#[test]
fn a_compiler_that_breaks_down_ends_every_command_and_is_no_rejection() {
    let scratch = with_compiler();
    let either = "-c 'worker:sh npu.sh,tract'";
    for (script, cause, flags) in [
        ("exec sleep 600", "raise --compile-timeout", "--compile-timeout 0.5"),
        ("echo pass 7; kill -SEGV $$", "crashed with signal: 11 (SIGSEGV)", ""),
        ("./not-installed", "not-installed: not found", ""),
    ] {
        scratch.write("cc.sh", script);
        for command in [RUN, "inspect models/echo.onnx"] {
            scratch.run(&format!("{command} {either} {STEP} {flags}")).exits(2).logs(cause);
        }
    }
    let absent = "--compile 'no-such-compiler {model} {output}'";
    let bench = format!("bench models/echo.onnx --repeat 1 --number 1 --json b.json {either}");
    scratch.run(&format!("{bench} {absent}")).exits(2).logs("cannot find the compiler no-such");
    assert_eq!(scratch.json("b.json")["rows"][1]["status"], "ok");

    for (script, reason) in [("echo too deep; exit 1", "too deep"), ("true", "wrote nothing")] {
        scratch.write("cc.sh", script);
        scratch.run(&format!("{RUN} {NPU} {STEP}")).exits(2).logs(reason);
        scratch.run(&format!("{RUN} {either} {STEP}")).exits(0).logs("is not used").logs(reason);
    }
}

#[test]
fn the_source_never_passes_in_the_place_of_a_product() {
    let scratch = with_compiler();
    for command in [RUN, "bench models/echo.onnx", "inspect models/echo.onnx"] {
        scratch.run(&format!("{command} {STEP}")).exits(2).logs("name the runtime");
    }
    scratch
        .run(&format!("{RUN} -c onnxruntime --compile 'true {{model}}'"))
        .exits(2)
        .logs("no {output}");
    scratch.run(&format!("{RUN} {NPU} --compile 'true {{output}}'")).exits(2).logs("reads {model}");
    scratch.run(&format!("{RUN} -c tract {STEP}")).exits(0).logs("no effect on tract");
    assert_eq!(calls(&scratch), 0);
}

#[test]
fn a_step_without_an_output_flashes_at_every_load() {
    let scratch = with_compiler();
    scratch.write("flash.sh", r#"echo >>calls; cp "$1" device"#);
    let flags = format!("{NPU} --compile 'sh flash.sh {{model}}'");
    scratch.run(&format!("{RUN} {flags}")).exits(0);
    assert_eq!(scratch.bytes("device"), scratch.bytes("models/echo.onnx"));
    scratch
        .run(&format!("bench models/echo.onnx {flags} --threads 1,2 --repeat 1 --number 1"))
        .exits(0);
    assert_eq!(calls(&scratch), 3);
}

#[test]
fn comparisons_suites_and_the_library_compile_for_their_runtimes() {
    let scratch = with_compiler();
    let compare = "compare models/echo.onnx models/echo.onnx -d t.csv --exact --json c.json";
    let compared =
        scratch.run(&format!("{compare} --compute-b 'worker:sh npu.sh' {STEP}")).exits(0);
    assert!(!compared.prints("compiled by `sh cc.sh").stderr.contains("no effect"));
    assert!(scratch.json("c.json")["a"]["backend"]["compiled"].is_null());

    // A suite's command runs in the suite's folder.
    let script = scratch.path("npu.sh").display().to_string();
    let keys = format!(
        "backends = ['tract', 'worker:sh {script}']\ncompile = 'sh own.sh {{model}} {{output}}'"
    );
    scratch.write("s/own.sh", COMPILER);
    scratch.write(
        "s/s.toml",
        format!(
            "[[test]]\nmodel = '../models/echo.onnx'\ndata = '../t.csv'\nmin-accuracy = 0\n{keys}"
        ),
    );
    scratch.run("check s/s.toml").exits(0);
    assert_eq!(scratch.text("s/calls"), "\n");

    let evaluation = Evaluation::new(scratch.path("models/echo.onnx"), scratch.path("t.csv"))
        .option("compute", format!("worker:sh {script}"))
        .option("compile", "false {model} {output}");
    let refusal = format!("{:#}", evaluation.run().map(drop).unwrap_err());
    assert!(refusal.contains("the compiler false rejects it"), "{refusal}");
}

#[test]
fn shards_and_baselines_notice_another_compile_step() {
    let scratch = with_compiler();
    let shard = |number: usize, step: &str| {
        scratch
            .run(&format!("{RUN} {NPU} {step} --shard {number}/2 --json {number}.json"))
            .exits(0);
    };
    shard(1, STEP);
    shard(2, STEP);
    scratch.run("merge 1.json 2.json --json all.json").exits(0);
    let keys = "backends = ['worker:sh npu.sh']\ncompile = 'sh cc.sh {model} {output}'\nbaseline = 'b.json'";
    scratch
        .write("s.toml", format!("[[test]]\nmodel = 'models/echo.onnx'\ndata = 't.csv'\n{keys}"));
    let accepted = || {
        scratch.run("check s.toml --accept --accept-worse").exits(0);
        scratch.text("b.json").split_once("compile step").unwrap().1[..9].to_owned()
    };
    let before = accepted();

    scratch.write("cc.sh", COMPILER.replace("product", "another"));
    for step in [STEP, "--compile 'cp {model} {output}'"] {
        shard(2, step);
        scratch.run("merge 1.json 2.json --json all.json").exits(2).logs("the compile step");
    }
    std::fs::remove_file(scratch.path("b.json")).unwrap();
    assert_ne!(accepted(), before);
}

#[test]
fn the_advice_on_a_compiled_model_leads_somewhere() {
    let scratch = Scratch::with_fixtures("tflite");
    for (model, step) in [("edge_tpu", "--compile edgetpu"), ("ethos_u", "--compile vela")] {
        scratch.run(&format!("verify fixtures/{model}.tflite -c litert")).exits(2).logs(step);
        let run = format!("run fixtures/{model}.tflite -d testdata/digits");
        scratch.run(&run).exits(2).logs("--compute litert:DELEGATE.so").logs(step);
    }
}
