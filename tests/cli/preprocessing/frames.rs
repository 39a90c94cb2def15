//! Camera frames, against the bytes of OpenCV.

use crate::scratch::Scratch;

const RUN: &str = "run fixtures/int8.onnx --normalize none";

#[test]
fn frames_give_the_pixels_of_opencv() {
    let scratch = Scratch::with_fixtures("inputs");
    let plain = ["rgb565-le", "rgb565-be", "nv12", "nv21", "yuyv"].map(|name| (name, name));
    let others = [
        ("full", "yuyv --yuv-range full"),
        ("large", "nv12 --frame-size 46x34 --resampler opencv-linear"),
    ];
    for (name, flags) in plain.into_iter().chain(others) {
        let frame = format!("fixtures/frames/{name}");
        scratch
            .run(&format!("{RUN} -d {frame}.raw --raw-type {flags} --save-inputs {name}/"))
            .exits(0);
        assert!(
            scratch.bytes(&format!("{name}/000000.raw"))
                == scratch.bytes(&format!("{frame}.tensor")),
            "{name}"
        );
    }
}

#[test]
fn the_range_is_recorded_with_its_origin_and_tells_records_apart() {
    let scratch = Scratch::with_fixtures("inputs");
    scratch.write("frames/a.yuyv", scratch.bytes("fixtures/frames/yuyv.raw"));
    for (name, flags, origin) in [("limited", "", "assumed"), ("full", "--yuv-range full", "flag")]
    {
        scratch
            .run(&format!("{RUN} -d frames --raw-type yuyv {flags} --json {name}.json"))
            .exits(0);
        let choices = scratch.json(&format!("{name}.json"))["choices"].clone();
        let range = serde_json::json!({"setting": "yuv-range", "value": name, "origin": origin});
        assert!(choices.as_array().unwrap().contains(&range), "{choices}");
    }
    let hash = |name| scratch.json(name)["data"]["content_hash"].clone();
    assert_ne!(hash("limited.json"), hash("full.json"));
}

#[test]
fn a_file_of_the_wrong_size_gets_the_flags_that_fit_it() {
    let scratch = Scratch::with_fixtures("inputs");
    for (bytes, flags, words) in [
        (1120, "", "2 bytes a pixel at 28x20"),
        (840, "", "--raw-type nv12 or nv21"),
        (840, "--raw-type yuyv", "1.5 bytes a pixel"),
        (153_600, "", "yuyv and --frame-size 320x240"),
        (1000, "--raw-type nv12", "--frame-size WIDTHxHEIGHT"),
        (1000, "--frame-size 25x20", "2 bytes a pixel at 25x20"),
        (750, "--raw-type nv12 --frame-size 25x20", "cannot be 25x20"),
        (750, "--raw-type nv12 --frame-size 0x20", "such as 320x240"),
        (750, "--raw-type nv12 --frame-size 65534x65534", "limit"),
    ] {
        scratch.write("frame.raw", vec![0; bytes]);
        scratch.run(&format!("{RUN} -d frame.raw {flags}")).exits(2).logs(words);
    }
}
