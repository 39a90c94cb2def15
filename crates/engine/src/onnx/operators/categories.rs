//! Encoders of categories that are numbers.

use std::collections::HashMap;

use anyhow::{Context, Result, ensure};
use itertools::{Itertools, izip};
use tract_onnx::pb::{NodeProto, TensorProto};
use tract_onnx::prelude::{DatumType, tvec};

use crate::model::onnx::graph;
use crate::model::onnx::weights::{self, reals};
use crate::onnx::importer::{Folded, Importer, one};
use crate::onnx::layout::transposed;
use crate::onnx::value::{Value, Wire, elements};

impl Importer<'_> {
    /// LabelEncoder.
    pub fn encode_labels(&mut self, node: &NodeProto, x: &Wire) -> Folded {
        let listed = |names: [&str; 3]| -> Result<Vec<f64>> {
            let lists: Vec<_> =
                names.map(|name| reals(node, self.path, name)).into_iter().try_collect()?;
            Ok(lists.concat())
        };
        let keys = listed(["keys_floats", "keys_int64s", "keys_tensor"])?;
        let values = listed(["values_floats", "values_int64s", "values_tensor"])?;
        ensure!(
            keys.len() == values.len(),
            "it has {} keys and {} values",
            keys.len(),
            values.len()
        );
        let datum_type = match node.get_attr_opt::<&TensorProto>("values_tensor")? {
            Some(tensor) => weights::load(tensor, self.path)?.datum_type(),
            None if reals(node, self.path, "values_floats")?.is_empty() => DatumType::I64,
            None => DatumType::F32,
        };
        let (name, usual) =
            if datum_type.is_float() { ("default_float", -0.0) } else { ("default_int64", -1.0) };
        let default =
            reals(node, self.path, "default_tensor")?.pop().or(reals(node, self.path, name)?.pop());
        if !x.is_float32() && x.datum_type.is_integer() {
            ensure_exact(&keys)?;
        }
        if datum_type.is_integer() {
            ensure_exact(&values)?;
        }
        let mut table: HashMap<_, _> = izip!(keys.into_iter().map(key), values).rev().collect();
        // In ONNX Runtime, a NaN finds its key only from this version on.
        if self.graph.version(&node.domain) < 4 {
            table.remove(&key(f64::NAN));
        }
        let encode = move |x| table.get(&key(x)).copied().or(default).unwrap_or(usual);
        one(self.map_reals(x, "LabelEncoder", datum_type, encode)?)
    }

    /// OneHotEncoder. Without `zeros`, an unknown category fails the inference.
    pub fn encode_one_hot(&mut self, node: &NodeProto, x: &Wire) -> Folded {
        let categories = reals(node, self.path, "cats_int64s")?;
        ensure_exact(&categories)?;
        let positions: HashMap<_, _> = izip!(categories.iter().copied().map(key), 0..).collect();
        let mut x = self.materialized(&Value::Computed(x.clone()))?;
        if !node.get_attr_opt("zeros")?.unwrap_or(true) {
            let (known, results) = (positions.clone(), [(x.datum_type, x.shape.clone())]);
            let checked =
                self.wire_fallible("CheckCategories", &[x.outlet], &results, 0, move |inputs| {
                    for value in elements::<f64>(&inputs[0])? {
                        ensure!(
                            known.contains_key(&key(value.trunc())),
                            "the model does not know the category {value}"
                        );
                    }
                    Ok(tvec![inputs[0].clone()])
                })?;
            x = checked[0].clone();
        }
        let x = self.reshaped(&x, &[&x.shape[..], &[1]].concat())?;
        one(self.rows(&x, categories.len(), DatumType::F32, move |value, row| {
            row.fill(0.0);
            positions.get(&key(value[0].trunc())).into_iter().for_each(|&at: &usize| row[at] = 1.0);
        })?)
    }

    /// OneHot. An index outside the depth sets no value.
    pub fn one_hot(&mut self, node: &NodeProto, x: &Wire) -> Folded {
        let depth = self.constant_input(node, 1)?.cast_to_scalar::<f64>()?.trunc();
        let values = self.constant_input(node, 2)?;
        let [off, on] = elements::<f64>(&values)?[..].try_into().context("it needs two values")?;
        ensure!(values.datum_type().is_copy(), "it computes text, which is not supported");
        let rank = x.shape.len();
        let axis = graph::axis(node.get_attr_opt("axis")?.unwrap_or(-1), rank + 1)?;
        let x = self.reshaped(x, &[&x.shape[..], &[1]].concat())?;
        let result = self.rows(&x, depth as usize, values.datum_type(), move |index, row| {
            let index = index[0].trunc();
            let index = if index < 0.0 { index + depth } else { index };
            izip!(0.., row)
                .for_each(|(at, value)| *value = if f64::from(at) == index { on } else { off });
        })?;
        let order = (0..axis).chain([rank]).chain(axis..rank).collect_vec();
        one(transposed(&result, &order))
    }
}

/// The same for numbers that are equal, and for all that are NaN.
fn key(value: f64) -> u64 {
    if value.is_nan() { u64::MAX } else { (value + 0.0).to_bits() }
}

fn ensure_exact(integers: &[f64]) -> Result<()> {
    let limit = (1_u64 << f64::MANTISSA_DIGITS) as f64;
    ensure!(
        integers.iter().all(|each| each.abs() < limit),
        "numbers of more than 53 bits are not supported"
    );
    Ok(())
}
