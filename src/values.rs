//! Parsers for the values that several options take, on the command line and in a suite alike.

use std::fmt::Display;
use std::str::FromStr;

use clap::builder::{PossibleValuesParser, TypedValueParser};
use strum::VariantArray;

/// The most cases in flight, and the most threads for one inference.
const MAX_THREADS: usize = 1024;

/// Parses the name of a variant, and lists the names in the help and for the shell.
pub fn variant<T>() -> impl TypedValueParser<Value = T>
where
    T: VariantArray + Display + FromStr<Err = strum::ParseError> + Clone + Send + Sync,
{
    let names = T::VARIANTS.iter().map(T::to_string);
    PossibleValuesParser::new(names).try_map(|name| name.parse::<T>())
}

pub fn fraction(text: &str) -> Result<f64, String> {
    let value = text.parse().ok().filter(|value| (0.0..=1.0).contains(value));
    value.ok_or_else(|| "give a fraction from 0 to 1, such as 0.85 for 85%".into())
}

pub fn positive(text: &str) -> Result<f64, String> {
    text.parse().ok().filter(|&value| value > 0.0).ok_or_else(|| "give a number above 0".into())
}

pub fn seconds(text: &str) -> Result<f64, String> {
    let seconds = text.parse().ok().filter(|&seconds: &f64| seconds >= 0.0 && seconds.is_finite());
    seconds.ok_or_else(|| "give a number of seconds, such as 30 or 0.5".into())
}

pub fn thread_count(text: &str) -> Result<usize, String> {
    let count = text.parse().ok().filter(|count| (1..=MAX_THREADS).contains(count));
    count.ok_or_else(|| format!("give a number from 1 to {MAX_THREADS}"))
}
