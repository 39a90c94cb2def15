//! Families of models: those whose names differ in one number, such as `forest_5` and `forest_50`.

use std::collections::BTreeMap;
use std::ops::Range;

use super::ModelRanking;

/// Two names that differ in a number are as often two versions as two sizes.
const FEWEST_MEMBERS: usize = 3;

/// The models of one family at one batch size.
#[derive(Debug)]
pub struct Family<'a> {
    /// The name with `N` for the number.
    pub pattern: String,
    pub batch: usize,
    /// By rising number.
    pub members: Vec<(f64, &'a ModelRanking<'a>)>,
}

impl<'a> Family<'a> {
    pub fn among(models: &'a [ModelRanking<'a>]) -> Vec<Self> {
        let mut groups: BTreeMap<_, Vec<(f64, &ModelRanking)>> = BTreeMap::new();
        for model in models {
            let name = model.name;
            for (place, number) in numbers(name) {
                let key = (&name[..place.start], &name[place.end..], model.data_type, model.batch);
                groups.entry(key).or_default().push((number, model));
            }
        }
        groups.retain(|_, members| members.len() >= FEWEST_MEMBERS);
        let families = groups.into_iter().map(|((before, after, _, batch), mut members)| {
            members.sort_by(|one, other| one.0.total_cmp(&other.0));
            Self { pattern: format!("{before}N{after}"), batch, members }
        });
        families.collect()
    }
}

/// Each whole or decimal number in `name`, with its place.
fn numbers(name: &str) -> Vec<(Range<usize>, f64)> {
    let (mut found, mut start) = (Vec::new(), 0);
    for piece in name.as_bytes().chunk_by(|one, other| is_numeric(*one) == is_numeric(*other)) {
        let text = &name[start..start + piece.len()];
        let (digits, skipped) =
            (text.trim_matches('.'), text.len() - text.trim_start_matches('.').len());
        if let Some(number) = digits.parse().ok().filter(|_| is_numeric(piece[0])) {
            found.push((start + skipped..start + skipped + digits.len(), number));
        }
        start += piece.len();
    }
    found
}

fn is_numeric(byte: u8) -> bool {
    byte.is_ascii_digit() || byte == b'.'
}
