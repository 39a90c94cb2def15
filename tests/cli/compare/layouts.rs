//! One array or table for two models whose layouts differ. `scripts/fixtures/layouts.py` writes them.

use itertools::{Itertools, iproduct};

use super::compare;
use crate::scratch::Scratch;

const SIGNALS: &str = "fixtures/signal-first.onnx fixtures/signal-last.onnx";
const ROWS: &str = "-d fixtures/signal-flat.npy";
const LABELS: &str = "-l fixtures/signal.txt";

#[track_caller]
fn assert_both_right(scratch: &Scratch, arguments: &str) {
    let accuracy = &compare(scratch, arguments)["accuracy"];
    assert_eq!([&accuracy["a_correct"], &accuracy["b_correct"]], [60, 60], "{arguments}");
}

#[test]
fn each_side_gets_arrays_rows_and_pixels_in_its_own_layout() {
    let scratch = Scratch::with_fixtures("config");
    let sides = [["first", "last"], ["last", "first"]];
    let flags = ["--layers", "--normalize unit"];
    for (kind, data, [a, b], flags) in
        iproduct!(["signal", "image"], ["first", "last", "flat"], sides, flags)
    {
        let name = format!("fixtures/{kind}");
        let models = format!("{name}-{a}.onnx {name}-{b}.onnx");
        assert_both_right(
            &scratch,
            &format!("{models} -d {name}-{data}.npy -l {name}.txt {flags}"),
        );
    }
}

#[test]
fn a_mean_for_each_column_moves_with_its_column() {
    let scratch = Scratch::with_fixtures("config");
    let flags = format!("--mean {} --min-agreement 1", (0..24).map(|column| column * 5).join(","));
    compare(&scratch, &format!("{SIGNALS} -d fixtures/signal-first.npy {flags}"));
}

#[test]
fn rows_that_nothing_orders_stop_the_job_with_flags_that_work() {
    let scratch = Scratch::with_fixtures("config");
    for flags in ["", "--axes 1,0"] {
        let stop = scratch.run(&format!("compare {SIGNALS} {ROWS} {flags}")).exits(2);
        stop.logs("--axes-b 1,0 if it is this model's").logs("--axes-a 1,0").logs("--axes-a 0,1");
    }
    assert_both_right(&scratch, &format!("{SIGNALS} {ROWS} {LABELS} --axes-b 1,0"));
    assert_both_right(
        &scratch,
        &format!("{SIGNALS} {ROWS} {LABELS} --axes-b 1,0 --normalize unit"),
    );
    let poured = compare(&scratch, &format!("{SIGNALS} {ROWS} {LABELS} --axes-a 0,1"));
    assert!(poured["accuracy"]["b_correct"].as_u64().unwrap() < 40);
}

#[test]
fn a_record_and_a_suites_reference_may_have_the_other_layout() {
    let scratch = Scratch::with_fixtures("config");
    for (data, (recorded, axes, other)) in iproduct!(
        [ROWS, "-d fixtures/signal-first.npy"],
        [("first", "", "last"), ("last", "--axes 1,0", "first")]
    ) {
        scratch
            .run(&format!("run fixtures/signal-{recorded}.onnx {data} {axes} --json r.json"))
            .exits(0);
        compare(&scratch, &format!("r.json fixtures/signal-{other}.onnx --min-agreement 1"));
    }
    let models = "model = 'fixtures/signal-last.onnx'\nreference = 'fixtures/signal-first.onnx'";
    let data = "data = 'fixtures/signal-flat.npy'\nlabels = 'fixtures/signal.txt'";
    let gates = "min-accuracy = 1.0\nmin-agreement = 1.0";
    scratch
        .write("suite.toml", format!("format-version = 1\n[[test]]\n{models}\n{data}\n{gates}\n"));
    scratch.run("check suite.toml").exits(0);
}
