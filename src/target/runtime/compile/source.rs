//! Describes a product by the model that it was made from, since compilers drop names,
//! quantization and metadata.

use anyhow::{Context, Result, bail};
use itertools::Itertools;

use super::options::COMPILE;
use crate::model::{self, Description, Format, ModelFile, ModelInfo, TensorOptions};
use crate::target::runtime::LoadOptions;
use crate::target::runtime::worker::interface::Interface;
use crate::target::runtime::worker::protocol::{Loaded, Port};
use crate::target::runtime::worker::trace::{Layers, Traced};

/// The model that goes into the compiler.
pub struct SourceModel {
    /// With the layers as further outputs, if they are traced.
    pub(super) file: ModelFile,
    declared: Description,
    tensors: TensorOptions,
    layers: Option<Layers>,
    /// Whether the product's tensors are held against the source's.
    is_refereed: bool,
}

impl SourceModel {
    pub(super) fn new(file: &ModelFile, options: &LoadOptions) -> Result<Self> {
        let mut tensors = model::with_tensor_names(file, &options.tensors);
        let (file, layers) = match Traced::if_asked(file, &mut tensors)? {
            Some(Traced { mut file, layers }) => {
                model::cut::declare_layers(&mut file, &layers.tensors, &layers.positions)?;
                (file, Some(layers))
            }
            None => (file.clone(), None),
        };
        let is_refereed = options.runtime.compile.is_refereed || tensors.trace;
        Ok(Self { declared: model::describe(&file)?, file, tensors, layers, is_refereed })
    }

    /// The settings that tell a worker what a product may not say itself.
    pub fn settings(&self) -> impl Iterator<Item = String> {
        let Description { inputs, outputs, .. } = &self.declared;
        let ports = [("input", inputs), ("output", outputs)].into_iter();
        ports.flat_map(|(role, ports)| {
            ports.iter().map(move |port| {
                let (kind, name) =
                    (port.element_type.replace(' ', "_"), port.name.replace('\n', " "));
                let shape = if port.shape.is_empty() { "-".into() } else { sizes(&port.shape) };
                format!("source {role} {kind} {shape} {name}")
            })
        })
    }

    /// For a runtime that describes the product as `loaded`.
    pub fn interface(&self, loaded: &Loaded) -> Result<Interface> {
        let mut loaded = loaded.clone();
        let Loaded { inputs, outputs, notes, .. } = &mut loaded;
        let mut changes = Vec::new();
        adopt(inputs, &self.declared.inputs, "input", &mut changes);
        let places = adopt(outputs, &self.declared.outputs, "output", &mut changes);
        if let Some(change) = changes.first().filter(|_| self.is_refereed) {
            bail!(
                "{COMPILE} has {change}, so its results cannot be held against the source's: have \
                 the compiler keep the inputs and outputs as they are"
            );
        }
        notes.extend(changes.iter().map(|change| format!("{COMPILE} has {change}")));

        let mut interface = Interface::new(&self.file, &self.tensors, &loaded)?;
        if let Some(mut layers) = self.layers.clone() {
            // ONNX's are found by their names.
            if self.file.format != Format::Onnx {
                let in_product = |position| places.iter().position(|place| place == position);
                let positions = layers.positions.iter().map(in_product).collect::<Option<_>>();
                layers.positions = positions
                    .with_context(|| format!("{COMPILE} has dropped some of the layers"))?;
            }
            interface.trace(&self.file, layers, &loaded.outputs)?;
        }
        Ok(interface)
    }

    /// Gives `info` the metadata of the tensors that it names, in whichever order the product has them.
    pub(super) fn lend_metadata(&self, info: &mut ModelInfo) {
        let place = |ports: &[model::Port], name: &str| {
            ports.iter().positions(|port| port.name == name).exactly_one().ok()
        };
        if let Some(input) = place(&self.declared.inputs, &info.input().name)
            && let Some(output) = place(&self.declared.outputs, &info.output.name)
            && let Ok(metadata) = model::metadata(&self.file, [input, output])
        {
            info.metadata = metadata;
        }
    }
}

fn sizes(shape: &[Option<usize>]) -> String {
    shape.iter().map(|size| size.map_or("?".into(), |size| size.to_string())).join(",")
}

/// Gives the product's `ports` what is `declared` of them, and adds what the compiler has changed
/// to `changes`. They are paired by name if it kept the names, and else in order. Gives each one's
/// place in the source.
fn adopt(
    ports: &mut [Port],
    declared: &[model::Port],
    role: &str,
    changes: &mut Vec<String>,
) -> Vec<usize> {
    let by_name = ports
        .iter()
        .map(|port| declared.iter().positions(|own| own.name == port.name).exactly_one().ok());
    let by_name = by_name.collect::<Option<Vec<_>>>().filter(|places| places.iter().all_unique());
    let in_order = (ports.len() == declared.len()).then(|| Vec::from_iter(0..ports.len()));
    let Some(places) = by_name.or(in_order) else {
        changes.push(format!(
            "changed the number of {role}s from {} to {}",
            declared.len(),
            ports.len()
        ));
        return Vec::new();
    };
    for (port, own) in ports.iter_mut().zip(places.iter().map(|&place| &declared[place])) {
        port.name.clone_from(&own.name);
        // ONNX need not declare the type of an output.
        if own.element_type.contains(' ') {
            continue;
        }
        let is_same_type = port.element_type == own.element_type;
        port.quantization = port.quantization.or(own.quantization.filter(|_| is_same_type));
        match same_shape(&port.shape, &own.shape).filter(|_| is_same_type) {
            Some(shape) => port.shape = shape,
            None => changes.push(format!(
                "changed the {role} '{}' from {} [{}] to {} [{}]",
                own.name,
                own.element_type,
                sizes(&own.shape),
                port.element_type,
                port.shape.iter().join(",")
            )),
        }
    }
    places
}

/// The `declared` shape without open sizes, if `found` holds the same values in the same order.
fn same_shape(found: &[usize], declared: &[Option<usize>]) -> Option<Vec<usize>> {
    let fits = |(found, declared): (&usize, &Option<usize>)| declared.is_none_or(|it| it == *found);
    // ONNX need not declare the shape of an output at all.
    if declared.is_empty() || found.len() == declared.len() && found.iter().zip(declared).all(fits)
    {
        return Some(found.into());
    }
    let settled = declared.iter().map(|size| size.unwrap_or(1)).collect_vec();
    let axes = |shape: &[usize]| shape.iter().copied().filter(|&size| size != 1).collect_vec();
    let flat = settled.iter().fold(1_usize, |count, &size| count.saturating_mul(size));
    (axes(found) == axes(&settled) || axes(found) == [flat]).then_some(settled)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::quant::Quantization;

    #[test]
    fn a_shape_is_the_same_only_if_no_value_moves() {
        let image = [None, Some(3), Some(8), Some(8)];
        assert_eq!(same_shape(&[4, 3, 8, 8], &image), Some(vec![4, 3, 8, 8]));
        for found in [&[3, 8, 8][..], &[192], &[1, 192]] {
            assert_eq!(same_shape(found, &image), Some(vec![1, 3, 8, 8]));
        }
        for found in [&[1, 8, 8, 3][..], &[191], &[3, 64]] {
            assert_eq!(same_shape(found, &image), None);
        }
    }

    #[test]
    fn ports_are_paired_by_name_and_else_in_order() {
        let declared = [("a", 1), ("b", 2)].map(|(name, zero_point)| model::Port {
            name: name.into(),
            element_type: "int8".into(),
            shape: vec![Some(4)],
            quantization: Some(Quantization { scale: 1.0, zero_point }),
        });
        let adopted = |names: &[&str], kind: &str| {
            let port = |name: &&str| Port {
                name: name.to_string(),
                element_type: kind.into(),
                shape: vec![4],
                quantization: None,
                bytes: 4,
            };
            let (mut ports, mut changes) = (names.iter().map(port).collect_vec(), Vec::new());
            adopt(&mut ports, &declared, "output", &mut changes);
            let zero_points = ports.iter().filter_map(|port| Some(port.quantization?.zero_point));
            (zero_points.collect_vec(), changes.len())
        };
        assert_eq!(adopted(&["b", "a"], "int8"), (vec![2, 1], 0));
        assert_eq!(adopted(&["x", "y"], "int8"), (vec![1, 2], 0));
        assert_eq!(adopted(&["a", "b"], "uint8"), (vec![], 2));
        assert_eq!(adopted(&["x"], "int8"), (vec![], 1));
    }
}
