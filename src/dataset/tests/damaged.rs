//! Seeded mutations of valid files: each is read or refused, and none panics.

use super::labels_file::ListedFile;
use super::*;
use crate::fuzzing;

fn mutations(original: &[u8], count: usize) -> impl Iterator<Item = Vec<u8>> {
    let mut random = fastrand::Rng::with_seed(xxh3_64(original));
    (0..count).map(move |_| {
        let mut bytes = original.to_vec();
        for _ in 0..random.usize(1..4) {
            let at = random.usize(..bytes.len());
            let byte = random.choice(*b"\0\x01\xff\n\t \",;:.-019n[{(\\").unwrap();
            match random.u8(..4) {
                0 => bytes[at] = random.u8(..),
                1 => bytes[at] = byte,
                2 => bytes.insert(at, byte),
                _ => drop(bytes.drain(at.max(1)..bytes.len().min(at + random.usize(1..12)))),
            }
        }
        bytes
    })
}

#[test]
fn mutated_data_files() {
    for (target, name) in [
        (fuzzing::idx as fn(&[u8]) -> Result<()>, "fuzz/idx-images"),
        (fuzzing::csv, "fuzz/csv-titled"),
        (fuzzing::csv, "fuzz/csv-tabs"),
        (fuzzing::csv, "fuzz/csv-joined-one-hot"),
        (fuzzing::numpy, "data/cases-fortran-big-endian.npy"),
        (fuzzing::numpy, "data/keras.npz"),
        (fuzzing::numpy, "data/unnamed.npz"),
        (fuzzing::wav, "fuzz/wav-stereo"),
        (fuzzing::tensor, "fuzz/tensor-raw"),
        (fuzzing::tensor, "fuzz/tensor-listed"),
        (fuzzing::metadata, "fuzz/metadata-lines"),
        (fuzzing::metadata, "fuzz/metadata-edge-impulse"),
    ] {
        let original = fixture_bytes(name);
        target(&original).expect(name);
        let refused = mutations(&original, 200).filter(|bytes| target(bytes).is_err());
        assert!(refused.count() > 0, "{name}");
    }
}

/// A Parquet file is found from its end, so only bytes that are replaced reach its pages.
#[test]
fn mutated_records() {
    let record = fixture_bytes("data/records/floats.tfrecord");
    let example = &record[12..][..usize::from(record[0])];
    let parquet = ["plain", "snappy-v2", "zstd-polars", "gzip", "lists"];
    let parquet = parquet.map(|name| fixture_bytes(&format!("data/records/{name}.parquet")));
    let gzipped = packed::gzip(&record);
    let tfrecords =
        [&record, example, &gzipped].map(|it| (fuzzing::tfrecord as fn(&[u8]) -> _, it));
    let mut random = fastrand::Rng::with_seed(1);
    for (target, original) in
        parquet.iter().map(|it| (fuzzing::parquet as _, &it[..])).chain(tfrecords)
    {
        let target: fn(&[u8]) -> Result<()> = target;
        target(original).unwrap();
        let replaced = (0..100).map(|_| {
            let mut bytes = original.to_vec();
            let at = random.usize(..bytes.len());
            let length = random.usize(1..5).min(bytes.len() - at);
            bytes[at..][..length].fill(random.choice([0, 1, 0x7f, 0xfc, 0xff]).unwrap());
            bytes
        });
        assert!(
            replaced.chain(mutations(original, 20)).filter(|it| target(it).is_err()).count() > 0
        );
    }
}

#[test]
fn mutated_lists() {
    let files = [folder::CaseFile::new(Path::new(""), "1".into())];
    let (finder, request) = (finder::Finder::new(Path::new(""), &files), Request::default());
    for original in [
        "file label\né.png 1\n\"a b.png\" n01440764 hen\n",
        "Title;\n;file;label\n0;a.png;1,0\n1;b.png;é\n",
        "id,label\n1,é\n2,0\n",
        "0 n01440764 é, b\n1:\"n01440765\",\"c\"\n",
        "names = {0: 'é\\x41', 1: (u\"b\", None)}",
        "file,a,b\na.png,0,1\nb.png,1,1\n",
        r#"{"id2label": {"0": ["n01440764", "é"], "1": "b"}}"#,
    ] {
        for bytes in mutations(original.as_bytes(), 400) {
            let text = String::from_utf8_lossy(&bytes);
            let entries = labels_file::parse(&text, &finder, &request);
            let mut entries = entries.ok().flatten().into_iter().flatten();
            assert!(entries.all(|ListedFile { label, .. }| label.place > 0
                && label != label::Label::of_text("", label.place)));
            let labels = labels_in_order::parse(&text, 2, &[], &request).unwrap_or_default();
            assert!(labels.is_sorted_by_key(|label| label.place));
            let names = class_names::parse(&text, 2, &mut vec![]).unwrap_or_default();
            assert!(names.len() <= text.len() + 1);
            assert!(!selection::parse_exclude_list(&text).unwrap_or_default().contains(&0));
        }
    }
}

#[test]
fn mutated_images() {
    for (name, original) in pictures::image_fixtures() {
        for picture in mutations(&original, 20).flat_map(|bytes| decode(&bytes, false)) {
            let size = picture.width * picture.height * picture.channels;
            assert_eq!(picture.pixels.len(), size, "{name}");
        }
    }
}
