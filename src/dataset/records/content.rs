//! Tells which columns of records feed the model.

use anyhow::{Result, bail};
use itertools::Itertools;

use super::cells::{Column, Kind};
use super::{files, labels};
use crate::dataset::Request;
use crate::dataset::folder::{FileKind, has_case_extension};
use crate::dataset::label::BY_PYTHON;
use crate::sample::is_same_input;
use crate::text::excerpt;

/// What a column of inputs is usually called, which tells it from a mask or a second view.
const USUAL_NAMES: [&str; 8] =
    ["image/encoded", "image", "img", "image_raw", "audio", "features", "pixel_values", "x"];

/// Why a column could feed the model, the best reason first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
enum Claim {
    NamedAsInput,
    /// The model takes a vector, and the list has its length.
    FittingVector,
    Media,
    FittingTensor,
    /// Only if there are too few columns of features.
    LastResort,
}

/// The column of each input, or none if the records are a table with a column for each feature.
pub fn choose(columns: &[Column], request: &Request) -> Result<Vec<usize>> {
    let inputs = &request.model.inputs;
    if inputs.len() > 1 {
        return Ok(for_several_inputs(columns, request).unwrap_or_default());
    }
    let numbers = columns.iter().filter(|column| column.is_one_number()).count();
    let is_table = request.model.takes_text() || numbers >= request.features().unwrap_or(3);
    let claims = (0..columns.len()).filter_map(|at| {
        let claim = claim(columns, &columns[at], request)?;
        let is_unusual = !USUAL_NAMES.contains(&&*own_name(&columns[at]).to_lowercase());
        let beats_table = claim < Claim::LastResort && (claim != Claim::Media || inputs.is_empty());
        (beats_table || !is_table).then_some(((claim, is_unusual), at))
    });
    match &claims.min_set_by_key(|(rank, _)| *rank)[..] {
        [] => Ok(Vec::new()),
        all @ [_, _, ..] if !inputs.is_empty() => bail!(
            "the columns {} could each feed the model: name one after its input, {}, or {BY_PYTHON}",
            all.iter().map(|&(_, at)| excerpt(&columns[at].name)).join(" and "),
            excerpt(&inputs[0].name)
        ),
        [(_, first), ..] => Ok(vec![*first]),
    }
}

/// The column of each input, unless all hold single values, as a table's do.
fn for_several_inputs(columns: &[Column], request: &Request) -> Option<Vec<usize>> {
    let named = request.model.inputs.iter().map(|input| {
        let is_its = |it: &Column| {
            matches!(it.kind, Kind::Number(_)) && is_same_input(&it.name, &input.name)
        };
        columns.iter().position(is_its)
    });
    named.collect::<Option<Vec<_>>>().filter(|all| all.iter().any(|&at| columns[at].is_list))
}

/// Hugging Face keeps a file as a struct of its bytes and its path.
fn own_name(column: &Column) -> &str {
    let name = &column.name;
    name.strip_suffix(".bytes").or(name.strip_suffix(".path")).unwrap_or(name)
}

pub fn names_files(column: &Column) -> bool {
    has_case_extension(&*String::from_utf8_lossy(&column.first_bytes))
}

fn claim(columns: &[Column], column: &Column, request: &Request) -> Option<Claim> {
    let input = request.model.inputs.first();
    if labels::is_announced(column, request) {
        return None;
    }
    let beside = |own: &str, other: &str| {
        let name = format!("{}.{other}", column.name.strip_suffix(own)?);
        columns.iter().find(|other| other.name == name)
    };
    let claim = match (column.kind, column.is_list) {
        (Kind::Number(_), true) => {
            let fits = request.features() == Some(column.first_count);
            let is_vector = input.is_some_and(|input| input.shape.len() == 1);
            match (fits, is_vector) {
                (true, true) => Claim::FittingVector,
                (true, false) => Claim::FittingTensor,
                (false, _) => Claim::LastResort,
            }
        }
        (Kind::Binary, false)
            if column.first_count > 0 || !beside(".bytes", "path").is_some_and(names_files) =>
        {
            let is_media =
                files::kind_of(column) != FileKind::Raw || files::sides(columns).is_some();
            if is_media { Claim::Media } else { Claim::LastResort }
        }
        (Kind::Text, false) if names_files(column) => match beside(".path", "bytes") {
            Some(bytes) if bytes.first_count > 0 => return None,
            Some(_) => Claim::Media,
            None => Claim::LastResort,
        },
        _ => return None,
    };
    let is_named = input.is_some_and(|input| is_same_input(own_name(column), &input.name));
    Some(if is_named { Claim::NamedAsInput } else { claim })
}
