//! The text that exporters attach to models, which users also keep in files.

mod literal;
mod names;

pub use self::literal::literal;
pub use self::names::{attached_names, in_index_order, listed_names};

/// The start of a user's text, in quotes, for a message.
pub fn excerpt(text: &str) -> String {
    let visible = |letter: char| {
        if letter.is_control() { letter.escape_default().to_string() } else { letter.into() }
    };
    let start: String = text.chars().take(80).map(visible).collect();
    format!("'{start}{}'", if text.chars().nth(80).is_some() { "..." } else { "" })
}
