//! Every source of labels stops between two columns that give different ones, and only then.
//! The model gives its three features as its scores, so case `n` is predicted as class `n % 3`.

use std::io::{Cursor, Write};

use itertools::Itertools;
use prost::Message;
use serde_json::{Map, Value, json};
use tract_onnx::pb::tensor_shape_proto::dimension::Value::DimValue;
use tract_onnx::pb::type_proto::Value::TensorType;
use tract_onnx::pb::{ModelProto, StringStringEntryProto, TensorProto};

use super::npy;
use crate::scratch::Scratch;

const CASES: usize = 60;
const NAMES: [&str; 3] = ["ash", "elm", "oak"];
const QUESTION: &str = "could each hold the labels";
/// With the flags that read each.
const SOURCES: [&str; 7] = [
    "-d t.tfrecord",
    "-d t.npz",
    "-d named.csv",
    "-d x.npy -l in-order.csv",
    "-d files -l by-file.csv",
    "-d files -l by-file.jsonl",
    "-d described",
];

type Column<'a> = (&'a str, fn(usize) -> Value);

fn predicted(case: usize) -> Value {
    json!(case % 3)
}

/// The model gets 48 of the 60 right.
fn class_of(case: usize) -> usize {
    (case + usize::from(case % 5 == 4)) % 3
}

fn truth(case: usize) -> Value {
    json!(class_of(case))
}

fn name(case: usize) -> Value {
    json!(NAMES[class_of(case)])
}

fn unrelated(case: usize) -> Value {
    json!(case / 7 % 3)
}

fn features(case: usize) -> [f32; 3] {
    [0, 1, 2].map(|class| if class == case % 3 { 7.5 } else { -0.5 })
}

fn text(value: &Value) -> String {
    value.as_str().map_or_else(|| value.to_string(), String::from)
}

fn field(number: u8, bytes: &[u8]) -> Vec<u8> {
    let mut field = vec![number << 3 | 2];
    prost::encoding::encode_varint(bytes.len() as u64, &mut field);
    [&field, bytes].concat()
}

fn tfrecord(case: usize, columns: &[Column]) -> Vec<u8> {
    let entry = |key: &str, kind, list: &[u8]| {
        let feature = field(kind, &field(1, list));
        field(1, &[field(1, key.as_bytes()), field(2, &feature)].concat())
    };
    let mut entries = entry("x", 2, bytemuck::cast_slice(&features(case)));
    for (key, value) in columns {
        entries.extend(match value(case).as_u64() {
            Some(number) => entry(key, 3, &[number as u8]),
            None => entry(key, 1, text(&value(case)).as_bytes()),
        });
    }
    let checked = |bytes: &[u8]| {
        let sum = crc32c::crc32c(bytes).rotate_right(15).wrapping_add(0xa282_ead8);
        [bytes, &sum.to_le_bytes()].concat()
    };
    let example = field(1, &entries);
    [checked(&(example.len() as u64).to_le_bytes()), checked(&example)].concat()
}

fn array(value: fn(usize) -> Value) -> Vec<u8> {
    let cells = (0..CASES).map(|case| format!("{:\0<8}", text(&value(case)))).join("");
    npy("|S8", &format!("{CASES},"), cells.as_bytes())
}

fn npz(arrays: impl IntoIterator<Item = (impl AsRef<str>, Vec<u8>)>) -> Vec<u8> {
    let mut archive = zip::ZipWriter::new(Cursor::new(Vec::new()));
    for (name, bytes) in arrays {
        let options = zip::write::SimpleFileOptions::default();
        archive.start_file(format!("{}.npy", name.as_ref()), options).unwrap();
        archive.write_all(&bytes).unwrap();
    }
    archive.finish().unwrap().into_inner()
}

/// The same cases and `columns` in each of the [`SOURCES`], and a model that names its features.
fn sources(columns: &[Column]) -> Scratch {
    let scratch = Scratch::new();
    let mut model = ModelProto::decode(&scratch.bytes("models/echo.onnx")[..]).unwrap();
    let (key, value) = ("feature_names".into(), r#"["a", "b", "c"]"#.into());
    model.metadata_props.push(StringStringEntryProto { key, value });
    scratch.write("m.onnx", model.encode_to_vec());
    scratch.write("names.txt", NAMES.join("\n"));

    let all = (0..CASES).flat_map(features).collect_vec();
    let x = npy("<f4", &format!("{CASES}, 3"), bytemuck::cast_slice(&all));
    scratch.write("x.npy", &x);
    let arrays = columns.iter().map(|&(name, value)| (name, array(value)));
    scratch.write("t.npz", npz(arrays.chain([("x", x)])));
    scratch.write("t.tfrecord", (0..CASES).map(|case| tfrecord(case, columns)).concat());

    let table = |headings: &str, start: &dyn Fn(usize) -> String| {
        let cells = |case| columns.iter().map(|(_, value)| text(&value(case))).join(",");
        let rows = (0..CASES).map(|case| start(case) + &cells(case)).join("\n");
        format!("{headings}{}\n{rows}", columns.iter().map(|it| it.0).join(","))
    };
    scratch.write("in-order.csv", table("", &|_| String::new()));
    scratch.write("named.csv", table("a,b,c,", &|case| features(case).iter().join(",") + ","));
    let by_file = table("file_name,", &|case| format!("{case}.bin,"));
    scratch.write("by-file.csv", &by_file);
    scratch.write("described/metadata.csv", by_file);
    let line = |case| {
        let file = ("file_name".to_owned(), json!(format!("{case}.bin")));
        let fields = columns.iter().map(|&(key, value)| (key.to_owned(), value(case)));
        Value::Object(fields.chain([file]).collect::<Map<_, _>>())
    };
    scratch.write("by-file.jsonl", (0..CASES).map(line).join("\n"));
    for (folder, case) in ["files", "described"].into_iter().cartesian_product(0..CASES) {
        scratch.write(&format!("{folder}/{case}.bin"), bytemuck::cast_slice(&features(case)));
    }
    scratch
}

fn run(source: &str) -> String {
    format!("run m.onnx --class-names names.txt {source}")
}

#[test]
fn two_columns_with_different_labels_stop_every_source() {
    let tables: [[Column; 2]; 5] = [
        [("label", predicted), ("ground_truth", truth)],
        [("label", predicted), ("trueLabel", name)],
        [("label", predicted), ("gt", truth)],
        [("label", predicted), ("species", name)],
        [("label", |case| json!((class_of(case) + 1) % 3)), ("target", truth)],
    ];
    for (columns, source) in tables.iter().cartesian_product(SOURCES) {
        let (scratch, choice) = (sources(columns), format!("--label-column {}", columns[1].0));
        scratch.run(&run(source)).exits(2).logs(QUESTION).logs(&choice);
        scratch.run(&format!("{} {choice}", run(source))).exits(0).prints("48 of 60");
    }
}

#[test]
fn a_doubtful_heading_never_wins_over_a_plain_one() {
    let tables: [[Column; 2]; 2] =
        [[("category", unrelated), ("y", truth)], [("class", unrelated), ("y_true", truth)]];
    for (columns, source) in tables.iter().cartesian_product(SOURCES) {
        let outcome = sources(columns).run(&run(source));
        match outcome.status {
            Some(0) => outcome.prints("48 of 60"),
            _ => outcome.exits(2).logs(QUESTION),
        };
    }
}

#[test]
fn a_heading_that_only_mentions_labels_needs_to_be_the_only_choice() {
    for source in ["-d t.tfrecord", "-d named.csv", "-d files -l by-file.jsonl"] {
        let scratch = sources(&[("tree", truth), ("predicted_label", predicted)]);
        scratch.run(&run(source)).exits(2).logs(QUESTION).logs("--label-column tree");
        let scratch = sources(&[("age", |case| json!(20 + case)), ("tree_label", truth)]);
        scratch.run(&run(source)).exits(0).prints("48 of 60");
    }
}

#[test]
fn predictions_are_the_labels_only_if_they_are_named() {
    let scratch = sources(&[("predicted_label", predicted), ("tree_id", truth)]);
    for source in ["-d t.tfrecord", "-d files -l by-file.csv", "-d files -l by-file.jsonl"] {
        scratch.run(&run(source)).exits(2).logs("--label-column");
        scratch.run(&(run(source) + " --label-column tree_id")).exits(0).prints("48 of 60");
    }
}

#[test]
fn columns_that_say_the_same_or_something_else_need_no_flag() {
    let others: [Column; 12] = [
        ("domain_label", unrelated),
        ("category", |case| json!(case / 7 % 2)),
        ("target", |case| json!(case / 7 * 20 % 120)),
        ("label_name", name),
        ("ground_truth", name),
        ("target", truth),
        ("class_id", |case| json!(class_of(case) + 1)),
        ("coarse_label", |case| json!(class_of(case) / 2)),
        ("category", |case| json!(["day", "night"][case / 7 % 2])),
        ("predicted_label", predicted),
        ("has_label", |case| json!(case / 7 % 2)),
        ("target", |case| json!(format!("text {case}"))),
    ];
    for other in others {
        let scratch = sources(&[("label", truth), other]);
        // A list in order takes a column that says nothing of labels for its ids.
        for source in SOURCES.iter().filter(|it| other.0 != "has_label" || !it.contains("in-order"))
        {
            scratch.run(&run(source)).exits(0).prints("48 of 60");
        }
    }
}

#[test]
fn the_labels_of_another_split_are_no_rivals() {
    let scratch = sources(&[("label", truth)]);
    let x = || scratch.bytes("x.npy");
    let inputs = ["x_test", "x_val", "x"].map(|name| (name, x()));
    let labels = [("y_test", array(truth)), ("y_val", array(unrelated)), ("y", array(predicted))];
    scratch.write("t.npz", npz(inputs.into_iter().chain(labels)));
    scratch.run(&run("-d t.npz")).exits(0).prints("48 of 60");
}

#[test]
fn two_columns_of_bits_are_labels_for_one_output_only_if_they_are_one_hot() {
    let scratch = Scratch::new();
    // The only score is the first feature.
    let mut model = ModelProto::decode(&scratch.bytes("models/echo.onnx")[..]).unwrap();
    let graph = model.graph.as_mut().unwrap();
    let (name, dims, float_data) = ("w".into(), vec![3, 1], vec![1., 0., 0.]);
    let weights = TensorProto { name, dims, data_type: 1, float_data, ..Default::default() };
    graph.initializer.push(weights);
    graph.node[0].op_type = "MatMul".into();
    graph.node[0].input.push("w".into());
    let TensorType(output) = graph.output[0].r#type.as_mut().unwrap().value.as_mut().unwrap();
    output.shape.as_mut().unwrap().dim[1].value = Some(DimValue(1));
    scratch.write("m.onnx", model.encode_to_vec());
    let run = |headings: &str, second: fn(usize) -> usize| {
        let row = |case: usize| {
            format!("{},0.5,0.5,{},{}", [-4.5, 4.5][case % 2], 1 - case % 2, second(case))
        };
        scratch.write("t.csv", format!("a,b,c,{headings}\n{}", (0..CASES).map(row).join("\n")));
        scratch.run("run m.onnx -d t.csv")
    };
    run("no,yes", |case| case % 2).exits(0).prints("60 of 60");
    // The first rows look one-hot.
    run("sick,smokes", |case| if case < 20 { case % 2 } else { 1 }).exits(2).logs("--label-column");
    run("gt,pred", |case| case / 2 % 2).exits(2).logs(QUESTION);
}
