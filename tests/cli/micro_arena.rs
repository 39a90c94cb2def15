//! The arena that is reported for TFLite Micro.

use crate::scratch::Scratch;

/// The first two need more to load than they keep.
#[test]
#[ignore = "needs TFLite Micro"]
fn a_model_runs_in_the_very_arena_that_is_reported_and_not_in_less() {
    let scratch = Scratch::with_fixtures("tflite");
    for model in
        ["fixtures/sigmoid.tflite", "fixtures/running_total.tflite", "testdata/digits-int8.tflite"]
    {
        scratch.run(&format!("inspect {model} -c tflite-micro --json i.json")).exits(0);
        let arena = scratch.json("i.json")["arena_bytes"].as_u64().unwrap();
        let bench = format!("bench {model} -c tflite-micro --number 1 --repeat 1");
        for (bytes, status) in [(arena, 0), (arena - 80, 2)] {
            scratch.run(&format!("{bench} --compute-option arena_size={bytes}")).exits(status);
        }
    }
}
