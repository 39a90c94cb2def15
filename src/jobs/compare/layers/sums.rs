//! The running sums for one pair of tensors. Their size does not depend on the number of cases.

use itertools::izip;

use super::graph::Node;
use super::tracer::Trace;
use crate::jobs::experiments::union;
use crate::kernels;
use crate::metrics::ErrorSums;
use crate::model::Quantizer;
use crate::record::comparison::{Calibration, RangeFit, RangeUse};

#[derive(Clone, Debug)]
pub struct PairSums {
    /// Never empty.
    orders: Vec<OrderSums>,
    /// For A and B, if quantized.
    pub ranges: [Option<RangeSums>; 2],
}

/// For one order in which the two may line up.
#[derive(Clone, Copy, Debug)]
pub struct OrderSums {
    pub rows: usize,
    pub errors: ErrorSums,
    /// The largest error that is left once both sides are clipped alike.
    unclipped: f32,
}

#[derive(Clone, Copy, Debug)]
pub struct RangeSums {
    quantizer: Quantizer,
    count: u64,
    saturated: u64,
    /// The lowest and the highest of its own real values, and of the other side's.
    own: [f32; 2],
    reached: [f32; 2],
    /// Between the other side's values and what this quantizer would make of them.
    quantized: ErrorSums,
}

/// `values` as a matrix of so many `rows`, transposed.
pub fn transposed(values: Vec<f32>, rows: usize) -> Vec<f32> {
    if rows <= 1 || rows >= values.len() {
        return values;
    }
    let mut result = vec![0.0; values.len()];
    kernels::transpose(&[rows, values.len() / rows], &[1, 0], &values, &mut result);
    result
}

fn span(values: &[f32]) -> [f32; 2] {
    let finite = values.iter().filter(|value| value.is_finite());
    finite.map(|&value| [value; 2]).fold([f32::MAX, f32::MIN], union)
}

impl PairSums {
    /// Measures the first case in each side's tensor.
    pub fn of(nodes: [&Node; 2], traces: &[Trace; 2], orders: &[usize]) -> Self {
        let values = [0, 1].map(|side| traces[side].values(nodes[side]));
        let ranges = [0, 1].map(|side| {
            let element_type = traces[side].of(nodes[side]).element_type();
            let quantizer = Quantizer { element_type, quantization: nodes[side].quantization? };
            let is_quantized = element_type.size() <= 2 && quantizer.quantization.scale > 0.0;
            is_quantized.then(|| RangeSums::of(quantizer, &values[side], &values[1 - side]))
        });
        let shared = ranges.iter().flatten().map(|range| range.quantizer.range());
        let (low, high) =
            shared.fold((f32::MIN, f32::MAX), |all, one| (all.0.max(one.0), all.1.min(one.1)));
        let clip = |value: f32| value.max(low).min(high);
        let in_order = |&rows: &usize| {
            let b = transposed(values[1].clone(), rows);
            let pairs = || values[0].iter().copied().zip(b.iter().copied());
            let unclipped = pairs().map(|(a, b)| (clip(a) - clip(b)).abs()).fold(0.0, f32::max);
            OrderSums { rows, errors: ErrorSums::of(pairs()), unclipped }
        };
        Self { orders: orders.iter().map(in_order).collect(), ranges }
    }

    pub fn add(&mut self, other: &Self) {
        for (total, part) in izip!(&mut self.orders, &other.orders) {
            total.errors.add(&part.errors);
            total.unclipped = total.unclipped.max(part.unclipped);
        }
        for (total, part) in self.ranges.iter_mut().flatten().zip(other.ranges.iter().flatten()) {
            total.count += part.count;
            total.saturated += part.saturated;
            total.own = union(total.own, part.own);
            total.reached = union(total.reached, part.reached);
            total.quantized.add(&part.quantized);
        }
    }

    /// The order in which the two agree best. Shapes such as [8, 8, 8] leave that to the values.
    pub fn best_order(&self) -> &OrderSums {
        let noise = |order: &OrderSums| order.errors.noise_power();
        self.orders.iter().min_by(|a, b| noise(a).total_cmp(&noise(b))).unwrap_or(&self.orders[0])
    }

    /// Whether the two sides hold the same real values, but for rounding and clipping.
    pub fn differs_by_range_alone(&self) -> bool {
        let steps = self.ranges.iter().flatten().map(|range| range.quantizer.quantization.scale);
        self.best_order().unclipped <= 1.6 * steps.fold(0.0, f32::max)
    }
}

impl RangeSums {
    fn of(quantizer: Quantizer, own: &[f32], other_side: &[f32]) -> Self {
        let (low, high) = quantizer.range();
        // The zeros after a ReLU lie at the low end, and are no saturation.
        let is_saturated = |&&value: &&f32| value != 0.0 && (value <= low || value >= high);
        let known = quantizer.quantization;
        let restored =
            |value| (quantizer.stored(value) as f32 - known.zero_point as f32) * known.scale;
        Self {
            quantizer,
            count: own.len() as u64,
            saturated: own.iter().filter(is_saturated).count() as u64,
            own: span(own),
            reached: span(other_side),
            quantized: ErrorSums::of(other_side.iter().map(|&value| (value, restored(value)))),
        }
    }

    pub fn range_use(&self) -> RangeUse {
        let ((min, max), quantization) = (self.quantizer.bounds(), self.quantizer.quantization);
        let steps = ((self.own[1] - self.own[0]) / quantization.scale).round();
        RangeUse {
            quantization,
            saturated: self.saturated as f64 / self.count as f64,
            used: f64::from(steps) / f64::from(max - min),
        }
    }

    /// This range against the other side's values, unless none of them is finite.
    pub fn calibration(&self) -> Option<Calibration> {
        let ((low, high), [least, most]) = (self.quantizer.range(), self.reached);
        let sqnr_db = self.quantized.deviation().filter(|_| least <= most)?.sqnr_db;
        let fit = RangeFit::Fits;
        Some(Calibration { calibrated: [low, high], reached: self.reached, sqnr_db, fit })
    }
}
