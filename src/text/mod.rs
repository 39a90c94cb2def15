//! Reads the text files that users save.

mod number;
mod numbered;
mod table;

use std::borrow::Cow;
use std::fs::File;
use std::io::Read;
use std::path::Path;

use anyhow::{Context, Result, ensure};
pub use boardcheck_engine::text::{excerpt, in_index_order, listed_names, literal};

pub use self::number::{is_number, whole_number};
pub use self::numbered::{number_for, text_for};
pub use self::table::{Row, TextTable};
use crate::limits;

/// How the JSON that boardcheck stores starts.
const OWN_START: &[u8] = br#"{"kind":""#;

/// The file's text: UTF-8, or UTF-16 behind a byte order mark.
pub fn read(path: &Path) -> Result<String> {
    let cannot_read = || format!("cannot read {}", path.display());
    let file = File::open(path).with_context(cannot_read)?;
    let size = file.metadata().with_context(cannot_read)?.len();
    let mut bytes = Vec::new();
    (&file).take(OWN_START.len() as u64).read_to_end(&mut bytes).with_context(cannot_read)?;
    // A run held its record in memory, so however long that is, it can be read back.
    let limit = if bytes == OWN_START { size.max(limits::TEXT_BYTES) } else { limits::TEXT_BYTES };
    if size <= limit {
        bytes.try_reserve_exact(size.try_into()?).with_context(cannot_read)?;
        // A pipe has no size.
        file.take(limit).read_to_end(&mut bytes).with_context(cannot_read)?;
    }
    ensure!(
        size.max(bytes.len() as u64) <= limit,
        "{} is larger than the limit of {} MiB for a text file",
        path.display(),
        limits::TEXT_BYTES >> 20
    );
    let (text, _, malformed) = encoding_rs::UTF_8.decode(&bytes);
    ensure!(
        !malformed && !text.contains('\0'),
        "{} is not UTF-8 or UTF-16 text: save it as UTF-8",
        path.display()
    );
    // Text that needs no change is not copied, since it may be large.
    Ok(match text {
        Cow::Borrowed(whole) if whole.len() == bytes.len() => String::from_utf8(bytes)?,
        text => text.into_owned(),
    })
}

/// The lines that hold more than spaces and delimiters, trimmed, with their numbers from 1.
pub fn lines(text: &str) -> impl Iterator<Item = (usize, &str)> {
    let padding = |letter: char| letter.is_whitespace() || matches!(letter, ',' | ';');
    (1..)
        .zip(text.split(line_end(text)))
        .map(move |(number, line)| (number, line.trim_end_matches(padding).trim_start()))
        .filter(|(_, line)| !line.is_empty())
}

fn line_end(text: &str) -> char {
    if text.contains('\n') { '\n' } else { '\r' }
}

/// A field without the spaces and the CSV quotes around it.
pub fn unquote(field: &str) -> String {
    let field = field.trim();
    match field.strip_prefix('"').and_then(|rest| rest.strip_suffix('"')) {
        Some(inner) => inner.trim().replace("\"\"", "\""),
        None => field.to_owned(),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn read_bytes(bytes: &[u8]) -> Result<String> {
        let file = tempfile::NamedTempFile::new().unwrap();
        std::fs::write(&file, bytes).unwrap();
        read(file.path())
    }

    #[test]
    fn byte_order_marks_choose_the_encoding() {
        for bytes in
            [&b"\xc3\xa9"[..], b"\xef\xbb\xbf\xc3\xa9", b"\xff\xfe\xe9\0", b"\xfe\xff\0\xe9"]
        {
            assert_eq!(read_bytes(bytes).unwrap(), "é");
        }
    }

    #[test]
    fn only_stored_json_may_pass_the_limit() {
        let file = tempfile::NamedTempFile::new().unwrap();
        // The rest is zeros, which are found only by reading them.
        for (start, error) in [(r#"{"kind":"run","#, "not UTF-8"), (r#"{"cats":"#, "the limit")] {
            std::fs::write(&file, start).unwrap();
            file.as_file().set_len(limits::TEXT_BYTES + 1).unwrap();
            assert!(read(file.path()).unwrap_err().to_string().contains(error));
        }
    }

    #[test]
    fn other_encodings_are_refused() {
        for bytes in [&b"caf\xe9"[..], b"c\0a\0t\0"] {
            assert!(read_bytes(bytes).unwrap_err().to_string().contains("save it as UTF-8"));
        }
    }

    #[test]
    fn lines_keep_their_numbers_with_every_line_end() {
        for end in ["\n", "\r\n", "\r"] {
            let text = [" a ", "", ";;", "b,,", ""].join(end);
            assert_eq!(lines(&text).collect::<Vec<_>>(), [(1, "a"), (4, "b")]);
        }
    }
}
