//! A detector's curves, and the thresholds to choose from.

use anyhow::Result;
use itertools::Itertools;

use super::axis::Scale;
use super::blocks::{Block, Table, capped};
use super::plot::{self, Mark, Point, Series};
use crate::record::{OperatingPoint, Record, Summary};
use crate::report::figures;

/// As many as a plot has colours.
const PLOTTED: usize = 8;
const LISTED: usize = 64;

pub fn blocks(record: &Record, summary: &Summary) -> Result<Vec<Block>> {
    let (all, scale) = (figures::detections(record, summary), record.scale());
    if all.is_empty() {
        return Ok(Vec::new());
    }
    let series = |start: &[Point], place: fn(&OperatingPoint) -> Option<Point>| {
        let series = all.iter().take(PLOTTED).map(|detection| {
            let line = start.iter().copied().chain(detection.curve.iter().filter_map(place));
            let in_use = record.operating_point(&scale, detection.class);
            let dot = in_use.as_ref().and_then(place).map(Mark::Dot);
            Series {
                name: record.header.classes.describe(detection.class),
                marks: [Mark::Line(line.collect())].into_iter().chain(dot).collect(),
            }
        });
        series.collect_vec()
    };
    let [recall, false_alarms, precision] =
        ["recall (%)", "false-alarm rate (%)", "precision (%)"].map(Scale::FromZero);
    let roc = series(&[(0.0, 0.0)], |at| Some((at.false_alarm_rate * 100.0, at.recall * 100.0)));
    let tradeoff = series(&[], |at| Some((at.recall * 100.0, at.precision? * 100.0)));
    let curves = vec![
        plot::draw("ROC curve".into(), false_alarms, recall, &roc)?,
        plot::draw("Precision against recall".into(), recall, precision, &tradeoff)?,
    ];
    let order = if record.is_multi_label() { ", the weakest label first" } else { "" };
    let rows = figures::thresholds(record, &all[..all.len().min(LISTED)]);
    Ok(vec![
        Block::Heading(capped(&format!("Curves{order}"), PLOTTED, all.len())),
        Block::Text("The dot is the threshold in use.".into()),
        Block::Figures(curves),
        Block::Heading(capped(&format!("Thresholds{order}"), LISTED, all.len())),
        Table::of_text("thresholds", rows, 2),
    ])
}
