//! Tests an order of the classes that nothing states for the model, on the run's own answers.

use std::collections::HashMap;

use boardcheck_settings::{CLASS_NAMES, CLASS_ORDER};
use itertools::{Itertools, iproduct, izip};

use crate::metrics::{class_order, mcnemar_p};
use crate::record::{Case, Check, Choice, ClassList, Hash, Prediction, Record};

/// Another order's gain must be this unlikely by chance.
const CLEAR: f64 = 0.001;
/// The share of the moved classes that it must get mostly right. A model that takes one class for
/// another gains from a swap too, but then has half of them wrong.
const RESTORED: f64 = 0.75;
const NAMED_CLASSES: usize = 20;
/// The cases to which an order for several labels is fitted. Each meets all pairs of its classes.
const FITTED_CASES: usize = 4096;

/// The order that fits the answers best, against the assumed one.
#[derive(Default)]
struct Rival {
    /// The class of each output.
    order: Vec<usize>,
    cases: usize,
    /// The cases that are right in the assumed order, and in this one.
    right: [usize; 2],
    /// The order was fitted to the cases, so only a gain that the others bear out is evidence.
    confirmed: usize,
    lost: usize,
    /// Its hits less its misses.
    lead_by_moved_class: HashMap<usize, i64>,
}

/// A failure if another order is clearly more accurate. The figures are then wrong.
pub fn judge(record: &Record) -> Option<Check> {
    record.header.assumed(Choice::CLASS_ORDER)?;
    let classes = &record.header.classes;
    let rival = match record.is_multi_label() {
        true => Some(Rival::for_label_sets(&record.cases, classes.count)).filter(Rival::is_clear),
        false => Rival::for_one_label(&record.cases, classes),
    };
    rival.map(|Rival { order, cases, right: [right, other_right], .. }| {
        let given = record.header.settings.class_order.as_ref();
        let number = |class: usize| *given.and_then(|it| it.get(class)).unwrap_or(&class);
        let name = |&class: &usize| classes.name(class).map_or(number(class).to_string(), Into::into);
        let other = match classes.count {
            ..=NAMED_CLASSES => format!("the order {}", order.iter().map(name).join(", ")),
            _ => "another order".into(),
        };
        let message = format!(
            "nothing states the order of the model's classes. The assumed one makes {right} of {cases} cases \
             right, and {other} makes {other_right}. Give the order of training with {CLASS_NAMES}, or as numbers \
             with {CLASS_ORDER}. If it is the assumed one, `boardcheck diagnose` looks for wrong preprocessing"
        );
        Check::new(Choice::CLASS_ORDER, false, message)
    })
}

impl Rival {
    fn for_one_label(cases: &[Case], ClassList { count, names }: &ClassList) -> Option<Self> {
        let outcomes = cases.iter().filter_map(|case| Some((case.label?, case.best_class())));
        let outcomes = outcomes.filter(|it| it.1.unwrap_or(0).max(it.0) < *count).collect_vec();
        let tried = |order, others_agree: Vec<bool>| {
            let mut rival = Self { order, ..Self::default() };
            for (&(label, best), others_agree) in izip!(&outcomes, others_agree) {
                let is_right = best.map(|it| rival.order[it]) == Some(label);
                rival.add([best != Some(label), !is_right].map(usize::from), others_agree);
                rival.add_class(label, is_right);
            }
            rival
        };
        let counts = class_order::confusion(&outcomes);
        let hits = class_order::hits_by(&counts, &outcomes);
        Some(tried(class_order::best_by(counts, *count), hits)).filter(Self::is_clear).or_else(
            || {
                // Training tools sort the names. That order is not fitted, so a few cases can show it.
                let names = names.as_ref()?;
                let sorted = (0..*count).sorted_by_key(|&class| &names[class]).collect();
                let rival = tried(sorted, vec![true; outcomes.len()]);
                (rival.confirmed > 2 * rival.lost && rival.restores_classes()).then_some(rival)
            },
        )
    }

    fn is_clear(&self) -> bool {
        self.confirmed > self.lost
            && mcnemar_p(self.confirmed, self.lost) < CLEAR
            && self.restores_classes()
    }

    fn restores_classes(&self) -> bool {
        let restored = self.lead_by_moved_class.values().filter(|&&lead| lead > 0).count();
        restored >= 2 && restored as f64 >= RESTORED * self.lead_by_moved_class.len() as f64
    }

    /// The order is fitted to half of the cases, so that the other half can bear it out.
    fn for_label_sets(cases: &[Case], classes: usize) -> Self {
        let shuffled =
            cases.iter().sorted_by_cached_key(|case| Hash::of_numbers([case.id as u64]).0);
        let outcomes = shuffled.filter_map(|case| match (&case.labels, &case.decision) {
            (Some(labels), Some(Prediction::Labels(given))) => Some([&labels[..], given]),
            _ => None,
        });
        let are_classes =
            |sets: &[&[usize]; 2]| sets.iter().copied().flatten().all(|&it| it < classes);
        let outcomes = outcomes.filter(are_classes).collect_vec();
        let fitted = FITTED_CASES.min(outcomes.len() / 2);
        let mut rival = Self { order: by_overlap(&outcomes[..fitted], classes), ..Self::default() };
        let mut moved_errors = [0; 2];
        for (place, [labels, given]) in outcomes.into_iter().enumerate() {
            let moved = given.iter().map(|&output| rival.order[output]).sorted().collect_vec();
            let beside = |given| labels.iter().merge_join_by(given, Ord::cmp);
            let errors = [given, &moved].map(|it| beside(it).filter(|it| !it.is_both()).count());
            rival.add(errors, place >= fitted);
            for (count, given) in izip!(&mut moved_errors, [given, &moved]) {
                let wrong = beside(given).filter(|it| !it.is_both()).map(|it| *it.into_left());
                *count += wrong.filter(|&class| rival.order[class] != class).count();
            }
            for class in beside(&moved) {
                let is_right = class.is_both();
                rival.add_class(*class.into_left(), is_right);
            }
        }
        // Labels that mostly come together gain a little from a swap, if a threshold is off.
        if 2 * moved_errors[1] > moved_errors[0] {
            rival.confirmed = 0;
        }
        rival
    }

    /// Counts a case by its errors in the assumed order, and in this one.
    fn add(&mut self, errors @ [before, after]: [usize; 2], others_agree: bool) {
        self.cases += 1;
        izip!(&mut self.right, errors)
            .for_each(|(right, errors)| *right += usize::from(errors == 0));
        self.confirmed += usize::from(after < before && others_agree);
        self.lost += usize::from(after > before);
    }

    fn add_class(&mut self, class: usize, is_right: bool) {
        if self.order[class] != class {
            *self.lead_by_moved_class.entry(class).or_default() += if is_right { 1 } else { -1 };
        }
    }
}

/// Pairs labels and outputs by the share of their cases that they have in common. Plain counts
/// would pair a rare label with a common one that it comes with. A pair that shares no more than
/// half tells nothing, and would move classes that the model is merely weak at.
fn by_overlap(outcomes: &[[&[usize]; 2]], classes: usize) -> Vec<usize> {
    let [of_label, of_output] = [0, 1].map(|side| outcomes.iter().flat_map(|it| it[side]).counts());
    let pairs = outcomes.iter().flat_map(|&[labels, given]| iproduct!(labels, given)).counts();
    let overlaps = pairs.into_iter().filter_map(|((label, output), both)| {
        let either = of_label[label] + of_output[output] - both;
        (2 * both > either).then_some(((*label, *output), both * FITTED_CASES / either))
    });
    class_order::best_by(overlaps.collect(), classes)
}
