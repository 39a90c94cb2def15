//! Tests the assumption that a model lists its classes in the data's order, on the run's own answers.

use std::collections::HashMap;

use boardcheck_settings::CLASS_NAMES;
use itertools::{Itertools, izip};

use crate::metrics::{class_order, mcnemar_p};
use crate::record::{Check, Choice, Record};

/// Another order's gain must be this unlikely by chance.
const CLEAR: f64 = 0.001;
/// The share of the moved classes that it must get mostly right. A model that takes one class for
/// another gains from a swap too, but then has half of them wrong.
const RESTORED: f64 = 0.75;
const NAMED_CLASSES: usize = 20;

/// A failure if another order is clearly more accurate. The figures are then wrong.
pub fn judge(record: &Record) -> Option<Check> {
    record.header.assumed(Choice::CLASS_ORDER)?;
    let classes = &record.header.classes;
    let outcomes = record.cases.iter().filter_map(|case| Some((case.label?, case.best_class())));
    let outcomes = outcomes.filter(|it| it.1.unwrap_or(0).max(it.0) < classes.count).collect_vec();
    let counts = class_order::confusion(&outcomes);
    let hits = class_order::hits_by(&counts, &outcomes);
    let order = class_order::best_by(counts, classes.count);
    let (mut right, mut gained, mut confirmed, mut lost) = (0, 0, 0, 0);
    let mut lead_by_moved_class: HashMap<usize, i64> = HashMap::new();
    for (&(label, best), others_agree) in izip!(&outcomes, hits) {
        let (was_right, is_right) = (best == Some(label), best.map(|it| order[it]) == Some(label));
        right += usize::from(was_right);
        gained += usize::from(is_right && !was_right);
        // The order was fitted to these cases, so only a gain that the others bear out is evidence.
        confirmed += usize::from(is_right && !was_right && others_agree);
        lost += usize::from(was_right && !is_right);
        if order[label] != label {
            *lead_by_moved_class.entry(label).or_default() += if is_right { 1 } else { -1 };
        }
    }
    let restored = lead_by_moved_class.values().filter(|&&lead| lead > 0).count();
    let is_clear = confirmed > lost
        && mcnemar_p(confirmed, lost) < CLEAR
        && restored >= 2
        && restored as f64 >= RESTORED * lead_by_moved_class.len() as f64;
    is_clear.then(|| {
        let name = |&class: &usize| classes.name(class).map_or(class.to_string(), Into::into);
        let other = match classes.count {
            ..=NAMED_CLASSES => format!("the order {}", order.iter().map(name).join(", ")),
            _ => "another order".into(),
        };
        let message = format!(
            "nothing names the model's classes, so they were taken in the data's order. That makes {right} of \
             {} cases right, and {other} makes {}. Give the order of training with {CLASS_NAMES}. If that is the \
             data's, `boardcheck diagnose` looks for wrong preprocessing",
            outcomes.len(),
            right + gained - lost
        );
        Check::new(Choice::CLASS_ORDER, false, message)
    })
}
