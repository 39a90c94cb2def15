//! Loads constant tensors, from the model file or from data files beside it.

use std::fs::File;
use std::io::{Read, Seek, SeekFrom};
use std::path::{Component, Path, PathBuf};

use anyhow::{Context, Result, bail, ensure};
use itertools::Itertools;
use tract_onnx::data_resolver::FopenDataResolver;
use tract_onnx::pb::attribute_proto::AttributeType;
use tract_onnx::pb::tensor_proto::{DataLocation, DataType};
use tract_onnx::pb::{NodeProto, TensorProto};
use tract_onnx::prelude::{Datum, DatumType, Tensor};

use super::graph::{self, Graph};
use crate::limits;
use crate::model::ModelFile;
use crate::model::file::identify_non_model;
use crate::tensor::byte_size;

/// The data files that the model names, and those that a provider has compiled it into, each once.
pub fn external_files(file: &ModelFile) -> Result<Vec<PathBuf>> {
    let graph = Graph::decode(file)?;
    let mut files = data_files(&graph, &file.path)?;
    for location in graph.nodes.iter().filter_map(context_location).unique() {
        files.push(resolve(&file.path, location)?);
    }
    Ok(files)
}

/// The file of an EPContext node that does not embed what was compiled.
fn context_location(node: &NodeProto) -> Option<&str> {
    let find = |name: &str| node.attribute.iter().find(|attribute| attribute.name == name);
    let is_off = |name| find(name).is_some_and(|attribute| attribute.i == 0);
    let has_file = node.op_type == "EPContext" && is_off("embed_mode") && !is_off("main_context");
    let location = find("ep_cache_context").filter(|_| has_file)?;
    str::from_utf8(&location.s).ok().filter(|location| !location.is_empty())
}

/// Finds the data files of the model at `model`, and checks that they are within the limit.
pub fn data_files(graph: &Graph, model: &Path) -> Result<Vec<PathBuf>> {
    let attributes = graph.nodes.iter().flat_map(|node| &node.attribute);
    let tensors = graph.initializers.values().chain(attributes.filter_map(|each| each.t.as_ref()));
    // Several tensors may be read from one place.
    let stored = tensors.clone().filter(|tensor| location(tensor).is_some()).map(declared_bytes);
    ensure_within_limit(stored.fold(0, u64::saturating_add))?;
    let locations = tensors.filter_map(location).sorted().dedup();
    let paths: Vec<_> = locations.map(|location| resolve(model, location)).try_collect()?;
    let sizes = paths.iter().filter_map(|path| path.metadata().ok()).map(|file| file.len());
    ensure!(
        sizes.fold(0, u64::saturating_add) <= limits::MODEL_BYTES,
        "the model's data files are larger than the limit of {} MiB",
        limits::MODEL_BYTES >> 20
    );
    Ok(paths)
}

/// Refuses constants that take `bytes` together, if that is too much.
pub fn ensure_within_limit(bytes: u64) -> Result<()> {
    ensure!(
        bytes <= limits::MODEL_BYTES,
        "the model's constants are together larger than the limit of {} MiB",
        limits::MODEL_BYTES >> 20
    );
    Ok(())
}

/// The bytes that a constant takes, by its type and its shape.
pub fn declared_bytes(tensor: &TensorProto) -> u64 {
    let data_type = DataType::try_from(tensor.data_type).unwrap_or(DataType::Undefined);
    let element = DatumType::try_from(data_type).map_or(0, |datum_type| datum_type.size_of());
    tensor.dims.iter().fold(element as u64, |bytes, &size| bytes.saturating_mul(size as u64))
}

/// The values of a constant of the model at `model`.
pub fn load(tensor: &TensorProto, model: &Path) -> Result<Tensor> {
    let name = &tensor.name;
    let data_type = DataType::try_from(tensor.data_type).unwrap_or(DataType::Undefined);
    if is_four_bit(tensor) {
        return load_four_bit(tensor, model);
    }
    let Ok(datum_type) = DatumType::try_from(data_type) else {
        bail!(
            "the constant '{name}' has the type {}, which is not supported: \
             export the model with float or integer weights",
            graph::type_name(tensor.data_type)
        );
    };
    let shape = shape_of(tensor);
    let size = byte_size(&shape, datum_type.size_of())?;
    let damaged =
        || format!("the constant '{name}' is damaged: its data does not fit its shape {shape:?}");
    let external = location(tensor).map(|location| read(tensor, &resolve(model, location)?, size));
    let external = external.transpose()?;
    let raw = external.as_ref().unwrap_or(&tensor.raw_data);
    if raw.is_empty() && size > 0 {
        return tract_onnx::tensor::load_tensor(&FopenDataResolver, tensor, None)
            .ok()
            .with_context(damaged);
    }
    ensure!(raw.len() == size && (datum_type.is_copy() || size == 0), damaged());
    if datum_type == DatumType::Bool {
        return Tensor::from_shape(&shape, &raw.iter().map(|&byte| byte != 0).collect_vec());
    }
    let mut values = Tensor::zero_dt(datum_type, &shape)?;
    values.as_bytes_mut().copy_from_slice(raw);
    Ok(values)
}

pub fn is_four_bit(tensor: &TensorProto) -> bool {
    [DataType::Int4 as i32, DataType::Uint4 as i32].contains(&tensor.data_type)
}

/// Gives each value a byte of its own. The file has two in a byte, the first in the lower half.
fn load_four_bit(tensor: &TensorProto, model: &Path) -> Result<Tensor> {
    let shape = shape_of(tensor);
    let count = byte_size(&shape, 1)?;
    let (data_type, dims) = (DataType::Uint8 as i32, vec![count.div_ceil(2) as i64]);
    let pairs = load(&TensorProto { data_type, dims, ..tensor.clone() }, model)?;
    let halves = pairs.as_bytes().iter().flat_map(|&pair| [pair << 4, pair]).take(count);
    if tensor.data_type == DataType::Int4 as i32 {
        return Tensor::from_shape(&shape, &halves.map(|half| half as i8 >> 4).collect_vec());
    }
    Tensor::from_shape(&shape, &halves.map(|half| half >> 4).collect_vec())
}

fn shape_of(tensor: &TensorProto) -> Vec<usize> {
    tensor.dims.iter().map(|&size| usize::try_from(size).unwrap_or(usize::MAX)).collect()
}

fn entry<'a>(tensor: &'a TensorProto, key: &str) -> Option<&'a str> {
    tensor.external_data.iter().find(|entry| entry.key == key).map(|entry| entry.value.as_str())
}

fn location(tensor: &TensorProto) -> Option<&str> {
    entry(tensor, "location")
        .filter(|_| tensor.data_location == Some(DataLocation::External as i32))
}

/// The path of a data file. A model must not make us read, or send to a board, any other file.
pub(in crate::model) fn resolve(model: &Path, location: &str) -> Result<PathBuf> {
    let outside = || {
        format!(
            "the model keeps weights in '{location}', outside its own folder: \
             save it again with its data file beside it"
        )
    };
    let mut parts = Path::new(location).components();
    ensure!(parts.all(|part| matches!(part, Component::Normal(_) | Component::CurDir)), outside());
    let path = model.with_file_name(location);
    let real = path.canonicalize().with_context(|| {
        format!("the model keeps weights in {}: copy that file along with it", path.display())
    })?;
    // A download cache links both the model and its data into one other folder.
    let folders = [model.with_file_name("."), model.canonicalize()?.with_file_name(".")];
    let mut folders = folders.iter().filter_map(|folder| folder.canonicalize().ok());
    ensure!(folders.any(|folder| real.starts_with(folder)) && real.is_file(), outside());
    Ok(path)
}

fn read(tensor: &TensorProto, path: &Path, size: usize) -> Result<Vec<u8>> {
    let name = &tensor.name;
    let number = |key| entry(tensor, key).map(str::parse::<u64>);
    let (Ok(offset), true) = (
        number("offset").unwrap_or(Ok(0)),
        number("length").is_none_or(|length| length == Ok(size as u64)),
    ) else {
        bail!("the constant '{name}' is damaged: its place in {} is wrong", path.display());
    };
    let cannot_read = || format!("cannot read {}", path.display());
    let mut file = File::open(path).with_context(cannot_read)?;
    let mut bytes = Vec::new();
    if file.metadata()?.len() < offset.saturating_add(size as u64) {
        file.take(64).read_to_end(&mut bytes).with_context(cannot_read)?;
        let (kind, remedy) = match bytes.starts_with(b"version ") {
            true => identify_non_model(&bytes),
            false => ("cut off", "download or export it again".into()),
        };
        bail!("{} should hold the weights '{name}', but it is {kind}: {remedy}", path.display());
    }
    bytes.resize(size, 0);
    file.seek(SeekFrom::Start(offset))?;
    file.read_exact(&mut bytes).with_context(cannot_read)?;
    Ok(bytes)
}

/// A constant's elements, converted to `T`.
pub fn elements<T: Datum>(tensor: &Tensor) -> Result<Vec<T>> {
    Ok(tensor.cast_to::<T>()?.try_as_plain_ram()?.as_slice::<T>()?.to_vec())
}

/// The numbers in an attribute, which a model of float64 gives as a tensor. Empty if it is missing.
pub fn reals(node: &NodeProto, model: &Path, name: &str) -> Result<Vec<f64>> {
    let find = |name: &str| node.attribute.iter().find(|attribute| attribute.name == name);
    let Some(attribute) = find(&format!("{name}_as_tensor")).or(find(name)) else {
        return Ok(Vec::new());
    };
    Ok(match (attribute.r#type(), &attribute.t) {
        (AttributeType::Float, _) => vec![attribute.f.into()],
        (AttributeType::Int, _) => vec![attribute.i as f64],
        (AttributeType::Floats, _) => attribute.floats.iter().copied().map(f64::from).collect(),
        (AttributeType::Ints, _) => attribute.ints.iter().map(|&each| each as f64).collect(),
        (_, Some(tensor)) if tensor.data_type != DataType::String as i32 => {
            elements(&load(tensor, model)?)?
        }
        _ => bail!("its attribute {name} holds no numbers"),
    })
}
