//! An operator's traits, such as its stride, and the combinations of them that are tried.

use std::collections::HashSet;

use itertools::Itertools;

use super::layer::Layer;
use crate::model::Format;
use crate::record::qualification::Precision;

/// A name, and its values with `|` between them. The first value is the plain one.
pub type Trait = (&'static str, &'static str);

/// One operator of the catalogue.
pub struct OpTemplate {
    pub kind: &'static str,
    /// The types that it has, each with its version after a colon unless that is the first.
    pub types: &'static str,
    /// Each pair of their values comes up in some variant.
    pub crossed: &'static [Trait],
    /// Each value comes up in an otherwise plain variant. Many accelerators lack these, and would
    /// then be spared whatever else the variant has.
    pub single: &'static [Trait],
    pub layer: fn(&Variant) -> Layer,
}

/// One model of the catalogue.
#[derive(Clone)]
pub struct Variant {
    pub format: Format,
    pub op: &'static OpTemplate,
    pub precision: Precision,
    pub version: i32,
    traits: Vec<Trait>,
    /// For each trait, the place of its value.
    pub choices: Vec<usize>,
}

impl OpTemplate {
    /// For each type its variants, from the plain one to the least plain.
    pub fn variants(&'static self, format: Format) -> Vec<Vec<Variant>> {
        let of_type = |listed: &str| {
            let (precision, version) = listed.split_once(':').unwrap_or((listed, "1"));
            let precision = precision.parse().expect("the catalogue spells its types rightly");
            let version = version.parse().expect("a version is a number");
            let (crossed, single) = self.traits(format, precision);
            let count = |(_, values): &Trait| values.split('|').count();
            let mut all = cover_pairs(&crossed.iter().map(count).collect_vec());
            let length = crossed.len() + single.len();
            all.iter_mut().for_each(|choices| choices.resize(length, 0));
            for (place, one) in (crossed.len()..).zip(&single) {
                let only = |value| (0..length).map(move |at| if at == place { value } else { 0 });
                all.extend((1..count(one)).map(|value| only(value).collect()));
            }
            all.sort_by_key(|choices| choices.iter().filter(|&&value| value > 0).count());
            let traits = [crossed, single].concat();
            let plain = Variant { format, op: self, precision, version, traits, choices: vec![] };
            all.into_iter().map(|choices| Variant { choices, ..plain.clone() }).collect()
        };
        self.types.split(' ').map(of_type).collect()
    }

    /// The crossed and the single ones, with those that the type brings.
    fn traits(&self, format: Format, precision: Precision) -> (Vec<Trait>, Vec<Trait>) {
        let (mut crossed, mut single) = (self.crossed.to_vec(), self.single.to_vec());
        if matches!(precision, Precision::Int8 | Precision::Uint8) {
            let among = if crossed.is_empty() { &mut single } else { &mut crossed };
            among.push(("zero point", "off centre|lowest|central"));
        }
        let weights = match (format, precision) {
            (_, Precision::Float32) => None,
            (Format::Tflite, Precision::Uint8) => Some("uint8 per tensor"),
            // LiteRT reads a scale for each channel there, whatever the file holds.
            (_, Precision::Dynamic) if self.kind == "DEPTHWISE_CONV_2D" => Some("int8 per channel"),
            (Format::Onnx, Precision::Dynamic) => Some("int8 per tensor|uint8 per tensor"),
            (Format::Onnx, Precision::Uint8 | Precision::Uint16) => {
                Some("int8 per channel|int8 per tensor|uint8 per tensor")
            }
            _ => Some("int8 per channel|int8 per tensor"),
        };
        if let Some(place) = crossed.iter().position(|one| *one == WEIGHTS) {
            crossed.splice(place..=place, weights.map(|values| (WEIGHTS.0, values)));
        }
        (crossed, single)
    }
}

/// Stands for the ways in which each type's weights are quantized.
pub const WEIGHTS: Trait = ("weights", "");

/// Few rows, the first of them all zeros, that hold every value of each trait, and each pair of
/// values of two traits. `counts` are the numbers of the traits' values.
fn cover_pairs(counts: &[usize]) -> Vec<Vec<usize>> {
    let values = |place: usize| (0..counts[place]).map(move |value| (place, value));
    let all = (0..counts.len()).flat_map(values).collect_vec();
    let pairs = all.iter().copied().cartesian_product(all.iter().copied());
    let (mut rows, mut covered) = (Vec::new(), HashSet::new());
    for (a, b) in pairs.filter(|(a, b)| a.0 < b.0 || a == b) {
        if covered.contains(&(a, b)) {
            continue;
        }
        let mut row = vec![a, b];
        for place in (0..counts.len()).filter(|&place| place != a.0 && place != b.0) {
            let known = |&new: &_| row.iter().filter(|&&old| covered.contains(&(old, new))).count();
            row.extend(values(place).min_by_key(known));
        }
        covered.extend(row.iter().copied().cartesian_product(row.iter().copied()));
        rows.push(row.into_iter().sorted().dedup().map(|(_, value)| value).collect());
    }
    rows.resize(rows.len().max(1), Vec::new());
    rows
}

impl Variant {
    /// The name of the trait at `place`, and its value.
    pub fn setting(&self, place: usize) -> (&'static str, &'static str) {
        let (name, values) = self.traits[place];
        (name, values.split('|').nth(self.choices[place]).unwrap_or_default())
    }

    pub fn settings(&self) -> impl Iterator<Item = (&'static str, &'static str)> {
        (0..self.traits.len()).map(|place| self.setting(place))
    }

    /// Empty if the variant has no such trait.
    pub fn get(&self, name: &str) -> &'static str {
        self.settings().find(|(own, _)| *own == name).map_or("", |(_, value)| value)
    }

    pub fn is(&self, name: &str, value: &str) -> bool {
        self.get(name) == value
    }

    /// The numbers in a value such as `3x3` or `8 to 16`.
    pub fn sizes(&self, name: &str) -> Vec<usize> {
        self.get(name).split(['x', ' ', ',']).filter_map(|word| word.parse().ok()).collect()
    }

    /// One number stands for both, and none for two ones.
    pub fn pair(&self, name: &str) -> [usize; 2] {
        let sizes = self.sizes(name);
        [sizes.first(), sizes.last()].map(|size| size.copied().unwrap_or(1))
    }

    /// The places of the traits that do not have their plain value.
    pub fn departures(&self) -> Vec<usize> {
        self.choices.iter().positions(|&value| value > 0).collect()
    }

    pub fn with_plain(&self, place: usize) -> Self {
        let mut plainer = self.clone();
        plainer.choices[place] = 0;
        plainer
    }

    /// Whether it departs from the plain variant in every way that `other` does.
    pub fn includes(&self, other: &Self) -> bool {
        other.departures().into_iter().all(|place| self.choices[place] == other.choices[place])
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn few_rows_hold_every_pair_of_values() {
        assert_eq!(cover_pairs(&[]), [Vec::<usize>::new()]);
        assert_eq!(cover_pairs(&[3]), [[0], [1], [2]]);
        let mut random = fastrand::Rng::with_seed(1);
        for length in (2..9).cycle().take(50) {
            let counts = (0..length).map(|_| random.usize(1..5)).collect_vec();
            let rows = cover_pairs(&counts);
            assert_eq!(rows[0], vec![0; length]);
            assert!(rows.len() <= 40, "{counts:?}");
            for (a, b) in (0..length).flat_map(|b| (0..b).map(move |a| (a, b))) {
                let pairs = rows.iter().map(|row| (row[a], row[b])).unique();
                assert_eq!(pairs.count(), counts[a] * counts[b], "{counts:?}");
            }
        }
    }
}
