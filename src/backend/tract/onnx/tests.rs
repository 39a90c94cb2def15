//! Runs the models of `tests/fixtures/onnx/`. Each holds an input and ONNX Runtime's results for it.

use std::path::{Path, PathBuf};

use anyhow::{Result, ensure};
use itertools::Itertools;

use super::graph::Graph;
use super::weights;
use crate::backend::tract::convert::from_tract;
use crate::backend::{self, LoadOptions, ModelFile};
use crate::tensor::Tensor;

struct Fixture {
    file: ModelFile,
    graph: Graph,
}

impl Fixture {
    fn folder() -> PathBuf {
        Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/fixtures/onnx")
    }

    fn named(name: &str) -> Self {
        let file = ModelFile::read(&Self::folder().join(name).with_extension("onnx")).unwrap();
        Self { graph: Graph::decode(&file).unwrap(), file }
    }

    fn all() -> Vec<Self> {
        let names = Self::folder().read_dir().unwrap().map(|entry| entry.unwrap().file_name());
        let names = names.map(|name| name.into_string().unwrap()).sorted();
        names.filter(|name| name.ends_with(".onnx")).map(|name| Self::named(&name)).collect()
    }

    fn tensor(&self, name: &str) -> Option<Tensor> {
        let proto = self.graph.initializers.get(&format!("test.{name}"))?;
        Some(from_tract(&weights::load(proto, &self.file.path).unwrap()).unwrap())
    }

    fn promise(&self, key: &str) -> Option<&str> {
        let mut entries = self.graph.header.metadata_props.iter();
        entries.find(|entry| entry.key == format!("test.{key}")).map(|entry| entry.value.as_str())
    }

    fn options(&self) -> LoadOptions {
        LoadOptions {
            batch: Some(self.tensor("input").unwrap().shape[0]),
            ..LoadOptions::default()
        }
    }

    fn check(&self) -> Result<()> {
        let model = backend::load(&self.file, &self.options())?;
        let inference = model.session()?.infer(&self.tensor("input").unwrap())?;
        let (actual, expected) = (&inference.output, self.tensor("output").unwrap());
        ensure!(actual.shape == expected.shape, "the shape is {:?}", actual.shape);
        ensure!(
            actual.element_type() == expected.element_type(),
            "the type is {}",
            actual.element_type()
        );
        let tolerance =
            self.promise("tolerance").map(|tolerance| tolerance.parse::<f32>().unwrap());
        let pairs =
            actual.dequantized(None).into_iter().zip(expected.dequantized(None)).collect_vec();
        for &(actual, expected) in &pairs {
            let tolerance = tolerance.unwrap_or(1e-5 + 1e-4 * expected.abs());
            ensure!((actual - expected).abs() <= tolerance, "{actual} should be {expected}");
        }
        // A step may go to a tie, but a rounding rule that is wrong moves about half of the values.
        let moved = pairs.iter().filter(|(actual, expected)| actual != expected).count();
        ensure!(
            tolerance.is_none() || moved * 10 <= pairs.len(),
            "{moved} of {} differ",
            pairs.len()
        );

        let labels = self.tensor("labels").map(|labels| labels.dequantized(None));
        let labels = labels.map(|labels| labels.into_iter().map(|label| label as usize).collect());
        ensure!(
            inference.labels == labels,
            "the labels are {:?}, not {labels:?}",
            inference.labels
        );
        let classes = model.info().metadata.class_values.as_ref().map(|classes| classes.join(","));
        ensure!(classes.as_deref() == self.promise("classes"), "the classes are {classes:?}");

        if self.promise("integer").is_some() {
            let work = backend::workload(&self.file, &self.options())?;
            // Floats remain where the input is quantized, the output dequantized, and in a softmax.
            let has =
                |operator| self.graph.nodes.iter().any(|node| node.op_type.ends_with(operator));
            let floats = 2 * usize::from(has("QuantizeLinear")) + 2 * usize::from(has("Softmax"));
            ensure!(work.nodes - work.integer_nodes <= floats, "it is not folded: {work:?}");
        }
        Ok(())
    }
}

#[test]
fn every_fixture_gives_onnx_runtimes_results() {
    let fixtures = Fixture::all();
    assert!(fixtures.len() > 80);
    let failure =
        |each: &Fixture| Some(format!("{}: {:#}", each.file.path.display(), each.check().err()?));
    let failures = fixtures.iter().filter_map(failure).join("\n");
    assert!(failures.is_empty(), "{failures}");
}
