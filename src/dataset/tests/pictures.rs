//! Images decode as Pillow decodes them.

use super::*;

pub fn image_fixtures() -> Vec<(String, Vec<u8>)> {
    let paths = fixture("images").read_dir().unwrap().map(|entry| entry.unwrap().path());
    let mut images: Vec<_> = (paths.filter(|path| path.is_file()))
        .map(|path| (file_name(&path), std::fs::read(path).unwrap()))
        .collect();
    assert!(images.len() > 40);
    images.sort();
    images
}

#[test]
fn every_format_gives_pillows_pixels() {
    for (name, bytes) in image_fixtures() {
        let expected = image::open(fixture(&format!("images/expected/{name}.pnm"))).unwrap();
        let ours = decode(&bytes, false).expect(&name);
        assert_eq!([ours.width as u32, ours.height as u32], [expected.width(), expected.height()]);
        assert!(ours.pixels == expected.as_bytes(), "{name}");
    }
}

#[test]
fn orientation_can_be_ignored() {
    let sample = |name, ignore_exif| {
        let options = DataOptions { ignore_exif, ..at(fixture(name)) };
        Dataset::open(&options).unwrap().sample(0).unwrap().0
    };
    assert_eq!(sample("images/exif6.jpg", true), sample("images/exif1.jpg", false));
    assert_ne!(sample("images/exif6.jpg", false), sample("images/exif1.jpg", false));
}

#[test]
fn a_cut_off_image_never_gives_other_pixels() {
    for (name, bytes) in image_fixtures() {
        let whole = decode(&bytes, true).ok();
        let lengths =
            (0..bytes.len()).filter(|length| length % 7 == 0 || length + 40 > bytes.len());
        for length in lengths {
            let cut = decode(&bytes[..length], true).ok();
            assert!(cut.is_none() || cut == whole, "{name} at {length} of {}", bytes.len());
        }
    }
}

#[test]
fn a_jpeg_that_ends_early_with_its_end_marker_is_damaged() {
    let bytes = fixture_bytes("images/baseline.jpg");
    assert_fails(decode(&[&bytes[..bytes.len() - 60], b"\xff\xd9"].concat(), false), "cut off");
}

#[test]
fn what_is_no_image_is_explained() {
    assert_fails(decode(b"", false), "empty");
    assert_fails(decode(b"<html>", false), "not a JPEG, PNG");
    assert_fails(decode(b"version https://git-lfs", false), "git lfs pull");
}

#[test]
fn too_many_pixels_are_refused_before_decoding() {
    assert_fails(decode(b"P5 60000 60000 255 ", false), "limit");
    let mut jpeg = fixture_bytes("images/baseline.jpg");
    let frame = jpeg.windows(2).position(|marker| marker == b"\xff\xc0").unwrap();
    jpeg[frame + 5..frame + 9].fill(0xf0);
    assert_fails(decode(&jpeg, false), "limit");
}

#[test]
fn content_that_decoding_would_lose_needs_a_choice() {
    let expected: serde_json::Value =
        serde_json::from_slice(&fixture_bytes("data/formats/expected.json")).unwrap();
    let (ink, deep) =
        (fixture_bytes("data/formats/ink.png"), fixture_bytes("data/formats/12-bit.png"));
    assert_fails(decode(&ink, false), "--alpha mask");
    for (name, pixels) in expected["alpha"].as_object().unwrap() {
        let options = DataOptions { alpha: name.parse().ok(), ..DataOptions::default() };
        let ours = pixels::decode(&ink, options.decoding()).unwrap();
        assert_eq!(serde_json::json!(ours.pixels), *pixels, "{name}");
    }
    assert_fails(decode(&deep, false), "--bit-depth, such as 12");
    let with = |bits| {
        pixels::decode(&deep, pixels::Decoding { bit_depth: Some(bits), ..Default::default() })
    };
    assert_eq!([12, 16].map(|bits| with(bits).unwrap().pixels), [[0, 1, 125, 255], [0, 0, 7, 15]]);
    assert_fails(with(10), "past --bit-depth 10");
}

#[test]
fn a_dark_image_among_bright_ones_of_16_bits_is_just_dark() {
    let scratch = Scratch::with_images(&[]);
    scratch.write("data/dark.pgm", b"P5 1 1 65535\n\x0F\x00");
    assert_fails(Dataset::open(&scratch.options()).unwrap().sample(0), "--bit-depth");
    scratch.write("data/light.pgm", b"P5 1 1 65535\n\xF0\x00");
    let (dark, _) = Dataset::open(&scratch.options()).unwrap().sample(0).unwrap();
    assert!(matches!(dark, Sample::Image(picture) if picture.pixels == [15]));
}
