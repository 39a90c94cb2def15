//! Seeded mutations of valid files: each is read or refused, and none panics.

use super::labels_file::Entry;
use super::*;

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
    let scratch = Scratch::with_images(&[]);
    for (name, original) in [
        ("t10k-images-idx3-ubyte", packed::IDX_IMAGES.to_vec()),
        ("rows.csv", "Títle\n,a,\"b\",label\n0,1.5,2,1\n1,3,-4,0\n".into()),
        ("rows.tsv", "1,5\t2\t1\r\n3\t-4\t0\r\n".into()),
        ("rows.npy", fixture_bytes("data/cases-fortran-big-endian.npy")),
        ("rows.npz", fixture_bytes("data/keras.npz")),
        ("rows.npz", fixture_bytes("data/unnamed.npz")),
    ] {
        let read = |bytes: &Vec<u8>| -> Result<()> {
            let dataset = Dataset::open(&at(scratch.write(name, bytes)))?;
            (0..dataset.len()).try_for_each(|id| dataset.sample(id).map(drop))?;
            let labels = dataset.labels(&unnamed(3), 0)?.unwrap_or_default();
            assert!(labels.iter().all(|&label| label < 3));
            Ok(())
        };
        read(&original).unwrap();
        assert!(mutations(&original, 200).filter(|bytes| read(bytes).is_err()).count() > 0);
    }
}

#[test]
fn mutated_lists() {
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
            let entries = labels_file::parse(&text, &|name| name == "1", &Request::default());
            let mut entries = entries.ok().flatten().into_iter().flatten();
            assert!(entries.all(|Entry { label, .. }| label.place > 0
                && label != label::Label::of_text("", label.place)));
            let labels =
                labels_in_order::parse(&text, 2, &[], &Request::default()).unwrap_or_default();
            assert!(labels.is_sorted_by_key(|label| label.place));
            assert!(class_names::parse(&text, 2).unwrap_or_default().len() <= text.len() + 1);
            assert!(!selection::parse_exclude_list(&text).unwrap_or_default().contains(&0));
        }
    }
}

#[test]
fn mutated_images() {
    for (name, original) in pictures::image_fixtures() {
        for picture in mutations(&original, 20).flat_map(|bytes| decode(&bytes, false)) {
            assert_eq!(
                picture.pixels.len(),
                picture.width * picture.height * picture.channels,
                "{name}"
            );
        }
    }
}
