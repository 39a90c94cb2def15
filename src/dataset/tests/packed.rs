//! MNIST and CIFAR-10.

use std::io::Write;

use super::*;
use crate::sample::Picture;

const IDX_IMAGES: &[u8] = b"\0\0\x08\x03\0\0\0\x02\0\0\0\x01\0\0\0\x03abcdef";
const IDX_LABELS: &[u8] = b"\0\0\x08\x01\0\0\0\x02\x07\x02";

pub fn gzip(bytes: &[u8]) -> Vec<u8> {
    let mut encoder = flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::fast());
    encoder.write_all(bytes).unwrap();
    encoder.finish().unwrap()
}

fn mnist(images: &[u8], labels: &[u8], folder: &str, mark: char, ending: &str) -> Result<Dataset> {
    let scratch = Scratch::with_images(&[]);
    scratch.write(&format!("data/{folder}t10k-images{mark}idx3-ubyte{ending}"), images);
    scratch.write(&format!("data/{folder}t10k-labels{mark}idx1-ubyte{ending}"), labels);
    scratch.write(&format!("data/{folder}train-images-idx3-ubyte"), "not read");
    Dataset::open(&scratch.options())
}

#[test]
fn mnist_reads_alike_in_every_spelling() {
    for dataset in [
        mnist(IDX_IMAGES, IDX_LABELS, "", '.', ""),
        mnist(IDX_IMAGES, IDX_LABELS, "MNIST/raw/", '-', ".gz"),
        mnist(&gzip(IDX_IMAGES), &gzip(IDX_LABELS), "", '-', ".gz"),
    ] {
        let dataset = dataset.unwrap();
        let second = Picture { width: 3, height: 1, channels: 1, pixels: b"def".into() };
        assert_eq!(dataset.sample(1).unwrap().0, Sample::Image(second));
        assert_eq!(dataset.name(1), "t10k-images-idx3-ubyte#1");
        assert_eq!(dataset.labels(&unnamed(10), 0).unwrap().unwrap(), [7, 2]);
        assert_eq!(dataset.kind(), DataKind::Mnist);
    }
}

#[test]
fn damaged_mnist_is_refused() {
    let mut bad_checksum = gzip(IDX_IMAGES);
    *bad_checksum.iter_mut().nth_back(5).unwrap() ^= 1;
    let huge = gzip(&[&IDX_IMAGES[..4], &[0x7f; 12]].concat());
    for (images, labels, words) in [
        (&IDX_IMAGES[..20], IDX_LABELS, "cut off after 20 of 22"),
        (&[IDX_IMAGES, b"g"].concat(), IDX_LABELS, "longer"),
        (&bad_checksum, IDX_LABELS, "damaged"),
        (&huge, IDX_LABELS, "limit"),
        (IDX_IMAGES, IDX_IMAGES, "t10k-labels"),
        (IDX_IMAGES, b"\0\0\x08\x01\0\0\0\x01\x07", "1 labels for 2 cases"),
    ] {
        assert_fails(mnist(images, labels, "", '-', ""), words);
    }
}

#[test]
fn cifar_planes_become_pixels() {
    let scratch = Scratch::with_images(&[]);
    let record = |label: u8| [&[label][..], &[label; 1024], &[20; 1024], &[30; 1024]].concat();
    scratch.write("data/data_batch_1.bin", record(1));
    scratch.write("data/test_batch.bin", [record(3), record(8)].concat());
    let dataset = Dataset::open(&scratch.options()).unwrap();
    let second = Picture { width: 32, height: 32, channels: 3, pixels: [8, 20, 30].repeat(1024) };
    assert_eq!(dataset.sample(1).unwrap().0, Sample::Image(second));
    assert_eq!(dataset.labels(&unnamed(10), 0).unwrap().unwrap(), [3, 8]);
    scratch.write("data/test_batch.bin", &record(3)[1..]);
    assert_fails(Dataset::open(&scratch.options()), "cut off");
}

#[test]
fn cifar_100_gives_the_label_that_the_model_has_classes_for() {
    let scratch = Scratch::with_images(&[]);
    scratch.write("data/test.bin", [&[19, 77][..], &[5; 3072], &[4, 30], &[6; 3072]].concat());
    for (outputs, labels) in [(100, [77, 30]), (20, [19, 4])] {
        let model = ModelNeeds { outputs: Some(outputs), ..ModelNeeds::default() };
        let dataset = Dataset::open_for(&scratch.options(), model).unwrap();
        assert_eq!(dataset.labels(&unnamed(outputs), 0).unwrap().unwrap(), labels);
        assert_eq!(dataset.read(1).unwrap(), [6; 3072]);
    }
}
