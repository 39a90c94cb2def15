//! The stream that a run emits, and that feeds every reporter.

use serde::{Deserialize, Serialize};

use super::CaseInput;
use crate::record::soak::Soak;
use crate::record::{Case, Header, Repeats, Skipped};

/// One step of a run. `Started` comes first, and cases come in id order.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[allow(clippy::large_enum_variant, reason = "nearly every event is a case")]
pub enum Event {
    Started(Box<Header>),
    /// The optimized graph in Graphviz's language.
    Graph(String),
    /// A case's id and its inputs, if [`crate::resolve::Extras::inputs`]. All come before any result.
    Inputs(usize, Vec<CaseInput>),
    Case {
        case: Case,
        /// As the model wrote them. Empty without [`crate::resolve::Extras::scores`].
        #[serde(default, with = "as_base64", skip_serializing_if = "Vec::is_empty")]
        scores: Vec<u8>,
    },
    Skipped(Skipped),
    /// After the last case.
    Repeated(Repeats),
    /// The soak so far, after everything else. Each replaces the last.
    Soak(Box<Soak>),
    /// The runtime's profiler report.
    Profile(String),
}

pub(super) mod as_base64 {
    use base64::Engine;
    use base64::engine::general_purpose::STANDARD;
    use serde::de::Error;
    use serde::{Deserialize, Deserializer, Serializer};

    pub fn serialize<S: Serializer>(bytes: &[u8], serializer: S) -> Result<S::Ok, S::Error> {
        serializer.serialize_str(&STANDARD.encode(bytes))
    }

    pub fn deserialize<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Vec<u8>, D::Error> {
        STANDARD.decode(String::deserialize(deserializer)?).map_err(D::Error::custom)
    }
}
