//! Families of models: those whose names differ in one number, such as `forest_5` and `forest_50`.

use std::collections::BTreeMap;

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
            let (name, mut start) = (model.name, 0);
            for piece in name.split(|letter: char| !letter.is_ascii_digit() && letter != '.') {
                let digits = piece.trim_matches('.');
                let before = &name[..start + name[start..].find(digits).unwrap_or(0)];
                start = before.len() + digits.len();
                let Ok(number) = digits.parse() else { continue };
                let key = (before, &name[start..], model.data_type, model.batch);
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
