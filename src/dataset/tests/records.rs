//! Parquet and TFRecord files from `scripts/fixtures/data_records.py`.

use super::*;
use crate::tensor::{ElementType, TensorInfo};

pub fn records(name: &str) -> DataOptions {
    at(fixture(&format!("data/records/{name}")))
}

pub fn digit_names() -> Classes {
    named("zero\none\ntwo\nthree\nfour\nfive\nsix\nseven\neight\nnine")
}

/// The folder that the fixtures' images are from, and their places in it.
fn digits() -> (Dataset, Vec<usize>) {
    let folder = Dataset::open(&at(fixture("../../testdata/digits"))).unwrap();
    (folder, (0..200).filter(|id| id % 20 < 2).collect())
}

fn digit_labels() -> Vec<usize> {
    (0..20).map(|row| row / 2).collect()
}

#[test]
fn images_and_labels_are_those_of_the_folder() {
    let (folder, ids) = digits();
    for (name, offset, is_encoded) in [
        ("hub", 0, true),
        ("polars.parquet", 0, true),
        ("tfds", 0, true),
        ("imagenet", -1, true),
        ("raw.tfrecord.gz", 0, false),
        ("raw-zlib.tfrecord", 0, false),
    ] {
        let dataset = Dataset::open_for(&records(name), taking(64)).unwrap();
        assert_eq!(dataset.kind(), DataKind::Images);
        assert_eq!(dataset.labels(&digit_names(), offset).unwrap(), Some(digit_labels()), "{name}");
        for (row, &id) in ids.iter().enumerate() {
            let (own, original) = (dataset.sample(row).unwrap(), folder.sample(id).unwrap());
            assert!(own.0 == original.0 && (own.1 == original.1) == is_encoded, "{name} {row}");
        }
    }
}

#[test]
fn nested_lists_keep_their_shape_and_type() {
    let ((folder, ids), dataset) = (digits(), Dataset::open(&records("arrays.parquet")).unwrap());
    for (row, &id) in ids.iter().enumerate() {
        let Sample::Image(picture) = folder.sample(id).unwrap().0 else { panic!() };
        let tensor = tables::row(&dataset, row);
        assert_eq!(
            (&tensor.shape[..], tensor.element_type()),
            (&[8, 8, 1][..], ElementType::Uint8)
        );
        assert_eq!(tensor.bytes(), picture.pixels);
    }
}

#[test]
fn records_without_bytes_name_their_files() {
    let scratch = Scratch::with_images(&[]);
    let path = scratch.write("test.parquet", fixture_bytes("data/records/paths.parquet"));
    assert_fails(Dataset::open(&at(path.clone())), "item 0: there is no 'digits/0/1591.png'");
    std::os::unix::fs::symlink(fixture("../../testdata/digits"), scratch.path("digits")).unwrap();
    let dataset = Dataset::open(&at(path.clone())).unwrap();
    assert_eq!(dataset.labels(&digit_names(), 0).unwrap(), Some(digit_labels()));
    assert_eq!(dataset.name(0), "digits/0/1591.png");
    assert!(dataset.files().contains(&path) && dataset.files().len() == 21);
}

#[test]
fn rows_are_found_in_any_order_across_pages_and_row_groups() {
    let open = || Dataset::open(&records("counted.parquet")).unwrap();
    let mut dataset = open();
    let (mut random, mut row) = (fastrand::Rng::with_seed(1), 0_usize);
    for step in 0..3000 {
        // Many jumps lead to a copy, which is then read instead.
        if step < 2000 && step % 20 == 0 {
            dataset = open();
        }
        let reach = random.choice([2, 30, 400]).unwrap();
        row = random.usize(row.saturating_sub(reach)..(row + reach + 2).min(700));
        let Sample::Image(picture) = dataset.sample(row).unwrap().0 else { panic!() };
        assert_eq!(picture.pixels, (row as u16).to_be_bytes());
    }
}

#[test]
fn a_clip_is_read_as_a_wav_file_is() {
    let dataset = Dataset::open_for(&records("clips.parquet"), taking(3)).unwrap();
    assert_eq!((dataset.kind(), rows(&dataset)), (DataKind::Audio, vec![vec![0.0, 0.5, -0.25]]));
}

#[test]
fn every_form_of_a_table_gives_the_same_cases() {
    let expected =
        (0..6_i8).map(|row| vec![f32::from(row) / 2.0, f32::from(-row), (row > 2).into()]);
    let parquet = "plain gzip snappy-v2 zstd-polars decimals pandas pandas-named-index lists";
    let names = parquet.split(' ').map(|name| format!("{name}.parquet"));
    for name in names.chain(["floats.tfrecord".into()]) {
        let dataset = Dataset::open_for(&records(&name), taking(3)).expect(&name);
        assert_eq!(rows(&dataset), expected.clone().collect_vec(), "{name}");
        let labels = dataset.labels(&named("cat\ndog\ntench"), 0).unwrap();
        assert_eq!(labels, Some(vec![0, 1, 2, 0, 1, 2]), "{name}");
    }
}

#[test]
fn columns_go_by_name_and_labels_by_their_ids() {
    let feature_names = Some(["c", "a"].map(String::from).into());
    let scratch = Scratch::with_images(&[]);
    let labels = Some(scratch.write("y.csv", ",label\n0,0\n1,1\n3,2\n5,3\n7,4\n9,5\n"));
    let options = DataOptions { labels, ..records("pandas.parquet") };
    let dataset = Dataset::open_for(&options, ModelNeeds { feature_names, ..taking(2) }).unwrap();
    assert_eq!(rows(&dataset)[5], [1.0, 2.5]);
    assert_eq!(dataset.labels(&unnamed(6), 0).unwrap(), Some(vec![4, 2, 5, 1, 0, 3]));

    let input =
        |name: &str, size| TensorInfo { name: name.into(), ..taking(size).inputs.remove(0) };
    let needs = ModelNeeds { inputs: vec![input("right", 1), input("left", 3)], ..taking(0) };
    let dataset = Dataset::open_for(&records("two-inputs.parquet"), needs).unwrap();
    let Sample::Named(inputs) = dataset.sample(4).unwrap().0 else { panic!() };
    let values = inputs.iter().map(|(name, it)| (&**name, it.dequantized(None))).collect_vec();
    assert_eq!(values, [("right", vec![4.0]), ("left", vec![2.0, -4.0, 1.0])]);
}

#[test]
fn the_keys_of_an_example_feed_only_a_model_that_names_them() {
    let options = records("features.tfrecord");
    assert_fails(Dataset::open_for(&options, taking(3)), "its keys have no order");
    let feature_names = Some(["c", "a", "b"].map(String::from).into());
    let dataset = Dataset::open_for(&options, ModelNeeds { feature_names, ..taking(3) }).unwrap();
    assert_eq!(rows(&dataset)[5], [1.0, 2.5, -5.0]);
}

#[test]
fn what_cannot_be_read_is_named() {
    for (name, words) in [
        ("brotli", "BROTLI: save it with compression="),
        ("ragged", "item 1: column 'x' has 2 values here, and 3"),
        ("ragged-within", "differ in length"),
        ("null-integer", "item 1: column 'a': the value is missing"),
        ("two-labels", "'fine_label' and 'coarse_label' could each hold the labels"),
    ] {
        assert_fails(Dataset::open_for(&records(&format!("{name}.parquet")), taking(3)), words);
    }
    let dataset = Dataset::open_for(&records("nulls.parquet"), taking(3)).unwrap();
    assert!(rows(&dataset)[1][0].is_nan());
    assert_fails(dataset.labels(&unnamed(2), 0), "item 1: the label is empty");
}

#[test]
fn classes_go_by_the_names_that_the_data_gives_them() {
    let stated = |name, kind| DataOptions { labels_are: Some(kind), ..records(name) };
    let (hub, other) = (records("hub"), named("a\nb\nc\nd\ne\nf\ng\nh\ni\nj"));
    assert_fails(labels_of(&hub, &other), "'zero' is not among the class names");
    assert_eq!(labels_of(&stated("hub", LabelKind::Indices), &other).unwrap()[..4], [9, 9, 4, 4]);
    assert_fails(labels_of(&hub, &unnamed(1000)), "names 10 classes and the model has 1000");
    let (dataset, mut notes) = (Dataset::open(&hub).unwrap(), Vec::new());
    dataset.ground_truth(&unnamed(10), 0, &mut notes).unwrap();
    assert!(notes[0].contains("in the data's order, where 0 is 'eight'"), "{notes:?}");
    assert_eq!(dataset.folder_names().unwrap()[9], "zero");

    let numbers = "numbers-as-names.parquet";
    assert_fails(labels_of(&records(numbers), &unnamed(3)), "0 is '1'. Choose with");
    assert_eq!(labels_of(&stated(numbers, LabelKind::Names), &unnamed(3)).unwrap(), [1, 2, 0]);
    assert_eq!(labels_of(&records(numbers), &named("2\n1\n0")).unwrap(), [1, 0, 2]);
    let synonyms = records("synonyms.parquet");
    assert_eq!(labels_of(&synonyms, &named("tench\ncrane\ncrane")).unwrap(), [2, 1, 0]);
    assert_fails(labels_of(&synonyms, &named("crane\ncrane\ntench")), "does not fit");

    let coarse =
        DataOptions { label_column: Some("coarse_label".into()), ..records("two-labels.parquet") };
    assert_eq!(labels_of(&coarse, &named("odd\neven")).unwrap(), [1, 1, 0, 0]);
    let several = Dataset::open(&records("several.parquet")).unwrap();
    let sets = GroundTruth::Sets(vec![vec![0], vec![1, 2], vec![], vec![0, 1]]);
    assert_eq!(several.ground_truth(&digit_names(), 0, &mut notes).unwrap(), Some(sets));
}

#[test]
fn a_withheld_label_is_no_class() {
    let dataset = Dataset::open(&records("withheld.parquet")).unwrap();
    assert_eq!(dataset.labels(&unnamed(11), 1).unwrap(), None);
    assert_notes(&dataset, "every label is -1");
    let partly = Dataset::open(&records("partly-withheld.parquet")).unwrap();
    assert_fails(partly.labels(&unnamed(11), 1), "item 1: the label is empty");
}

#[test]
fn imagenet_records_count_from_one() {
    let dataset = Dataset::open(&records("imagenet")).unwrap();
    assert_fails(dataset.labels(&unnamed(1000), 0), "pass --label-offset -1");
    assert_fails(dataset.labels(&unnamed(1001), 1), "pass --label-offset 0");
    assert_eq!(dataset.labels(&unnamed(1001), 0).unwrap().unwrap()[0], 1);
    let stated = DataOptions { labels_are: Some(LabelKind::Indices), ..records("imagenet") };
    assert_eq!(labels_of(&stated, &unnamed(11)).unwrap()[19], 10);
}

#[test]
fn a_label_that_only_the_first_example_lacks_is_no_lack_of_labels() {
    let mut bytes = std::fs::read(records("floats.tfrecord").path).unwrap();
    let end = 12 + u64::from_le_bytes(bytes[..8].try_into().unwrap()) as usize;
    let key = bytes.windows(5).position(|it| it == b"label").unwrap();
    bytes[key] = b'_';
    let checksum = crc32c::crc32c(&bytes[12..end]).rotate_right(15).wrapping_add(0xa282_ead8);
    bytes[end..end + 4].copy_from_slice(&checksum.to_le_bytes());
    let dataset = open_as("a.tfrecord", bytes).unwrap();
    assert_fails(dataset.labels(&digit_names(), 0), "item 0: the label is empty");
}
