//! The short hashes that tell whether two runs saw or made the same bytes.

use std::fmt;

use serde::{Deserialize, Serialize};
use xxhash_rust::xxh3::{Xxh3, xxh3_64};

/// A 64-bit XXH3 hash. It is stored in hex, because JSON readers round large numbers.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, std::hash::Hash, Serialize, Deserialize)]
#[serde(try_from = "String", into = "String")]
pub struct Hash(pub u64);

impl Hash {
    pub fn of(bytes: &[u8]) -> Self {
        Self(xxh3_64(bytes))
    }

    /// A hash of a list that is the same on 32-bit and 64-bit machines.
    pub fn of_numbers(numbers: impl IntoIterator<Item = u64>) -> Self {
        let mut hasher = Xxh3::new();
        numbers.into_iter().for_each(|number| hasher.update(&number.to_le_bytes()));
        Self(hasher.digest())
    }
}

impl fmt::Display for Hash {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "{:016x}", self.0)
    }
}

impl From<Hash> for String {
    fn from(hash: Hash) -> Self {
        hash.to_string()
    }
}

impl TryFrom<String> for Hash {
    type Error = std::num::ParseIntError;

    fn try_from(hex: String) -> Result<Self, Self::Error> {
        u64::from_str_radix(&hex, 16).map(Self)
    }
}
