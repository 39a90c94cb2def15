//! Tests the assumption that a model lists its classes in the data's order, on the run's own answers.

use boardcheck_settings::CLASS_NAMES;
use itertools::{Itertools, izip};

use crate::metrics::{class_order, mcnemar_p};
use crate::record::{Check, Choice, Record};

/// Another order's gain must be this unlikely by chance.
const CLEAR: f64 = 0.001;
const NAMED_CLASSES: usize = 20;

/// A failure if another order is clearly more accurate. The figures are then wrong.
pub fn judge(record: &Record) -> Option<Check> {
    let (classes, cases) = (&record.header.classes, record.cases.iter());
    record.header.assumed(Choice::CLASS_ORDER)?;
    let outcomes = cases.filter_map(|case| Some((case.label?, case.best_class()))).collect_vec();
    let own = outcomes.iter().map(|&(label, best)| best == Some(label)).collect_vec();
    let other = class_order::hits(&outcomes);
    let mostly_right = |hits: &[bool]| {
        let by_class = izip!(&outcomes, hits).map(|(it, &hit)| (it.0, if hit { 1 } else { -1 }));
        by_class.into_grouping_map().sum().into_values().filter(|&lead: &i64| lead > 0).count()
    };
    let [gained, lost] = [true, false].map(|hit| {
        izip!(&own, &other).filter(|&(&own, &other)| own != hit && other == hit).count()
    });
    // A wrong order costs two classes or more. A model that takes one class for another only trades them.
    let is_clear = gained > lost
        && mcnemar_p(gained, lost) < CLEAR
        && mostly_right(&other) >= mostly_right(&own) + 2;
    is_clear.then(|| {
        let right = own.iter().filter(|&&hit| hit).count();
        let order = class_order::best(&outcomes, classes.count);
        let mut names = order.iter().map(|&class| classes.name(class).map_or(class.to_string(), Into::into));
        let order = match classes.count {
            ..=NAMED_CLASSES => format!("the order {}", names.join(", ")),
            _ => "another order".into(),
        };
        let message = format!(
            "nothing names the model's classes, so they were taken in the data's order. That makes {right} of \
             {} cases right, and {order} makes {}: give the order of the model's outputs with {CLASS_NAMES}",
            own.len(),
            right + gained - lost
        );
        Check::new(Choice::CLASS_ORDER, false, message)
    })
}
