//! Paths inside the files that the program writes.
//!
//! Records and pages are passed around, so they must not tell where the user's files are kept. A
//! path in them starts at the file's own folder or, where the way from there would spell out the
//! home folder, at `~`. Paths also turn up in notes and in other libraries' errors, so they are
//! shortened in the finished text, and not field by field.

use std::cmp::Reverse;
use std::io::{self, Write};
use std::path::{Path, PathBuf};

use itertools::Itertools;

use super::Paths;

/// What may stand just before a path, and what surely ends one.
const BEFORE: &str = " \t\n\"'`>(=,:;";
const AFTER: [&str; 4] = ["\"", "<", "\n", ": "];

/// Rewrites the absolute paths in a text.
#[derive(Debug)]
pub struct Shortener {
    /// The longest folder first.
    rules: Vec<Rule>,
}

#[derive(Debug, PartialEq)]
struct Rule {
    folder: String,
    short: String,
    slash: String,
}

impl Shortener {
    /// For a file in `folder`, which writes a path as `spell` does.
    pub fn new(folder: &Path, spell: impl Fn(&str) -> Option<String>) -> Self {
        let home = std::env::home_dir().filter(|home| home.is_absolute());
        let real_home = home.as_ref().and_then(|home| home.canonicalize().ok());
        let homes = home.iter().chain(&real_home).map(|home| home.components().as_path());
        Self::with_homes(&folder.canonicalize().unwrap_or_default(), &homes.collect_vec(), spell)
    }

    fn with_homes(folder: &Path, homes: &[&Path], spell: impl Fn(&str) -> Option<String>) -> Self {
        let is_above_home =
            |folder: &Path| homes.iter().any(|home| *home != folder && home.starts_with(folder));
        let upward = folder.ancestors().take_while(|folder| !is_above_home(folder)).enumerate();
        let folders = upward
            .map(|(steps, folder)| (folder, vec![".."; steps].join("/")))
            .chain(homes.iter().map(|home| (*home, "~".into())))
            .filter(|(folder, _)| folder.parent().is_some())
            .sorted_by_key(|(folder, _)| Reverse(folder.as_os_str().len()));
        let mut rules = Vec::new();
        for (folder, short) in folders {
            let plain = Rule { folder: folder.to_string_lossy().into(), short, slash: "/".into() };
            let spelled = [&plain.folder, &plain.short, &plain.slash].map(|text| spell(text));
            if let [Some(folder), Some(short), Some(slash)] = spelled {
                // A page's plots escape less than its text.
                rules.extend([Rule { folder, short, slash }, plain].into_iter().dedup());
            }
        }
        Self { rules }
    }

    pub fn shorten(&self, text: &str) -> String {
        let mut text = text.to_owned();
        for Rule { folder, short, slash } in &self.rules {
            if !text.contains(folder) {
                continue;
            }
            let (mut shortened, mut rest) = (String::new(), &*text);
            while let Some((before, after)) = rest.split_once(folder) {
                shortened += before;
                let starts = shortened.chars().next_back().is_none_or(|it| BEFORE.contains(it));
                let ends = after.is_empty() || AFTER.iter().any(|end| after.starts_with(end));
                let (written, left) = match after.strip_prefix(slash) {
                    Some(below) if starts && short.is_empty() => ("", below),
                    None if starts && ends && short.is_empty() => (".", after),
                    below if starts && (ends || below.is_some()) => (&**short, after),
                    _ => (&**folder, after),
                };
                shortened += written;
                rest = left;
            }
            text = shortened + rest;
        }
        text
    }

    /// A writer that passes the shortened text on to `out`.
    pub fn over<W: Write>(self, out: W) -> Shortening<W> {
        Shortening { shortener: self, out, held: Vec::new() }
    }
}

/// Call [`Self::finish`] at the end.
pub struct Shortening<W> {
    shortener: Shortener,
    out: W,
    /// What may be the start of a path.
    held: Vec<u8>,
}

impl<W: Write> Shortening<W> {
    pub fn finish(mut self) -> io::Result<W> {
        self.pass_on(self.held.len())?;
        Ok(self.out)
    }

    fn pass_on(&mut self, length: usize) -> io::Result<()> {
        match str::from_utf8(&self.held[..length]) {
            Ok(text) => self.out.write_all(self.shortener.shorten(text).as_bytes())?,
            Err(_) => self.out.write_all(&self.held[..length])?,
        }
        self.held.drain(..length);
        Ok(())
    }
}

impl<W: Write> Write for Shortening<W> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        if self.shortener.rules.is_empty() {
            return self.out.write(bytes);
        }
        let earlier = self.held.len();
        self.held.extend(bytes);
        if let Some(end) = bytes.iter().rposition(|byte| b"\"\n".contains(byte)) {
            self.pass_on(earlier + end + 1)?;
        }
        Ok(bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        self.out.flush()
    }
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

#[cfg(test)]
mod tests {
    use super::*;

    fn shortener(folder: &str) -> Shortener {
        Shortener::with_homes(Path::new(folder), &[Path::new("/home/al")], |text| Some(text.into()))
    }

    #[test]
    fn paths_start_at_the_folder_or_at_home() {
        for (folder, text, expected) in [
            ("/home/al/p/out", "\"/home/al/p/out/m\"", "\"m\""),
            ("/home/al/p/out", "\"/home/al/p/out\"", "\".\""),
            ("/home/al/p/out", "in /home/al/p/d: /home/al/e", "in ../d: ../../e"),
            ("/home/al/p", "/home/al/p q/d /home/al/pq", "../p q/d ../pq"),
            ("/home/al/p", "/home/alf/d /mnt/home/al/d", "/home/alf/d /mnt/home/al/d"),
            ("/tmp/out", "/home/al/d /tmp/d /data/d", "~/d ../d /data/d"),
            ("/home/bo", "/home/al/d", "~/d"),
            ("/", "/home/al/d /data", "~/d /data"),
        ] {
            assert_eq!(shortener(folder).shorten(text), expected);
        }
    }

    #[test]
    fn it_does_not_matter_how_the_text_is_cut() {
        let text = "{\"é\":\"/home/al/p/d\",\"b\":\"x/home/al/p\"}\n/home/al/e".repeat(3);
        let expected = shortener("/home/al/p").shorten(&text);
        for length in 1..text.len() {
            let mut writer = shortener("/home/al/p").over(Vec::new());
            text.as_bytes().chunks(length).for_each(|piece| writer.write_all(piece).unwrap());
            assert_eq!(String::from_utf8(writer.finish().unwrap()).unwrap(), expected);
        }
    }
}
