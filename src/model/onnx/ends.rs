//! Finds a graph's input, its scores and its predicted labels, and settles the input's shape.

use anyhow::{Context, Result, bail, ensure};
use itertools::Itertools;
use tract_onnx::pb::tensor_proto::DataType;
use tract_onnx::pb::{NodeProto, TensorProto, ValueInfoProto};

use super::graph::{self, Declared, Graph};
use crate::model::{ModelFile, TensorOptions, choice};

/// The tensors that a run gives and takes.
pub struct Ends<'a> {
    pub input: &'a ValueInfoProto,
    /// The output that the user sees.
    pub output: &'a str,
    /// The tensor that holds that output's values.
    pub scores: &'a str,
    /// The tensor of class indices from which the model looks up its label output.
    pub labels: Option<&'a str>,
    pub classes: Option<Vec<String>>,
    /// Whether the output itself holds labels, so that `scores` holds class indices.
    pub gives_labels: bool,
}

impl<'a> Ends<'a> {
    pub fn find(graph: &'a Graph, file: &ModelFile, options: &TensorOptions) -> Result<Self> {
        let names = |ends: &'a [ValueInfoProto]| ends.iter().map(|end| &*end.name).collect_vec();
        let input = choice::input(&names(&graph.inputs), options.input_name.as_deref())?;

        let outputs = names(&graph.outputs);
        let mut sources: Vec<_> =
            outputs.iter().map(|name| label_source(graph, file, name)).try_collect()?;
        let could_be_scores = |&position: &usize| {
            let holds_labels = matches!(
                Declared::of(&graph.outputs[position]).data_type,
                Some(DataType::Int64 | DataType::Int32 | DataType::String | DataType::Bool)
            );
            sources[position].is_none() && !holds_labels
        };
        let candidates = (0..outputs.len()).filter(could_be_scores).collect_vec();
        let chosen = choice::output(&outputs, options.output_name.as_deref(), &candidates)?;
        let (input, output) = (&graph.inputs[input], outputs[chosen]);
        if let Some((scores, classes)) = sources[chosen].take() {
            return Ok(Self { input, output, scores, labels: None, classes, gives_labels: true });
        }

        // With several heads, nothing says which of them a label output belongs to.
        let source = sources.into_iter().flatten().exactly_one().ok();
        let (labels, classes) = source.filter(|_| candidates.len() == 1).unzip();
        let zip_map = graph.producer(output).filter(|node| node.op_type == "ZipMap");
        let classes = zip_map.and_then(class_labels).or(classes.flatten());
        Ok(Self { input, output, scores: output, labels, classes, gives_labels: false })
    }

    /// The tensors that the running model must compute.
    pub fn results(&self) -> Vec<&'a str> {
        [self.scores].into_iter().chain(self.labels).collect()
    }

    /// The input's shape, with `batch` cases if the model leaves their number open.
    pub fn input_shape(&self, given: Option<&[usize]>, batch: usize) -> Result<Vec<usize>> {
        let name = &self.input.name;
        let Some(declared) = Declared::of(self.input).shape else {
            return given.map(<[usize]>::to_vec).with_context(|| {
                format!("the model does not state the shape of its input '{name}': give it with --input-shape")
            });
        };
        let sizes =
            declared.iter().map(|size| size.as_ref().map_or_else(String::clone, usize::to_string));
        let written = sizes.format(", ").to_string();
        if let Some(given) = given {
            let fits = |(size, &given): (&Result<usize, _>, _)| {
                given > 0 && size.as_ref().map_or(true, |&size| size == given)
            };
            ensure!(
                given.len() == declared.len() && declared.iter().zip(given).all(fits),
                "the input '{name}' has the shape [{written}], and --input-shape gives {given:?}: \
                 give every axis, and change only the open ones"
            );
            return Ok(given.to_vec());
        }
        if declared.iter().skip(1).any(Result::is_err) {
            let usual = |axis| match (axis, declared.len()) {
                (0, _) => 1,
                (1, 4) if declared[3] != Ok(3) => 3,
                _ => 224,
            };
            let example = declared.iter().enumerate();
            let mut example = example.map(|(axis, size)| size.clone().unwrap_or(usual(axis)));
            bail!(
                "the input '{name}' has the shape [{written}], which leaves sizes open: \
                 give them all, as in --input-shape {}",
                example.join(",")
            );
        }
        Ok(declared.into_iter().map(|size| size.unwrap_or(batch)).collect())
    }
}

/// The labels that the model lists for its classes, anywhere.
pub fn find_classes(graph: &Graph, file: &ModelFile) -> Option<Vec<String>> {
    let looked_up = |output: &ValueInfoProto| label_source(graph, file, &output.name).ok()??.1;
    graph.nodes.iter().find_map(class_labels).or_else(|| graph.outputs.iter().find_map(looked_up))
}

/// The labels that a node of `ai.onnx.ml` lists.
pub fn class_labels(node: &NodeProto) -> Option<Vec<String>> {
    let lists = node.attribute.iter().filter(|each| each.name.starts_with("classlabels_"));
    let labels =
        lists.flat_map(|list| texts(&list.strings).chain(list.ints.iter().map(i64::to_string)));
    Some(labels.collect_vec()).filter(|labels| !labels.is_empty())
}

fn texts(strings: &[Vec<u8>]) -> impl Iterator<Item = String> {
    strings.iter().map(|bytes| String::from_utf8_lossy(bytes).into_owned())
}

/// A tensor of class indices, and the label that each index stands for.
type LabelSource<'a> = (&'a str, Option<Vec<String>>);

/// Follows an output back to the class indices that it is looked up from, if it holds labels.
/// So strings never have to pass through the running graph.
fn label_source<'a>(
    graph: &'a Graph,
    file: &ModelFile,
    mut name: &'a str,
) -> Result<Option<LabelSource<'a>>> {
    let mut classes = None;
    for _ in 0..graph.nodes.len() {
        let Some(node) = graph.producer(name) else { break };
        match (node.op_type.as_str(), node.input.as_slice()) {
            ("Identity" | "Cast" | "Reshape" | "Squeeze" | "Flatten", [source, ..]) => {
                name = source
            }
            ("ArrayFeatureExtractor" | "Gather", [list, indices]) if classes.is_none() => {
                let Some(list) = graph.initializers.get(list).filter(|list| list.dims.len() == 1)
                else {
                    break;
                };
                classes = Some(listed_labels(list, file)?);
                name = indices;
            }
            ("ArgMax", _) => return Ok(Some((name, classes))),
            ("LinearClassifier" | "TreeEnsembleClassifier", _) if graph::result(node) == name => {
                return Ok(Some((name, class_labels(node))));
            }
            _ => break,
        }
    }
    Ok(None)
}

fn listed_labels(list: &TensorProto, file: &ModelFile) -> Result<Vec<String>> {
    let list = super::weights::load(list, &file.path)?;
    Ok(list.cast_to::<String>()?.try_as_plain_ram()?.as_slice::<String>()?.to_vec())
}
