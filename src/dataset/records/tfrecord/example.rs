//! `tf.train.Example`: a list of bytes, floats or integers for each key.

use anyhow::{Context, Result, ensure};
use bytes::Bytes;
use prost::Message;

use crate::dataset::label::BY_PYTHON;
use crate::dataset::records::cells::{Cells, Column, Items, Kind};
use crate::limits::{COLUMNS, TENSOR_BYTES};
use crate::tensor::ElementType;
use crate::text::excerpt;

/// Each level of an example is a message whose first fields are messages or bytes. They are taken
/// apart one level at a time, so that only the features in use are decoded.
#[derive(Message)]
#[prost(skip_debug)]
struct Fields {
    #[prost(bytes = "bytes", repeated, tag = "1")]
    first: Vec<Bytes>,
    #[prost(bytes = "bytes", optional, tag = "2")]
    second: Option<Bytes>,
    #[prost(bytes = "bytes", optional, tag = "3")]
    third: Option<Bytes>,
}

#[derive(Message)]
#[prost(skip_debug)]
struct Floats {
    #[prost(float, repeated, tag = "1")]
    all: Vec<f32>,
}

#[derive(Message)]
#[prost(skip_debug)]
struct Integers {
    #[prost(int64, repeated, tag = "1")]
    all: Vec<i64>,
}

const NO_EXAMPLE: &str = "it is no tf.train.Example";

fn message<T: Message + Default>(bytes: &Bytes) -> Result<T> {
    T::decode(bytes.clone()).ok().context(NO_EXAMPLE)
}

/// Each key with its feature, sorted by key.
pub struct Example(Vec<(Bytes, Bytes)>);

impl Example {
    pub fn parse(bytes: Bytes) -> Result<Self> {
        let (example, mut features) = (message::<Fields>(&bytes)?, Vec::new());
        ensure!(
            example.second.is_none(),
            "it is a SequenceExample, or no example at all: {BY_PYTHON}"
        );
        for map in &example.first {
            for entry in &message::<Fields>(map)?.first {
                let Fields { mut first, second, .. } = message(entry)?;
                features.push((first.pop().context(NO_EXAMPLE)?, second.unwrap_or_default()));
                ensure!(
                    features.len() <= COLUMNS,
                    "it has more than the limit of {COLUMNS} features"
                );
            }
        }
        // Writers list the keys in any order. Of two that are equal, the last counts.
        features.reverse();
        features.sort_by(|a, b| a.0.cmp(&b.0));
        features.dedup_by(|a, b| a.0 == b.0);
        Ok(Self(features))
    }

    pub fn columns(&self) -> Result<Vec<Column>> {
        ensure!(!self.0.is_empty(), "{NO_EXAMPLE} with features: {BY_PYTHON}");
        let column = |(key, feature): &(Bytes, Bytes)| {
            let (kind, items) = decode(feature)?;
            let name = str::from_utf8(key).ok().context(NO_EXAMPLE)?;
            Ok(Column::new(name.into(), kind, items.len() != 1))
        };
        self.0.iter().map(column).collect()
    }

    pub fn cell(&self, column: &Column) -> Result<Cells> {
        let found = self.0.binary_search_by(|(key, _)| key[..].cmp(column.name.as_bytes()));
        let decoded = found.ok().map(|at| decode(&self.0[at].1)).transpose()?;
        let name = || excerpt(&column.name);
        let Some((kind, items)) = decoded.filter(|(_, items)| items.len() > 0) else {
            // A null among floats would be taken for NaN.
            let is_one_float = column.kind == Kind::Number(ElementType::Float32) && !column.is_list;
            ensure!(!is_one_float, "it lacks {}, which other records have", name());
            return Ok(Cells::nulls(column.kind, 1));
        };
        ensure!(kind == column.kind, "{} has another type than in the first record", name());
        Ok(Cells::one_row(items))
    }
}

fn decode(feature: &Bytes) -> Result<(Kind, Items)> {
    let Fields { first: of_bytes, second: of_floats, third: of_integers } = message(feature)?;
    let numbers = of_floats.as_ref().or(of_integers.as_ref());
    ensure!(
        numbers.is_none_or(|list| list.len() <= TENSOR_BYTES / 8),
        "a list in it is larger than the limit of {} MiB",
        TENSOR_BYTES >> 23
    );
    Ok(match (of_bytes.last(), of_floats, of_integers) {
        (Some(list), ..) => (Kind::Binary, Items::Bytes(message::<Fields>(list)?.first)),
        (_, Some(list), _) => {
            let floats = message::<Floats>(&list)?.all.into_iter().map(f64::from);
            (Kind::Number(ElementType::Float32), Items::Real(floats.collect()))
        }
        (.., Some(list)) => {
            (Kind::Number(ElementType::Int64), Items::Whole(message::<Integers>(&list)?.all))
        }
        _ => (Kind::Other, Items::Bytes(Vec::new())),
    })
}
