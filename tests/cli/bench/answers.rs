//! A benchmark holds the runtime to its answers, and passes no gate without a figure.

use serde_json::json;

use crate::report::table;
use crate::scratch::Scratch;

/// Gives its three inputs back as scores. `$1` is its fault, and `$2` the time that it reports.
const ECHO: &str = r#"
echo 'hello 1 echo 1.0' >&4
call=0 age=0
head -c 12 /dev/zero >now
while read -r word rest <&3; do
    case $word in
    load)
        case $1:$rest in
        *state:*) echo stateful >&4 ;;
        refuses:*.dsp) echo 'error no NPU model' >&4; continue ;;
        crashes:*.dsp) exit 3 ;;
        esac
        model=$rest
        printf 'input float32 1,3 0 0 x\noutput float32 1,3 0 0 y\nready\n' >&4 ;;
    infer)
        call=$((call + 1)) age=$((age + 1))
        mv now before; dd bs=1 count=12 <&3 >now 2>/dev/null
        case $1:$call:$model in fails:5:*.dsp) echo 'error overheated' >&4; continue ;; esac
        echo "result ${2:-1000} 12" >&4
        case $1:$call:$age in
        twice:7:* | twice:9:*) printf AAAAAAAAAAAA ;;
        stale:*) cat before ;;
        extra:16:*) cat now; sleep 1; echo 'result 1000 12'; cat now ;;
        *state:*:1) cat now ;;
        *state:*) cat before ;;
        *) cat now ;;
        esac >&4 ;;
    reset) [ $1 = stuck-state ] || age=0; echo ready >&4 ;;
    esac
done
"#;

/// LiteRT, whose scores go through the Python expression that is its argument.
const ALTERED: &str = r#"
import sys
import ai_edge_litert.interpreter as api, litert_worker
from boardcheck_worker import serve

def load(request):
    model = litert_worker.LiteRtModel(api, "reference", request)
    sound = model.infer
    def infer(inputs):
        (scores,), time = sound(inputs)
        return [eval(sys.argv[1])], time
    model.infer = infer
    return model

serve("altered", "1", load)
"#;

const BENCH: &str = "bench --warm-up 2 --repeat 4 --number 3";

fn with_echo() -> Scratch {
    let scratch = Scratch::new();
    scratch.write("echo.sh", ECHO);
    scratch.write("m.npu", "compiled for an NPU");
    scratch
}

fn on(arguments: &str) -> String {
    format!("{BENCH} m.npu -c 'worker:sh echo.sh {arguments}'")
}

#[test]
fn a_wrong_timed_answer_fails_wherever_the_benchmark_goes() {
    let scratch = with_echo();
    scratch.run(&format!("{} --json a.json", on("none"))).exits(0).prints("only to each other");
    // The first call, two to warm up, twelve timed ones and a last repeat.
    let finding =
        "not repeatable: the same input got another answer in 2 of 16 calls, first at call 7";
    let files = "--json b.json --csv b.csv --html b.html";
    scratch.run(&format!("{} {files}", on("twice"))).exits(1).prints(finding);
    let stored = scratch.json("b.json");
    assert_eq!(stored["rows"][0]["status"], "wrong-answers");
    assert_eq!(stored["rows"][0]["measurement"]["answers"]["first_changed"], 7);
    assert_eq!(stored["checks"][0]["passed"], json!(false));
    assert!(table(&scratch.text("b.html"), "verdicts")[1].contains(finding));

    scratch.run("report b.csv -o csv.html").exits(0);
    for page in ["b.html", "csv.html"] {
        assert!(table(&scratch.text(page), "summary")[1].contains("|wrong-answers|"));
    }
    for files in ["a.json b.json", "b.json a.json --max-slowdown 10%"] {
        scratch.run(&format!("compare {files}")).exits(1).prints(finding);
    }
    let test = "model = 'm.npu'\nmax-latency-ms = 50\nbackends = ['worker:sh echo.sh twice']";
    scratch.write("suite.toml", format!("[[test]]\n{test}"));
    scratch.run("check suite.toml").exits(1).prints("first at call 7");
}

#[test]
fn the_previous_inputs_answer_is_caught_in_the_shortest_benchmark() {
    let scratch = with_echo();
    scratch.write_long_table("t.csv", 9);
    for data in ["", "-d t.csv", "-d t.csv --batch 2"] {
        let bench = format!("bench m.npu --warm-up 0 --repeat 1 --number 1 {data}");
        scratch.run(&format!("{bench} -c 'worker:sh echo.sh none'")).exits(0);
        scratch
            .run(&format!("{bench} -c 'worker:sh echo.sh stale'"))
            .exits(1)
            .prints("not repeatable");
    }
}

#[test]
fn a_second_reply_to_the_last_call_is_an_error() {
    with_echo().run(&on("extra")).exits(2).logs("replied twice");
}

#[test]
fn only_a_refusal_to_load_another_runtimes_format_is_skipped() {
    let scratch = with_echo();
    scratch.write("m.dsp", "compiled for a DSP");
    for (fault, status, exit) in
        [("refuses", "skipped", 0), ("fails", "failed", 2), ("crashes", "failed", 2)]
    {
        let sweep = format!("{} -c 'worker:sh echo.sh {fault}' m.dsp --json b.json", on("none"));
        scratch.run(&sweep).exits(exit);
        assert_eq!(scratch.json("b.json")["rows"][3]["status"], status, "{fault}");
    }
}

#[test]
fn a_model_with_state_is_held_to_the_same_calls_after_a_reset() {
    let scratch = with_echo();
    scratch.run(&on("state")).exits(0);
    scratch.run(&on("stuck-state")).exits(1).prints("1 of 30 calls, first at call 16");
}

#[test]
fn a_worker_that_reports_no_memory_fails_the_gate_on_it() {
    let outcome = with_echo().run(&format!("{} --max-memory-mb 1000", on("none")));
    outcome.exits(1).prints("a worker must report the memory");
}

#[test]
fn a_gate_without_a_figure_fails() {
    let scratch = with_echo();
    scratch.run(&format!("{} --max-p99-ms 5", on("none 0"))).exits(1).prints("gave 0 as its time");
    let gates = "--max-activation-kb 9 --max-latency-ms 5 --json b.json";
    scratch.run(&format!("{} {gates}", on("none"))).exits(1).prints("is not known");
    let checks = scratch.json("b.json")["checks"].as_array().unwrap().clone();
    assert_eq!(super::column(&checks, "passed"), "true false");
}

#[test]
fn noise_differs_in_level_and_scale() {
    let scratch = with_echo();
    scratch
        .write("echo.sh", ECHO.replace("        echo \"result", "cat now >>seen; echo \"result"));
    scratch.run(&on("none")).exits(0);
    let seen = scratch.bytes("seen");
    let seen = Vec::from_iter(seen.chunks(4).map(bytemuck::pod_read_unaligned::<f32>));
    assert!(seen[..3].iter().all(|&value| value <= 1.0), "{seen:?}");
    assert!(seen[3..6].iter().all(|&value| value > 5.0), "{seen:?}");
}

#[test]
#[ignore = "needs LiteRT"]
fn the_engine_finds_a_runtime_that_is_always_wrong_and_allows_rounding() {
    let scratch = Scratch::new();
    scratch.write("altered.py", ALTERED);
    for (form, scores, status) in [
        ("float", "scores", 0),
        ("float", "scores.astype(\"f2\").astype(\"f4\")", 0),
        ("int8", "scores // 4 * 4", 0),
        ("int8", "scores[:, ::-1]", 1),
        ("int8", "scores * 0", 1),
        ("int8", "globals().setdefault(\"first\", scores.copy())", 1),
        ("float", "scores * 0", 1),
        ("float", "scores * float(\"nan\")", 1),
    ] {
        scratch.write("run.sh", format!("exec python3 -B altered.py '{scores}'"));
        let mut bench = scratch
            .command(&format!("{BENCH} testdata/digits-{form}.tflite -c 'worker:sh run.sh'"));
        bench.env("PYTHONPATH", concat!(env!("CARGO_MANIFEST_DIR"), "/workers"));
        let outcome = crate::support::Outcome::of(&mut bench).exits(status);
        assert_eq!(outcome.stdout.contains("far from the exact engine's"), status == 1, "{scores}");
        assert!(!outcome.stdout.contains("only to each other"));
    }
}

#[test]
#[ignore = "needs ONNX Runtime"]
fn one_answer_for_inputs_that_the_engine_tells_apart_is_wrong_however_near() {
    // The scores are 100 plus the three inputs, so no answer is off by a quarter of the largest.
    const SCRIPT: &str = r#"
import sys, onnx.parser, onnxruntime_worker
from boardcheck_worker import serve

def load(request):
    model = onnxruntime_worker.OnnxModel("", request)
    sound, answers = model.infer, []
    def infer(inputs):
        scores, time = sound(inputs)
        answers.append([one.copy() for one in scores])
        return answers[int(sys.argv[1])], time
    model.infer = infer
    return model

if sys.argv[1] == "make":
    onnx.save(onnx.parser.parse_model("""<ir_version: 8, opset_import: ["": 13]>
        g (float[1,3] x) => (float[1,3] y) <float[1] c = {100}> { y = Add(x, c) }"""), "m.onnx")
else:
    serve("stuck", "1", load)
"#;
    let scratch = Scratch::new();
    scratch.write("stuck.py", SCRIPT);
    let workers = concat!(env!("CARGO_MANIFEST_DIR"), "/workers");
    let mut make = std::process::Command::new("python3");
    make.args(["-B", "stuck.py", "make"]).current_dir(scratch.path("")).env("PYTHONPATH", workers);
    assert!(make.status().unwrap().success());
    for (answer, status) in [(-1, 0), (0, 1)] {
        let bench = format!("{BENCH} m.onnx -c 'worker:python3 -B stuck.py {answer}'");
        crate::support::Outcome::of(scratch.command(&bench).env("PYTHONPATH", workers))
            .exits(status);
    }
}
