//! Shows a report's blocks in a terminal.

use std::io::{Result, Write};

use itertools::Itertools;
use tabwriter::TabWriter;

use super::blocks::{Block, Cell, Report, Row};
use super::words::plain;
use crate::record::Check;

/// The percentage that each character of a bar stands for.
const BAR_STEP: u8 = 5;

/// Writes what `describe` adds to a report, and then the verdicts.
pub fn show(out: impl Write, checks: &[Check], describe: impl FnOnce(&mut Report)) -> Result<()> {
    let mut report = Report::default();
    describe(&mut report);
    // The end is what stays on the screen.
    report.blocks.sort_by_key(|block| matches!(block, Block::Note(_)));
    let mut out = TabWriter::new(out);
    let mut before = None;
    for block in &report.blocks {
        match (before.replace(block), block) {
            (None | Some(Block::Heading(_)), _)
            | (Some(Block::Text(_)), Block::Text(_))
            | (Some(Block::Facts(_) | Block::Tiles(_)), Block::Facts(_) | Block::Tiles(_)) => {}
            _ => writeln!(out)?,
        }
        lines(block).iter().try_for_each(|line| writeln!(out, "{line}"))?;
    }
    if !checks.is_empty() {
        writeln!(out)?;
    }
    for check in checks {
        let verdict = if check.passed { "PASS" } else { "FAIL" };
        let doubt = if check.undecided { " (undecided)" } else { "" };
        writeln!(out, "{verdict} {}{doubt}: {}", check.name, plain(&check.message))?;
    }
    out.flush()
}

fn lines(block: &Block) -> Vec<String> {
    let fact = |(name, value): &(String, String)| format!("{name}\t{}", plain(value));
    let tile = |[name, value, detail]: &[String; 3]| match detail.is_empty() {
        true => format!("{name}\t{value}"),
        false => format!("{name}\t{value} ({})", plain(detail)),
    };
    match block {
        Block::Heading(text) | Block::Lead(text) | Block::Text(text) | Block::Note(text) => {
            vec![plain(text)]
        }
        Block::List(lines) => lines.iter().map(|line| format!("  {}", plain(line))).collect(),
        Block::Facts(facts) => facts.iter().map(fact).collect(),
        Block::Tiles(tiles) => tiles.iter().map(tile).collect(),
        Block::Table(_, rows) => table(rows),
        Block::Plots(_) | Block::Gallery(_) | Block::Filter(_) | Block::Folded(..) => Vec::new(),
    }
}

/// Tabs align the columns, but only padding can push numbers to the right.
fn table(rows: &[Row]) -> Vec<String> {
    let width = |cell: &Cell| cell.text.chars().count().max(cell.column.len());
    let widest = |column: usize| rows.iter().map(|row| width(&row[column])).max().unwrap_or(0);
    let widths = (0..rows[0].len()).map(widest).collect_vec();
    let line = |row: &Row, is_header: bool| {
        let mut cells = row.iter().zip(&widths).map(|(cell, &width)| {
            let text = plain(if is_header { &cell.column } else { &cell.text });
            let text = if cell.is_number { format!("{text:>width$}") } else { text };
            match cell.level.filter(|_| cell.tone.is_none()) {
                Some(_) if is_header => text + "\t",
                Some(level) => format!("{text}\t{}", "#".repeat(level.div_ceil(BAR_STEP).into())),
                None => text,
            }
        });
        let is_marked = !is_header && row.iter().any(|cell| cell.is_marked);
        format!("{} {}", if is_marked { '>' } else { ' ' }, cells.join("\t"))
    };
    [line(&rows[0], true)].into_iter().chain(rows.iter().map(|row| line(row, false))).collect()
}
