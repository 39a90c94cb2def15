//! A suite's mistakes and advice are worded in its own keys.

use crate::scratch::Scratch;
use crate::support::Outcome;

fn check(scratch: &Scratch, defaults: &str, keys: &str) -> Outcome {
    let test = "[[test]]\nmodel = 'testdata/digits-int8.tflite'\ndata = 'testdata/digits'";
    scratch.write("s.toml", format!("{test}\n{keys}\n[defaults]\n{defaults}"));
    scratch.run("check s.toml --json s.json --verbose")
}

#[test]
fn keys_that_need_or_exclude_each_other_are_named_on_their_line() {
    let scratch = Scratch::new();
    check(&scratch, "", "real-inputs = true\nsave-inputs = 'x.npy'").exits(0);
    assert_eq!(scratch.array::<f32>("x.npy").0, [200, 8, 8, 1]);
    check(&scratch, "", "real-inputs = true\njobs = 1")
        .exits(2)
        .logs("s.toml, line 4: real-inputs: it needs 'save-inputs' too");
    check(&scratch, "", "sample = 5\niterations = 7\njobs = 1")
        .exits(2)
        .logs("line 5: iterations: 'sample' and 'iterations' exclude each other");
    check(&scratch, "iterations = 150", "sample = 20\njson = 'r.json'").exits(0);
    assert_eq!(scratch.cases("r.json").len(), 20);
}

#[test]
fn advice_names_keys() {
    let scratch = Scratch::new();
    check(&scratch, "", "output-name = 'x'").exits(2).logs("give one of them to 'output-name'");
    let reference = "reference = 'testdata/digits-float.tflite'\nmax-drop = 0.1";
    check(&scratch, "", &format!("{reference}\nreference-backends = 'tract'")).exits(0);
    check(&scratch, "", &format!("{reference}\nreference-crop = 0.9\nreference-stretch = true"))
        .exits(2)
        .logs("whose own keys start with 'reference-': 'stretch'");
}

#[test]
#[ignore = "needs LiteRT"]
fn the_advice_of_workers_names_keys() {
    let scratch = crate::libraries::with_libraries();
    for library in ["", "runtime-library = 'lib/libLiteRt.so'"] {
        let keys = "backends = 'litert'\ncompute-option = { a = 'b' }";
        check(&scratch, library, keys).exits(0).logs("'compute-option' has no effect");
    }
}
