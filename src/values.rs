//! Parsers for the values that several options take, on the command line and in a suite alike.

use std::fmt::Display;
use std::str::FromStr;

use clap::builder::{PossibleValuesParser, TypedValueParser};
use clap::{Args, Command};
use strum::VariantArray;

/// The most cases in flight, and the most threads for one inference.
const MAX_THREADS: usize = 1024;

/// Reads the flags of `T` from words that are no command line.
pub fn parser_of<T: Args>() -> Command {
    let bare = Command::new("boardcheck").no_binary_name(true).disable_help_flag(true);
    T::augment_args(bare).args_override_self(true)
}

/// Parses the name of a variant, and lists the names in the help and for the shell.
pub fn variant<T>() -> impl TypedValueParser<Value = T>
where
    T: VariantArray + Display + FromStr<Err = strum::ParseError> + Clone + Send + Sync,
{
    let names = T::VARIANTS.iter().map(T::to_string);
    PossibleValuesParser::new(names).try_map(|name| name.parse::<T>())
}

/// `0.005` or `0.5%`.
pub fn fraction(text: &str) -> Result<f64, String> {
    // Moving the point in the text gives the very number that the fraction would.
    let number = match text.trim().strip_suffix('%') {
        Some(percent) => format!("{}e-2", percent.trim_end()),
        None => text.trim().into(),
    };
    let value = number.parse().ok().filter(|value| (0.0..=1.0).contains(value));
    value.ok_or_else(|| "give a fraction from 0 to 1, such as 0.85 for 85%, or write 85%".into())
}

/// A fraction in percent or points, as the user would have typed it: 29 for 0.29.
pub fn hundredths(fraction: f64) -> f64 {
    format!("{fraction}e2").parse().unwrap_or(fraction * 100.0)
}

pub fn not_negative(text: &str) -> Result<f64, String> {
    let value = text.parse().ok().filter(|&value: &f64| value >= 0.0 && value.is_finite());
    value.ok_or_else(|| "give a number from 0 up, such as 0.01".into())
}

pub fn positive(text: &str) -> Result<f64, String> {
    text.parse().ok().filter(|&value| value > 0.0).ok_or_else(|| "give a number above 0".into())
}

pub fn seconds(text: &str) -> Result<f64, String> {
    not_negative(text).map_err(|_| "give a number of seconds, such as 30 or 0.5".into())
}

pub fn thread_count(text: &str) -> Result<usize, String> {
    let count = text.parse().ok().filter(|count| (1..=MAX_THREADS).contains(count));
    count.ok_or_else(|| format!("give a number from 1 to {MAX_THREADS}"))
}
