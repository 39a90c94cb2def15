//! Tests of data sets as users bring them.

mod damaged;
mod folders;
mod joined;
mod labels;
mod names;
mod packed;
mod pictures;
mod records;
mod shards;
mod tables;

use super::*;

impl Dataset {
    /// Each case's only class.
    fn labels(&self, classes: &Classes, offset: i64) -> Result<Option<Vec<usize>>> {
        Ok(self.ground_truth(classes, offset, &mut Vec::new())?.map(|truth| match truth {
            GroundTruth::Single(labels) => labels,
            GroundTruth::Sets(sets) => panic!("{sets:?}"),
        }))
    }
}

fn fixture(path: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/fixtures").join(path)
}

fn fixture_bytes(path: &str) -> Vec<u8> {
    std::fs::read(fixture(path)).unwrap()
}

/// A scratch folder, whose `data` folder is the data set.
struct Scratch(tempfile::TempDir);

impl Scratch {
    fn with_images(names: &[&str]) -> Self {
        let scratch = Self(tempfile::tempdir().unwrap());
        for name in names {
            scratch.write(&format!("data/{name}"), fixture_bytes("images/grey.png"));
        }
        scratch
    }

    fn path(&self, name: &str) -> PathBuf {
        self.0.path().join(name)
    }

    fn write(&self, name: &str, content: impl AsRef<[u8]>) -> PathBuf {
        let path = self.path(name);
        std::fs::create_dir_all(path.parent().unwrap()).unwrap();
        std::fs::write(&path, content).unwrap();
        path
    }

    fn options(&self) -> DataOptions {
        at(self.path("data"))
    }

    fn labelled(&self, labels: &str) -> DataOptions {
        DataOptions { labels: Some(self.write("labels.txt", labels)), ..self.options() }
    }
}

/// The file is gone afterwards, so later reads work only if the data set holds it.
fn open_as(name: &str, content: impl AsRef<[u8]>) -> Result<Dataset> {
    Dataset::open(&at(Scratch::with_images(&[]).write(name, content)))
}

/// The numbers of each case.
fn rows(dataset: &Dataset) -> Vec<Vec<f32>> {
    (0..dataset.len()).map(|id| tables::row(dataset, id).dequantized(None)).collect()
}

fn at(path: PathBuf) -> DataOptions {
    DataOptions { path, ..DataOptions::default() }
}

/// A model with one input of so many `features`.
fn taking(features: usize) -> ModelNeeds {
    let (name, element_type) = ("x".into(), crate::tensor::ElementType::Float32);
    let input =
        crate::tensor::TensorInfo { name, element_type, shape: vec![features], quantization: None };
    ModelNeeds { inputs: vec![input], ..ModelNeeds::default() }
}

fn decode(bytes: &[u8], ignore_exif: bool) -> Result<crate::sample::Picture> {
    pixels::decode(bytes, pixels::Decoding { ignore_exif, ..Default::default() })
}

fn unnamed(count: usize) -> Classes {
    Classes::with_offset(count, None, None, None, 0).unwrap()
}

fn named_with_offset(count: usize, names: &str, offset: i64) -> Result<Classes> {
    let scratch = Scratch::with_images(&[]);
    Classes::with_offset(count, Some(&scratch.write("names.txt", names)), None, None, offset)
}

fn named(names: &str) -> Classes {
    named_with_offset(names.lines().count(), names, 0).unwrap()
}

fn labels_of(options: &DataOptions, classes: &Classes) -> Result<Vec<usize>> {
    Ok(Dataset::open(options)?.labels(classes, 0)?.expect("there is ground truth"))
}

fn names_of(dataset: &Dataset) -> Vec<String> {
    (0..dataset.len()).map(|id| dataset.name(id)).collect()
}

#[track_caller]
fn assert_fails<T>(result: Result<T>, words: &str) {
    let message = format!("{:#}", result.err().expect(words));
    assert!(message.contains(words), "no {words:?} in: {message}");
}

#[track_caller]
fn assert_notes(dataset: &Dataset, words: &str) {
    assert!(dataset.notes().iter().any(|note| note.contains(words)), "{:?}", dataset.notes());
}
