//! Python's lists and dictionaries, as `print` writes them and exporters attach them to models.

use anyhow::{Context, Result, bail, ensure};
use serde_json::{Map, Value};

use super::excerpt;
use crate::limits;

/// The value that `text` spells in JSON or as a Python literal. Keys become strings.
pub fn literal(text: &str) -> Result<Value> {
    serde_json::from_str(text).or_else(|json_error| {
        let mut parser = Parser { rest: text };
        let value = parser.value(0).and_then(|value| {
            parser.skip_blanks();
            ensure!(parser.rest.is_empty(), "there is text after its end");
            Ok(value)
        });
        value.with_context(|| {
            let line = text[..text.len() - parser.rest.len()].matches('\n').count() + 1;
            format!("it is not valid JSON ({json_error}), nor Python: line {line}")
        })
    })
}

struct Parser<'a> {
    rest: &'a str,
}

impl Parser<'_> {
    fn skip_blanks(&mut self) {
        self.rest = self.rest.trim_start();
        while self.rest.starts_with('#') {
            self.rest = self.rest.split_once('\n').map_or("", |(_, rest)| rest.trim_start());
        }
    }

    fn take(&mut self, symbol: char) -> bool {
        self.skip_blanks();
        self.rest.strip_prefix(symbol).map(|rest| self.rest = rest).is_some()
    }

    fn value(&mut self, depth: usize) -> Result<Value> {
        ensure!(depth < limits::NESTING, "it is nested deeper than {}", limits::NESTING);
        if self.take('{') {
            return self.dictionary(depth);
        }
        for (open, close) in [('[', ']'), ('(', ')')] {
            if self.take(open) {
                return self.items(close, depth).map(Value::Array);
            }
        }
        let is_word = |letter: char| letter.is_ascii_alphanumeric() || "_.+-".contains(letter);
        let (word, rest) = self
            .rest
            .split_at(self.rest.find(|letter| !is_word(letter)).unwrap_or(self.rest.len()));
        self.rest = rest;
        match (word, rest.chars().next()) {
            ("" | "u" | "b", Some(quote @ ('\'' | '"'))) => self.string(quote).map(Value::String),
            // NumPy 2 prints its scalars as calls.
            (_, Some('(')) if word.starts_with("np.") => {
                self.take('(');
                let inner = self.value(depth + 1)?;
                ensure!(self.take(')'), "a ')' is missing");
                Ok(inner)
            }
            ("True" | "False", _) => Ok(Value::Bool(word == "True")),
            ("None", _) => Ok(Value::Null),
            ("", None) => bail!("it is cut off"),
            _ => word.parse().map(Value::Number).ok().with_context(|| {
                let found = if word.is_empty() { rest } else { word };
                format!("{} is no value: text needs quotes", excerpt(found))
            }),
        }
    }

    /// NumPy prints an array without commas.
    fn items(&mut self, close: char, depth: usize) -> Result<Vec<Value>> {
        let mut items = Vec::new();
        while !self.take(close) {
            items.push(self.value(depth + 1)?);
            self.take(',');
        }
        Ok(items)
    }

    fn dictionary(&mut self, depth: usize) -> Result<Value> {
        let mut entries = Map::new();
        while !self.take('}') {
            let key = match self.value(depth + 1)? {
                Value::String(key) => key,
                other => other.to_string(),
            };
            ensure!(self.take(':'), "the key {} has no value", excerpt(&key));
            ensure!(!entries.contains_key(&key), "the key {} occurs twice", excerpt(&key));
            entries.insert(key, self.value(depth + 1)?);
            self.take(',');
        }
        Ok(Value::Object(entries))
    }

    fn string(&mut self, quote: char) -> Result<String> {
        let mut letters = self.rest[1..].chars();
        let mut text = String::new();
        loop {
            match letters
                .next()
                .filter(|&letter| letter != '\n')
                .context("a quote is not closed")?
            {
                '\\' => text.push(escaped(&mut letters).context("an escape is not valid")?),
                letter if letter == quote => break,
                letter => text.push(letter),
            }
        }
        self.rest = letters.as_str();
        Ok(text)
    }
}

fn escaped(letters: &mut std::str::Chars) -> Option<char> {
    let digits = match letters.next()? {
        'x' => 2,
        'u' => 4,
        'U' => 8,
        'n' => return Some('\n'),
        'r' => return Some('\r'),
        't' => return Some('\t'),
        letter => return "\\'\"/".contains(letter).then_some(letter),
    };
    char::from_u32(u32::from_str_radix(&letters.take(digits).collect::<String>(), 16).ok()?)
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn python_gives_what_json_would() {
        for (text, expected) in [
            (r#"{0: 'a', 1: "b's", }"#, json!({"0": "a", "1": "b's"})),
            ("[u'\\xe9', 'a\\'b', # remark\n '\\u4e2d']", json!(["é", "a'b", "中"])),
            ("['a' 'b']", json!(["a", "b"])),
            ("(np.str_('a'), np.int64(-3), 0.5)", json!(["a", -3, 0.5])),
            ("{'n': None, 'e': {'f': False}}", json!({"n": null, "e": {"f": false}})),
        ] {
            assert_eq!(literal(text).unwrap(), expected, "{text}");
        }
    }

    #[test]
    fn faults_are_named_by_their_line() {
        for (text, words) in [
            ("{0: 'a',\n 0: 'b'}", "line 2: the key '0' occurs twice"),
            ("['a',\n\n b]", "line 3: 'b' is no value"),
            ("['a", "a quote is not closed"),
            ("['a'", "cut off"),
            ("['a'] 'b'", "after its end"),
            (&"(".repeat(1000), "nested deeper"),
        ] {
            let message = format!("{:#}", literal(text).unwrap_err());
            assert!(message.contains(words), "{message}");
        }
    }

    #[test]
    fn printed_strings_read_back() {
        let mut random = fastrand::Rng::with_seed(1);
        for _ in 0..200 {
            let letters = ['a', ' ', '\'', '"', '\\', '#', ',', ']', 'é'];
            let name: String = (0..6).map(|_| random.choice(letters).unwrap()).collect();
            let printed = format!("['{}']", name.replace('\\', "\\\\").replace('\'', "\\'"));
            assert_eq!(literal(&printed).unwrap(), json!([name]));
        }
    }
}
