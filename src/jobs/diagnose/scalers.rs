//! The ways to scale rows and clips, and to order their axes, that are worth trying.

use itertools::Itertools;

use crate::dataset::{DataKind, Dataset};
use crate::preprocess::{
    Normalization, Normalize, PreprocessOptions, Preprocessor, long_axes, mean_and_deviation,
};
use crate::sample::Sample;

/// Every order of up to so many axes is tried.
const MAX_AXES: usize = 4;
/// The most columns that get statistics of their own, since those are printed as flags.
const MAX_COLUMNS: usize = 1024;
/// The most rows, and the most values, that statistics are taken from.
const ROWS: usize = 2048;
const VALUES: usize = 4 << 20;

/// `base`, and then `base` with each order of the axes of cases like `example`.
pub fn axis_orders(
    base: &PreprocessOptions,
    dataset: &Dataset,
    example: &Sample,
) -> Vec<PreprocessOptions> {
    let rank = match (example, &dataset.needs().inputs[..]) {
        (Sample::Row(row), [_]) if long_axes(&row.shape).len() > 1 => long_axes(&row.shape).len(),
        (Sample::Row(_), [input]) => long_axes(&input.shape).len(),
        _ => 0,
    };
    let orders = (0..rank).permutations(rank).take_while(|_| rank <= MAX_AXES);
    let axes = orders.map(|order| (!order.is_sorted()).then_some(order));
    let all = [base.axes.clone()].into_iter().chain(axes).unique();
    all.map(|axes| PreprocessOptions { axes, ..base.clone() }).collect()
}

/// `base` with no scaling, to and from the units of PCM, and with each case standardized.
pub fn named(base: &PreprocessOptions) -> [PreprocessOptions; 4] {
    let bare = base.without_normalization();
    let [to_pcm, per_case] =
        [Normalize::Pcm, Normalize::PerCase].map(|it| Normalization::from(it).stated_in(base));
    let from_pcm = PreprocessOptions { std: Some(vec![32768.0]), ..bare.clone() };
    [bare, to_pcm, from_pcm, per_case]
}

/// What scikit-learn's `StandardScaler` and `MinMaxScaler` make of the values that `bare` gives,
/// for each place along each axis and for all together. The rows are from all over the data.
pub fn of_data(dataset: &Dataset, bare: &Preprocessor) -> Vec<Normalization> {
    let (needs, count) = (dataset.needs(), dataset.needs().features());
    let ([input], false) = (&needs.inputs[..], dataset.kind() == DataKind::Audio) else {
        return vec![];
    };
    let ids = (0..dataset.len()).step_by(dataset.len().div_ceil((VALUES / count).clamp(1, ROWS)));
    let values = ids.filter_map(|id| bare.numbers(&dataset.sample(id).ok()?.0).ok()).concat();
    let shape = long_axes(&input.shape);
    // A list runs along the last axis of its length.
    let axes = (0..shape.len()).rev().map(|axis| (shape[axis], shape[axis + 1..].iter().product()));
    let columns = axes.chain([(count, 1), (1, 1)]).unique_by(|&(length, _)| length);
    let scalers =
        columns.filter(|&(length, _)| length <= MAX_COLUMNS).flat_map(|(length, stride)| {
            let column = |place: usize| {
                let own = values.chunks(stride).skip(place).step_by(length).flatten();
                own.map(|&value| f64::from(value)).filter(|value| value.is_finite())
            };
            let standard = (0..length).map(|place| mean_and_deviation(column(place)));
            let ends =
                (0..length).map(|place| column(place).minmax().into_option().unwrap_or_default());
            [scaler(standard), scaler(ends.map(|(least, most)| (least, most - least)))]
        });
    scalers.collect()
}

/// A column of one value is only shifted.
fn scaler(columns: impl Iterator<Item = (f64, f64)>) -> Normalization {
    let divisor = |spread: f32| if spread.is_normal() { spread } else { 1.0 };
    let (mean, std) = columns.map(|(mean, spread)| (mean as f32, divisor(spread as f32))).unzip();
    Normalization { name: None, mean, std }
}
