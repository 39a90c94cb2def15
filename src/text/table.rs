//! Delimited tables as spreadsheets and scripts save them.

use anyhow::{Result, anyhow, ensure};
use itertools::Itertools;

use super::number::{DecimalMark, is_number};
use super::{line_end, unquote};
use crate::limits;

/// Rows from which the delimiter, the width and the decimal mark are told.
const SAMPLE_ROWS: usize = 200;

/// A row that is not empty.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Row {
    /// Where the row starts, counted from 1.
    pub line: usize,
    /// Without quotes and outer spaces.
    pub cells: Vec<String>,
}

impl Row {
    /// The column that this header row calls `name`, in just that letter case if there is one.
    pub fn position(&self, name: &str) -> Option<usize> {
        self.positions(name).min_by_key(|&at| !self.cells[at].ends_with(name))
    }

    /// The columns that this header row calls `name`, in any letter case.
    pub fn positions(&self, name: &str) -> impl Iterator<Item = usize> {
        // NumPy writes its header as a comment.
        let names = self.cells.iter().map(|cell| cell.trim_start_matches(['#', ' ']));
        names.positions(move |cell| cell.eq_ignore_ascii_case(name))
    }

    /// The cells up to the last one that is not empty.
    fn used(&self) -> usize {
        self.cells.iter().rposition(|cell| !cell.is_empty()).map_or(0, |last| last + 1)
    }

    fn is_title(&self, width: usize) -> bool {
        let filled = self.cells.iter().filter(|cell| !cell.is_empty()).count();
        let numbers = self.cells.iter().filter(|cell| is_number(cell)).count();
        let padded = self.used() * 2 <= width;
        (padded || !self.fits(width)) && numbers * 2 <= filled && !is_number(&self.cells[0])
    }

    fn fits(&self, width: usize) -> bool {
        (self.used()..=self.cells.len()).contains(&width)
    }
}

/// A table with commas, semicolons, tabs or spaces between its cells. Rows are parsed on demand.
#[derive(Debug)]
pub struct TextTable<'a> {
    text: &'a str,
    delimiter: u8,
    decimal_mark: DecimalMark,
    width: usize,
    titles: Vec<Row>,
    /// A line has more cells than may be held in memory, so none is parsed.
    too_wide: bool,
}

impl<'a> TextTable<'a> {
    pub fn new(text: &'a str) -> Self {
        let delimiter = delimiter(text);
        let mut lines = text.split(line_end(text));
        let too_wide =
            lines.any(|line| line.matches(char::from(delimiter)).count() >= limits::COLUMNS);
        let text = if too_wide { "" } else { text };
        let mut cells = 0;
        let has_room = |row: &Row| {
            cells += row.cells.len();
            cells <= 2 * limits::COLUMNS
        };
        let mut sample: Vec<Row> =
            split(text, delimiter).take(SAMPLE_ROWS).take_while(has_room).collect();
        let lengths = sample.iter().filter(|row| row.used() > 1).map(|row| row.cells.len());
        let width = most_common(lengths).map_or(1, |(_, length)| {
            let usual = sample.iter().filter(|row| row.cells.len() == length);
            usual.map(Row::used).max().unwrap_or(length)
        });
        let body = sample.split_off(sample.iter().take_while(|row| row.is_title(width)).count());
        let cells = body.iter().flat_map(|row| &row.cells).map(String::as_str);
        let usual = if delimiter == b';' { DecimalMark::Comma } else { DecimalMark::Point };
        let decimal_mark = DecimalMark::of(cells, usual);
        Self { text, delimiter, decimal_mark, width, titles: sample, too_wide }
    }

    /// The rows of text above the table, which do not have its columns.
    pub fn titles(&self) -> &[Row] {
        &self.titles
    }

    /// The rows below the titles, the header included. All have the same number of cells.
    pub fn rows(&self) -> impl Iterator<Item = Result<Row>> {
        let refusal = self
            .too_wide
            .then(|| Err(anyhow!("a row has more than the limit of {} cells", limits::COLUMNS)));
        let rows = split(self.text, self.delimiter).skip(self.titles.len()).map(|mut row| {
            ensure!(
                row.fits(self.width),
                "line {} has {} cells, and the other rows have {}: complete the row, and put quotes \
                 around a cell that holds {:?}",
                row.line,
                row.used(),
                self.width,
                char::from(self.delimiter)
            );
            row.cells.truncate(self.width);
            Ok(row)
        });
        refusal.into_iter().chain(rows)
    }

    /// The number in a cell of this table. One that could be read in two ways is an error.
    pub fn number(&self, cell: &str) -> Result<f64> {
        self.decimal_mark.parse(cell)
    }
}

fn split(text: &str, delimiter: u8) -> impl Iterator<Item = Row> {
    let mut reader = csv::ReaderBuilder::new();
    reader.delimiter(delimiter).has_headers(false).flexible(true);
    let (bytes, line_end) = (text.as_bytes(), line_end(text) as u8);
    let (mut line, mut counted) = (1, 0);
    // With valid UTF-8 in memory and rows of any length, the reader has no way to fail.
    let records = reader.from_reader(bytes).into_records().map_while(Result::ok);
    let rows = records.map(move |record| {
        // The reader's own position lies before any empty lines.
        let mut start = record.position().map_or(counted, |position| position.byte() as usize);
        start += bytes[start..].iter().take_while(|byte| b"\r\n".contains(byte)).count();
        line += bytes[counted..start].iter().filter(|&&byte| byte == line_end).count();
        counted = start;
        let cells = record.iter().filter(|cell| delimiter != b' ' || !["", "#"].contains(cell));
        // The reader leaves the quotes on a cell that starts with a space.
        let clean =
            |cell: &str| if cell.starts_with(' ') { unquote(cell) } else { cell.trim().into() };
        Row { line, cells: cells.map(clean).collect() }
    });
    rows.filter(|row| row.used() > 0)
}

/// The delimiter that gives the most lines the same number of cells.
fn delimiter(text: &str) -> u8 {
    let lines = text.split(line_end(text)).filter(|line| !line.trim().is_empty());
    let outside_quotes: Vec<String> =
        lines.take(SAMPLE_ROWS).map(|line| line.split('"').step_by(2).join("_")).collect();
    let agreement = |&delimiter: &u8| {
        let counts = outside_quotes.iter().map(|line| count_delimiters(line, delimiter));
        most_common(counts.filter(|&count| count > 0)).map(|(lines, _)| lines)
    };
    // The last one wins a tie.
    let best = b" ,;\t".iter().copied().max_by_key(agreement);
    best.filter(|delimiter| agreement(delimiter).is_some()).unwrap_or(b',')
}

fn count_delimiters(line: &str, delimiter: u8) -> usize {
    let count = line.trim_matches([' ', '\r']).matches(char::from(delimiter)).count();
    let only_decimal_commas = || {
        line.trim().contains([';', '\t'])
            && line.split([';', '\t']).all(|cell| !cell.contains(',') || is_number(cell.trim()))
    };
    match delimiter {
        b',' if only_decimal_commas() => 0,
        b' ' if line.contains([',', '\t']) || !line.split_whitespace().all(is_number) => 0,
        b' ' => line.split_whitespace().count().saturating_sub(1),
        // Tabs at the end of a line are padding.
        b'\t' if !line.trim().contains('\t') => 0,
        _ => count,
    }
}

/// How often the most common value occurs, and that value. The larger one wins a tie.
fn most_common(values: impl Iterator<Item = usize>) -> Option<(usize, usize)> {
    values.counts().into_iter().map(|(value, count)| (count, value)).max()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn numbers(text: &str) -> Result<Vec<Vec<f64>>> {
        let table = TextTable::new(text);
        let rows = table.rows().skip(1);
        rows.map(|row| row?.cells.iter().map(|cell| table.number(cell)).collect()).collect()
    }

    #[test]
    fn every_dialect_gives_the_same_numbers() {
        for text in [
            "a,b,c\n1.5,-2,3.125\n4,0.25,6\n",
            "a;b;c\r\n1,5;-2;3,125\r\n4;0,25;6",
            "a\tb\tc\r1,5\t\u{2212}2\t3,125\r4\t0,25\t6\r",
            "a b c\n1.5  -2 3.125\n 4 0.25 6 \n",
            "sep=;\n\"a\";\"b\";\"c\"\n\"1.5\";\"-2\";\"3.125\"\n4;.25;6\n",
            "Results; final,,\nMade,today\n\n,,\na,b,c\n 1.5 , \"-2\",3.125\n\n,,\n4,0.25,6\n",
            "a,b,c,\n\"1,5\",-2,\"3,125\",\n4,\"0,25\",6,\n",
        ] {
            assert_eq!(numbers(text).unwrap(), [[1.5, -2.0, 3.125], [4.0, 0.25, 6.0]], "{text}");
        }
    }

    #[test]
    fn a_mark_that_may_separate_thousands_is_an_error() {
        for text in ["a,b\n\"1,234\",2\n", "a;b\n1.234;2,5\n", "a;b\n1,234;2.5\n"] {
            assert!(numbers(text).unwrap_err().to_string().contains("thousands"), "{text}");
        }
    }

    #[test]
    fn thousands_are_read_beside_a_decimal_mark() {
        assert_eq!(
            numbers("a;b;c\n1,234.5;-1.234,5;1 234,5\n").unwrap(),
            [[1234.5, -1234.5, 1234.5]]
        );
        assert!(numbers("a;b\n1.2,5;1\n").is_err() && numbers("a;b\n1.234.567;1\n").is_err());
    }

    #[test]
    fn a_short_row_is_named_by_its_line() {
        let error = numbers("a,b,c\r\n\r\n1,2,3\r\n\r\n1,2\r\n1,2,3\r\n").unwrap_err();
        assert!(error.to_string().starts_with("line 5 has 2 cells"), "{error}");
        assert!(TextTable::new("1,2\n1,2,3\n1,2,3\n").rows().next().unwrap().is_err());
    }

    #[test]
    fn written_tables_read_back() {
        let mut random = fastrand::Rng::with_seed(1);
        for _ in 0..200 {
            let width = random.usize(2..6);
            let mut cell = || {
                let inner = (0..3)
                    .map(|_| random.choice(['a', ' ', ',', ';', '\t', '"', 'é', '1']).unwrap());
                format!("x{}y", inner.collect::<String>())
            };
            let rows: Vec<Vec<_>> = (0..4).map(|_| (0..width).map(|_| cell()).collect()).collect();
            let mut writer = csv::WriterBuilder::new()
                .delimiter(random.choice(*b",;\t").unwrap())
                .quote_style(csv::QuoteStyle::Always)
                .from_writer(Vec::new());
            rows.iter().for_each(|row| writer.write_record(row).unwrap());
            let text = String::from_utf8(writer.into_inner().unwrap()).unwrap();
            let read: Vec<_> = TextTable::new(&text).rows().map(|row| row.unwrap().cells).collect();
            assert_eq!(read, rows, "{text}");
        }
    }
}
