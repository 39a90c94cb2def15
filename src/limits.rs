//! Bounds on what a file may ask for, so that a damaged one is refused before memory runs out.
//! `docs/limits.md` states them for users.

pub use boardcheck_engine::limits::*;
pub use boardcheck_pixels::limits::*;

/// Bytes that a compressed file may unpack to.
pub const DECOMPRESSED_BYTES: u64 = 1 << 30;
/// Bytes that records may unpack to in a temporary file.
pub const SPOOLED_BYTES: u64 = 16 << 30;
/// Bytes of a Parquet file's footer.
pub const FOOTER_BYTES: u32 = 64 << 20;
/// Bytes of a text file that is read whole.
pub const TEXT_BYTES: u64 = 512 << 20;
/// Cases in one data set.
pub const CASES: usize = 1 << 23;
/// Cells in one row of a CSV file.
pub const COLUMNS: usize = 1 << 20;

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_manual_gives_each_limit_as_messages_do() {
        let mib = |bytes: u64| format!("{} MiB", bytes >> 20);
        for (what, limit) in [
            ("Cases", CASES.to_string()),
            ("Classes", CLASSES.to_string()),
            ("Cells", COLUMNS.to_string()),
            ("Pixels", IMAGE_PIXELS.to_string()),
            ("One case's file", mib(IMAGE_FILE_BYTES)),
            ("A text file", mib(TEXT_BYTES)),
            ("Class names", mib(CLASS_NAMES_BYTES as u64)),
            ("An unpacked", mib(DECOMPRESSED_BYTES)),
            ("A Parquet footer", mib(FOOTER_BYTES.into())),
            ("Compressed TFRecords", mib(SPOOLED_BYTES)),
            ("An array in Fortran", mib(DECOMPRESSED_BYTES / 2)),
            ("A tensor", mib(TENSOR_BYTES as u64)),
            ("Axes", TENSOR_RANK.to_string()),
            ("A model file", mib(MODEL_BYTES)),
            ("Operators", OPERATORS.to_string()),
            ("Levels of folders", NESTING.to_string()),
        ] {
            let mut rows = include_str!("../docs/limits.md").lines();
            let row = rows.find(|row| row.starts_with(&format!("| {what}"))).expect(what);
            assert!(row.ends_with(&format!("| {limit} |")), "{row}");
        }
    }
}
