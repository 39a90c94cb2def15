//! What a model's own files state. `scripts/fixtures/config.py` and `layouts.py` write the fixtures.

mod jobs;
mod owners;
mod steps;

use serde_json::{Value, json};

use crate::scratch::Scratch;

/// In the order of the models' outputs, which is not the folders' sorted order.
const COLOURS: [&str; 3] = ["red", "green", "blue"];
const RUN: &str = "run export/model.onnx -d colours";
const NAMES: &str = "--class-names names.txt";

fn id2label(names: &[&str]) -> Value {
    let names = (0..).zip(names).map(|(index, name)| (format!("{index}"), json!(name)));
    json!({"model_type": "vit", "id2label": Value::Object(names.collect())})
}

/// It keeps the middle 4x4 of 8x8 pixels.
fn processor() -> Value {
    json!({
        "image_processor_type": "BitImageProcessor", "size": {"shortest_edge": 8}, "crop_size": 4,
        "resample": 0, "image_mean": [0.5, 0.5, 0.5], "image_std": [0.5, 0.5, 0.5],
    })
}

/// Holds `export/`, with the fixture `model` and its files, and `colours/`. The middle of each image
/// there has its folder's colour and the rest another, so only the right crop and names get them right.
fn export(model: &str) -> Scratch {
    let scratch = Scratch::with_fixtures("config");
    scratch.write("export/model.onnx", scratch.bytes(&format!("fixtures/{model}.onnx")));
    scratch.write("export/config.json", id2label(&COLOURS).to_string());
    scratch.write("export/preprocessor_config.json", processor().to_string());
    scratch.write("names.txt", COLOURS.join("\n"));
    for (class, shade) in itertools::iproduct!(0..3, 200..208) {
        let pixel = |x, y| {
            let is_middle = (2..6).contains(&x) && (2..6).contains(&y);
            let lit = if is_middle { class } else { (class + 1) % 3 };
            [0, 1, 2].map(|channel| if channel == lit { shade } else { 0_u8 })
        };
        let pixels = itertools::iproduct!(0..8, 0..8).flat_map(|(y, x)| pixel(x, y));
        let image = b"P6 8 8 255\n".iter().copied().chain(pixels);
        scratch.write(&format!("colours/{}/{shade}.ppm", COLOURS[class]), Vec::from_iter(image));
    }
    scratch
}

/// Protocol buffers merge, so entries of `metadata_props` can follow a model's bytes.
fn with_properties(mut model: Vec<u8>, properties: &Value) -> Vec<u8> {
    let field =
        |tag: u8, bytes: &[u8]| [&[tag, u8::try_from(bytes.len()).unwrap()], bytes].concat();
    for (key, value) in properties.as_object().into_iter().flatten() {
        let entry = [field(0x0a, key.as_bytes()), field(0x12, value.as_str().unwrap().as_bytes())];
        model.extend(field(0x72, &entry.concat()));
    }
    model
}

#[track_caller]
fn record(scratch: &Scratch, arguments: &str) -> Value {
    scratch.run(&format!("{arguments} --json out.json")).exits(0);
    scratch.json("out.json")
}

/// The value and the origin of a choice.
#[track_caller]
fn choice(header: &Value, setting: &str) -> String {
    let found = header["choices"].as_array().unwrap().iter().find(|it| it["setting"] == setting);
    ["value", "origin"].map(|key| found.expect(setting)[key].as_str().unwrap()).join(" ")
}

#[track_caller]
fn assert_all_right(scratch: &Scratch, arguments: &str) {
    assert_eq!(record(scratch, arguments)["summary"]["top1_correct"], 24, "{arguments}");
}
