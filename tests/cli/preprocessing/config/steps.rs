//! The steps and the classes that are taken, and those that stop a job.

use std::io::{Cursor, Write};

use super::*;

#[test]
fn the_tensors_are_those_of_transformers_timm_and_torchvision() {
    let cases = std::fs::read_to_string(crate::support::fixture("config/tensors.jsonl")).unwrap();
    assert!(cases.lines().count() > 50);
    for line in cases.lines() {
        let (scratch, case) = (Scratch::with_fixtures("config"), line.parse::<Value>().unwrap());
        let model = with_properties(scratch.bytes("fixtures/open.onnx"), &case["properties"]);
        scratch.write("model.onnx", model);
        for (name, content) in case["files"].as_object().into_iter().flatten() {
            scratch.write(name, content.to_string());
        }
        let (stated, flags) = (&case["files"], case["flags"].as_str().unwrap_or_default());
        let run =
            scratch.run(&format!("run model.onnx -d fixtures/noise --save-inputs x.npy {flags}"));
        assert_eq!(run.status, Some(0), "{stated}: {}", run.stderr);
        let (shape, values) = scratch.array::<f32>("x.npy");
        assert_eq!(json!(shape), case["shape"], "{stated}");
        let [places, expected] = ["places", "values"].map(|key| case[key].as_array().unwrap());
        for (place, expected) in places.iter().zip(expected) {
            let found = f64::from(values[place.as_u64().unwrap() as usize]);
            assert!(
                (found - expected.as_f64().unwrap()).abs() < 2e-5,
                "{stated}: {found}, not {expected}"
            );
        }
    }
}

#[test]
fn each_choice_has_its_origin_and_a_flag_overrides_it() {
    let scratch = export("fixed");
    scratch.run(RUN).exits(0).logs("class names from export/config.json; framing, resampler");
    let found = record(&scratch, RUN);
    assert_eq!(found["summary"]["top1_correct"], 24);
    for (setting, stated, flags, flagged) in [
        ("crop", "0.5", "--stretch", "stretch"),
        ("crop", "0.5", "--crop 0.8", "0.8"),
        ("crop-mode", "shorter-floor", "--crop 0.8 --crop-mode squash", "squash"),
        ("resampler", "nearest", "--resampler opencv-area", "opencv-area"),
        ("normalize", "signed", "--normalize unit", "unit"),
        ("bgr", "false", "--bgr", "true"),
        ("model-config", "export/preprocessor_config.json", "--model-config none", "none"),
    ] {
        assert_eq!(choice(&found, setting), format!("{stated} model"));
        let other = record(&scratch, &format!("{RUN} {flags} {NAMES}"));
        assert_eq!(choice(&other, setting), format!("{flagged} flag"));
    }
    assert_eq!(choice(&found, "class-names"), "export/config.json model");
    scratch.run(&format!("{RUN} --model-config none --json none.json")).exits(1);
    let ignored = scratch.json("none.json");
    assert_eq!(choice(&ignored, "class-order"), "the data's assumed");
    assert_eq!(choice(&ignored, "crop"), "stretch assumed");
    assert_eq!(ignored["classes"]["names"], json!(["blue", "green", "red"]));
}

#[test]
fn a_step_that_does_not_fit_or_cannot_be_done_stops_until_a_flag_takes_its_place() {
    let scratch = export("fixed");
    for (key, value, cause, flags) in [
        ("crop_size", json!(6), "is for images of 6x6, and the model takes 4x4", "--crop 0.5"),
        ("size", json!({"shortest_edge": 8, "longest_edge": 9}), "its size is", "--crop 0.5"),
        ("size", json!(3), "pads images of 3 pixels to 4", "--crop 0.5"),
        ("size", json!(-8), "its size is '-8'", "--crop 0.5"),
        ("do_center_crop", json!(false), "a size of its own", "--crop 0.5"),
        ("do_pad", json!(true), "pads images", "--crop 0.5"),
        ("resample", json!(1), "'lanczos'", "--resampler nearest"),
        ("image_std", json!([1, 0, 1]), "its deviation", "--normalize unit"),
        ("image_mean", json!("half"), "not one number or three", "--normalize unit"),
        ("image_processor_type", json!("Mine"), "know its 'Mine'", "--crop 0.5 --normalize unit"),
    ] {
        let mut changed = processor();
        changed[key] = value;
        scratch.write("export/preprocessor_config.json", changed.to_string());
        let stop = scratch.run(RUN).exits(2).logs("export/preprocessor_config.json").logs(cause);
        stop.logs(flags.split(' ').next().unwrap()).logs("--model-config none");
        assert_all_right(&scratch, &format!("{RUN} {flags}"));
    }
}

#[test]
fn classes_must_be_the_models() {
    let scratch = export("fixed");
    let gap = json!({"id2label": {"0": "red", "1": "green", "3": "blue"}});
    for (config, cause) in [
        (id2label(&["a", "b", "c", "d"]), "has 4 classes, and the model 3"),
        (id2label(&COLOURS[1..]), "--label-offset 1"),
        (json!({"num_classes": 1000, "pretrained_cfg": {}}), "has 1000 classes"),
        (gap, "index 2 has no name"),
    ] {
        scratch.write("export/config.json", config.to_string());
        scratch.run(RUN).exits(2).logs("export/config.json").logs(cause).logs("--class-names");
        assert_all_right(&scratch, &format!("{RUN} {NAMES}"));
    }
    scratch.write("export/config.json", id2label(&["LABEL_0", "LABEL_1", "LABEL_2"]).to_string());
    scratch.run(RUN).exits(1).logs("numbered in sorted order").prints("FAIL class-order");
    scratch.write("export/config.json", id2label(&["red", "red", "blue"]).to_string());
    scratch.run(&format!("{RUN} --cases red/")).exits(2).logs("--class-names");
    let timm = json!({"label_names": COLOURS, "pretrained_cfg": {"input_size": [3, 4, 4]}});
    scratch.write("export/config.json", timm.to_string());
    assert_all_right(&scratch, RUN);
}

#[test]
fn imagenets_background_class_needs_an_offset_and_its_folders_go_by_their_order() {
    let scratch = export("thousand");
    let names = Vec::from_iter((0..1000).map(|class| format!("thing {class}x")));
    let names = ["background"].into_iter().chain(names.iter().map(String::as_str));
    scratch.write("export/config.json", id2label(&Vec::from_iter(names)).to_string());
    scratch.write("labels.txt", "red/200.ppm 0\ngreen/200.ppm 1\n");
    let run = format!("{RUN} -l labels.txt --require-correct");
    scratch.run(&run).exits(2).logs("--label-offset 1").logs("--label-offset 0");
    scratch.run(&format!("{run} --label-offset 1")).exits(0);

    for class in 0..1000 {
        let colour = if class == 1 { [0, 200, 0] } else { [200, 0, 0] };
        scratch.write_image(&format!("val/n{class:08}/a.ppm"), &colour);
    }
    scratch.run("run export/model.onnx -d val -i 2 --label-offset 1 --require-correct").exits(0);
}

#[test]
fn every_image_property_of_onnx_is_followed_or_refused() {
    let scratch = Scratch::with_fixtures("config");
    scratch.write_image("one/a.ppm", &[255, 51, 0]);
    let run = |key: &str, value: &str, flags: &str| {
        let properties = json!({"Image.NominalPixelRange": "NominalRange_0_255", key: value});
        scratch.write("m.onnx", with_properties(scratch.bytes("fixtures/fixed.onnx"), &properties));
        scratch.run(&format!("run m.onnx -d one --save-inputs x.npy {flags}"))
    };
    let [format, gamma, range] =
        ["image.bitmappixelformat", "Image.ColorSpaceGamma", "Image.NominalPixelRange"];
    for (key, value, flags, expected) in [
        (format, "Rgb8", "", [255.0, 51.0, 0.0]),
        (format, "BGR8", "", [0.0, 51.0, 255.0]),
        (format, "Bgr8", "--rgb", [255.0, 51.0, 0.0]),
        (format, "Bgra8", "--bgr", [0.0, 51.0, 255.0]),
        (gamma, "SRGB", "", [255.0, 51.0, 0.0]),
        (gamma, "Linear", "--model-config none --normalize unit", [1.0, 0.2, 0.0]),
        (range, "Normalized_0_1", "", [1.0, 0.2, 0.0]),
        (range, "Normalized_1_1", "", [1.0, -0.6, -1.0]),
        (range, "NominalRange_16_235", "", [235.0, 59.8, 16.0]),
    ] {
        run(key, value, flags).exits(0);
        let found = scratch.array::<f32>("x.npy").1.into_iter().step_by(16);
        assert!(found.zip(expected).all(|(a, b)| (a - b).abs() < 1e-4), "{value} {flags}");
    }
    for (key, value, cause) in [
        (format, "Gray8", "states grey images"),
        (format, "Rgba8", "alpha channel"),
        (format, "Yuv", "ONNX defines no"),
        (gamma, "Linear", "convert the images"),
        (range, "0-7", "--normalize"),
    ] {
        run(key, value, "").exits(2).logs(cause);
    }
}

#[test]
fn ultralytics_settings_behind_a_tflite_model_give_its_crop() {
    let scratch = Scratch::new();
    let mut file = Cursor::new(scratch.bytes("testdata/digits-float.tflite"));
    file.set_position(file.get_ref().len() as u64);
    let mut archive = zip::ZipWriter::new(file);
    archive.start_file("metadata.json", zip::write::SimpleFileOptions::default()).unwrap();
    let settings =
        json!({"author": "Ultralytics", "task": "classify", "imgsz": [8, 8], "channels": 1});
    archive.write_all(settings.to_string().as_bytes()).unwrap();
    scratch.write("best.tflite", archive.finish().unwrap().into_inner());
    let found = record(&scratch, "run best.tflite -d testdata/digits -i 1");
    assert_eq!([choice(&found, "crop"), choice(&found, "normalize")], ["1 model", "unit model"]);
}

#[test]
fn arrays_of_pixels_get_the_steps_and_ready_tensors_do_not() {
    let scratch = export("fixed");
    let inputs = |arguments: &str| {
        scratch.run(&format!("run export/model.onnx {arguments} --save-inputs x.npy")).exits(0);
        let saved = scratch.bytes("x.npy");
        std::fs::remove_file(scratch.path("x.npy")).unwrap();
        saved
    };
    let ready = inputs("-d colours");
    scratch.write("ready.npy", &ready);
    assert_eq!(inputs("-d ready.npy"), ready);
    let flags = "--model-config none --crop 0.5 --resampler nearest --normalize signed";
    let expected = inputs(&format!("-d fixtures/image-last.npy {flags}"));
    assert_eq!(inputs("-d fixtures/image-last.npy"), expected);
    assert_eq!(inputs("-d fixtures/image-first.npy"), expected);
}
