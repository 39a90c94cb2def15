//! Attention, in ONNX's form and in ONNX Runtime's two, and the embedding that goes with those.

use anyhow::{Context, Result, bail, ensure};
use bytemuck::{cast_slice, cast_slice_mut};
use itertools::{Itertools, izip};
use tract_onnx::pb::NodeProto;
use tract_onnx::prelude::{DatumType, Tensor, tensor0, tensor1};

use crate::model::onnx::graph::{self, optional_input};
use crate::onnx::importer::{Folded, Importer, one};
use crate::onnx::layout::transposed;
use crate::onnx::value::{Value, Wire, broadcast};
use crate::tensor::byte_size;

/// Between `[batch, positions, heads, size]` and `[batch, heads, positions, size]`.
const SWAP_HEADS: [usize; 4] = [0, 2, 1, 3];

impl Importer<'_> {
    pub fn attention(&mut self, node: &NodeProto, x: &Wire) -> Folded {
        ensure!(x.is_float32(), "it is supported only on float32 and float16");
        let is_standard = graph::is_standard(&node.domain);
        let is_packed = !is_standard && node.op_type == "Attention";
        let known: &[usize] = match (is_standard, is_packed) {
            (true, _) => &[0, 1, 2, 3],
            (_, true) => &[0, 1, 2, 3, 5],
            _ => &[0, 1, 2, 3, 4, 5],
        };
        if let Some(name) = (0..node.input.len())
            .filter(|at| !known.contains(at))
            .find_map(|at| optional_input(node, at))
        {
            bail!("a cache of earlier positions, such as '{name}', is not supported");
        }
        let [query, key, value] = match is_standard {
            true => [x.clone(), self.wire_input(node, 1)?, self.wire_input(node, 2)?],
            false => self.projections(node, x, is_packed)?,
        };
        let names = if is_standard { ["q_num_heads", "kv_num_heads"] } else { ["num_heads"; 2] };
        let query = self.by_head(node, &query, names[0])?;
        let (key, value) =
            (self.by_head(node, &key, names[1])?, self.by_head(node, &value, names[1])?);
        let [batch, heads, queries, size] = query.shape[..].try_into()?;
        let (groups, keys, width) = (key.shape[1], key.shape[2], value.shape[3]);
        ensure!(
            heads % groups == 0
                && key.shape == [batch, groups, keys, size]
                && value.shape[..3] == key.shape[..3],
            "its queries, keys and values do not fit each other"
        );

        // The queries of all heads that share their keys make one matrix.
        let rows = heads / groups * queries;
        let query = self.reshaped(&query, &[batch, groups, rows, size])?;
        let scores =
            self.combined("MatMul", query, Value::Computed(transposed(&key, &[0, 1, 3, 2])))?;
        let scores = self.reshaped(&scores, &[batch, heads, queries, keys])?;
        let scale = node.get_attr_opt("scale")?.filter(|&scale: &f32| is_standard || scale != 0.0);
        let scale = scale.unwrap_or(1.0 / (size as f32).sqrt());
        let mut scores = self.combined("Mul", scores, Value::Constant(tensor0(scale).into()))?;
        if let Some(cap) =
            node.get_attr_opt::<f32>("softcap")?.map(f64::from).filter(|&cap| cap > 0.0)
        {
            scores = self
                .map_reals(&scores, "Tanh", DatumType::F32, move |x| cap * libm::tanh(x / cap))?;
        }
        for bias in self.biases(node, is_standard, is_packed, &scores.shape)? {
            ensure!(
                broadcast([bias.shape(), &scores.shape])? == scores.shape,
                "its mask does not fit"
            );
            scores = self.combined("Add", scores, bias)?;
        }
        let weights = self.masked_softmax(&scores)?;
        let weights = self.reshaped(&weights, &[batch, groups, rows, keys])?;
        let result = self.combined("MatMul", weights, Value::Computed(value))?;
        let result = self.reshaped(&result, &[batch, heads, queries, width])?;
        if x.shape.len() == 4 {
            return one(result);
        }
        one(self.reshaped(&transposed(&result, &SWAP_HEADS), &[batch, queries, heads * width])?)
    }

    /// BERT's input layer: the sum of the words', positions' and segments' embeddings, normalized.
    pub fn embed(&mut self, node: &NodeProto, words: &Wire) -> Folded {
        let &[batch, length] = &words.shape[..] else { bail!("its input is no table of words") };
        let counted = Value::Constant(tensor1(&(0..length as i64).collect_vec()).into());
        let positions = self.optional(node, 8)?.unwrap_or(counted);
        let mut sum =
            self.apply("Gather", &[self.input(node, 2)?, self.input(node, 0)?], Vec::new())?;
        for (table, indices) in [(3, Some(positions)), (4, self.optional(node, 1)?)] {
            let Some(indices) = indices else { continue };
            let rows = self.apply("Gather", &[self.input(node, table)?, indices], Vec::new())?;
            sum = self.combined("Add", sum, Value::Computed(rows))?;
        }
        let (scale, bias) = (self.input(node, 5)?, self.input(node, 6)?);
        let epsilon = node.get_attr_opt("epsilon")?.unwrap_or(1e-12);
        let normalized = self.normalize_layer(&sum, 2, epsilon, scale, Some(bias))?;
        let lengths = match self.optional(node, 7)? {
            Some(mask) => {
                let mask = self.computed(&mask)?;
                let count = |row: &[f64], count: &mut [f64]| {
                    count[0] = row.iter().filter(|&&kept| kept == 1.0).count() as f64
                };
                let lengths = self.rows(&mask, 1, DatumType::I32, count)?;
                Value::Computed(self.reshaped(&lengths, &[batch])?)
            }
            None => Value::Constant(Tensor::zero::<i32>(&[batch])?.into()),
        };
        let results = [Value::Computed(normalized), lengths, Value::Computed(sum)];
        Ok(Some(
            izip!(results, &node.output)
                .filter(|(_, name)| !name.is_empty())
                .map(|(result, _)| result)
                .collect(),
        ))
    }

    fn combined(&mut self, operator: &str, a: Wire, b: Value) -> Result<Wire> {
        self.apply(operator, &[Value::Computed(a), b], Vec::new())
    }

    /// The queries, keys and values of ONNX Runtime's operators, with their biases added.
    fn projections(&mut self, node: &NodeProto, x: &Wire, is_packed: bool) -> Result<[Wire; 3]> {
        let mut parts = Vec::new();
        if is_packed {
            let all = self.combined("MatMul", x.clone(), self.input(node, 1)?)?;
            let size = *all.shape.get(2).context("its input has no positions")? / 3;
            for part in 0..3 {
                parts.push(self.sliced(&all, 2, part * size..(part + 1) * size)?);
            }
        } else {
            parts = vec![x.clone(), self.wire_input(node, 1)?, self.wire_input(node, 2)?];
        }
        ensure!(parts.iter().all(|part| part.shape.len() == 3), "packed heads are not supported");
        if let Some(bias) = self.optional(node, if is_packed { 2 } else { 3 })? {
            ensure!(bias.shape().len() == 1, "its bias is no row");
            let (bias, mut start) = (self.computed(&bias)?, 0);
            for part in &mut parts {
                let own = self.sliced(&bias, 0, start..start + part.shape[2])?;
                start += part.shape[2];
                *part = self.combined("Add", part.clone(), Value::Computed(own))?;
            }
        }
        Ok([0, 1, 2].map(|at| parts[at].clone()))
    }

    /// `x` as `[batch, heads, positions, size]`. The attribute `count` has the number of heads.
    fn by_head(&mut self, node: &NodeProto, x: &Wire, count: &str) -> Result<Wire> {
        let &[batch, positions, features] = &x.shape[..] else {
            ensure!(x.shape.len() == 4, "the shape {:?} has no heads", x.shape);
            return Ok(x.clone());
        };
        let heads: usize = node.get_attr(count)?;
        let x = self.reshaped(x, &[batch, positions, heads, features / heads.max(1)])?;
        Ok(transposed(&x, &SWAP_HEADS))
    }

    /// What the node's masks add to scores of this shape.
    fn biases(
        &mut self,
        node: &NodeProto,
        is_standard: bool,
        is_packed: bool,
        shape: &[usize],
    ) -> Result<Vec<Value>> {
        let [batch, _, queries, keys] = shape.try_into()?;
        let mut biases = Vec::new();
        if let Some(mask) = self.optional(node, if is_standard || is_packed { 3 } else { 4 })? {
            let mut mask = self.computed(&mask)?;
            let mut hidden = f64::NEG_INFINITY;
            if !is_standard {
                hidden = node.get_attr_opt("mask_filter_value")?.unwrap_or(-10000.0_f32).into();
                if mask.shape == [batch] {
                    let lengths = self.reshaped(&mask, &[batch, 1])?;
                    mask = self.rows(&lengths, keys, DatumType::I32, |length, row| {
                        izip!(0.., row)
                            .for_each(|(at, kept)| *kept = f64::from(f64::from(at) < length[0]));
                    })?;
                }
                ensure!(
                    mask.shape == [batch, keys],
                    "a mask of shape {:?} is not supported",
                    mask.shape
                );
                mask = self.reshaped(&mask, &[batch, 1, 1, keys])?;
            }
            ensure!(
                mask.shape.last() == Some(&keys),
                "a mask that is shorter than the keys is not supported"
            );
            if !mask.is_float32() {
                ensure!(
                    !is_standard || mask.datum_type == DatumType::Bool,
                    "a mask of integers is not supported"
                );
                mask = self.map_reals(&mask, "Mask", DatumType::F32, move |kept| {
                    if kept > 0.0 { 0.0 } else { hidden }
                })?;
            }
            biases.push(Value::Computed(mask));
        }
        biases.extend(self.optional(node, 5)?);
        if node
            .get_attr_opt(if is_standard { "is_causal" } else { "unidirectional" })?
            .unwrap_or(false)
        {
            byte_size(&[queries, keys], size_of::<f32>())?;
            let pairs = (0..queries).cartesian_product(0..keys);
            let later = pairs.map(|(query, key)| if key > query { f32::NEG_INFINITY } else { 0.0 });
            biases.push(Value::Constant(
                Tensor::from_shape(&[queries, keys], &later.collect_vec())?.into(),
            ));
        }
        Ok(biases)
    }

    /// Softmax over the last axis. A query that may see no key gets zeros.
    fn masked_softmax(&mut self, scores: &Wire) -> Result<Wire> {
        let (scores, keys) = (self.plain(scores)?, scores.shape[3]);
        let outlet = self.node("Softmax").wire(
            &[scores.outlet],
            DatumType::F32,
            &scores.shape,
            move |inputs, output| {
                let rows = cast_slice::<u8, f32>(inputs[0]).chunks_exact(keys);
                for (weights, row) in
                    cast_slice_mut::<u8, f32>(output).chunks_exact_mut(keys).zip(rows)
                {
                    let highest = row.iter().copied().fold(f32::MIN, f32::max);
                    izip!(&mut *weights, row)
                        .for_each(|(weight, score)| *weight = (score - highest).exp());
                    let sum = weights.iter().sum::<f32>().max(f32::MIN_POSITIVE);
                    weights.iter_mut().for_each(|weight| *weight /= sum);
                }
            },
        )?;
        Ok(Wire { outlet, ..scores })
    }
}
