//! Scan: runs a graph for each position of its inputs, and carries a state along.

use anyhow::{Context, Result, ensure};
use itertools::{Itertools, izip};
use tract_onnx::pb::NodeProto;
use tract_onnx::prelude::{DatumType, IntoRunnable, TValue, TVec, Tensor, TypedModel};

use crate::model::onnx::graph;
use crate::onnx::importer::Importer;
use crate::onnx::layout::transposed;
use crate::onnx::value::{Value, Wire, inverse};
use crate::ops::folding;

pub struct Scan {
    states: Vec<Wire>,
    /// Each has the scanned axis first, and runs forward.
    scanned: Vec<Wire>,
}

impl Scan {
    pub fn new(importer: &mut Importer, node: &NodeProto) -> Result<Self> {
        let count: usize = node.get_attr("num_scan_inputs")?;
        ensure!((1..=node.input.len()).contains(&count), "it has no {count} inputs to scan");
        let (mut states, mut scanned) = (Vec::new(), Vec::new());
        for position in 0..node.input.len() {
            let mut x = importer.wire_input(node, position)?;
            let Some(at) = position.checked_sub(node.input.len() - count) else {
                states.push(importer.materialized(&Value::Computed(x))?);
                continue;
            };
            let (order, is_reversed) = setting(node, "input", at, x.shape.len())?;
            x = transposed(&x, &order);
            if is_reversed {
                x = importer.picked(&x, 0, (0..x.shape[0]).rev().collect())?;
            }
            scanned.push(importer.materialized(&Value::Computed(x))?);
        }
        ensure!(scanned.iter().map(|x| x.shape[0]).all_equal(), "its inputs differ in length");
        Ok(Self { states, scanned })
    }

    /// The type and the shape of each of the graph's inputs.
    pub fn inputs(&self) -> impl Iterator<Item = (DatumType, Vec<usize>)> {
        let items = self.scanned.iter().map(|x| (x.datum_type, x.shape[1..].to_vec()));
        self.states.iter().map(|state| (state.datum_type, state.shape.clone())).chain(items)
    }

    /// Adds the node. `body` takes the graph's inputs and then the `captured` tensors around it.
    pub fn wire(
        self,
        importer: &mut Importer,
        node: &NodeProto,
        body: TypedModel,
        outputs: &[Wire],
        captured: &[Value],
    ) -> Result<Vec<Value>> {
        let (carried, scanned, length) =
            (self.states.len(), self.scanned.len(), self.scanned[0].shape[0]);
        let mut results =
            outputs.iter().map(|each| (each.datum_type, each.shape.clone())).collect_vec();
        let states = results.get(..carried).context("its graph lacks an output")?;
        ensure!(
            self.inputs().take(carried).eq(states.iter().cloned()),
            "its state changes its shape"
        );
        results[carried..].iter_mut().for_each(|(_, shape)| shape.insert(0, length));
        let stacked = results[carried..].to_vec();
        let outlets = outputs.iter().map(|output| output.outlet).collect_vec();
        // A small operator takes some hundreds of operations to call.
        let round = folding::graph_work(&body).saturating_add(256 * body.nodes.len() as u64);
        let work = round.saturating_mul(length as u64);
        let plan = body.with_output_outlets(&outlets)?.into_optimized()?.into_runnable()?;

        let mut inputs = self.states.iter().chain(&self.scanned).map(|x| x.outlet).collect_vec();
        for value in captured {
            inputs.push(importer.materialized(value)?.outlet);
        }
        let wires = importer.wire_fallible("Scan", &inputs, &results, work, move |inputs| {
            let mut runner = plan.spawn()?;
            let mut states: TVec<TValue> = inputs[..carried].into();
            let stacks =
                stacked.iter().map(|(datum_type, shape)| Tensor::zero_dt(*datum_type, shape));
            let mut stacks: Vec<_> = stacks.try_collect()?;
            for at in 0..length {
                for x in &inputs[carried..][..scanned] {
                    let mut item = Tensor::zero_dt(x.datum_type(), &x.shape()[1..])?;
                    let size = item.as_bytes().len();
                    item.as_bytes_mut().copy_from_slice(&x.as_bytes()[at * size..][..size]);
                    states.push(item.into());
                }
                states.extend(inputs[carried + scanned..].iter().cloned());
                states = runner.run(states)?;
                for (stack, item) in izip!(&mut stacks, states.drain(carried..)) {
                    let item = item.as_bytes();
                    stack.as_bytes_mut()[at * item.len()..][..item.len()].copy_from_slice(item);
                }
            }
            states.extend(stacks.into_iter().map(TValue::from));
            Ok(states)
        })?;

        let arranged = wires.into_iter().enumerate().map(|(position, mut wire)| {
            if let Some(at) = position.checked_sub(carried) {
                let (order, is_reversed) = setting(node, "output", at, wire.shape.len())?;
                if is_reversed {
                    wire = importer.picked(&wire, 0, (0..length).rev().collect())?;
                }
                wire = transposed(&wire, &inverse(&order));
            }
            Ok(Value::Computed(wire))
        });
        arranged.collect()
    }
}

/// For a scanned input or output: its axes with the scanned one first, and whether it runs backward.
fn setting(
    node: &NodeProto,
    side: &str,
    position: usize,
    rank: usize,
) -> Result<(Vec<usize>, bool)> {
    let listed = |kind| {
        let list = node.get_attr_opt_slice::<i64>(&format!("scan_{side}_{kind}"))?;
        anyhow::Ok(list.and_then(|list| list.get(position).copied()).unwrap_or(0))
    };
    let axis = graph::axis(listed("axes")?, rank)?;
    Ok(((0..rank).sorted_by_key(|&other| other != axis).collect(), listed("directions")? != 0))
}
