//! Statistics for two classifiers that met the same cases.
//!
//! Only the cases that exactly one of them gets right tell them apart: `gained` by the second, and
//! `lost` by it.

use statrs::function::beta::beta_reg;

use super::Z_95;
use super::estimate::last_where;

/// The two-sided p-value of McNemar's exact test.
pub fn mcnemar_p(gained: usize, lost: usize) -> f64 {
    let (fewer, more) = (gained.min(lost), gained.max(lost));
    if more - fewer <= 1 {
        return 1.0;
    }
    // The chance of at most `fewer` heads in `fewer + more` tosses of a fair coin.
    (2.0 * beta_reg(more as f64, fewer as f64 + 1.0, 0.5)).min(1.0)
}

/// Tango's 95% score interval for the change in accuracy, `(gained - lost) / cases`.
///
/// Unlike Wald's, it keeps a width when few cases or none differ.
pub fn paired_interval(gained: usize, lost: usize, cases: usize) -> (f64, f64) {
    tango(gained as f64, lost as f64, cases as f64, Z_95)
}

pub(super) fn tango(gained: f64, lost: f64, cases: f64, z: f64) -> (f64, f64) {
    let is_plausible = |change: f64| {
        // The likeliest share of lost cases, if `change` is the truth.
        let linear = (2.0 * cases - gained + lost) * change - gained - lost;
        let discriminant = linear * linear + 8.0 * cases * lost * change * (1.0 - change);
        let lost_share = (discriminant.max(0.0).sqrt() - linear) / (4.0 * cases);
        let variance = cases * (2.0 * lost_share + change * (1.0 - change));
        (gained - lost - cases * change).powi(2) <= z * z * variance
    };
    let change = (gained - lost) / cases;
    (last_where(change, -1.0, is_plausible), last_where(change, 1.0, is_plausible))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn both_agree_with_scipy() {
        type Row = (usize, usize, usize, f64, f64, f64);
        let table = include_str!("../../tests/fixtures/compare/paired.json");
        let rows: Vec<Row> = serde_json::from_str(table).unwrap();
        assert!(rows.len() > 10);
        for row @ (gained, lost, cases, p, low, high) in rows {
            let (found_p, interval) =
                (mcnemar_p(gained, lost), paired_interval(gained, lost, cases));
            assert!((found_p - p).abs() <= 1e-8 * p, "{row:?}: {found_p}");
            let error = (interval.0 - low).abs().max((interval.1 - high).abs());
            assert!(error < 1e-7, "{row:?}: {interval:?}");
        }
    }

    #[test]
    fn swapping_the_sides_mirrors_the_interval_around_the_estimate() {
        let mut random = fastrand::Rng::with_seed(6);
        for _ in 0..500 {
            let cases = random.usize(1..300);
            let gained = random.usize(..=cases);
            let lost = random.usize(..=cases - gained);
            let (low, high) = paired_interval(gained, lost, cases);
            let mirrored = paired_interval(lost, gained, cases);
            assert!((low + mirrored.1).abs() < 1e-9 && (high + mirrored.0).abs() < 1e-9);
            let estimate = (gained as f64 - lost as f64) / cases as f64;
            assert!([-1.0, low, estimate, high, 1.0].is_sorted() && low < high);
        }
    }
}
