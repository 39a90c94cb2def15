//! Data as the field keeps it: raw tensors, ONNX's test sets, WAV clips and several inputs.

use std::fs;

use serde_json::{Value, json};

use super::{expected, formats, npy};
use crate::scratch::Scratch;

fn outputs(scratch: &Scratch, arguments: &str) -> Vec<f32> {
    scratch.run(&format!("run {arguments} --save-outputs out.npy --json r.json")).exits(0);
    let (_, outputs) = scratch.array("out.npy");
    // The next call is another job, which may not replace it.
    std::fs::remove_file(scratch.path("out.npy")).unwrap();
    outputs
}

fn recorded(scratch: &Scratch, field: &str) -> Value {
    scratch.cases("r.json").iter().map(|case| case[field].clone()).collect()
}

fn raw(values: [f32; 3]) -> Vec<u8> {
    values.into_iter().flat_map(f32::to_le_bytes).collect()
}

#[test]
fn raw_tensors_are_read_from_a_folder_or_a_list() {
    let scratch = formats();
    scratch.write("set/0/b.raw", raw([3.5, 1.0, 2.0]));
    scratch.write("set/2/a.raw", raw([0.0, -1.0, 9.0]));
    scratch.write("arrays/0/b.npy", npy("<f4", "1, 3", &raw([3.5, 1.0, 2.0])));
    scratch.write("arrays/2/a.npy", npy("<f4", "3,", &raw([0.0, -1.0, 9.0])));
    scratch.write("plain.txt", "set/0/b.raw\nset/2/a.raw\n");
    scratch.write(
        "vendor.txt",
        "#scores\r\nvalues:=/data/local/set/0/b.raw\r\nvalues:=set/2/a.raw\r\n",
    );
    scratch.write("labelled.txt", "set/0/b.raw 0\nset/2/a.raw 2\n");
    scratch.write("truth.txt", "0\n2\n");
    for data in
        ["set", "arrays", "plain.txt -l truth.txt", "vendor.txt -l labelled.txt", "labelled.txt"]
    {
        let found = outputs(&scratch, &format!("fixtures/float.tflite -d {data}"));
        assert_eq!(
            (found, recorded(&scratch, "label")),
            (vec![3.5, 1.0, 2.0, 0.0, -1.0, 9.0], json!([0, 2])),
            "{data}"
        );
    }
    scratch.write("set/0/b.raw", [0; 11]);
    scratch.run("run fixtures/float.tflite -d set").exits(2).logs("b.raw").logs("11 bytes");
}

#[test]
fn bytes_for_an_int8_input_need_their_type() {
    let scratch = formats();
    scratch.write("tiny/s0.bin", [0, 200, 100, 3]);
    scratch.write("tiny/y_labels.csv", "s0.bin,4,1\n");
    let run = "run fixtures/int8-signed.tflite -d tiny --save-outputs out.npy --json r.json";
    scratch.run(run).exits(2).logs("--raw-type pixels");
    for (kind, values) in [("pixels", [-128, 72, -28, -125]), ("int8", [0, -56, 100, 3])] {
        scratch.run(&format!("{run} --raw-type {kind}")).exits(0);
        assert_eq!(
            (scratch.array::<i8>("out.npy").1, recorded(&scratch, "label")),
            (values.into(), json!([1]))
        );
    }
}

#[test]
fn several_inputs_are_fed_by_name() {
    let scratch = formats();
    let found = outputs(&scratch, "fixtures/minus.onnx -d fixtures/minus.npz --require-correct");
    assert_eq!(json!(found), expected(&scratch)["minus"]);
    scratch.write("people.csv", "Height,sex,name,Body Mass,age\n3,2,Ann,2,1\n");
    assert_eq!(
        outputs(&scratch, "fixtures/columns.onnx -d people.csv --label-column sex"),
        [1.0, 2.0, 3.0]
    );
    scratch.write("people.csv", "height,age,label\n3,1,2\n");
    scratch
        .run("run fixtures/columns.onnx -d people.csv")
        .exits(2)
        .logs("no column is headed 'body_mass'");
    scratch.run("run fixtures/columns.onnx -d fixtures/minus.npz").exits(2).logs("input 'age'");
    scratch.run("run fixtures/minus.onnx -d testdata/digits/0").exits(2).logs("several inputs");
}

#[test]
fn onnx_test_sets_give_cases_and_their_expected_outputs() {
    let scratch = formats();
    let found = outputs(&scratch, "fixtures/minus.onnx -d fixtures/sets");
    assert_eq!(json!(found), expected(&scratch)["minus"]);
    assert_eq!(recorded(&scratch, "name")[1], "test_data_set_10#0");

    let set = |name: &str| scratch.bytes(&format!("fixtures/sets/test_data_set_2/{name}.pb"));
    for (name, content) in [("input_0", "input_0"), ("input_1", "input_1"), ("output_0", "input_0")]
    {
        scratch.write(&format!("wrong/{name}.pb"), set(content));
    }
    scratch.run("run fixtures/minus.onnx -d wrong").exits(1);
    scratch.write("wrong/input_0.pb", &set("input_0")[..9]);
    scratch.run("run fixtures/minus.onnx -d wrong").exits(2).logs("input_0.pb");
}

#[test]
fn clips_of_every_sample_format_give_the_same_waveform() {
    let scratch = formats();
    for entry in fs::read_dir(scratch.path("fixtures/clips")).unwrap().map(Result::unwrap) {
        scratch.write(
            &format!("words/ash/{}", entry.file_name().display()),
            fs::read(entry.path()).unwrap(),
        );
    }
    assert_eq!(
        outputs(&scratch, "fixtures/waveform.tflite -d words --require-correct"),
        [0.5, -0.25, 0.125].repeat(5)
    );
}

#[test]
fn a_clip_is_padded_but_never_resampled_or_cut_in_silence() {
    let scratch = formats();
    let write = |name: &str, sample_rate, samples: &[i16]| {
        let spec = hound::WavSpec {
            channels: 1,
            sample_rate,
            bits_per_sample: 16,
            sample_format: hound::SampleFormat::Int,
        };
        let mut writer = hound::WavWriter::create(scratch.path(name), spec).unwrap();
        samples.iter().for_each(|&sample| writer.write_sample(sample << 12).unwrap());
        writer.finalize().unwrap();
    };
    write("short.wav", 8000, &[4, 2]);
    write("long.wav", 8000, &[1, 2, 4, -4, 1]);
    write("fast.wav", 44100, &[1, 2, 4]);
    let model = "fixtures/waveform.tflite -d";
    assert_eq!(outputs(&scratch, &format!("{model} short.wav")), [0.5, 0.25, 0.0]);
    assert_eq!(outputs(&scratch, &format!("{model} long.wav --clip centre")), [0.25, 0.5, -0.5]);
    scratch.run(&format!("run {model} long.wav")).exits(2).logs("--clip start");
    scratch
        .run(&format!("run {model} fast.wav"))
        .exits(2)
        .logs("44100 Hz, and the model takes 8000 Hz");
    scratch.run("run fixtures/float.tflite -d short.wav").exits(2).logs("--sample-rate");
    scratch.write("cut.wav", &scratch.bytes("long.wav")[..47]);
    scratch.run(&format!("run {model} cut.wav --clip start")).exits(2).logs("cut off");
}

/// A mono clip. `format` is its tag, the bytes of a sample and the bits in use.
fn wav(rate: u32, format: (u16, u16, u16), between: &[u8], length: u32, data: &[u8]) -> Vec<u8> {
    let (tag, size, bits) = format;
    let halves = |all: &[u16]| all.iter().flat_map(|half| half.to_le_bytes()).collect::<Vec<_>>();
    let speeds = [rate, rate * u32::from(size)].map(u32::to_le_bytes).concat();
    let guid = b"\0\0\0\0\x10\0\x80\0\0\xaa\0\x38\x9b\x71".to_vec();
    let extension = halves(&[size, size * 8, 22, bits, 4, 0, tag]);
    let format = [halves(&[0xfffe, 1]), speeds, extension, guid].concat();
    let head = b"RIFF\xff\xff\xff\xffWAVEfmt \x28\0\0\0";
    [head, &format[..], between, b"data", &length.to_le_bytes(), data].concat()
}

#[test]
fn padded_samples_odd_chunks_and_piped_clips_are_read() {
    let scratch = formats();
    let samples = [0.5, -0.25, 0.125];
    let short = samples.map(|one: f64| ((one * 32768.0) as i16).to_le_bytes()).concat();
    let padded = samples.map(|one| ((one * 2147483648.0) as i32).to_le_bytes()).concat();
    for clip in [
        wav(8000, (1, 4, 24), b"", 12, &padded),
        wav(8000, (3, 8, 64), b"", 24, &samples.map(f64::to_le_bytes).concat()),
        wav(8000, (1, 2, 16), b"note\x03\0\0\0odd\0", 6, &short),
        wav(8000, (1, 2, 16), b"", u32::MAX, &short),
        wav(8000, (1, 2, 16), b"", 0x7fff_f000, &short),
    ] {
        scratch.write("a.wav", clip);
        assert_eq!(outputs(&scratch, "fixtures/waveform.tflite -d a.wav"), [0.5, -0.25, 0.125]);
    }
    scratch.write("a.wav", wav(8000, (7, 1, 8), b"", 3, b"abc"));
    scratch.run("run fixtures/waveform.tflite -d a.wav").exits(2).logs("save it as 16-bit PCM");
}

#[test]
fn only_the_usual_sample_rate_is_ever_assumed() {
    let scratch = formats();
    let run = "run fixtures/float.tflite -d a.wav";
    let write = |rate| scratch.write("a.wav", wav(rate, (1, 2, 16), b"", 6, &[1, 2, 3, 4, 5, 6]));
    // The input takes three samples.
    for rate in [3, 44100] {
        write(rate);
        scratch.run(run).exits(2).logs("give that with --sample-rate");
        scratch.run(&format!("{run} --sample-rate {rate}")).exits(0);
    }
    write(16000);
    scratch.run(run).exits(0).logs("16000 Hz is assumed");
}

#[test]
fn a_streaming_model_takes_each_case_as_frames_from_a_fresh_state() {
    let scratch = Scratch::with_fixtures("tflite");
    let frames = [raw([1.0, 2.0, 30.0]), raw([4.0, 5.0, 6.0])].concat();
    scratch.write("x.npy", npy("<f4", "3, 3, 2", &frames.repeat(3)));
    scratch.write("x.csv", "1,2,30,4,5,6\n".repeat(3));
    for data in ["x.npy --jobs 1", "x.npy --jobs 2", "x.csv"] {
        assert_eq!(
            outputs(&scratch, &format!("fixtures/running_total.tflite -d {data}")),
            [36.0, 12.0].repeat(3)
        );
    }
}

#[test]
fn a_csv_past_the_limit_is_refused_before_its_numbers_are_read() {
    let scratch = formats();
    // Reading would stop at the first short row, and with another message.
    scratch.write("huge.csv", ("0,".repeat(9999) + "0\n").repeat(10) + &"0\n".repeat(7000));
    scratch.run("run fixtures/float.tflite -d huge.csv").exits(2).logs("512 MiB").logs(".npy");
}
