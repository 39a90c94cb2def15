//! Numbers as spreadsheets write them, with a decimal point or a decimal comma.

use anyhow::{Context, Result, ensure};

use super::excerpt;

/// What the cells of one file reveal about its decimal mark.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum DecimalMark {
    Point,
    Comma,
}

impl DecimalMark {
    /// The mark that `cells` use beyond doubt, else `usual`.
    pub fn of<'a>(cells: impl Iterator<Item = &'a str> + Clone, usual: Self) -> Self {
        let has = |test: &dyn Fn(&str) -> bool| cells.clone().any(test);
        let proves = |mark| has(&|it| it.contains(mark) && is_number(it) && !is_grouped(it, mark));
        match (proves('.'), proves(',')) {
            (true, _) => Self::Point,
            (false, true) => Self::Comma,
            // Only spreadsheets that write decimal commas put points between thousands.
            (false, false) if has(&|cell| is_grouped(cell, '.')) => Self::Point,
            (false, false) => usual,
        }
    }

    pub fn parse(self, cell: &str) -> Result<f64> {
        let other = if self == Self::Point { ',' } else { '.' };
        ensure!(
            !is_grouped(cell, other),
            "in {} the '{other}' may mark decimals or thousands: save the file with decimal points \
             and no thousands separators",
            excerpt(cell)
        );
        parse(cell).or_else(|| parse_with_groups(cell)).with_context(|| match cell {
            "" => "the cell is empty, and a number is needed".to_owned(),
            _ => format!("{} is not a plain number such as 1234.5", excerpt(cell)),
        })
    }
}

fn parse(cell: &str) -> Option<f64> {
    cell.parse().or_else(|_| cell.replace(',', ".").replace('\u{2212}', "-").parse()).ok()
}

/// `1,234.5`, `1.234,5` or `1 234,5`, where two different marks leave no doubt.
fn parse_with_groups(cell: &str) -> Option<f64> {
    let (whole, _) = cell.rsplit_once(['.', ','])?;
    let mark = whole.chars().find(|mark| ",.' \u{a0}\u{202f}".contains(*mark))?;
    let in_threes = whole.split(mark).skip(1).all(|group| group.len() == 3);
    parse(&cell.replace(mark, "")).filter(|_| in_threes && !cell[whole.len()..].starts_with(mark))
}

/// Whether `cell` is a number, with either decimal mark.
pub fn is_number(cell: &str) -> bool {
    parse(cell).is_some()
}

/// The integer in `3`, `3.0`, `3,0` or NumPy's `3.000000000000000000e+00`.
pub fn whole_number(cell: &str) -> Option<i64> {
    cell.parse().ok().or_else(|| {
        let value = parse(cell).filter(|_| !is_grouped(cell, ','))?;
        (value.fract() == 0.0 && value.abs() < 1e15).then_some(value as i64)
    })
}

/// Whether `mark` could separate thousands, as in `1,234`.
fn is_grouped(cell: &str, mark: char) -> bool {
    cell.trim_start_matches(['-', '+']).split_once(mark).is_some_and(|(head, tail)| {
        (1..=3).contains(&head.len())
            && !head.starts_with('0')
            && tail.len() == 3
            && head.bytes().chain(tail.bytes()).all(|byte| byte.is_ascii_digit())
    })
}
