//! Paths inside the files that the program writes, which must not name the user's home folder.

use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::sync::LazyLock;

use super::Paths;

/// The home folder as it is named, and as it really is.
static HOMES: LazyLock<Vec<PathBuf>> = LazyLock::new(|| {
    let home = std::env::home_dir().filter(|home| home.is_absolute() && home.parent().is_some());
    let real = home.as_ref().and_then(|home| home.canonicalize().ok());
    home.iter().chain(&real).map(|home| home.components().collect()).collect()
});

/// A file that is being written.
pub struct Destination<'a> {
    pub file: &'a mut dyn Write,
    /// The real path of its folder.
    pub folder: &'a Path,
}

impl Write for Destination<'_> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.file.write(bytes)
    }

    fn flush(&mut self) -> io::Result<()> {
        self.file.flush()
    }
}

/// `path` as a file in the real `folder` stores it: from there or, where that way would spell out
/// the home folder, from `~`.
pub fn relative(path: &Path, folder: &Path) -> PathBuf {
    let is_above_home =
        |folder: &Path| HOMES.iter().any(|home| home != folder && home.starts_with(folder));
    let upward = folder.ancestors().take_while(|up| up.parent().is_some() && !is_above_home(up));
    let starts = upward.enumerate().map(|(steps, up)| (up, vec![".."; steps].join("/")));
    let mut starts = starts.chain(HOMES.iter().map(|home| (&**home, "~".into())));
    match starts.find_map(|(start, way)| Some(Path::new(&way).join(path.strip_prefix(start).ok()?)))
    {
        Some(found) if found.as_os_str().is_empty() => ".".into(),
        Some(found) => found.components().collect(),
        None => path.into(),
    }
}

/// One message with `~` for the home folder. Other libraries put paths in their errors.
pub fn without_home(message: &str) -> String {
    let homes = HOMES.iter().map(|home| home.to_string_lossy());
    homes.fold(message.into(), |message, home| replace_word(&message, &home, "~"))
}

/// `text` with `new` wherever `old` is not part of a longer name.
pub fn replace_word(text: &str, old: &str, new: &str) -> String {
    let goes_on = |letter: char| letter.is_alphanumeric() || "_-".contains(letter);
    let (mut replaced, mut done) = (String::new(), 0);
    for (start, end) in text.match_indices(old).map(|(start, _)| (start, start + old.len())) {
        if !text[..start].ends_with(goes_on) && !text[end..].starts_with(goes_on) {
            replaced.extend([&text[done..start], new]);
            done = end;
        }
    }
    replaced + &text[done..]
}

/// Makes the paths of `options`, which were read from `file`, lead to their files again.
///
/// A path that leads nowhere from the file's folder stays as it is: the file may have been moved,
/// or written to standard output, and then the working folder is the best guess.
pub fn restore(options: &mut impl Paths, file: &Path) {
    let file = file.canonicalize().unwrap_or_default();
    for (path, _) in options.paths() {
        let found = match path.strip_prefix("~") {
            Ok(below) => std::env::home_dir().map(|home| home.join(below)),
            Err(_) => file.parent().map(|folder| joined(folder, path)),
        };
        if let Some(found) = found.filter(|found| path.is_relative() && found.exists()) {
            *path = found;
        }
    }
}

/// `path` from `folder`, a real path, which `..` can therefore be taken off.
fn joined(folder: &Path, path: &Path) -> PathBuf {
    match (path.strip_prefix(".."), folder.parent()) {
        (Ok(rest), Some(parent)) => joined(parent, rest),
        _ => folder.join(path).components().collect(),
    }
}
