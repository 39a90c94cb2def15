//! Refuses tables that pack several values into a cell, and says so.

use anyhow::{Result, ensure};
use itertools::Itertools;

use super::Request;
use super::label::BY_PYTHON;
use crate::text::{Row, excerpt, is_number};

/// Fewer numbers in a cell may be a date, or one number with its thousands set apart.
const FEWEST_PACKED: usize = 4;

/// Looks at one `row` of data.
pub fn ensure_none(row: &Row, request: &Request) -> Result<()> {
    if request.model.takes_text() {
        return Ok(());
    }
    let is_packed_pixel =
        |word: &str| word.strip_prefix("0x").is_some_and(|it| u32::from_str_radix(it, 16).is_ok());
    let packed_in = |cell: &String| words(cell).filter(|word| is_packed_pixel(word)).count();
    ensure!(
        row.cells.iter().map(packed_in).sum::<usize>() * 2 <= row.cells.len().max(2),
        "its values are hexadecimal, as Edge Impulse packs a pixel into 0xRRGGBB: unpack them into \
         an array of images, and save that as .npy or {BY_PYTHON}"
    );
    // With columns enough, a list of numbers may be a case's labels.
    if request.features().is_some_and(|features| features > row.cells.len()) {
        for (column, cell) in (1..).zip(&row.cells) {
            let count = words(cell).count();
            ensure!(
                count < FEWEST_PACKED || !words(cell).all(is_number),
                "column {column} holds {count} numbers in one cell, {}, and a cell may hold only \
                 one: split them into an array, and save that as .npy or {BY_PYTHON}",
                excerpt(&words(cell).take(FEWEST_PACKED).chain(["..."]).join(" "))
            );
        }
    }
    Ok(())
}

fn words(cell: &str) -> impl Iterator<Item = &str> {
    cell.split(|it: char| it.is_whitespace() || ",;|[]()".contains(it))
        .filter(|word| !word.is_empty())
}
