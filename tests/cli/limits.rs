//! Files past the limits of `docs/limits.md` are refused within 2 GiB of address space. The files
//! are sparse, or have headers that lie, so a refusal that came late would run out of memory.

use std::fs::File;
use std::io::{Cursor, Read, Write};

use flate2::Compression;
use flate2::read::GzDecoder;
use flate2::write::{GzEncoder, ZlibEncoder};
use prost::Message;
use tract_onnx::pb::{AttributeProto, GraphProto, ModelProto, NodeProto};

use crate::scratch::Scratch;
use crate::support::{Outcome, fixture};

const MIB: u64 = 1 << 20;
const CASES: u32 = 1 << 23;
const DIGITS: &str = "run testdata/digits-int8.tflite";
const ECHO: &str = "run models/echo.onnx";
const IDX: &str = "t10k-images-idx3-ubyte";

fn capped(scratch: &Scratch, arguments: &str) -> Outcome {
    limited(scratch, "-v 2097152", arguments)
}

fn limited(scratch: &Scratch, limit: &str, arguments: &str) -> Outcome {
    // An emulator reserves more memory than the cap before the program starts.
    match std::env::var_os("BOARDCHECK_COMMAND") {
        Some(_) => scratch.run(arguments),
        None => scratch.run_limited(limit, arguments),
    }
}

/// Expects exit status 2, and a message with the file's name and `reason`.
#[track_caller]
fn refuses(scratch: &Scratch, command: &str, file: &str, reason: &str) {
    capped(scratch, &format!("{command} {file}")).exits(2).logs(file).logs(reason);
}

fn write_sparse(scratch: &Scratch, name: &str, start: &[u8], size: u64) {
    scratch.write(name, start);
    File::options().write(true).open(scratch.path(name)).unwrap().set_len(size).unwrap();
}

/// A folder with `t.csv`, and the `names` from `scripts/fixtures/limits.py`.
fn with_models(names: &[&str]) -> Scratch {
    let scratch = Scratch::new();
    scratch.write_table("t.csv", &["1,2,3,1"]);
    for name in names {
        let path = format!("{}/tests/fixtures/limits/{name}", env!("CARGO_MANIFEST_DIR"));
        let mut bytes = Vec::new();
        match File::open(format!("{path}.gz")) {
            Ok(packed) => GzDecoder::new(packed).read_to_end(&mut bytes),
            Err(_) => File::open(path).unwrap().read_to_end(&mut bytes),
        }
        .unwrap();
        scratch.write(name, bytes);
    }
    scratch
}

/// A black PNG. Only one of a bit a pixel holds all its rows.
fn png(width: u32, height: u32, bits: u8, colour_type: u8) -> Vec<u8> {
    let mut rows = ZlibEncoder::new(Vec::new(), Compression::fast());
    rows.write_all(&vec![0; (1 + width.div_ceil(8) as usize) * height as usize]).unwrap();
    let header = [&width.to_be_bytes()[..], &height.to_be_bytes(), &[bits, colour_type, 0, 0, 0]];
    let chunks = [(b"IHDR", header.concat()), (b"IDAT", rows.finish().unwrap()), (b"IEND", vec![])];
    let mut file = b"\x89PNG\r\n\x1a\n".to_vec();
    for (name, body) in chunks {
        let (length, named) = (body.len() as u32, [&name[..], &body].concat());
        let mut sum = flate2::Crc::new();
        sum.update(&named);
        file.extend([&length.to_be_bytes()[..], &named, &sum.sum().to_be_bytes()].concat());
    }
    file
}

fn idx_header(shape: [u32; 3]) -> Vec<u8> {
    [[0, 0, 8, 3]].into_iter().chain(shape.map(u32::to_be_bytes)).flatten().collect()
}

fn npy_header(shape: &str) -> Vec<u8> {
    let fields = format!("{{'descr': '|u1', 'fortran_order': False, 'shape': ({shape})}}");
    [&b"\x93NUMPY\x01\0\x76\0"[..], format!("{fields:117}\n").as_bytes()].concat()
}

#[test]
fn images() {
    let scratch = Scratch::new();
    let run = &format!("{DIGITS} -d");
    scratch.write("bomb.png", png(16384, 8193, 1, 0));
    refuses(&scratch, run, "bomb.png", "16384x8193 is outside the limit of 1 to 134217728 pixels");
    scratch.write(IDX, idx_header([0, 1 << 16, 1 << 16]));
    refuses(&scratch, run, IDX, "134217728 pixels");
    scratch.write("deep.png", png(16384, 4097, 16, 6));
    refuses(&scratch, run, "deep.png", "unpacks to more than the limit of 512 MiB");
    write_sparse(&scratch, "long.pgm", b"P5 1 1 255\n", 512 * MIB + 1);
    refuses(&scratch, run, "long.pgm", "limit of 512 MiB for an image file");
}

#[test]
fn jobs_take_turns_with_images_just_within_the_limit() {
    let scratch = Scratch::new();
    // Each claims 512 MiB of RGBA, and is found to be cut off only once that is reserved.
    let largest = png(16384, 8192, 8, 6);
    (0..8).for_each(|id| scratch.write(&format!("d/{id}.png"), &largest));
    scratch.write_image("d/small.pgm", &[0]);
    capped(&scratch, &format!("{DIGITS} -d d --jobs 4 --skip-unreadable --json r.json")).exits(0);
    let skipped = scratch.json("r.json")["skipped"].as_array().unwrap().clone();
    assert_eq!(skipped.len(), 8);
    assert!(skipped.iter().all(|case| case["reason"].as_str().unwrap().contains("cut off")));
}

#[test]
fn models() {
    let cases = [
        ("large-tensor.tflite", "larger than the limit of 512 MiB"),
        ("large-tensor.onnx", "larger than the limit of 512 MiB"),
        ("many-axes.tflite", "9 axes, and the limit is 8"),
        ("many-axes.onnx", "9 axes, and the limit is 8"),
        ("many-classes.tflite", "the limit is 1048576 classes"),
        ("many-classes.onnx", "the limit is 1048576 classes"),
        ("many-operators.tflite", "more operators than the limit of 16384"),
        ("many-tensors.tflite", "limit of 1024 MiB at one time"),
        ("many-tensors.onnx", "limit of 1024 MiB at one time"),
        ("many-constants.onnx", "together larger than the limit of 1024 MiB"),
        ("shared-weights.onnx", "together larger than the limit of 1024 MiB"),
    ];
    let scratch = with_models(&cases.map(|(name, _)| name));
    write_sparse(&scratch, "weights.data", b"", 400 * MIB);
    write_sparse(&scratch, "long.tflite", b"\0\0\0\0TFL3", 1024 * MIB + 1);
    for (name, reason) in cases.into_iter().chain([("long.tflite", "1024 MiB for a model")]) {
        refuses(&scratch, "run -d t.csv", name, reason);
    }
}

#[test]
fn constants_that_take_too_much_work_are_refused_by_their_node() {
    let folder = std::fs::read_dir(fixture("limits")).unwrap();
    let names = folder.map(|entry| entry.unwrap().file_name().into_string().unwrap());
    let names = Vec::from_iter(names.filter(|name| name.starts_with("costly-")));
    assert_eq!(names.len(), 14);
    for name in &names {
        let scratch = with_models(&[name]);
        let reason = "more than the limit of 268 million operations: export the model with";
        let outcome = capped(&scratch, &format!("run {name} -d t.csv")).exits(2);
        outcome.logs(name).logs("'costly'").logs(reason);
    }
    let scratch = with_models(&["costly-product.onnx"]);
    let inspected = capped(&scratch, "inspect costly-product.onnx --compute tract");
    inspected.exits(0).prints("'costly'").prints("268 million");
}

#[test]
fn a_model_runs_without_packed_class_names_that_are_past_the_limit() {
    let scratch = with_models(&["labels-bomb.tflite"]);
    let outcome = capped(&scratch, "run labels-bomb.tflite -d t.csv").exits(0);
    outcome.logs("cannot unpack 'labels.txt'").logs("limit of 1048576 classes and 32 MiB");
}

#[test]
fn compressed_data() {
    let scratch = Scratch::new();
    let mut packed = GzEncoder::new(Vec::new(), Compression::fast());
    packed.write_all(&idx_header([1 << 20, 64, 64])).unwrap();
    scratch.write(&format!("{IDX}.gz"), packed.finish().unwrap());
    refuses(&scratch, &format!("{DIGITS} -d"), &format!("{IDX}.gz"), "the limit is 1024 MiB");

    let mut archive = zip::ZipWriter::new(Cursor::new(Vec::new()));
    archive.start_file("x.npy", zip::write::SimpleFileOptions::default()).unwrap();
    archive.write_all(&npy_header("1048576, 3072")).unwrap();
    let mut bytes = archive.finish().unwrap().into_inner();
    let entry = bytes.windows(4).rposition(|start| start == b"PK\x01\x02").unwrap();
    // The unpacked size, in the archive's directory.
    bytes[entry + 24..][..4].copy_from_slice(&(3_u32 << 30).to_le_bytes());
    scratch.write("x.npz", bytes);
    refuses(&scratch, &format!("{ECHO} -d"), "x.npz", "3072 MiB, and the limit is 1024 MiB");
}

#[test]
fn cases_and_their_sizes() {
    let scratch = Scratch::new();
    let (run, count) = (&format!("{DIGITS} -d"), u64::from(CASES) + 1);
    write_sparse(&scratch, IDX, &idx_header([CASES + 1, 1, 1]), 16 + count);
    write_sparse(&scratch, "test_batch.bin", b"", 3073 * count);
    write_sparse(&scratch, "long.npy", &npy_header(&format!("{count}, 3")), 128 + 3 * count);
    for name in [IDX, "test_batch.bin", "long.npy"] {
        refuses(&scratch, run, name, &CASES.to_string());
    }
    write_sparse(&scratch, "wide.npy", &npy_header("1, 4294967295"), 127 + 4096 * MIB);
    refuses(&scratch, run, "wide.npy", "larger than the limit of 512 MiB");
    scratch.write("wide.csv", "0,".repeat(1 << 20) + "0");
    refuses(&scratch, run, "wide.csv", "limit of 1048576 cells");
}

#[test]
fn a_table_of_too_many_numbers_is_refused_before_they_are_read() {
    let scratch = with_models(&["wide.onnx"]);
    scratch.write("t.csv", ("0,".repeat(1023) + "1\n").repeat((1 << 16) + 1));
    // The text takes 128 MiB.
    let outcome = limited(&scratch, "-d 262144", "run wide.onnx -d t.csv").exits(2);
    outcome.logs("t.csv").logs("65537 rows of 1024 numbers").logs("512 MiB");
}

#[test]
fn texts() {
    let scratch = with_models(&[]);
    write_sparse(&scratch, "long.csv", b"", 512 * MIB + 1);
    for flag in ["", "t.csv --labels", "t.csv --class-names", "t.csv --validation-file-in"] {
        refuses(&scratch, &format!("{ECHO} -d {flag}"), "long.csv", "512 MiB for a text file");
    }
    refuses(&scratch, "merge", "long.csv", "512 MiB for a text file");
    scratch.write("names.txt", "a".repeat(32 * MIB as usize + 1));
    let run = &format!("{ECHO} -d t.csv --class-names");
    refuses(&scratch, run, "names.txt", "32 MiB for class names");
}

#[test]
fn nesting() {
    let scratch = with_models(&[]);
    scratch.write_image(&format!("deep/{}a.pgm", "d/".repeat(65)), &[0]);
    refuses(&scratch, &format!("{DIGITS} -d"), "deep", "nested deeper than the limit of 64");

    let lists = "[".repeat(100_000) + &"]".repeat(100_000);
    scratch.write("names.json", &lists);
    refuses(&scratch, &format!("{ECHO} -d t.csv --class-names"), "names.json", "recursion limit");
    scratch.write("r.json", format!(r#"{{"kind": "run", "format_version": 1, "x": {lists}}}"#));
    refuses(&scratch, "merge", "r.json", "recursion limit");

    let graph = (0..40).fold(GraphProto::default(), |inner, _| {
        let attribute = vec![AttributeProto { g: Some(inner), ..Default::default() }];
        let node = vec![NodeProto { op_type: "If".into(), attribute, ..Default::default() }];
        GraphProto { node, ..Default::default() }
    });
    let model = ModelProto { ir_version: 8, graph: Some(graph), ..Default::default() };
    scratch.write("deep.onnx", model.encode_to_vec());
    refuses(&scratch, "run -d t.csv", "deep.onnx", "subgraphs deeper than the limit");
}

/// The peak memory of a run, in bytes, as it stands when the record starts to arrive.
fn peak_memory(scratch: &Scratch, arguments: &str) -> u64 {
    let mut command = scratch.command(&format!("{arguments} --json /dev/stdout"));
    command.stdout(std::process::Stdio::piped()).stderr(std::process::Stdio::null());
    let mut child = command.spawn().unwrap();
    let mut record = child.stdout.take().unwrap();
    record.read_exact(&mut [0]).unwrap();
    // The record is longer than a pipe holds, so the process is still there.
    let status = std::fs::read_to_string(format!("/proc/{}/status", child.id())).unwrap();
    std::io::copy(&mut record, &mut std::io::sink()).unwrap();
    assert!(child.wait().unwrap().success());
    let peak = status.lines().find_map(|line| line.strip_prefix("VmHWM:")).unwrap();
    peak.trim_end_matches("kB").trim().parse::<u64>().unwrap() << 10
}

#[test]
fn memory_grows_only_by_the_records() {
    // A case's input and its scores each take 4 KiB here, and its record a few hundred bytes.
    let scratch = with_models(&["wide.onnx"]);
    let [few, many] = [400, 10_400].map(|count| {
        write_sparse(&scratch, "x.npy", &npy_header(&format!("{count}, 1024")), 128 + count * 1024);
        peak_memory(&scratch, "run wide.onnx -d x.npy --jobs 1 --save-outputs y.npy")
    });
    let per_case = many.saturating_sub(few) / 10_000;
    assert!(per_case < 1024, "{per_case} bytes a case, from {few} to {many}");
}
