//! ONNX's `test_data_set_N` folders: serialized input tensors, with the outputs to expect.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail, ensure};
use itertools::Itertools;
use prost::Message;

use super::cases::{CaseReader, Names, sample_of};
use super::npy::of_halves;
use super::stored::{StoredBytes, ensure_unpackable};
use super::{Cases, DataKind, ModelNeeds, cannot_read, file_name};
use crate::sample::Sample;
use crate::tensor::{self, Tensor, Values};

/// An output with its name, which may be empty. It is absent if it is no tensor of numbers.
pub type ExpectedOutput = Option<(String, Tensor)>;

/// The fields of ONNX's `TensorProto` that test data uses.
#[derive(Message)]
struct TensorFile {
    #[prost(int64, repeated, tag = "1")]
    dims: Vec<i64>,
    #[prost(int32, tag = "2")]
    data_type: i32,
    #[prost(float, repeated, tag = "4")]
    float_data: Vec<f32>,
    #[prost(int32, repeated, tag = "5")]
    int32_data: Vec<i32>,
    #[prost(int64, repeated, tag = "7")]
    int64_data: Vec<i64>,
    #[prost(string, tag = "8")]
    name: String,
    #[prost(bytes = "vec", tag = "9")]
    raw_data: Vec<u8>,
    #[prost(double, repeated, tag = "10")]
    double_data: Vec<f64>,
}

/// The sets in `root` by their numbers, or `root` if it is one itself.
pub fn folders(root: &Path) -> Vec<PathBuf> {
    let is_set = |folder: &Path| folder.join("input_0.pb").is_file();
    if is_set(root) {
        return vec![root.into()];
    }
    let number = |path: &Path| file_name(path).strip_prefix("test_data_set_")?.parse::<u64>().ok();
    let inside = root.read_dir().into_iter().flatten().flatten().map(|entry| entry.path());
    inside.filter(|path| number(path).is_some()).sorted_by_key(|path| number(path)).collect()
}

pub fn open(folders: &[PathBuf], needs: &ModelNeeds) -> Result<Cases> {
    let mut sets = TestSets::default();
    for folder in folders {
        sets.add(folder, needs).with_context(|| cannot_read(folder))?;
    }
    let cases = Cases::new(DataKind::Tensors, Names::Each(sets.names), sets.files, sets.inputs);
    Ok(Cases { expected: sets.outputs, ..cases })
}

fn parse(bytes: &[u8]) -> Result<(String, Tensor)> {
    let file = TensorFile::decode(bytes).context("it is damaged, or no ONNX tensor")?;
    let shape: Vec<usize> = file.dims.iter().map(|&axis| axis.try_into()).try_collect()?;
    let narrow = || file.int32_data.iter().copied();
    let values = match file.data_type {
        1 => Values::Float32(file.float_data),
        2 | 9 => Values::Uint8(narrow().map(|value| value as u8).collect()),
        3 => Values::Int8(narrow().map(|value| value as i8).collect()),
        5 | 10 => Values::Int16(narrow().map(|value| value as i16).collect()),
        6 => Values::Int32(file.int32_data),
        7 => Values::Int64(file.int64_data),
        11 => Values::Float64(file.double_data),
        other => bail!("its elements are of ONNX's type {other}, which is not read"),
    };
    let listed = Tensor { shape, values };
    let bytes = if file.raw_data.is_empty() { listed.bytes() } else { &file.raw_data };
    let mut tensor = Tensor::from_bytes(listed.element_type(), &listed.shape, bytes)?;
    if file.data_type == 10 {
        tensor.values = of_halves(bytes);
    }
    Ok((file.name, tensor))
}

/// A case's tensors, by name.
type NamedTensors = Vec<(String, Tensor)>;

#[derive(Default)]
struct TestSets {
    names: Vec<(String, u64)>,
    inputs: Vec<NamedTensors>,
    outputs: Vec<Vec<ExpectedOutput>>,
    files: Vec<PathBuf>,
    bytes: u64,
}

impl TestSets {
    fn add(&mut self, folder: &Path, needs: &ModelNeeds) -> Result<()> {
        let mut inputs = Vec::new();
        for (position, bytes) in self.numbered(folder, "input")?.into_iter().enumerate() {
            let (name, tensor) = parse(&bytes).with_context(|| format!("input_{position}.pb"))?;
            // Most exporters leave the names out.
            let is_known = needs.inputs.iter().any(|input| input.name == name);
            let by_position = needs.inputs.get(position).filter(|_| !is_known);
            inputs.push((by_position.map_or(name, |input| input.name.clone()), tensor));
        }
        ensure!(!inputs.is_empty(), "it has no input_0.pb");
        let outputs =
            self.numbered(folder, "output")?.iter().map(|bytes| parse(bytes).ok()).collect_vec();

        let case_shape =
            |name: &str| Some(&needs.inputs.iter().find(|input| input.name == name)?.shape);
        let is_batch = |(name, tensor): &(String, Tensor)| {
            case_shape(name).is_some_and(|shape| tensor.shape.len() > shape.len())
        };
        let count =
            inputs.iter().find(|input| is_batch(input)).map_or(1, |(_, tensor)| tensor.shape[0]);
        ensure!(inputs.iter().all(|(_, tensor)| !tensor.bytes().is_empty()), "an input is empty");
        let name = file_name(&folder.canonicalize()?);
        for row in 0..count {
            let input = |input: &(String, Tensor)| {
                let share =
                    if is_batch(input) { row_of(&input.1, row, count)? } else { input.1.clone() };
                anyhow::Ok((input.0.clone(), share))
            };
            let output = |output: &ExpectedOutput| {
                let (name, tensor) = output.as_ref()?;
                let share =
                    if count > 1 { row_of(tensor, row, count).ok()? } else { tensor.clone() };
                Some((name.clone(), share))
            };
            let shares: NamedTensors = inputs.iter().map(input).try_collect()?;
            let size = shares.iter().map(|(_, tensor)| tensor.bytes().len() as u64).sum();
            self.names.push((if count > 1 { format!("{name}#{row}") } else { name.clone() }, size));
            self.inputs.push(shares);
            self.outputs.push(outputs.iter().map(output).collect());
        }
        Ok(())
    }

    /// The contents of `ROLE_0.pb`, `ROLE_1.pb` and so on.
    fn numbered(&mut self, folder: &Path, role: &str) -> Result<Vec<Vec<u8>>> {
        let paths = (0..).map(|number| folder.join(format!("{role}_{number}.pb")));
        let read = |path: PathBuf| {
            let stored = StoredBytes::open(&path)?;
            self.bytes += stored.len();
            ensure_unpackable(self.bytes)?;
            self.files.push(path);
            stored.read(0, stored.len() as usize)
        };
        paths.take_while(|path| path.is_file()).map(read).collect()
    }
}

/// One step along the first axis, which must have `count` of them.
fn row_of(tensor: &Tensor, row: usize, count: usize) -> Result<Tensor> {
    ensure!(tensor.shape.first() == Some(&count), "its tensors differ in their number of cases");
    let element_type = tensor.element_type();
    let size = tensor::byte_size(&tensor.shape[1..], element_type.size())?;
    Tensor::from_bytes(element_type, &tensor.shape[1..], &tensor.bytes()[row * size..][..size])
}

impl CaseReader for Vec<NamedTensors> {
    fn read(&self, index: usize) -> Result<Vec<u8>> {
        Ok(self[index].iter().flat_map(|(_, tensor)| tensor.bytes()).copied().collect())
    }

    fn decode(&self, index: usize, _: Vec<u8>) -> Result<Sample> {
        Ok(sample_of(self[index].clone()))
    }
}
