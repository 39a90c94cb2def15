//! Where an inference's time goes: by kind of operator, and then by node.

use itertools::Itertools;

use crate::record::benchmark::NodeProfile;
use crate::report::blocks::{Report, Row, number, text};
use crate::report::html::plot::{Mark, PLOT_ROWS, Plot, Scale};
use crate::report::words::{capped, milliseconds, percent};

/// Of the kinds and of the nodes in a terminal. The page and the record have them all.
const SHOWN_KINDS: usize = 12;
const SHOWN_NODES: usize = 5;

pub fn describe(report: &mut Report, title: &str, nodes: &[NodeProfile]) {
    let time = |nodes: &[&NodeProfile]| nodes.iter().map(|node| node.usual_ms()).sum::<f64>();
    let slowest = nodes.iter().sorted_by(|a, b| b.usual_ms().total_cmp(&a.usual_ms()));
    let kinds = nodes.iter().into_group_map_by(|node| &node.operator).into_iter();
    let kinds = kinds.sorted_by(|a, b| time(&b.1).total_cmp(&time(&a.1)).then(a.0.cmp(b.0)));

    let most = report.most([SHOWN_KINDS, usize::MAX]);
    let heading = capped(&format!("Operators of {title}"), most, kinds.len());
    let kind = |(operator, nodes): (&String, Vec<&NodeProfile>)| {
        let mut row = figures(operator, nodes.iter().map(|node| node.share).sum(), time(&nodes));
        row.push(number("Nodes", nodes.len()));
        row
    };
    report.table("operators", &heading, kinds.clone().take(most).map(kind));
    let bars = kinds.take(PLOT_ROWS).enumerate().flat_map(|(index, (operator, nodes))| {
        let y = -(index as f64);
        [Mark::Caption(y, operator.clone()), Mark::row_bar(y, 0.0, time(&nodes))]
    });
    let plot = Plot::new(title, Scale::FromZero("median ms"), Scale::Rows).with("", bars);
    report.plots("Time by operator", [plot]);

    let most = report.most([SHOWN_NODES, usize::MAX]);
    let node = |node: &NodeProfile| {
        let mut row = figures(&node.operator, node.share, node.usual_ms());
        row.push(number("Min (ms)", milliseconds(node.min_ms)));
        row.push(number("Max (ms)", milliseconds(node.max_ms)));
        row.push(text("Node", &node.name));
        row
    };
    report.fold(&capped(&format!("Nodes of {title}, slowest first"), most, nodes.len()), |part| {
        part.table("nodes", "", slowest.take(most).map(node));
    });
}

fn figures(operator: &str, share: f64, time: f64) -> Row {
    vec![
        text("Operator", operator),
        number("Share", percent(share)).shaded(Some(share)),
        number("Median (ms)", milliseconds(time)),
    ]
}
