//! Runs as CSV, a row a case.

use std::io::Write;

use anyhow::Result;
use itertools::Itertools;

use super::words::plain;
use crate::files::CASES_HEADER;
use crate::paths::without_home;
use crate::record::benchmark::FORMULA_STARTS;
use crate::record::{Case, ClassList, Prediction, Record, Skipped};

/// A table that is being written. Each row ends in the caller's own columns.
pub struct CaseTable<'a>(csv::Writer<&'a mut dyn Write>);

impl<'a> CaseTable<'a> {
    pub fn new(out: &'a mut dyn Write, own_columns: &[&str]) -> Result<Self> {
        let mut csv = csv::Writer::from_writer(out);
        let columns = CASES_HEADER.split_terminator(',').chain(["time_ms", "note"]);
        csv.write_record(columns.chain(own_columns.iter().copied()))?;
        Ok(Self(csv))
    }

    /// Every case in id order, the skipped ones included.
    pub fn add_all(&mut self, record: &Record, own: &[&str]) -> Result<()> {
        let mut skipped = record.skipped.iter().peekable();
        for case in &record.cases {
            while let Some(earlier) = skipped.next_if(|skipped| skipped.id < case.id) {
                self.add_skipped(earlier, own)?;
            }
            self.add(case, &record.header.classes, own)?;
        }
        skipped.try_for_each(|case| self.add_skipped(case, own))
    }

    pub fn add(&mut self, case: &Case, classes: &ClassList, own: &[&str]) -> Result<()> {
        let name = |prediction: Option<Prediction>| match prediction {
            None => String::new(),
            Some(Prediction::Unknown) => "unknown".into(),
            Some(prediction) => {
                let name =
                    |&class: &usize| classes.name(class).map_or(class.to_string(), Into::into);
                as_text(&prediction.classes().iter().map(name).join("; "))
            }
        };
        let score = |class: Option<usize>| {
            class.and_then(|class| case.score_of(class)).map_or(String::new(), |it| it.to_string())
        };
        let result = match case.truth() {
            _ if case.fault.is_some() => "fault",
            None => "unlabelled",
            Some(_) if case.is_correct() => "right",
            Some(_) => "wrong",
        };
        let change = match (case.has_changed(), case.was_correct(), case.is_correct()) {
            (false, ..) => "",
            (true, true, false) => "broken",
            (true, false, true) => "fixed",
            (true, ..) => "changed",
        };
        let cells = [
            case.id.to_string(),
            as_text(&case.name),
            result.into(),
            name(case.truth()),
            name(case.predicted()),
            name(case.predicted_before()),
            score(case.validation_class()),
            score(case.label),
            format!("{:.6}", case.time_ms),
            change.into(),
        ];
        self.add_row(cells, own)
    }

    fn add_skipped(&mut self, case: &Skipped, own: &[&str]) -> Result<()> {
        let mut cells: [String; 10] = Default::default();
        let [id, name, result, .., note] = &mut cells;
        (*id, *name) = (case.id.to_string(), as_text(&case.name));
        (*result, *note) = ("skipped".into(), as_text(&without_home(&case.reason)));
        self.add_row(cells, own)
    }

    fn add_row(&mut self, cells: [String; 10], own: &[&str]) -> Result<()> {
        Ok(self.0.write_record(cells.into_iter().chain(own.iter().map(|cell| as_text(cell))))?)
    }

    pub fn finish(mut self) -> Result<()> {
        Ok(self.0.flush()?)
    }
}

/// A cell that no spreadsheet takes for a formula.
fn as_text(cell: &str) -> String {
    let guard = if cell.trim_start().starts_with(FORMULA_STARTS) { "'" } else { "" };
    format!("{guard}{}", plain(cell))
}
