//! How reports name a model's layers, and rank them.

use itertools::Itertools;

use super::blocks::{Report, number, optional, text};
use super::words::{capped, shortened};
use crate::model::edit::source_name;
use crate::record::comparison::{LayerPart, Sensitivity};

const NAME_WIDTH: usize = 56;
/// The parts that a ranking lists, in the terminal and on the page.
const RANKED: [usize; 2] = [8, 40];

pub fn ranking(report: &mut Report, ranking: &[Sensitivity]) {
    let most = report.most(RANKED);
    let rows = ranking.iter().take(most).filter(|it| it.sqnr_db.is_some()).map(|effect| {
        let LayerPart { index, operator, name, weights } = &effect.part;
        vec![
            number("SQNR of the logits", decibels(effect.sqnr_db)),
            text("Part", if *weights { "weights" } else { "result" }),
            optional("Index", *index),
            text("Operator", operator),
            text("Tensor", short_name(name)),
        ]
    });
    let title = capped("What each part alone does, the worst first", most, ranking.len());
    report.table("gains", &title, rows);
}

pub fn decibels(level: Option<f64>) -> String {
    level.map_or("exact".into(), |level| format!("{level:.1} dB"))
}

/// `'relu' (Conv, operator 12)`.
pub fn described(LayerPart { index, operator, name, weights }: &LayerPart) -> String {
    let index = index.map(|index| format!(", operator {index}")).unwrap_or_default();
    let part = if *weights { "the weights of " } else { "" };
    format!("{part}'{}' ({operator}{index})", short_name(name))
}

/// Converters join the names of fused operators with semicolons, and name a module by its whole
/// path of classes. The ends of that path tell most.
pub fn short_name(name: &str) -> String {
    let name = source_name(name);
    let own = name.split(';').find(|part| !part.is_empty()).unwrap_or(name);
    if own.chars().count() <= NAME_WIDTH {
        return own.into();
    }
    let modules = own.split('/').filter_map(|module| module.rsplit('.').next()).collect_vec();
    let ends = (1..=modules.len().min(3)).map(|count| modules[modules.len() - count..].join("/"));
    let mut fitting = ends.filter(|end| end.chars().count() <= NAME_WIDTH);
    fitting.next_back().unwrap_or_else(|| shortened(own, NAME_WIDTH))
}
