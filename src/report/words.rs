//! How reports write numbers and names.

use indicatif::HumanCount;

/// `heading`, which says so if only the first `most` of `count` things follow.
pub fn capped(heading: &str, most: usize, count: usize) -> String {
    if count > most { format!("{heading} (first {most} of {count})") } else { heading.into() }
}

pub fn capitalized(text: &str) -> String {
    let mut letters = text.chars();
    letters.next().into_iter().flat_map(char::to_uppercase).chain(letters).collect()
}

/// `1 call` or `2 calls`.
pub fn counted(count: usize, thing: &str) -> String {
    format!("{count} {thing}{}", if count == 1 { "" } else { "s" })
}

/// `87.07%`, or a dash for a figure that does not exist.
pub fn percent(fraction: impl Into<Option<f64>>) -> String {
    fraction.into().map_or_else(|| "-".into(), |fraction| format!("{:.2}%", fraction * 100.0))
}

/// `92.31% to 97.96%`, or a dash.
pub fn interval(ends: impl Into<Option<(f64, f64)>>) -> String {
    ends.into().map_or("-".into(), |(low, high)| format!("{} to {}", percent(low), percent(high)))
}

/// With an exponent where decimals would round it to nothing.
pub fn small_number(value: f64) -> String {
    if value == 0.0 || value >= 0.001 { format!("{value:.4}") } else { format!("{value:.1e}") }
}

/// About three significant digits.
pub fn milliseconds(time: f64) -> String {
    let decimals = (2.0 - time.log10().floor()).clamp(0.0, 6.0) as usize;
    format!("{time:.decimals$}")
}

pub fn megabytes(kilobytes: f64) -> String {
    let decimals = if kilobytes < 1024.0 { 3 } else { 1 };
    format!("{:.decimals$}", kilobytes / 1024.0)
}

/// `24,272 bytes`.
pub fn bytes(count: u64) -> String {
    format!("{} bytes", HumanCount(count))
}

/// `text` without the control characters that would break a table or steer the terminal.
pub fn plain(text: &str) -> String {
    text.replace(char::is_control, " ")
}

/// Without its middle, if it is too long: both ends tell names apart.
pub fn shortened(text: &str, most_letters: usize) -> String {
    let (letters, half) = (Vec::from_iter(text.chars()), most_letters / 2);
    if letters.len() <= most_letters {
        return text.into();
    }
    letters[..half].iter().chain(&['.'; 3]).chain(&letters[letters.len() - half..]).collect()
}
