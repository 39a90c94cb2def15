//! Sends a worker the text that a tensor's numbers stand for.

use std::collections::HashSet;

use crate::model::onnx::graph::Graph;
use crate::model::{Format, ModelFile};
use crate::text::text_for;

/// The attributes in which ONNX's encoders list the text that they know.
const VOCABULARIES: [&str; 3] = ["cats_strings", "keys_strings", "pool_strings"];

#[derive(Default)]
pub struct TextInput {
    /// What generated numbers choose from, since an encoder may fail on text that it does not know.
    known: Vec<Vec<u8>>,
}

impl TextInput {
    pub fn new(file: &ModelFile, input: &str) -> Self {
        let graph = (file.format == Format::Onnx).then(|| Graph::decode(file).ok()).flatten();
        let mut reached = HashSet::from([input]);
        for node in graph.iter().flat_map(|graph| &graph.nodes) {
            if node.input.iter().any(|name| reached.contains(&**name)) {
                if let Some(list) =
                    node.attribute.iter().find(|it| VOCABULARIES.contains(&&*it.name))
                {
                    return Self { known: list.strings.clone() };
                }
                reached.extend(node.output.iter().map(String::as_str));
            }
        }
        Self::default()
    }

    /// Each text after its length, for the int64 elements in `bytes`.
    pub fn encode(&self, bytes: &[u8]) -> Vec<u8> {
        let mut encoded = Vec::new();
        for number in bytes.as_chunks().0.iter().copied().map(i64::from_ne_bytes) {
            let given = text_for(number);
            let known = || self.known.get(number as usize % self.known.len().max(1));
            let text = given.as_deref().map(str::as_bytes).or_else(|| Some(known()?));
            let text = text.unwrap_or_default();
            encoded.extend((text.len() as u32).to_le_bytes());
            encoded.extend(text);
        }
        encoded
    }
}
