//! What the targets in `fuzz/` do with their bytes. Any error is fine. A panic, a hang or a
//! runaway allocation is a finding.

use std::io::sink;
use std::path::{Path, PathBuf};

use anyhow::{Result, ensure};
use tempfile::TempDir;
use xxhash_rust::xxh3::xxh3_64;

use crate::cli::report::Contents;
use crate::dataset::{Classes, DataOptions, Dataset, GroundTruth, ModelNeeds};
use crate::judge::baseline::Baseline;
use crate::judge::validation::Validation;
use crate::model::{self, Format, ModelFile, TensorOptions};
use crate::record::Record;
use crate::report;
use crate::sample::spot_checks;
use crate::suite::Suite;
use crate::target::runtime::{self, LoadOptions, WorkerReply};
use crate::tensor::{ElementType, Tensor, TensorInfo, byte_size};

const CLASSES: usize = 3;

/// Describes and imports a TFLite model, and runs it if it is small.
pub fn tflite(bytes: &[u8]) -> Result<()> {
    model(Format::Tflite, bytes)
}

/// Describes and imports an ONNX model, and runs it if it is small.
pub fn onnx(bytes: &[u8]) -> Result<()> {
    model(Format::Onnx, bytes)
}

fn model(format: Format, bytes: &[u8]) -> Result<()> {
    let file = ModelFile { path: "model".into(), format, bytes: bytes.into() };
    let outputs = model::describe(&file)?.outputs;
    // The options follow from the bytes, so that a plain model file is a valid input.
    let choice = xxh3_64(bytes) as usize;
    let tensors = TensorOptions {
        output_name: outputs.get((choice / 4) % outputs.len().max(1)).map(|port| port.name.clone()),
        batch: Some(1 + choice % 2),
        trace: choice & 2 != 0,
        ..TensorOptions::default()
    };
    let model = runtime::load(&file, &LoadOptions { tensors, ..LoadOptions::default() })?;
    let filled = |input: &TensorInfo| {
        let size = byte_size(&input.shape, input.element_type.size())?;
        ensure!(size <= 1 << 16, "the model is too large to run");
        let values: Vec<u8> = bytes.iter().copied().cycle().take(size).collect();
        Tensor::from_bytes(input.element_type, &input.shape, &values)
    };
    let inputs: Vec<_> = model.info().inputs.iter().map(filled).collect::<Result<_>>()?;
    model.session()?.infer(&inputs)?;
    Ok(())
}

/// Reads an IDX file, plain or gzipped, as images and as labels.
pub fn idx(bytes: &[u8]) -> Result<()> {
    data("t10k-images-idx3-ubyte", bytes).or(labels_file("t10k-labels-idx1-ubyte", bytes))
}

/// Reads a CIFAR file, or a raw tensor.
pub fn cifar(bytes: &[u8]) -> Result<()> {
    data("test.bin", bytes)
}

/// Reads a CSV file as cases or a list of files, and as labels that are joined with features.
pub fn csv(bytes: &[u8]) -> Result<()> {
    let (folder, labels) = saved("y.csv", bytes)?;
    let path = folder.path().join("x.csv");
    std::fs::write(&path, "id,a,b,c\n2,0,0,0\n1,0,0,0\n")?;
    let joined = read_cases(DataOptions { path, labels: Some(labels), ..DataOptions::default() });
    data("cases.csv", bytes).or(joined)
}

/// Decodes an image of any format.
pub fn image(bytes: &[u8]) -> Result<()> {
    let (_folder, path) = saved("image.png", bytes)?;
    Dataset::open(&DataOptions { path, ..DataOptions::default() })?.sample(0).map(drop)
}

/// Reads an .npz file of cases, or a .npy file as cases and as labels.
pub fn numpy(bytes: &[u8]) -> Result<()> {
    if bytes.starts_with(b"PK") {
        return data("cases.npz", bytes);
    }
    data("cases.npy", bytes).or(labels_file("labels.npy", bytes))
}

/// Reads a Parquet file.
pub fn parquet(bytes: &[u8]) -> Result<()> {
    data("cases.parquet", bytes)
}

/// Reads a TFRecord file, and the bytes as its only record: no mutation passes a checksum.
pub fn tfrecord(bytes: &[u8]) -> Result<()> {
    let checked = |bytes: &[u8]| {
        let checksum = crc32c::crc32c(bytes).rotate_right(15).wrapping_add(0xa282_ead8);
        [bytes, &checksum.to_le_bytes()].concat()
    };
    let record = [checked(&(bytes.len() as u64).to_le_bytes()), checked(bytes)].concat();
    data("cases.tfrecord", bytes).or(data("cases.tfrecord", &record))
}

/// Reads a WAV clip.
pub fn wav(bytes: &[u8]) -> Result<()> {
    data("clip.wav", bytes)
}

/// Reads an ONNX tensor as the input and the expected output of a test set.
pub fn tensor(bytes: &[u8]) -> Result<()> {
    let (folder, input) = saved("input_0.pb", bytes)?;
    std::fs::copy(input, folder.path().join("output_0.pb"))?;
    read_cases(DataOptions { path: folder.path().into(), ..DataOptions::default() })
}

/// Reads Hugging Face's and Edge Impulse's labels.
pub fn metadata(bytes: &[u8]) -> Result<()> {
    labels_file("metadata.jsonl", bytes).or(labels_file("info.labels", bytes))
}

/// Reads what a worker process says.
pub fn worker(mut bytes: &[u8]) -> Result<()> {
    while WorkerReply::read(&mut bytes)?.is_some() {}
    Ok(())
}

/// Reads what a device says on a serial line.
pub fn serial(bytes: &[u8]) -> Result<()> {
    runtime::serial::read_device(bytes)
}

/// Reads a text as labels, as class names and as a list of images to leave out.
pub fn labels(bytes: &[u8]) -> Result<()> {
    let (folder, path) = saved("list.txt", bytes)?;
    let exclude_list = Some(path.clone());
    let excluded = Dataset::open(&DataOptions { exclude_list, ..images(folder.path())? });
    let names = Classes::with_offset(CLASSES, Some(&path), None, None, 1);
    labels_file("labels.txt", bytes).or(names.map(drop)).or(excluded.map(drop))
}

/// Reads a validation file.
pub fn validation(bytes: &[u8]) -> Result<()> {
    let (_folder, path) = saved("validation.txt", bytes)?;
    let validation = Validation::read(&path, CLASSES)?;
    for id in 0..validation.entries().count() {
        assert!(validation.expected(id).unwrap_or(0) < CLASSES);
    }
    Ok(())
}

/// Reads a baseline, which must then read back as it is written.
pub fn baseline(bytes: &[u8]) -> Result<()> {
    let path = Path::new("accepted.json");
    let mut written = Vec::new();
    Baseline::parse(path, str::from_utf8(bytes)?.into())?.write(&mut written)?;
    assert!(Baseline::parse(path, String::from_utf8(written)?).is_ok());
    Ok(())
}

/// Reads a run record, and then reports, writes, compares and merges it.
pub fn record(bytes: &[u8]) -> Result<()> {
    let (_folder, path) = saved("record.json", bytes)?;
    let record = Record::read(&path)?;
    report::run::write(&mut sink(), &record)?;
    record.write(&mut crate::paths::Destination { file: &mut sink(), folder: Path::new("") })?;

    let mut flipped = record.clone();
    flipped.cases[0].top5.reverse();
    let comparison =
        crate::judge::compare(record.clone(), flipped, &Default::default(), Default::default())?;
    report::comparison::write(&mut sink(), &comparison)?;
    if record.header.selection.shard.is_some() {
        crate::jobs::merge::merge(vec![(&path, record)], &<_>::default())?;
    }
    Ok(())
}

/// Reads a benchmark CSV or any stored result, and makes a page of it.
pub fn results(bytes: &[u8]) -> Result<()> {
    let (_folder, path) = saved("results", bytes)?;
    let mut contents = Contents::default();
    contents.add(&path)?;
    contents.page().write(&mut sink(), |_, _| None)
}

/// Reads a suite, and runs none of it.
pub fn suite(bytes: &[u8]) -> Result<()> {
    let (_folder, path) = saved("suite.toml", bytes)?;
    Suite::read(&path, false).map(drop)
}

/// A file in a folder of its own, which lasts as long as the first value.
fn saved(name: &str, bytes: &[u8]) -> Result<(TempDir, PathBuf)> {
    let folder = TempDir::new()?;
    let path = folder.path().join(name);
    std::fs::write(&path, bytes)?;
    Ok((folder, path))
}

/// Makes a data set of three images in `folder`.
fn images(folder: &Path) -> Result<DataOptions> {
    let path = folder.join("images");
    std::fs::create_dir(&path)?;
    for name in ["a.pgm", "b c.pgm", "é.pgm"] {
        std::fs::write(path.join(name), b"P5 1 1 255\n\0")?;
    }
    Ok(DataOptions { path, ..DataOptions::default() })
}

fn data(name: &str, bytes: &[u8]) -> Result<()> {
    let (_folder, path) = saved(name, bytes)?;
    read_cases(DataOptions { path, ..DataOptions::default() })
}

/// Reads the data as it is listed for a board, and as a model with three features takes it.
fn read_cases(options: DataOptions) -> Result<()> {
    let (name, element_type) = ("x".into(), ElementType::Float32);
    let inputs = vec![TensorInfo { name, element_type, shape: vec![3], quantization: None }];
    let (outputs, sample_rate) = (Some(CLASSES), Some(8000));
    let model = ModelNeeds { inputs, outputs, sample_rate, ..ModelNeeds::default() };
    let multi_label = ModelNeeds { multi_label: true, ..model.clone() };
    let [listed, single, multi] =
        [ModelNeeds::default(), model, multi_label].map(|needs| read_ends(&options, needs));
    listed.or(single).or(multi)
}

fn read_ends(options: &DataOptions, needs: ModelNeeds) -> Result<()> {
    let dataset = Dataset::open_for(options, needs)?;
    for id in spot_checks(dataset.len()).chain([dataset.len() - 1]) {
        dataset.sample(id)?;
    }
    let names = ["cat", "n01440764 tench, Tinca tinca", "dog"].map(String::from);
    let classes = Classes::with_offset(CLASSES, None, Some(&names), None, 0)?;
    let sets = match dataset.ground_truth(&classes, 0, &mut Vec::new())? {
        Some(GroundTruth::Single(labels)) => labels.into_iter().map(|label| vec![label]).collect(),
        Some(GroundTruth::Sets(sets)) => sets,
        None => return Ok(()),
    };
    assert_eq!(sets.len(), dataset.len());
    assert!(sets.iter().flatten().all(|&label| label < CLASSES));
    Ok(())
}

fn labels_file(name: &str, bytes: &[u8]) -> Result<()> {
    let (folder, path) = saved(name, bytes)?;
    read_cases(DataOptions { labels: Some(path), ..images(folder.path())? })
}

#[cfg(test)]
mod tests {
    use super::*;

    type FuzzTarget = fn(&[u8]) -> Result<()>;

    fn fixture(path: &str) -> PathBuf {
        Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/fixtures").join(path)
    }

    fn read(path: &str) -> Vec<u8> {
        std::fs::read(fixture(path)).unwrap()
    }

    /// A seed that is refused would leave the fuzzer at the parser's door.
    #[test]
    fn seeds_are_accepted_and_findings_are_refused() {
        let targets: [(&str, FuzzTarget); _] = [
            ("tflite", tflite),
            ("onnx", onnx),
            ("idx", idx),
            ("cifar", cifar),
            ("csv", csv),
            ("numpy", numpy),
            ("parquet", parquet),
            ("tfrecord", tfrecord),
            ("wav", wav),
            ("tensor", tensor),
            ("metadata", metadata),
            ("image", image),
            ("worker", worker),
            ("serial", serial),
            ("labels", labels),
            ("validation", validation),
            ("baseline", baseline),
            ("record", record),
            ("results", results),
            ("suite", suite),
        ];
        for entry in fixture("fuzz").read_dir().unwrap() {
            let name = entry.unwrap().file_name().into_string().unwrap();
            let (_, target) = targets.iter().find(|(key, _)| name.starts_with(key)).unwrap();
            let result = target(&read(&format!("fuzz/{name}")));
            assert_eq!(result.is_err(), name.contains("-refused-"), "{name}: {result:?}");
        }
        tflite(&read("tflite/exact/metadata.tflite")).unwrap();
        onnx(&read("run/echo.onnx")).unwrap();
        results(&read("report/phone.csv")).unwrap();
        results(&read("compare/version-1.json")).unwrap();
        baseline(&read("suite/baseline-v1.json")).unwrap();
        numpy(&read("data/labels-one-hot.npy")).or(numpy(&read("data/cases-f4.npy"))).unwrap();
    }

    /// The other parsers have such tests beside them.
    #[test]
    fn records_and_validation_files_with_odd_numbers_are_read_or_refused() {
        let numbers = ["0", "1", "-1", "0.5", "1e308", "4294967296", "18446744073709551615", ""];
        let mut random = fastrand::Rng::with_seed(1);
        for (target, name) in
            [(record as FuzzTarget, "run/record-v1.json"), (validation, "fuzz/validation-plain")]
        {
            let original = read(name);
            let parts = original.chunk_by(|a, b| a.is_ascii_digit() == b.is_ascii_digit());
            let parts: Vec<_> = parts.collect();
            let mut outcomes = [0; 2];
            for _ in 0..300 {
                let mut parts = parts.clone();
                let at = random.usize(..parts.len());
                parts[at] = random.choice(numbers).unwrap().as_bytes();
                outcomes[usize::from(target(&parts.concat()).is_ok())] += 1;
            }
            assert!(!outcomes.contains(&0), "{name}: {outcomes:?}");
        }
    }
}
