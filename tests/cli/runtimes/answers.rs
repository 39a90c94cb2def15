//! Runtimes whose answers are not those of the input.

use crate::scratch::Scratch;

/// Gives its three inputs back as scores, unless the file `mode` says otherwise.
const WORKER: &str = r#"
echo 'hello 1 echo 1.0' >&4
calls=0 mode=$(cat mode)
while read -r word rest <&3; do
    case $word in
    load) printf 'input float32 1,3 0 0 x\noutput float32 1,3 0 0 y\nready\n' >&4 ;;
    infer)
        calls=$((calls + 1))
        dd bs=1 count=12 <&3 >now.$$ 2>/dev/null
        [ -e before.$$ ] || cp now.$$ before.$$
        echo 'result 250000 12' >&4
        case $mode.$calls in
        stale.*) cat before.$$ ;;
        dead.* | once.47) head -c 12 /dev/zero ;;
        *) cat now.$$ ;;
        esac >&4
        mv now.$$ before.$$ ;;
    esac
done
"#;

const RUN: &str = "run m.npu -d t.csv --jobs 1 -c 'worker:sh w.sh'";

/// Sixty rows, sorted by class, and a baseline of the sound worker.
fn with_baseline() -> Scratch {
    let scratch = Scratch::new();
    scratch.write("w.sh", WORKER);
    scratch.write("m.npu", "compiled for an NPU");
    let classes = ["9,1,2,0", "1,9,2,1", "1,2,9,2"];
    scratch.write_table("t.csv", &classes.map(|row| [row; 20]).concat());
    scratch.write("mode", "sound");
    scratch.write("s.toml", "[[test]]\nmodel = 'm.npu'\ndata = 't.csv'\nbackends = ['worker:sh w.sh']\nbaseline = 'b.json'");
    scratch.run("check s.toml --accept").exits(0);
    scratch
}

#[test]
fn a_runtime_that_gives_the_previous_answer_is_not_repeatable() {
    let scratch = with_baseline();
    scratch.run(&format!("{RUN} --json a.json")).exits(0);
    scratch.write("mode", "stale");
    scratch
        .run(&format!("{RUN} --min-accuracy 95%"))
        .exits(1)
        .prints("PASS min-accuracy")
        .prints("not repeatable");
    scratch.run(&RUN.replacen("run", "diagnose", 1)).exits(2).logs("not repeatable");
    for sides in ["a.json m.npu -c", "models/echo.onnx m.npu -d t.csv --compute-b"] {
        let compared = scratch.run(&format!("compare {sides} 'worker:sh w.sh' --max-drop 5%"));
        compared.exits(1).prints("FAIL repeatable: B: the runtime is not repeatable");
    }
}

#[test]
fn one_wrong_answer_is_not_blamed_on_a_change_of_runtime() {
    let scratch = with_baseline();
    scratch.write("mode", "once");
    let outcome = scratch.run(&format!("{RUN} --baseline b.json")).exits(1);
    let outcome = outcome.prints("because the runtime is not repeatable").prints("first case 46");
    assert!(!outcome.stdout.contains("runtime changed"), "{}", outcome.stdout);
}

#[test]
fn zeros_are_no_near_ties_and_are_not_accepted_unasked() {
    let scratch = with_baseline();
    scratch.write("mode", "dead");
    let outcome = scratch.run(&format!("{RUN} --baseline b.json")).exits(1);
    let outcome = outcome.prints("the very same output").prints("the baseline has 1 at 9.0000");
    assert!(!outcome.stdout.contains("near-tie"), "{}", outcome.stdout);
    let accepted = scratch.bytes("b.json");
    scratch.run("check s.toml --accept").exits(1).prints("fall from 60 to 20");
    assert_eq!(scratch.bytes("b.json"), accepted);
}
