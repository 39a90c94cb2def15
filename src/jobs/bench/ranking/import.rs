//! Reads benchmark CSVs: the seven columns that tools share, and those that `bench` adds.

use anyhow::{Context, Result, bail, ensure};
use itertools::Itertools;
use unicode_normalization::UnicodeNormalization;

use super::identity::Provenance;
use super::timing::{Figures, Machine, Timing, data_type, mask};
use crate::record::benchmark::FORMULA_STARTS;
use crate::target::runtime::{Concealed, RuntimeName};
use crate::text::{Row, TextTable, excerpt, whole_number};

const REQUIRED: [&str; 6] =
    ["model", "runtime", "threads", "driver/delegate", "latency (ms)", "vmhwm (KB)"];
/// A column that only `bench` writes. Its model names are file names, and hold no configuration.
const OUR_COLUMN: &str = "one at a time (ms)";
/// Endings of a model's name that are configurations. A longer one comes before its own ending.
const VARIANTS: [(&str, &str); 4] = [
    ("_noxnn", "no XNNPACK"),
    ("_im2col_mmt4d", "im2col + mmt4d"),
    ("_mmt4d", "mmt4d"),
    ("_padfuse", "padfuse"),
];
const BYTE_ORDER_MARK: char = '\u{feff}';
/// What tools write in a cell that has no value.
const BLANKS: [&str; 7] = ["", "-", "n/a", "#n/a", "na", "nan", "none"];

/// The timings in the text of a CSV file: at least one.
pub fn import(text: &str) -> Result<Vec<Timing>> {
    // An accent has two spellings, and both must name one model. Joined files keep their marks.
    let text: String = text.nfc().filter(|&letter| letter != BYTE_ORDER_MARK).collect();
    let table = TextTable::new(&text);
    let mut rows = table.rows();
    let first = rows.next().context("it holds no table")??;
    let missing = missing_in(&first);
    ensure!(
        missing.is_empty(),
        "the header in line {} lacks '{}': a benchmark CSV needs a header with the columns {}, \
         and may have taskset",
        first.line,
        missing.iter().join("', '"),
        REQUIRED.join(", ")
    );
    let (mut timings, mut header) = (Vec::new(), first);
    for row in rows {
        let row = row?;
        // Files that were joined end to end each bring a header.
        if missing_in(&row).is_empty() {
            header = row;
        } else {
            let cells = CsvRow { table: &table, header: &header, row: &row };
            timings.push(cells.timing().with_context(|| format!("line {}", row.line))?);
        }
    }
    ensure!(!timings.is_empty(), "it has a header, but no measurement");
    Ok(timings)
}

/// Tools differ in the letter case, spaces and brackets of a column's name.
fn position(header: &Row, column: &str) -> Option<usize> {
    fn letters(name: &str) -> impl Iterator<Item = char> {
        name.chars().filter(|letter| letter.is_alphanumeric()).flat_map(char::to_lowercase)
    }
    header.cells.iter().position(|name| letters(name).eq(letters(column)))
}

fn missing_in(header: &Row) -> Vec<&'static str> {
    REQUIRED.into_iter().filter(|name| position(header, name).is_none()).collect()
}

struct CsvRow<'a> {
    table: &'a TextTable<'a>,
    header: &'a Row,
    row: &'a Row,
}

impl CsvRow<'_> {
    fn timing(&self) -> Result<Timing> {
        let name = self.name("model")?;
        let is_ours = position(self.header, OUR_COLUMN).is_some();
        let (model, variant) = if is_ours { (name.into(), None) } else { split_variant(name) };
        let ours = |column| self.value(column).filter(|_| is_ours).map(String::from);
        Ok(Timing {
            machine: Machine {
                name: self.value("host").unwrap_or_default().into(),
                cpu: ours("cpu").unwrap_or_default(),
                emulated: self.text("emulated").eq_ignore_ascii_case("true"),
            },
            model,
            provenance: Provenance {
                sha256: ours("sha256"),
                path: ours("path").map(Into::into),
                tag: ours("tag"),
                started: ours("date"),
            },
            variant,
            data_type: self.value("data type").map(data_type),
            runtime: self.name("runtime")?.into(),
            version: self.value("runtime version").map(Into::into),
            driver: RuntimeName::stored(self.name("driver/delegate")?).into(),
            options: ours("runtime options").map(|options| Concealed::listed(&options, " ")),
            taskset: self.value("taskset").and_then(mask),
            threads: match self.value("threads") {
                // How TFLite's tools say that the runtime chooses.
                Some("-1") => None,
                _ => self.count("threads")?,
            },
            batch: self.count("batch")?.unwrap_or(1).max(1),
            result: self.result(is_ours)?,
        })
    }

    fn result(&self, is_ours: bool) -> Result<Result<Figures, String>> {
        let (latency, memory) = (self.figure("latency (ms)")?, self.figure("vmhwm (KB)")?);
        let status = self.value("status").filter(|status| is_ours && *status != "ok");
        Ok(match (status, latency) {
            (Some(status), _) => Err(status.into()),
            (_, None) => Err("failed: no latency".into()),
            (_, Some(0.0)) => Err("failed: latency of 0".into()),
            // Beside the status `ok`, it means that the system does not tell.
            _ if memory == Some(0.0) && !is_ours => Err("failed: memory of 0".into()),
            (_, Some(latency_ms)) => Ok(Figures {
                latency_ms,
                memory_kb: memory.filter(|&kb| kb > 0.0),
                model_memory_kb: self.figure("model memory (KB)")?,
            }),
        })
    }

    /// The cell without the `'` that keeps a spreadsheet from running it.
    fn text(&self, column: &str) -> &str {
        let cell = position(self.header, column).and_then(|index| self.row.cells.get(index));
        let cell = cell.map_or("", String::as_str);
        cell.strip_prefix('\'').filter(|rest| rest.starts_with(FORMULA_STARTS)).unwrap_or(cell)
    }

    fn value(&self, column: &str) -> Option<&str> {
        let text = self.text(column);
        (!BLANKS.iter().any(|blank| blank.eq_ignore_ascii_case(text))).then_some(text)
    }

    fn name(&self, column: &str) -> Result<&str> {
        match self.text(column) {
            "" => bail!("the cell under '{column}' is empty: fill it in, or remove the row"),
            name => Ok(name),
        }
    }

    fn count(&self, column: &str) -> Result<Option<usize>> {
        let parse = |cell: &str| {
            let count = whole_number(cell).and_then(|count| usize::try_from(count).ok());
            count.with_context(|| {
                format!("{} under '{column}' is no count, such as 4", excerpt(cell))
            })
        };
        self.value(column).map(parse).transpose()
    }

    fn figure(&self, column: &str) -> Result<Option<f64>> {
        let Some(cell) = self.value(column) else { return Ok(None) };
        let figure = self.table.number(cell).with_context(|| format!("under '{column}'"))?;
        ensure!(
            figure.is_finite() && figure >= 0.0,
            "{} under '{column}' cannot have been measured: write 0 for a failed measurement",
            excerpt(cell)
        );
        Ok(Some(figure))
    }
}

/// `_fp16` belongs to the model's name, also where it follows the configuration.
fn split_variant(name: &str) -> (String, Option<&'static str>) {
    let (stem, precision) = name.strip_suffix("_fp16").map_or((name, ""), |stem| (stem, "_fp16"));
    let split = |&(ending, variant): &(&str, &'static str)| {
        let model = stem.strip_suffix(ending).filter(|model| !model.is_empty())?;
        Some((format!("{model}{precision}"), Some(variant)))
    };
    VARIANTS.iter().find_map(split).unwrap_or((name.into(), None))
}
