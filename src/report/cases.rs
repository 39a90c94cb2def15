//! One case's result in a line.

use itertools::Itertools;

use super::words::{plain, small_number};
use crate::record::comparison::{Comparison, Flip};
use crate::record::{Case, ClassList, Fault, Header, OutputKind, Prediction, TOP};

const NOT_FINITE: &str = "an output is NaN or infinite";

pub fn line(case: &Case, finding: &str) -> String {
    plain(&format!("case {} ({}): {finding}", case.id, case.name))
}

/// A case's best classes with their scores.
pub fn top_line(case: &Case, classes: &ClassList) -> String {
    let ranking = match case.top5[..] {
        [] => NOT_FINITE.into(),
        [only] => classes.describe(only.class),
        _ => case.top5.iter().map(|best| scored(classes, best.class, case)).join(", "),
    };
    let decision = decision(case, classes);
    line(case, &if decision.is_empty() { ranking } else { format!("{ranking}; {decision}") })
}

/// What a threshold made of the scores, and the label, as far as the case has them.
pub fn decision(case: &Case, classes: &ClassList) -> String {
    let roles = [("predicted", case.decision.clone()), ("label", case.truth())].into_iter();
    let named = |role, one: Prediction| format!("{role} {}", classes.describe_prediction(&one));
    roles.filter_map(|(role, one)| Some(named(role, one?))).join("; ")
}

/// What is wrong with a case.
pub fn failure(case: &Case, classes: &ClassList) -> String {
    let Some(predicted) = case.predicted() else { return NOT_FINITE.into() };
    let with_scores = |prediction: Prediction| match prediction.classes() {
        [] => classes.describe_prediction(&prediction),
        all => all.iter().map(|&class| scored(classes, class, case)).join(" + "),
    };
    let wanted = match case.fault {
        Some(Fault::LabelOutput(named)) => {
            format!("the label output says {}", scored(classes, named, case))
        }
        Some(Fault::UnexpectedOutput) => {
            let error = small_number(case.output_error.unwrap_or_default().into());
            return format!("the output is up to {error} from the expected one");
        }
        _ if case.has_changed() => earlier_prediction(case, classes),
        _ => format!("expected {}", case.truth().map(with_scores).unwrap_or_default()),
    };
    let margin = case.margin().filter(|_| case.decision.is_none());
    let margin = margin.map(|margin| format!(", margin {margin:.4}")).unwrap_or_default();
    format!("{wanted}, predicted {}{margin}", with_scores(predicted))
}

/// What the baseline has comes with the baseline's score. A validation file keeps none.
fn earlier_prediction(case: &Case, classes: &ClassList) -> String {
    let Some(accepted) = &case.accepted else {
        let expected = case.expected.map(|class| classes.describe(class));
        return format!("the validation file has {}", expected.unwrap_or_default());
    };
    let score = match accepted.predicted {
        Prediction::Class(class) if case.top5.len() > 1 => accepted.score_of(class),
        _ => None,
    };
    let score = score.map(|score| format!(" at {score:.4}")).unwrap_or_default();
    format!("the baseline has {}{score}", classes.describe_prediction(&accepted.predicted))
}

fn scored(classes: &ClassList, class: usize, case: &Case) -> String {
    let name = classes.describe(class);
    match case.score_of(class) {
        // The model gives only a label.
        _ if case.top5.len() == 1 => name,
        Some(score) => format!("{name} at {score:.4}"),
        None => format!("{name} outside the top {TOP}"),
    }
}

/// What each side says of a flipped case, and which is right.
pub fn flip(flip: &Flip, Comparison { a, b, .. }: &Comparison) -> String {
    let side = |case: &Case, margin: Option<f32>, Header { classes, scoring, .. }: &Header| {
        let Some(predicted) = case.predicted() else { return "nothing".into() };
        // A rival outside the best five has the margin of the fifth.
        let to_fifth = case.top5.get(TOP - 1).map(|fifth| case.top5[0].score - fifth.score);
        let bound = if classes.count > TOP && margin == to_fifth { " or more" } else { "" };
        let margin = margin.filter(|_| scoring.output != OutputKind::Label);
        let margin = margin.map(|margin| format!(" by {}{bound}", small_number(margin.into())));
        format!("{}{}", classes.describe_prediction(&predicted), margin.unwrap_or_default())
    };
    let outcome = match (flip.a.truth(), flip.a.is_correct(), flip.b.is_correct()) {
        (None, ..) => "",
        (_, true, _) => ", A is right",
        (_, _, true) => ", B is right",
        _ => ", both are wrong",
    };
    let [a, b] = [side(&flip.a, flip.a_margin, a), side(&flip.b, flip.b_margin, b)];
    format!("A says {a}, B says {b}: {}{outcome}", flip.kind)
}
