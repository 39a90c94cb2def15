//! Records that each hold a file, or name one: an image, a clip or a raw tensor.

use std::path::Path;

use anyhow::{Context, Result, bail, ensure};
use itertools::Itertools;

use super::cells::{Cells, Column};
use super::{Records, Within};
use crate::dataset::case_files::{self, FileStore};
use crate::dataset::cases::CaseReader;
use crate::dataset::finder::Finder;
use crate::dataset::folder::FileKind;
use crate::dataset::label::BY_PYTHON;
use crate::dataset::{Cases, DataKind, Request, pixels};
use crate::sample::{Picture, Sample};
use crate::text::{excerpt, whole_number};

/// What the files in a column are, by the first.
pub fn kind_of(column: &Column) -> FileKind {
    use image::ImageFormat::{Bmp, Pnm};
    let start = &column.first_bytes;
    let is_image = image::guess_format(start).is_ok_and(|format| match format {
        // Raw pixels may start with any two bytes.
        Bmp => start.get(6..10) == Some(&[0; 4]),
        Pnm => start.get(2).is_some_and(u8::is_ascii_whitespace),
        other => other.reading_enabled() || start.get(4..8) == Some(b"ftyp"),
    });
    // Sound that is not WAV is refused as such.
    let is_sound = [&b"RIFF"[..], b"fLaC", b"OggS", b"ID3"].iter().any(|it| start.starts_with(it));
    match () {
        () if is_image => FileKind::Image,
        () if is_sound || column.name == "audio.bytes" => FileKind::Clip,
        () if start.starts_with(b"\x93NUMPY") => FileKind::Array,
        () if column.name.ends_with(".bytes") => FileKind::Image,
        () => FileKind::Raw,
    }
}

/// The columns that give an image's height and width, and perhaps more sides.
pub fn sides(columns: &[Column]) -> Option<Vec<usize>> {
    let called = |names: &[&str]| {
        let prefixes = ["image/", "image_", "img_"];
        let is_it = |it: &Column| {
            names.contains(&prefixes.iter().fold(&*it.name, |name, it| name.trim_start_matches(it)))
        };
        columns.iter().position(is_it)
    };
    let apart = || {
        let sides = [called(&["height", "rows"])?, called(&["width", "cols"])?];
        Some(sides.into_iter().chain(called(&["channels", "depth"])).collect())
    };
    apart().or_else(|| Some(vec![called(&["shape"])?]))
}

struct EmbeddedFiles {
    records: Records,
    column: usize,
    kind: FileKind,
}

impl FileStore for EmbeddedFiles {
    fn kind(&self, _: usize) -> FileKind {
        self.kind
    }

    fn read(&self, index: usize) -> Result<Vec<u8>> {
        let cell = self.records.source.cell(self.column, index)?;
        let name = &self.records.columns[self.column].name;
        let bytes = cell.bytes(0).with_context(|| {
            format!("column {} holds no file here, as it does in the first record", excerpt(name))
        })?;
        case_files::ensure_small(bytes.len() as u64, self.kind)?;
        Ok(bytes.to_vec())
    }
}

/// Files that are only an image's pixels, with the columns of its sides.
struct BarePixels {
    files: EmbeddedFiles,
    sides: Vec<Cells>,
}

impl CaseReader for BarePixels {
    fn read(&self, index: usize) -> Result<Vec<u8>> {
        self.files.read(index)
    }

    fn decode(&self, index: usize, pixels: Vec<u8>) -> Result<Sample> {
        let size = pixels.len();
        let [height, width, channels] = shape(&self.sides, index, size).with_context(|| {
            format!("its {size} bytes are no grey or RGB image of the record's height and width")
        })?;
        pixels::ensure_size(width, height)?;
        Ok(Sample::Image(Picture { width, height, channels, pixels }))
    }
}

/// The height, the width and the channels, if `size` bytes are such an image.
fn shape(sides: &[Cells], index: usize, size: usize) -> Option<[usize; 3]> {
    let words = sides.iter().flat_map(|cells| cells.words(index));
    let sides: Vec<usize> =
        words.map(|it| whole_number(&it)?.try_into().ok()).collect::<Option<_>>()?;
    let (&[height, width], stated) = sides.split_first_chunk()?;
    let area = height.checked_mul(width).filter(|&area| area > 0 && size.is_multiple_of(area))?;
    let channels = size / area;
    ([1, 3].contains(&channels) && (stated.is_empty() || stated == [channels]))
        .then_some([height, width, channels])
}

/// The cases whose bytes are in `column`.
pub fn held_in(records: Records, column: usize, request: &Request) -> Result<Cases> {
    let (names, count) = (records.names(), records.shards.len());
    let kind = request.raw_type.map_or(kind_of(&records.columns[column]), |_| FileKind::Raw);
    let of_sides =
        sides(&records.columns).filter(|_| kind == FileKind::Raw && request.raw_type.is_none());
    let sides = records.read(&of_sides.unwrap_or_default())?;
    let files = EmbeddedFiles { records, column, kind };
    // Wider elements are a raw tensor's.
    if !sides.is_empty() && shape(&sides, 0, files.read(0)?.len()).is_some() {
        return Ok(Cases::new(DataKind::Images, names, Vec::new(), BarePixels { files, sides }));
    }
    let reader = case_files::reader(Box::new(files), count, request);
    Ok(Cases::new(kind.into(), names, Vec::new(), reader))
}

/// The cases whose files `column` names, from the shards' folder or from the data folder.
pub fn named_in(records: &Records, column: usize, request: &Request) -> Result<Cases> {
    let beside = records.shards.paths()[0].parent().unwrap_or(Path::new(""));
    let root = if request.path.is_dir() { &request.path } else { beside };
    let below = beside.strip_prefix(root).unwrap_or(Path::new(""));
    let (finder, paths) = (Finder::new(root, &[]), records.read(&[column])?.remove(0));
    let find = |index| {
        let path = paths.text(index);
        ensure!(!path.is_empty(), "it names no file, as the first record does: {BY_PYTHON}");
        let near = below.join(&path);
        finder.find(if root.join(&near).is_file() { near.to_str().unwrap_or(&path) } else { &path })
    };
    let files =
        (0..paths.len()).map(|at| find(at).with_context(|| Within::case(&records.shards, at)));
    let files: Vec<_> = files.try_collect()?;
    // A baseline knows a case by its name.
    if let Some(name) = files.iter().map(|file| &file.name).duplicates().next() {
        bail!("several records name {name}: list each file once, with all its labels");
    }
    Ok(case_files::cases(files, None, request))
}
