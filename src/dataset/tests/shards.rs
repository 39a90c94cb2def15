//! Folders of Parquet and TFRecord files, and such files that are not whole.

use super::records::records;
use super::*;

/// A data folder with a copy of a small table under each of the `names`.
fn folder_of(names: &str) -> Scratch {
    let scratch = Scratch::with_images(&[]);
    for name in names.split(' ') {
        scratch.write(&format!("data/{name}"), fixture_bytes("data/records/plain.parquet"));
    }
    scratch
}

fn shards_read(names: &str, split: Option<&str>) -> Result<String> {
    let scratch = folder_of(names);
    let dataset =
        Dataset::open(&DataOptions { split: split.map(String::from), ..scratch.options() })?;
    let (files, folder) = (dataset.files(), scratch.path("data"));
    Ok(files.iter().map(|file| file.strip_prefix(&folder).unwrap().display()).join(" "))
}

#[test]
fn one_split_is_read_and_never_two() {
    for (read, others, split) in [
        ("c10_test.parquet", "c10_train.parquet c10_val.parquet", None),
        ("val.parquet", "train.parquet", None),
        ("train.parquet", "test.parquet", Some("train")),
        ("test/0000.parquet test/0001.parquet", "train/0000.parquet", None),
        ("b/test.parquet", "a/test.parquet", Some("b/test")),
        ("s_9.parquet s_10.parquet", ".s_1.parquet", None),
        ("part-0-ab.snappy.parquet part-1-cd.snappy.parquet", "_SUCCESS", None),
        ("x-1-of-2.parquet x-2-of-2.parquet", "banner.png", None),
        ("test-0-of-2-ab.parquet test-1-of-2-cd.parquet", "train-0-of-9-ef.parquet", None),
    ] {
        assert_eq!(shards_read(&format!("{read} {others}"), split).unwrap(), read);
    }
    for (names, split, words) in [
        (
            "a/test.parquet b/test.parquet",
            None,
            "the splits 'a/test', 'b/test': choose one with --split",
        ),
        ("red.parquet blue.parquet", None, "choose one with --split"),
        ("test.parquet", Some("train"), "the splits 'test': choose"),
        ("t-0-of-3.parquet t-2-of-3.parquet", None, "number 1 is missing"),
        (
            "t-0-of-1.parquet t-0-of-2.parquet t-1-of-2.parquet",
            None,
            "not the shards of one export",
        ),
        ("t-0-of-1-ab.parquet t-0-of-1-cd.parquet", None, "not the shards of one export"),
        ("a.png", Some("test"), "leave out --split"),
    ] {
        assert_fails(shards_read(names, split), words);
    }
    assert_eq!(shards_read("cat/a.png results.parquet", None).unwrap(), "cat/a.png");
}

#[test]
fn a_case_has_one_name_in_its_folder_and_in_its_file() {
    let whole = Dataset::open(&records("hub")).unwrap();
    assert_notes(&whole, "of the splits 'data/test', 'data/train', 'data/test' is used");
    let part = Dataset::open(&records("hub/data/test-00001-of-00002.parquet")).unwrap();
    assert_notes(&part, "is one of 2 shards");
    assert_eq!(names_of(&whole)[12..], names_of(&part));
    assert_eq!(part.name(1), "test-00001-of-00002.parquet#1");
}

#[test]
fn shards_must_agree() {
    let scratch = folder_of("t-0-of-2.parquet");
    scratch.write("data/t-1-of-2.parquet", fixture_bytes("data/records/gzip.parquet"));
    assert_fails(Dataset::open(&scratch.options()), "differs from t-0-of-2.parquet in column 'a'");
}

#[test]
fn files_that_are_cut_off_or_changed_are_refused() {
    for name in ["plain.parquet", "floats.tfrecord", "raw.tfrecord.gz", "raw-zlib.tfrecord"] {
        let whole = fixture_bytes(&format!("data/records/{name}"));
        for missing in [1, 5, 30] {
            assert_fails(open_as(name, &whole[..whole.len() - missing]), "cut off");
        }
        assert_fails(open_as(name, "version https://git-lfs.github.com/spec/v1\n"), "git lfs pull");
    }
    let whole = fixture_bytes("data/records/floats.tfrecord");
    assert_eq!(open_as("any name", &whole).unwrap().len(), 6);
    for at in 0..whole.len() {
        let mut changed = whole.clone();
        changed[at] ^= 4;
        let words = if at < 12 { "no TFRecord" } else { "checksum" };
        assert_fails(open_as("a.tfrecord", changed), words);
    }
}

/// Each of these would abort the parquet crate, which no guard could catch.
#[test]
fn a_footer_may_not_ask_for_what_it_does_not_hold() {
    let root = |children: &[u8]| [b"\x48\x01r\x15", children, b"\0"].concat();
    let leaf = b"\x15\x02\x25\x00\x18\x01a\0";
    let schema =
        |head: &[u8], elements: &[u8]| [b"\x15\x02\x19", head, elements, b"\x16\x00"].concat();
    let groups = [
        &schema(b"\x2c", &[&root(b"\x02")[..], leaf].concat())[..],
        b"\x19\xfc\xff\xff\xff\xff\x07\0",
    ];
    let children = [&schema(b"\x1c", &root(b"\xfe\xff\xff\xff\x0f"))[..], b"\0"];
    let nested = [&b"\x35\x00\x18\x01g\x15\x02\0".repeat(65_535)[..], leaf].concat();
    let deep = [&schema(b"\xfc\x80\x80\x04", &nested)[..], b"\0"];
    for (footer, words) in [(groups, "damaged"), (children, "damaged"), (deep, "nested deeper")] {
        let footer = footer.concat();
        let file = [b"PAR1", &footer[..], &(footer.len() as u32).to_le_bytes(), b"PAR1"].concat();
        assert_fails(open_as("a.parquet", &file), words);
    }
}

#[test]
fn tfds_features_give_shapes_and_rule_out_what_is_packed() {
    let scratch = Scratch::with_images(&[]);
    scratch.write("data/a.tfrecord", fixture_bytes("data/records/floats.tfrecord"));
    let open = |feature: &str| {
        scratch.write(
            "data/features.json",
            format!(r#"{{"featuresDict": {{"features": {{"values": {feature}}}}}}}"#),
        );
        Dataset::open(&scratch.options())
    };
    let dataset = open(r#"{"tensor": {"shape": {"dimensions": ["3", "1"]}}}"#).unwrap();
    assert_eq!(tables::row(&dataset, 0).shape, [3, 1]);
    assert!(dataset.files().contains(&scratch.path("data/features.json")));
    assert_fails(open(r#"{"image": {"dtype": "float32"}}"#), "only TensorFlow Datasets can unpack");
}
