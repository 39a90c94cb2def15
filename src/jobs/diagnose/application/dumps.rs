//! Reads an application's input tensors, and pairs them with the cases.

use std::collections::HashMap;
use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail, ensure};
use itertools::Itertools;

use super::range;
use crate::dataset::{DataOptions, Dataset, decode_npy};
use crate::model::Quantizer;
use crate::preprocess::{is_float, without_loss};
use crate::resolve::Setup;
use crate::sample::{Sample, spot_checks};
use crate::target::runtime::scores::{Stored, cases_of, raw_files};
use crate::tensor::{ElementType, Tensor, TensorInfo};

pub struct Dumps {
    path: PathBuf,
    source: DumpStorage,
    /// The row or the file of each case.
    places: HashMap<usize, usize>,
    input: TensorInfo,
    /// For a quantized input whose dumps hold the real values.
    quantizer: Option<Quantizer>,
}

enum DumpStorage {
    Array(Box<Dataset>),
    Files(Vec<PathBuf>),
}

impl Dumps {
    pub fn open(path: &Path, setup: &Setup) -> Result<Self> {
        let (dataset, inputs) = (&setup.feed.dataset, &setup.classifier().info().inputs);
        let [input] = &inputs[..] else {
            bail!(
                "an application's tensors can be compared for a model with one input, and this has {}",
                inputs.len()
            )
        };
        let count = dataset.needs().features();
        let source = DumpStorage::of(path, count)
            .with_context(|| format!("cannot read {}", path.display()))?;
        let stored = match &source {
            DumpStorage::Array(array) => Stored::InOrder(array.len()),
            DumpStorage::Files(files) if path.is_dir() => Stored::Files(files),
            DumpStorage::Files(_) => Stored::InOrder(1),
        };
        let chosen = (&setup.ids[..], dataset.len());
        let places = cases_of(path, stored, "inputs", chosen, &|id| dataset.name(id))?;
        let places = places.into_iter().zip(0..).collect();
        let mut dumps =
            Self { path: path.into(), source, places, input: input.clone(), quantizer: None };
        // A dump that cannot be read is reported when its case is compared.
        let some = spot_checks(setup.ids.len()).flat_map(|at| dumps.stored(setup.ids[at], count));
        dumps.quantizer = Quantizer::of(input).filter(|&quantizer| are_real(some, quantizer));
        Ok(dumps)
    }

    pub fn path(&self) -> &Path {
        &self.path
    }

    pub fn files(&self) -> Vec<PathBuf> {
        match &self.source {
            DumpStorage::Array(array) => array.files(),
            DumpStorage::Files(files) => files.clone(),
        }
    }

    pub fn notes(&self) -> Vec<String> {
        let name = &self.input.name;
        let note =
            |_| format!("the dumps hold real values, which are quantized for input '{name}'");
        Vec::from_iter(self.quantizer.map(note))
    }

    /// The file below the folder, or the array's row.
    pub fn name(&self, id: usize) -> String {
        match &self.source {
            DumpStorage::Array(array) => array.name(self.places[&id]),
            DumpStorage::Files(files) => {
                let file = &files[self.places[&id]];
                let folder = if *file == self.path { file.parent() } else { Some(&*self.path) };
                file.strip_prefix(folder.unwrap_or(file)).unwrap_or(file).display().to_string()
            }
        }
    }

    /// The bytes that the model gets from the dump of case `id`, which must have `count` values.
    pub fn read(&self, id: usize, count: usize) -> Result<Vec<u8>> {
        let bytes = self.stored(id, count).and_then(|stored| {
            let sizes = [stored.element_type(), self.input.element_type].map(ElementType::size);
            match self.quantizer {
                Some(quantizer) => Ok(quantizer.encode(&stored.dequantized(None))),
                // The runtime reads the buffer's bytes, whichever sign the application gave them.
                None if sizes == [1, 1] => Ok(stored.bytes().to_vec()),
                None => without_loss(&stored, &self.input),
            }
        });
        bytes.with_context(|| format!("cannot read {} in {}", self.name(id), self.path.display()))
    }

    fn stored(&self, id: usize, count: usize) -> Result<Tensor> {
        let (place, TensorInfo { name, element_type: own, .. }) = (self.places[&id], &self.input);
        let remedy = "dump the input's buffer just before the inference, and nothing else";
        let tensor = match &self.source {
            DumpStorage::Array(array) => row(array.sample(place)?.0)?,
            DumpStorage::Files(files) if is_array(&files[place]) => {
                row(decode_npy(fs::read(&files[place])?)?)?
            }
            DumpStorage::Files(files) => {
                let size = files[place].metadata()?.len();
                let fits = |one: &ElementType| (one.size() * count) as u64 == size;
                let element_type = [*own, ElementType::Float32].into_iter().find(fits).with_context(|| {
                    let wanted = own.size() * count;
                    format!("it has {size} bytes, and the {count} values of input '{name}' take {wanted} as {own}: {remedy}")
                })?;
                Tensor::from_bytes(element_type, &[count], &fs::read(&files[place])?)?
            }
        };
        ensure!(
            tensor.shape.iter().product::<usize>() == count,
            "it has the shape {:?}, and input '{name}' takes {count} values for this case: {remedy}",
            tensor.shape
        );
        Ok(tensor)
    }
}

impl DumpStorage {
    /// A case has `count` values.
    fn of(path: &Path, count: usize) -> Result<Self> {
        if path.metadata()?.is_dir() {
            return raw_files(path).map(Self::Files);
        }
        if is_array(path) {
            let array =
                Dataset::open(&DataOptions { path: path.into(), ..DataOptions::default() })?;
            // One case may be saved without an axis for the cases.
            if array.len() * row(array.sample(0)?.0)?.shape.iter().product::<usize>() != count {
                return Ok(Self::Array(Box::new(array)));
            }
        }
        Ok(Self::Files(vec![path.into()]))
    }
}

/// Floats are the input's own integers only if they are whole, and too large to be real values.
fn are_real(dumps: impl Iterator<Item = Tensor>, quantizer: Quantizer) -> bool {
    let ((min, max), mut may_be_real) = (quantizer.bounds(), true);
    for dump in dumps {
        if !is_float(dump.element_type()) {
            return false;
        }
        let values = dump.dequantized(None).into_iter().filter(|it| it.is_finite()).collect_vec();
        let (least, most) = range(&values);
        if least < min as f32 || most > max as f32 || values.iter().any(|it| it.fract() != 0.0) {
            return true;
        }
        may_be_real &= !quantizer.saturates(least) && !quantizer.saturates(most);
    }
    may_be_real
}

fn is_array(path: &Path) -> bool {
    path.extension().is_some_and(|ending| ending.eq_ignore_ascii_case("npy"))
}

fn row(sample: Sample) -> Result<Tensor> {
    match sample {
        Sample::Row(row) => Ok(row),
        _ => bail!("it holds no tensor for each case"),
    }
}
