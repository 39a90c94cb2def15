//! `--compute serial:` against `firmware/boardcheck.c`, built for this machine.

use std::fs::File;

use itertools::Itertools;
use sha2::{Digest, Sha256};

use crate::scratch::{RUN_DIGITS, Scratch};
use crate::serial_bench::{Cable, DIGITS, SERIAL, agrees_on_the_digits};
use crate::support::Outcome;

fn digits_device(scratch: &Scratch, faults: &str, settings: &str) -> Cable {
    Cable::to_host_firmware(scratch, faults, [DIGITS, settings], &[])
}

fn run_digits(scratch: &Scratch, flags: &str) -> Outcome {
    scratch.run(&format!("{RUN_DIGITS} {SERIAL} {flags}"))
}

/// Writes `rows.csv`, and gives its rows.
fn write_rows(scratch: &Scratch, count: usize, width: usize, seed: u64) -> Vec<Vec<f32>> {
    let mut random = fastrand::Rng::with_seed(seed);
    let mut row = |_| Vec::from_iter((0..width).map(|_| f32::from(random.i16(..)) / 4.0));
    let rows = Vec::from_iter((0..count).map(&mut row));
    let lines = rows.iter().map(|row| row.iter().join(",")).join("\n");
    scratch.write(
        "rows.csv",
        format!("{}\n{lines}\n", (0..width).map(|it| format!("x{it}")).join(",")),
    );
    rows
}

/// Sees that a device which reverses `width` values gives each row its own answer.
fn mirrors(width: usize, faults: &str, settings: &str) -> crate::serial_bench::Carried {
    let (scratch, second) = (Scratch::new(), width / 3);
    // The sizes around a block's end take other paths through SHA-256.
    scratch.write("toy.bin", vec![b'#'; 50 + width % 80]);
    let rows = write_rows(&scratch, 6, width, width as u64);
    let description = format!(
        "DESCRIPTION=input float32 1,{width} 0 0 x\noutput float32 1,{} 0 0 {}\noutput float32 1,{second} 0 0 y\n",
        width - second,
        "a long name ".repeat(width % 40),
    );
    let settings = format!("mirror={width} second_output={second} {settings}");
    let cable = Cable::to_host_firmware(&scratch, faults, ["toy.bin", &settings], &[&description]);
    let run = format!("run toy.bin -d rows.csv {SERIAL} --output-name y --save-outputs out.npy");
    scratch.run(&format!("{run} --compute-option baud=4000000")).exits(0);
    let expected = rows.iter().flat_map(|row| row[..second].iter().rev().copied()).collect_vec();
    assert!(scratch.array::<f32>("out.npy").1 == expected, "{width}, {faults}, {settings}");
    cable.unplug()
}

#[test]
fn a_run_has_the_engines_bytes_and_the_devices_time_arena_and_version() {
    let scratch = Scratch::new();
    let _device = digits_device(&scratch, "", "ticks=250 chatter=1");
    let outcome = agrees_on_the_digits(&scratch);
    assert!(!outcome.stderr.contains("[app]"), "{}", outcome.stderr);
    let record = scratch.json("r.json");
    assert!(record["cases"].as_array().unwrap().iter().all(|case| case["time_ms"] == 0.25));
    // The input, and the output of each of six operators.
    assert_eq!(record["backend"]["arena_bytes"], 64 + 512 + 1024 + 256 + 256 + 10 + 10);
    assert_eq!(record["backend"]["version"], "test firmware 1");
}

#[test]
fn bench_compare_and_check_work() {
    let scratch = Scratch::new();
    let _device = digits_device(&scratch, "", "ticks=250");
    let bench = format!("bench {DIGITS} {SERIAL} --number 5 --repeat 2");
    scratch.run(&format!("{bench} --max-latency-ms 0.3 --max-activation-kb 3")).exits(0);
    scratch.run(&format!("{bench} --max-latency-ms 0.2")).exits(1);
    scratch.run(&format!("{bench} --max-activation-kb 2")).exits(1).prints("arena");

    let compare = format!("compare {DIGITS} {DIGITS} -d testdata/digits");
    scratch.run(&format!("{compare} --compute-b serial:port --exact")).exits(0);
    scratch.run(&format!("{compare} {SERIAL}")).exits(2).logs("a device holds one model");
    scratch.run(&format!("{compare} --compute-b serial:port --layers")).exits(2).logs("no layers");

    let test =
        "name = 'mcu'\ndata = 'testdata/digits'\nbackends = ['serial:port']\nmin_accuracy = 0.95";
    scratch.write("suite.toml", format!("[[test]]\nmodel = '{DIGITS}'\n{test}\n"));
    scratch.run("check suite.toml").exits(0).prints("serial:port");
    scratch.run(&format!("verify {DIGITS} {SERIAL}")).exits(2).logs("--compile");
}

#[test]
fn tensors_of_any_size_get_through_any_buffer_and_a_bad_cable() {
    let (mut random, mut faults) = (fastrand::Rng::with_seed(1), 0);
    for (seed, width) in
        [6, 56, 57, 60, 61, 85, 86, 93, 94, 121, 241, 482, 1500].into_iter().enumerate()
    {
        let buffer = random.choice([0, 1, 3, 16, 64, 300, 4096]).unwrap();
        let settings =
            format!("buffer={} chatter=1", if width > 200 { buffer * 64 % 8192 } else { buffer });
        faults +=
            mirrors(width, &format!("seed={seed} drop=900 flip=1500 log=700"), &settings).faults;
    }
    assert!(faults > 200, "{faults}");
}

#[test]
fn a_sound_line_carries_little_but_the_tensors() {
    let carried = mirrors(2000, "", "buffer=4096");
    // Six cases, of which up to six are asked for again.
    let tensors = 12 * 2000 * 4;
    assert!(carried.to_device.max(carried.from_device) < tensors * 115 / 100, "{carried:?}");
}

#[test]
fn a_tiny_buffer_is_not_overrun_unless_the_firmware_overstates_it() {
    mirrors(100, "", "buffer=1 fifo=1");
    mirrors(100, "", "buffer=16 fifo=16");
    let scratch = Scratch::new();
    let _device = digits_device(&scratch, "", "buffer=4096 fifo=32");
    let outcome = run_digits(&scratch, "--compute-option baud=4000000 --compute-timeout 2");
    outcome.exits(2).logs("has a bad line").logs("receive_buffer");
}

#[test]
fn resets_and_a_port_that_comes_back_cost_no_case() {
    for (faults, did) in [("reset=3000 drop=700", "restarted"), ("replug=5000", "was disconnected")]
    {
        let scratch = Scratch::new();
        let _device = digits_device(&scratch, faults, "");
        agrees_on_the_digits(&scratch).logs(did);
    }
    assert!(mirrors(700, "reset=7000", "buffer=512").faults > 2);
}

#[test]
fn a_model_with_state_gets_it_back_after_a_reset() {
    let scratch = Scratch::with_fixtures("tflite");
    let (model, rows) = ("toy.bin", write_rows(&scratch, 20, 10, 1));
    scratch.write(model, "toy");
    let description = "DESCRIPTION=input float32 1,2 0 0 x\noutput float32 1,2 0 0 y\nstateful\n";
    let _device =
        Cable::to_host_firmware(&scratch, "", [model, "accumulate=2 crash_on=13"], &[description]);
    let run = format!("run {model} -d rows.csv {SERIAL} --jobs 2 --save-outputs out.npy");
    scratch.run(&run).exits(0).logs("restarted");
    let expected = rows.iter().flat_map(|row| [row.iter().step_by(2).sum(), row[9]]);
    assert_eq!(scratch.array::<f32>("out.npy").1, expected.collect_vec());
}

#[test]
fn an_input_that_always_resets_the_device_is_a_failure() {
    let scratch = Scratch::new();
    scratch.write_table("rows.csv", &["1,2,3,0", "4,5,6,0", "77,8,9,1", "1,1,1,0"]);
    let model = "models/echo.onnx";
    let _device = Cable::to_host_firmware(&scratch, "", [model, "mirror=3 crash_for=77"], &[]);
    let outcome = scratch.run(&format!("run {model} -d rows.csv {SERIAL}")).exits(2);
    let outcome = outcome.logs("case 2").logs("failed 3 times on this input: it restarted");
    outcome.logs("\n  HardFault in conv").logs("2 finished cases");
}

#[test]
fn a_device_that_hangs_fails_or_goes_keeps_the_finished_cases() {
    for (faults, settings, cause) in [
        ("", "hang_on=150", "Its last output:\n  waiting for the NPU"),
        ("", "fail_on=150", "its infer returned -7"),
        ("unplug=12000", "", "did not come back: there is no port"),
    ] {
        let scratch = Scratch::new();
        let device = digits_device(&scratch, faults, settings);
        let flags = "--compute-timeout 2 --json r.json";
        run_digits(&scratch, flags).exits(2).logs(cause).logs("finished cases");
        drop(device);
        let device = digits_device(&scratch, "", "");
        run_digits(&scratch, &format!("{flags} --resume")).exits(0).prints("96.00%");
        assert_eq!(scratch.cases("r.json").len(), 200);
        assert!(device.unplug().to_device < 100 * 80, "only the rest is sent");
    }
}

#[test]
fn another_model_stops_the_job_even_if_it_comes_with_a_reset() {
    let scratch = Scratch::new();
    let mut other = scratch.bytes(DIGITS);
    other[2000] ^= 1;
    scratch.write("other.tflite", &other);
    let hash = format!("{:02x}", Sha256::digest(&other).iter().format(""));
    let device = Cable::to_host_firmware(&scratch, "", ["other.tflite", ""], &[]);
    run_digits(&scratch, "").exits(2).logs("holds another model").logs(&hash[..12]);
    drop(device);

    // The firmware reads its file at each start.
    scratch.write("held.tflite", scratch.bytes(DIGITS));
    let _device = Cable::to_host_firmware(&scratch, "", ["held.tflite", "crash_on=300"], &[]);
    run_digits(&scratch, "").exits(0);
    scratch.write("held.tflite", &other);
    run_digits(&scratch, "").exits(2).logs("its firmware or model has changed");
}

#[test]
fn generated_code_states_its_models_hash() {
    let (scratch, model) = (Scratch::new(), "models/echo.onnx");
    scratch.write_table("rows.csv", &["3,2,1,2", "1,2,3,0"]);
    let stated =
        format!("MODEL_SHA256={:02X}", Sha256::digest(scratch.bytes(model)).iter().format(""));
    let run = format!("run {model} -d rows.csv {SERIAL}");
    let device = Cable::to_host_firmware(&scratch, "", [model, "mirror=3"], &[&stated]);
    scratch.run(&run).exits(0).prints("100.00%").logs("the hash is the one that it states");
    drop(device);
    let _device = Cable::to_host_firmware(&scratch, "", [model, "mirror=4"], &[&stated]);
    scratch.run(&run).exits(2).logs("its inputs have [16] bytes, and the model's [12]");
}

#[test]
fn firmware_that_refuses_its_model_or_has_a_wrong_clock_is_named() {
    let (scratch, float) = (Scratch::new(), "testdata/digits-float.tflite");
    let device = Cable::to_host_firmware(&scratch, "", [float, ""], &[]);
    let outcome = scratch.run(&format!("run {float} -d testdata/digits {SERIAL}"));
    outcome.exits(2).logs("refuses it: it takes only small int8 models");
    drop(device);
    let device = digits_device(&scratch, "", "stop_clock=1");
    run_digits(&scratch, "").exits(2).logs("its clock stands still");
    drop(device);
    let _device = digits_device(&scratch, "", "ticks=600000000");
    run_digits(&scratch, "").exits(0).logs("check its clock_hz");
}

#[test]
fn a_port_that_is_missing_busy_or_not_ours_is_named() {
    let scratch = Scratch::new();
    run_digits(&scratch, "").exits(2).logs("there is no port");
    scratch.write("notes", "kept");
    scratch.run(&format!("{RUN_DIGITS} -c serial:notes")).exits(2).logs("is no serial port");
    assert_eq!(scratch.text("notes"), "kept");
    run_digits(&scratch, "--compute-option speed=9600").exits(2).logs("baud=NUMBER");

    // It echoes, as a console does.
    let _console =
        Cable::to(&scratch, "", &["sh", "-c", "head -c1 >/dev/null; echo login:; exec cat"]);
    run_digits(&scratch, "--compute-timeout 1")
        .exits(2)
        .logs("calls boardcheck_poll")
        .logs("login:");
    let mut options = File::options();
    std::os::unix::fs::OpenOptionsExt::custom_flags(options.read(true), libc::O_NOCTTY);
    let monitor = options.open(scratch.path("port")).unwrap();
    monitor.lock().unwrap();
    run_digits(&scratch, "")
        .exits(2)
        .logs("is busy")
        .logs(&format!("process {}", std::process::id()));
}
