//! Text as a model's input. A tensor holds a hash of it, until a worker is sent the text itself.

use std::collections::BTreeMap;
use std::sync::{Arc, PoisonError, RwLock};

use xxhash_rust::xxh3::xxh3_64;

static TEXTS: RwLock<BTreeMap<i64, Arc<str>>> = RwLock::new(BTreeMap::new());

/// The same in every run. A float64 holds it too, as a table's cell must.
pub fn number_for(text: &str) -> i64 {
    let number = (xxh3_64(text.as_bytes()) >> (u64::BITS - f64::MANTISSA_DIGITS)) as i64;
    let mut texts = TEXTS.write().unwrap_or_else(PoisonError::into_inner);
    texts.entry(number).or_insert_with(|| text.into());
    number
}

/// `None` for a number that was made up, as a generated input is.
pub fn text_for(number: i64) -> Option<Arc<str>> {
    TEXTS.read().unwrap_or_else(PoisonError::into_inner).get(&number).cloned()
}
