//! Weights that a model keeps in files beside it. The bindings are older than these tables.

use std::collections::HashMap;
use std::fs;
use std::ops::Range;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use itertools::Itertools;

use super::align::align;
use super::graph::Graph;
use super::table::CheckedTable;
use crate::limits;
use crate::model::ModelFile;
use crate::model::onnx::weights::resolve;

// Positions of fields in the schema.
const MODEL_GROUPS: usize = 8;
const MODEL_BUFFERS: usize = 9;
const GROUP_NAME: usize = 0;
const BUFFER_ID: usize = 0;
const BUFFER_GROUP: usize = 1;
const BUFFER_OFFSET: usize = 2;
const BUFFER_LENGTH: usize = 3;
const BUFFER_PACKING: usize = 4;

/// Where each external buffer lies, by its id: in which file, and where in that.
struct Places(HashMap<u32, (PathBuf, Range<u64>)>);

impl Places {
    fn find(graph: &Graph, model: &Path) -> Result<Self> {
        let (root, mut places) = (CheckedTable::from(graph.model._tab), HashMap::new());
        let damaged = "the list of external weights is damaged";
        for buffer in root.tables(MODEL_BUFFERS).context(damaged)? {
            let buffer = buffer.context(damaged)?;
            let [id, group] =
                [buffer.number(BUFFER_ID)?, buffer.number(BUFFER_GROUP)?].map(u32::from_le_bytes);
            let [offset, length] = [buffer.number(BUFFER_OFFSET)?, buffer.number(BUFFER_LENGTH)?]
                .map(u64::from_le_bytes);
            let packing = buffer.text(BUFFER_PACKING)?;
            ensure!(
                matches!(packing, "" | "unpacked"),
                "the external weights have the packing '{packing:.100}', which is not supported: \
                 convert the model with its weights inside"
            );
            let group = root.tables(MODEL_GROUPS)?.nth(group as usize).context(damaged)??;
            let path = resolve(model, group.text(GROUP_NAME)?)?;
            places.insert(id, (path, offset..offset.saturating_add(length)));
        }
        Ok(Self(places))
    }

    fn files(&self) -> Vec<PathBuf> {
        self.0.values().map(|(path, _)| path).sorted().dedup().cloned().collect()
    }
}

/// The files that hold the model's external weights, each once.
pub fn files(file: &ModelFile) -> Result<Vec<PathBuf>> {
    // Whoever loads a damaged model says what is wrong with it.
    let bytes = align(&file.bytes);
    Graph::read(&bytes)
        .map_or(Ok(Vec::new()), |graph| Ok(Places::find(&graph, &file.path)?.files()))
}

/// A model's external weights, in memory.
pub struct ExternalWeights {
    places: Places,
    contents: HashMap<PathBuf, Vec<u8>>,
}

impl ExternalWeights {
    pub fn read(graph: &Graph, model: &Path) -> Result<Self> {
        let (places, mut contents, mut total) = (Places::find(graph, model)?, HashMap::new(), 0);
        for path in places.files() {
            let cannot_read = || format!("cannot read {}", path.display());
            total += path.metadata().with_context(cannot_read)?.len();
            ensure!(
                total <= limits::MODEL_BYTES,
                "the model's weight files are larger than the limit of {} MiB",
                limits::MODEL_BYTES >> 20
            );
            contents.insert(path.clone(), fs::read(&path).with_context(cannot_read)?);
        }
        Ok(Self { places, contents })
    }

    /// Gives the graph's external tensors their data.
    pub fn attach<'a>(&'a self, graph: &mut Graph<'a>) -> Result<()> {
        for tensor in graph.tensors.iter_mut().filter(|tensor| tensor.external_buffer != 0) {
            let (path, place) =
                (self.places.0.get(&tensor.external_buffer)).with_context(|| {
                    format!("the model does not say which file holds '{}'", tensor.name)
                })?;
            let content = &self.contents[path];
            ensure!(
                place.end <= content.len() as u64,
                "{} should hold the weights '{}', but it is cut off: copy or export it again",
                path.display(),
                tensor.name
            );
            tensor.data = &content[place.start as usize..place.end as usize];
        }
        Ok(())
    }
}
