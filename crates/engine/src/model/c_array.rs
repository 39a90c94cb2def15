//! Finds a model in C or C++ source, the form in which firmware holds it.
//!
//! Writers differ in all that stands around the numbers. So no declaration is parsed: each list of
//! numbers and each string is a candidate, and its first bytes tell whether it is a model.

use anyhow::{Result, anyhow, bail};
use itertools::Itertools;

/// The bytes that a file needs to show what it is.
const SIGNATURE: usize = 8;

#[derive(Clone, Copy, Debug, PartialEq)]
enum Token<'a> {
    /// A name or a number.
    Word(&'a [u8]),
    /// With the quote, and without the one that ends it.
    Quoted(&'a [u8]),
    Directive,
    Mark(u8),
}

#[derive(Clone)]
struct Tokens<'a> {
    source: &'a [u8],
    /// Where the last token started, and where it ended.
    start: usize,
    end: usize,
}

impl<'a> Iterator for Tokens<'a> {
    type Item = Token<'a>;

    fn next(&mut self) -> Option<Token<'a>> {
        loop {
            let rest = self.source[self.end..].trim_ascii_start();
            self.start = self.source.len() - rest.len();
            let is_word = |byte: &&u8| byte.is_ascii_alphanumeric() || **byte == b'_';
            let (length, token) = match *rest {
                [] => return None,
                [b'/', b'*', ..] => (
                    rest[2..].windows(2).position(|it| it == b"*/").map_or(rest.len(), |at| at + 4),
                    None,
                ),
                [b'/', b'/', ..] => (unescaped(rest, b'\n'), None),
                [b'\\', ..] => (1, None),
                [b'#', ..] => (unescaped(rest, b'\n'), Some(Token::Directive)),
                [quote @ (b'"' | b'\''), ..] => {
                    let end = unescaped(rest, quote);
                    (rest.len().min(end + 1), Some(Token::Quoted(&rest[..end])))
                }
                [mark, ..] => match rest.iter().take_while(is_word).count() {
                    0 => (1, Some(Token::Mark(mark))),
                    length => (length, Some(Token::Word(&rest[..length]))),
                },
            };
            self.end = self.start + length;
            if token.is_some() {
                return token;
            }
        }
    }
}

/// The place of the first `end` or line end after the start of `text` that follows no backslash.
fn unescaped(text: &[u8], end: u8) -> usize {
    let mut at = 1;
    while at < text.len() && ![end, b'\n', b'\r'].contains(&text[at]) {
        at += match text[at..] {
            [b'\\', b'\r', b'\n', ..] => 3,
            [b'\\', ..] => 2,
            _ => 1,
        };
    }
    at.min(text.len())
}

/// The bytes of a string or of a character.
fn unquote(quoted: &[u8], bytes: &mut Vec<u8>) -> Option<()> {
    let mut rest = &quoted[1..];
    while let [first, after @ ..] = rest {
        let number = |digits: &[u8], radix: u32, most: usize| {
            let digits = digits.iter().take(most).map_while(|&it| char::from(it).to_digit(radix));
            let (value, length) = digits.fold((0_u32, 0), |(value, length), digit| {
                (value.saturating_mul(radix).saturating_add(digit), length + 1)
            });
            Some((u8::try_from(value).ok().filter(|_| length > 0)?, length))
        };
        let (byte, length) = match (first, after) {
            (b'\\', [b'\n', ..]) => (None, 1),
            (b'\\', [b'\r', b'\n', ..]) => (None, 2),
            (b'\\', [b'x', digits @ ..]) => {
                number(digits, 16, usize::MAX).map(|(byte, length)| (Some(byte), length + 1))?
            }
            (b'\\', [b'0'..=b'7', ..]) => {
                number(after, 8, 3).map(|(byte, length)| (Some(byte), length))?
            }
            (b'\\', [letter, ..]) => {
                let place = b"abtnvfr\\'\"?".iter().position(|known| known == letter)?;
                (Some(b"\x07\x08\t\n\x0b\x0c\r\\'\"?"[place]), 1)
            }
            _ => (Some(*first), 0),
        };
        bytes.extend(byte);
        rest = &after[length..];
    }
    Some(())
}

fn integer(word: &[u8]) -> Option<i128> {
    let word = str::from_utf8(word).ok()?.trim_end_matches(['u', 'U', 'l', 'L']);
    let (digits, radix) = match word.as_bytes() {
        [b'0', b'x' | b'X', ..] => (&word[2..], 16),
        [b'0', b'b' | b'B', ..] => (&word[2..], 2),
        [b'0', ..] => (word, 8),
        _ => (word, 10),
    };
    u64::from_str_radix(digits, radix).ok().map(Into::into)
}

impl Tokens<'_> {
    fn line(&self) -> usize {
        1 + self.source[..self.start].iter().filter(|&&byte| byte == b'\n').count()
    }

    /// Takes the next token only if it is `mark`.
    fn takes(&mut self, mark: u8) -> bool {
        let mut ahead = self.clone();
        let is_next = ahead.next() == Some(Token::Mark(mark));
        if is_next {
            *self = ahead;
        }
        is_next
    }

    /// A number or a character, which may have a cast and a sign.
    fn element(&mut self) -> Option<i128> {
        let (mut token, mut sign) = (self.next()?, 1);
        if token == Token::Mark(b'(') {
            let is_type = |it: &Token| matches!(it, Token::Word(word) if integer(word).is_none());
            self.find(|it| !is_type(it)).filter(|&end| end == Token::Mark(b')'))?;
            token = self.next()?;
        }
        if token == Token::Mark(b'-') {
            (token, sign) = (self.next()?, -1);
        }
        let value = match token {
            Token::Word(word) => integer(word)?,
            Token::Quoted(character @ [b'\'', ..]) => {
                let mut bytes = Vec::new();
                unquote(character, &mut bytes)?;
                bytes.into_iter().exactly_one().ok()?.into()
            }
            _ => return None,
        };
        Some(sign * value)
    }

    /// Reads a list into `bytes`, until it has `most`. Its elements are little-endian, and have `width`
    /// bytes. `end` is what follows it. `None` if the last token does not belong in such a list.
    fn list(
        &mut self,
        end: Option<Token>,
        width: usize,
        most: usize,
        bytes: &mut Vec<u8>,
    ) -> Option<()> {
        let range = -1 << (8 * width - 1)..1 << (8 * width);
        while bytes.len() < most {
            let value = self.element().filter(|value| range.contains(value))?;
            bytes.extend(&value.to_le_bytes()[..width]);
            let has_comma = self.takes(b',');
            if self.clone().next() == end {
                break;
            }
            if !has_comma {
                self.next();
                return None;
            }
        }
        Some(())
    }

    /// Reads strings that follow each other, which C joins.
    fn strings(&mut self, bytes: &mut Vec<u8>) -> Option<()> {
        loop {
            match self.next()? {
                Token::Quoted(string @ [b'"', ..]) => unquote(string, bytes)?,
                Token::Mark(b';' | b'}' | b',') => return Some(()),
                _ => return None,
            }
        }
    }
}

/// The bytes of the one model in `source`, if it has any. `has_signature` knows a model by its first
/// bytes, and `is_model` one that has no signature by all of them.
pub(super) fn find(
    source: &[u8],
    has_signature: impl Fn(&[u8]) -> bool,
    is_model: impl Fn(&[u8]) -> bool,
) -> Result<Option<Vec<u8>>> {
    let (mut tokens, mut models) = (Tokens { source, start: 0, end: 0 }, Vec::new());
    // `xxd -i` writes a bare list for its standard input.
    let mut before = None;
    loop {
        let (mut bytes, mut reader) = (Vec::new(), tokens.clone());
        let Some(token) = tokens.next() else { break };
        let read = match (before, token) {
            (Some(Token::Mark(b'=' | b'{')), Token::Quoted([b'"', ..])) => {
                reader.strings(&mut bytes)
            }
            (None | Some(Token::Mark(b'{')), _) => {
                let end = before.and(Some(Token::Mark(b'}')));
                let fits = |&width: &usize| {
                    let mut start = Vec::new();
                    reader.clone().list(end, width, SIGNATURE, &mut start);
                    has_signature(&start)
                };
                let width = [2, 4, 8].into_iter().find(fits).unwrap_or(1);
                reader.list(end, width, usize::MAX, &mut bytes)
            }
            _ => None,
        };
        if read.is_none() && has_signature(&bytes) {
            let found =
                String::from_utf8_lossy(&source[reader.start..reader.end.max(reader.start)]);
            return Err(match found.trim() {
                "" => anyhow!("it ends inside the model's array: copy or write the file again"),
                found => anyhow!(
                    "line {} has `{found:.20}` in the model's array, where only its bytes may be: \
                     write the file again, or give the model itself",
                    reader.line()
                ),
            });
        }
        if read.is_some() && (has_signature(&bytes) || is_model(&bytes)) {
            models.push((tokens.line(), bytes));
            tokens = reader;
        }
        before = Some(token);
    }
    if models.iter().any(|(_, bytes)| *bytes != models[0].1) {
        let lines = models.iter().map(|(line, _)| line).join(" and ");
        bail!("it holds several models, at lines {lines}: copy one array to a file of its own");
    }
    Ok(models.pop().map(|(_, bytes)| bytes))
}
