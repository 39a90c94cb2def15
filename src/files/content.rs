//! The kinds of output, and how to know an earlier one of each kind from any other file.

use std::fmt;
use std::fs::File;
use std::io::{self, BufReader, Read};
use std::path::Path;

use serde::Deserialize;

use crate::text;

/// How much of a file tells its kind.
const START_BYTES: u64 = 4096;
/// How every CSV of cases starts.
pub const CASES_HEADER: &str = "id,name,result,label,prediction,before,score,label_score,";
/// What may follow it. Any other column is the user's.
const LAST_CASE_COLUMNS: [&str; 7] =
    ["time_ms", "note", "test", "backend", "board", "file", "file_hash"];

/// What an output holds.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Content {
    /// JSON with this `kind`.
    Json(&'static str),
    /// CSV whose header starts so.
    Csv(&'static str),
    /// Such a CSV that lists the files in its folder.
    Index(&'static str),
    Page,
    JUnit,
    /// A suite's summary.
    Markdown,
    /// A validation file.
    Predictions,
    /// `ID MILLISECONDS` lines.
    Times,
    /// A .npy file of these things.
    Array(&'static str),
    /// The names of raw input tensors.
    InputList,
    /// A Graphviz file.
    Graph,
    /// A TFLite or ONNX file.
    Model,
}

impl Content {
    pub const INPUTS: Self = Self::Array("inputs");
    pub const SCORES: Self = Self::Array("scores");

    /// Whether a user's own file may look just the same, so that only a receipt tells them apart.
    pub(super) fn is_bare(self) -> bool {
        use Content::{Array, Graph, InputList, Model, Predictions, Times};
        matches!(self, Predictions | Times | Array(_) | InputList | Graph | Model)
    }

    /// Whether the file at `path` is missing, empty or of this kind.
    pub fn may_replace(self, path: &Path) -> io::Result<bool> {
        let mut bytes = Vec::new();
        match File::open(path) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => return Ok(true),
            file => file?.take(START_BYTES).read_to_end(&mut bytes)?,
        };
        let (start, ..) = encoding_rs::UTF_8.decode(&bytes);
        let start = start.trim_start();
        if start.is_empty() {
            return Ok((bytes.len() as u64) < START_BYTES);
        }
        let first_line = start.lines().next().unwrap_or_default();
        let all_lines =
            |is_own: fn(&str) -> bool| text::read(path).is_ok_and(|text| text.lines().all(is_own));
        Ok(match self {
            // The first test spares reading a large record, and knows one that was cut short.
            Self::Json(kind) => {
                start.starts_with(&format!("{{\"kind\":\"{kind}\","))
                    || start.starts_with('{') && json_kind(path).is_some_and(|found| found == kind)
            }
            Self::Csv(CASES_HEADER) | Self::Index(CASES_HEADER) => first_line
                .strip_prefix(CASES_HEADER)
                .is_some_and(|rest| rest.split(',').all(|name| LAST_CASE_COLUMNS.contains(&name))),
            Self::Csv(header) | Self::Index(header) => start.starts_with(header),
            Self::Page => {
                start.starts_with("<!DOCTYPE html>")
                    && start.contains("content=\"default-src 'none';")
            }
            Self::JUnit => {
                // Other test runners write JUnit too, but name no runtime and board.
                let after = |key| Some(start.split_once(key)?.1.split_once('"')?.0);
                let name = after("<testsuites name=\"");
                name.is_some()
                    && name == after("<testsuite name=\"")
                    && after(" classname=\"").is_none_or(|it| it == "suite" || it.contains(" on "))
            }
            Self::Markdown => {
                first_line.starts_with("## ")
                    && [" passed, ", " failed"].iter().all(|words| first_line.contains(words))
            }
            Self::Predictions => all_lines(|line| {
                let number = |word: &str| word.trim_matches('"').parse::<f64>();
                line.split_whitespace().all(|word| number(word).is_ok_and(|it| it.fract() == 0.0))
            }),
            Self::Times => all_lines(|line| {
                line.split_once(' ').is_some_and(|(id, time)| {
                    id.parse::<u64>().is_ok() && time.contains('.') && time.parse::<f64>().is_ok()
                })
            }),
            Self::Array(_) => bytes.starts_with(b"\x93NUMPY"),
            Self::InputList => {
                all_lines(|line| line.split(' ').all(|word| Self::listed_input(word).is_some()))
            }
            Self::Graph => start.starts_with("digraph"),
            Self::Model => bytes.get(4..8) == Some(b"TFL3") || bytes[0] == 0x08,
        })
    }

    /// The file in a `word` of an input list, if `--save-inputs` could have named it so.
    pub fn listed_input(word: &str) -> Option<&str> {
        let name = word.rsplit(":=").next()?;
        let number = name.strip_suffix(".raw")?;
        (number.len() >= 6 && number.bytes().all(|byte| byte.is_ascii_digit() || byte == b'_'))
            .then_some(name)
    }
}

impl fmt::Display for Content {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str(match self {
            Self::Json("run") => "run record",
            Self::Json(kind) => return write!(formatter, "{kind} file"),
            Self::Csv(_) | Self::Index(_) => "CSV of just these results",
            Self::Page => "page of results",
            Self::JUnit => "JUnit file",
            Self::Markdown => "summary of a suite",
            Self::Predictions => "validation file",
            Self::Times => "file of inference times",
            Self::Array(things) => return write!(formatter, ".npy array of {things}"),
            Self::InputList => "list of saved inputs",
            Self::Graph => "Graphviz graph",
            Self::Model => "recovered model",
        })
    }
}

/// The `kind` of a file that another tool, such as jq, has laid out anew.
fn json_kind(path: &Path) -> Option<String> {
    #[derive(Deserialize)]
    struct Tag {
        kind: String,
    }
    let tag: Tag = serde_json::from_reader(BufReader::new(File::open(path).ok()?)).ok()?;
    Some(tag.kind)
}

/// Escapes what Markdown would take for markup, a tag or the end of a cell.
pub fn escape_markdown(text: &str) -> String {
    let escaped = |letter: char| {
        "\\`*_[]<>|&~#$".contains(letter).then_some('\\').into_iter().chain([letter])
    };
    text.chars().flat_map(escaped).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_kind_knows_its_own_files_and_no_others() {
        let page = "<!DOCTYPE html>\n<meta content=\"default-src 'none'; img-src data:\">";
        let samples: [(Option<Content>, &[u8]); 18] = [
            (Some(Content::Json("run")), br#"{"kind":"run","format_version":1,"cases":["#),
            (Some(Content::Json("run")), b"{\n  \"cases\": [],\n  \"kind\": \"run\"\n}"),
            (Some(Content::Json("comparison")), br#"{"kind":"comparison","a":{"kind":"run"}}"#),
            (Some(Content::Csv("id,name,")), b"id,name,label\n"),
            (Some(Content::Page), page.as_bytes()),
            (Some(Content::JUnit), br#"<testsuites name="s"><testsuite name="s">"#),
            (None, br#"<testsuites name="s"><testsuite name="s"><testcase classname="a.B">"#),
            (Some(Content::Markdown), b"## suite.toml: 3 passed, 0 failed\n"),
            (Some(Content::Predictions), b"\xef\xbb\xbf2\r\n-1\r\n\r\n\"7.0e+00\"\r\n"),
            (Some(Content::Times), b"0 0.125000\n1 0.250000\n"),
            (Some(Content::INPUTS), b"\x93NUMPY\x01\x00"),
            (Some(Content::Graph), b"digraph model {"),
            (None, b"\x1c\0\0\0TFL3"),
            (None, b"<!DOCTYPE html>\n<title>My page</title>"),
            (None, b"## Notes\n"),
            (None, b"a.png 3\nb.png 4\n"),
            (None, b"id,label\n1,2\n"),
            (None, br#"{"cat": 0}"#),
        ];
        let file = tempfile::NamedTempFile::new().unwrap();
        for content in samples.iter().filter_map(|sample| sample.0) {
            for (kind, bytes) in samples.into_iter().chain([(Some(content), &b" \n"[..])]) {
                std::fs::write(&file, bytes).unwrap();
                let may = content.may_replace(file.path()).unwrap();
                assert_eq!(may, kind == Some(content), "{content}: {}", bytes.escape_ascii());
            }
        }
    }
}
